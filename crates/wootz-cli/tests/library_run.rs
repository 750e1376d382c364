//! `wootz lib run`, on the example's library and the kernels of the `wootz` crate's tests.

use std::process::Command;

use tempfile::TempDir;

const ROW_SUMS: &str = "run sums.metallib row_sums --grid 64 --group 32 --buffer x=[[1,2,3],[4,5,6]]";

fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    write("sums.metallib", include_bytes!("../../wootz/examples/metal_kernel/row_sums.metallib"));
    write("arguments.air", include_bytes!("../../wootz/tests/suite/metal/kernels/arguments.bc"));
    write("indirect.air", include_bytes!("../../wootz/tests/suite/metal/kernels/indirect.bc"));
    write("faults.air", include_bytes!("../../wootz/tests/suite/metal/kernels/faults.bc"));
    write("races.air", include_bytes!("../../wootz/tests/suite/metal/kernels/races.bc"));
    assert_eq!(lib(&folder, "create arguments.air -o more.metallib").0, 0);
    folder
}

/// The exit status, and all that was printed.
fn lib(folder: &TempDir, words: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wootz"));
    // Only --device takes a kernel away from the CPU's checks.
    command.env("WOOTZ_DEVICE", "cuda");
    let output = command.current_dir(folder).arg("lib").args(words.split(' ')).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_buffer_is_saved_as_it_was_bound_or_else_printed() {
    let folder = folder();
    let launch = format!("{ROW_SUMS} --buffer 1=[[0],[0]] --value width=u32:3 --constant squared=true");
    assert_eq!(lib(&folder, &format!("{launch} --save sums=out.npy")), (0, String::new()));
    let saved = wootz::io::load(&wootz::cpu(), folder.path().join("out.npy")).unwrap();
    assert_eq!((saved.shape(), saved.to_vec::<f32>().unwrap()), (&[2, 1][..], vec![14.0, 77.0]));
    let (status, printed) = lib(&folder, &launch);
    assert!(status == 0 && printed.starts_with("sums:\n") && printed.contains("77"), "{printed}");
}

#[test]
fn values_are_laid_out_as_a_struct() {
    let folder = folder();
    let launch = "run more.metallib reverse --device cpu --grid 8 --group 8 --threadgroup-memory scratch=32 \
                  --constant step=0,3 --constant 7=false --buffer data=[0,0,0,0,0,0,0,0] --save 0=out.npy \
                  --value addend=bool:true,i16:2,i64:-3,f32:0,u8:5,6,u64:7";
    assert_eq!(lib(&folder, launch), (0, String::new()));
    let saved = wootz::io::load(&wootz::cpu(), folder.path().join("out.npy")).unwrap();
    assert_eq!(saved.to_vec::<i32>().unwrap(), [0x2_0001, 0, -3, -1, 0, 0x605, 7, 0]);
}

#[test]
fn each_sort_of_failure_has_its_status_and_saves_nothing() {
    let folder = folder();
    let bound = format!("{ROW_SUMS} --buffer sums=[0.0,0] --save 1=out.npy");
    let set = format!("{bound} --constant 0=1");
    for (words, status, message) in [
        (
            format!("{set} --value 2=u32:4"),
            1,
            "row_sums: thread (34, 0, 0) reads 4 bytes at offset 24 of buffer 0 `x`",
        ),
        (format!("{set} --value 2=u32:3 --step-limit 5"), 1, "step limit of 5"),
        (format!("{bound} --value 2=u32:3"), 2, "no value is set for function constant 0 `squared`"),
        (set.clone(), 2, "nothing is bound to buffer 2 `width`"),
        (format!("{set} --value 2=f32:3"), 2, "`width` has the type `uint`, so it takes u32 and not f32"),
        (format!("{set} --buffer 2=[0.5]"), 2, "--buffer 2: u32 cannot hold 0.5"),
        (format!("{set} --value 2=u32:3 --save x=out.npy"), 2, "names it for two buffers"),
        (format!("{set} --value 2=3"), 2, "must start with a type"),
        (format!("{set} --value 2=u8:300"), 2, "u8 cannot hold 300"),
        (format!("{set} --value 2=u32:3 --save width=w.npy"), 2, "--save `width`: no --buffer binds it"),
        ("run sums.metallib sums --grid 1 --group 1".into(), 2, "row_sums"),
        ("run sums.metallib row_sums --grid 1,1,1,1 --group 1".into(), 2, "at most three axes"),
        (
            "run more.metallib paint --device cpu --grid 1 --group 1 --constant 0=1,1".into(),
            3,
            "`air.texture`",
        ),
    ] {
        let (found, printed) = lib(&folder, &words);
        assert!(found == status && printed.contains(message), "{words}\ngave {found}: {printed}");
        assert!(!folder.path().join("out.npy").exists());
    }
}

#[test]
fn a_file_of_another_type_is_refused_unless_its_bytes_are_asked_for() {
    let folder = folder();
    let doubles = wootz::Array::from_slice(&wootz::cpu(), &[2], &[0f64; 2]).unwrap();
    wootz::io::save(folder.path().join("doubles.npy"), &doubles).unwrap();
    let launch = format!("{ROW_SUMS} --value width=u32:3 --constant squared=true");
    let (status, printed) = lib(&folder, &format!("{launch} --buffer sums=doubles.npy"));
    assert!(status == 2 && printed.contains("takes f32 and not f64"), "{printed}");
    assert_eq!(lib(&folder, &format!("{launch} --bytes sums=doubles.npy")).0, 0);

    let typed = "run indirect.air typed --grid 1 --group 1 --buffer out=[0] --buffer flags=[true] \
                 --buffer points=[9,8,7,0] --value sizes=u32:1,2,3 --buffer counts=[4000000000]";
    let (status, printed) = lib(&folder, typed);
    assert!(status == 0 && printed.contains("[9") && printed.contains("[3]"), "{printed}");
}

#[test]
fn argument_buffers_are_reflected_bound_and_saved() {
    let folder = folder();
    let (_, signature) = lib(&folder, "reflect indirect.air scale_rows");
    for line in
        ["device float* __elems[10];", "constant Extra* extras;", "device int* addend;", "    float scale;"]
    {
        assert!(signature.contains(line), "{signature}");
    }
    let launch = "run indirect.air scale_rows --grid 2 --group 2 --buffer args.rows[0]=[1,2] --value args.scale=f32:3 \
                  --buffer args.extras[1].addend=[10,20] --save 0.rows[0]=out.npy";
    assert_eq!(lib(&folder, launch), (0, String::new()));
    let saved = wootz::io::load(&wootz::cpu(), folder.path().join("out.npy")).unwrap();
    assert_eq!(saved.to_vec::<f32>().unwrap(), [13.0, 26.0]);
}

#[test]
fn a_race_fails_the_launch_unless_it_is_allowed() {
    let (folder, launch) =
        (folder(), "run races.air bytes --grid 2 --group 2 --buffer in=[0] --buffer out=[0]");
    let (status, printed) = lib(&folder, launch);
    assert!(status == 1 && printed.contains("which is a data race"), "{printed}");
    assert_eq!(lib(&folder, &format!("{launch} --allow-races")).0, 0);
}

#[test]
fn check_lists_the_kernels_and_counts_the_reasons() {
    let folder = folder();
    let (status, printed) = lib(&folder, "check faults.air");
    for line in [
        "yes  copy",
        "no   unknown_intrinsic: the intrinsic `air.no_such_thing.i32` is not supported",
        "11 of 14 kernels can run",
        "     1  the tensor operation `__tensorops_impl_matmul2d_op_run` is not supported",
    ] {
        assert!(status == 0 && printed.lines().any(|printed| printed == line), "{printed}");
    }
    let report: serde_json::Value =
        serde_json::from_str(&lib(&folder, "check more.metallib --json").1).unwrap();
    assert_eq!((&report["runnable"], &report["reasons"][0]["count"]), (&2.into(), &1.into()));
}
