//! Files as people have them, broken ones, and how outputs are written.

use crate::Folder;

pub fn npy(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length = (header.len() as u32 + 1).to_le_bytes();
    let length = if version == 1 { &length[..2] } else { &length[..] };
    [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), b"\n", data].concat()
}

pub fn plain(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy(1, &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}"), data)
}

pub fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), data].concat()
}

pub fn several() -> Vec<u8> {
    let header = r#"{"__metadata__": {"format": "pt"},
        "b:0": {"dtype": "BF16", "shape": [1], "data_offsets": [3, 5]},
        "a": {"dtype": "U8", "shape": [3], "data_offsets": [0, 3]},
        "tiny": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [5, 6]}}"#;
    safetensors(header, &[1, 2, 3, 0xC0, 0x3F, 0])
}

/// A reduction over no axes prints its input.
pub fn show(folder: &Folder, input: &str) -> String {
    folder.run(&format!("reduce {input} --axes="))
}

#[test]
fn npy_in_every_form() {
    let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }";
    let fortran = r#"{"shape":(2,1,3),"fortran_order":True,"descr":">i2"}"#;
    let files = [
        (npy(1, header, &[1, 2]), "[1,2]"),
        (npy(2, header, &[1, 2]), "[1,2]"),
        (npy(3, header, &[1, 2]), "[1,2]"),
        (npy(1, fortran, &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0]), "[[[1,2,3]],[[4,5,256]]]"),
        (plain("'>f8'", "()", &2.5f64.to_be_bytes()), "2.5"),
        (plain("'<f4'", "(2, 0)", &[]), "[[],[]]"),
        (plain("'|u1'", "(2L,)", &[1, 0]), "[1,0]"),
    ];
    let folder = Folder::new();
    for (bytes, expected) in files {
        folder.write("A.NPY", bytes);
        assert_eq!(show(&folder, "A.NPY"), expected);
    }
    folder.write("complex", plain("'>c8'", "(1, 1)", &[1f32.to_be_bytes(), 2f32.to_be_bytes()].concat()));
    assert_eq!(folder.run("matmul complex complex"), "[[-3.0+4.0i]]");
}

#[test]
fn safetensors_with_several_tensors() {
    let folder = Folder::new();
    folder.write("m:1.SafeTensors", several());
    assert_eq!(show(&folder, "m:1.SafeTensors:a"), "[1,2,3]");
    assert_eq!(show(&folder, "m:1.SafeTensors:b:0"), "[1.5]");
    folder.fails("run sort m:1.SafeTensors", 2, &["3 tensors", "`a`", "`b:0`"]);
    folder.fails("run sort m:1.SafeTensors:c", 2, &["no tensor `c`", "`a`"]);
    folder.fails("run sort m:1.SafeTensors:tiny", 2, &["F8_E4M3"]);
    folder.fails("run sort m:1.SafeTensors:a --dtype f32", 2, &["--dtype", "u8"]);
    folder.fails("run sort none.safetensors:a", 2, &["none.safetensors: cannot read"]);
}

#[test]
fn a_broken_file_is_named_with_its_fault() {
    let tensor = |fields: &str| safetensors(&format!(r#"{{"a": {{"dtype": "U8", {fields}}}}}"#), &[0; 4]);
    let files = [
        (Vec::new(), "empty"),
        (b"1,2,3\n4,5,6\n".to_vec(), "not a .npy"),
        (b"PK\x03\x04\x14\0\0\0\0\0".to_vec(), ".npz"),
        (b"version https://git-lfs.github.com/spec/v1".to_vec(), "Git LFS"),
        (npy(4, "{}", &[]), "version 4.0"),
        (npy(1, "{'descr': '<f4'}", &[]), "lacks `shape`"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "the most is 65536"),
        (plain("'|O'", "(1,)", b"\x80\x04"), "object array"),
        (plain("[('x', '<f4')]", "(1,)", &[0; 4]), "structured"),
        (plain("'<U3'", "(1,)", &[0; 12]), "strings"),
        (plain("'<c16'", "(1,)", &[0; 16]), "complex128"),
        (plain("'<f4'", "(-1,)", &[]), "malformed"),
        (plain("'<f4'", &"(".repeat(60_000), &[]), "malformed"),
        (plain("'<f4'", "(1000000000000,)", &[0; 4]), "4000000000000 bytes, but only 4"),
        (plain("'<f4'", "(4294967296, 4294967296)", &[]), "overflows"),
        (plain("'<f4'", "(0, 4294967296, 4294967296)", &[]), "overflows"),
        (plain("'|u1'", "(1, 1, 1, 1, 1, 1, 1, 1, 1)", &[0]), "9 axes"),
        ([&(1u64 << 40).to_le_bytes()[..], b"{}"].concat(), "allows 100000000"),
        ([&1000u64.to_le_bytes()[..], b"{}"].concat(), "truncated"),
        (
            tensor(&format!(r#""shape": [{}4], "data_offsets": [0, 4]"#, "1,".repeat(100_000))),
            "the most is 4096",
        ),
        (tensor(&format!(r#""shape": [{}4], "data_offsets": [0, 4]"#, "1,".repeat(32))), "33 axes"),
        (tensor(r#""shape": [4], "data_offsets": [0, 4]}, "a": {"#), "`a` comes twice"),
        (safetensors("{nope", &[]), "malformed"),
        (safetensors("{}", &[]), "no tensors"),
        (tensor(r#""shape": [5], "data_offsets": [0, 4]"#), "malformed"),
        (tensor(r#""shape": [5000000000], "data_offsets": [0, 5000000000]"#), "truncated"),
    ];
    let folder = Folder::new();
    for (bytes, fault) in files {
        folder.write("broken.npy", bytes);
        folder.fails("run reduce broken.npy", 2, &["broken.npy", fault]);
    }
    folder.fails("run reduce missing.npy", 2, &["missing.npy", "cannot read"]);
    folder.fails("run reduce .", 2, &["cannot read"]);
}

#[test]
fn a_message_quotes_little_of_a_file_and_nothing_that_a_terminal_acts_on() {
    let long = format!("\\u001b[2J\\n{}", "x".repeat(50_000));
    let empty = r#"{"dtype": "U8", "shape": [0], "data_offsets": [0, 0]}"#;
    let files = [
        safetensors(&format!(r#"{{"{long}": {empty}, "b": {empty}}}"#), &[]),
        safetensors(&format!(r#"{{"{long}": {{"dtype": "{}"}}}}"#, &long[..3000]), &[]),
        safetensors(&format!(r#"{{"{long}": {}}}"#, empty.replace("0, 0", "1, 1")), &[]),
        format!(r#"{{"weight_map": {{"a": "{}"}}}}"#, &long[..3000]).into_bytes(),
        format!(r#"{{"weight_map": "{long}"}}"#).into_bytes(),
        plain(&format!("'\x1b[2J\n{long}'"), "()", &[]),
        npy(1, &format!("{{'\x1b[2J\n{long}': 1}}"), &[]),
    ];
    let folder = Folder::new();
    for bytes in files {
        folder.write("hostile", bytes);
        let message = wootz::io::load(&wootz::cpu(), folder.path("hostile")).unwrap_err().to_string();
        assert!(message.len() < 800 && !message.contains(char::is_control), "{message:?}");
    }
}

#[test]
fn booleans_stay_booleans_and_any_byte_but_zero_is_true() {
    let folder = Folder::new();
    folder.write("mask.npy", plain("'|b1'", "(3,)", &[2, 0, 255]));
    let header = r#"{"mask": {"dtype": "BOOL", "shape": [3], "data_offsets": [0, 3]}}"#;
    folder.write("mask.safetensors", safetensors(header, &[2, 0, 255]));
    for name in ["mask.npy", "mask.safetensors"] {
        let mask = wootz::io::load(&wootz::cpu(), folder.path(name)).unwrap();
        assert_eq!(folder.run(&format!("accumulate {name}")), "[1,1,2]");
        for copy in ["copy.npy", "copy.npz", "copy.safetensors"].map(|name| folder.path(name)) {
            wootz::io::save(&copy, &mask).unwrap();
            let back = wootz::io::load(&wootz::cpu(), &copy).unwrap();
            assert_eq!((back.dtype(), back.to_bytes().unwrap()), (wootz::DType::Bool, vec![1, 0, 1]));
        }
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let folder = Folder::new();
    for whole in [plain("'<i2'", "(2,)", &[1, 0, 2, 0]), several()] {
        for len in 0..whole.len() {
            folder.write("cut", &whole[..len]);
            let error = wootz::io::load_all(&wootz::cpu(), folder.path("cut")).unwrap_err();
            assert_eq!(error.kind(), wootz::ErrorKind::BadFile, "{len} bytes: {error}");
        }
    }
}

#[test]
fn outputs_have_the_bytes_that_numpy_and_safetensors_write() {
    let folder = Folder::new();
    assert_eq!(folder.run("sort [2,1] --dtype i16 -o out.NPY"), "");
    let header = format!("{:117}", "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }");
    assert_eq!(folder.read("out.NPY"), npy(1, &header, &[1, 0, 2, 0]));

    folder.run("sort [1.5] --dtype bf16 -o out.safetensors");
    let header = format!("{:64}", r#"{"array":{"dtype":"BF16","shape":[1],"data_offsets":[0,2]}}"#);
    assert_eq!(folder.read("out.safetensors"), safetensors(&header, &[0xC0, 0x3F]));
}

#[test]
fn an_output_may_replace_its_input() {
    let folder = Folder::new();
    folder.run("sort [3,1,2] -o a.npy");
    folder.run("accumulate a.npy -o a.npy");
    assert_eq!(show(&folder, "a.npy"), "[1,3,6]");
}

#[test]
fn a_failure_leaves_the_output_as_it_was() {
    let folder = Folder::new();
    folder.write("out.npy", "precious");
    folder.fails("run sort [[1]] -o out.npy", 2, &["`axis`"]);
    folder.fails("run sequence-bounds [-1] -o out.npy", 2, &["segment id"]);
    folder.fails("run sort [1] --dtype bf16 -o out.npy", 2, &["bf16", ".safetensors"]);
    folder.fails("run sort [1] -o out.txt", 2, &["out.txt", ".npy, .npz or .safetensors"]);
    folder.fails("run sort [1] -o nowhere/out.npy", 2, &["nowhere/out.npy", "cannot write"]);
    assert_eq!(folder.read("out.npy"), b"precious");
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1, "a temporary file was left behind");
}

#[test]
#[cfg(unix)]
fn an_output_follows_a_link_and_spares_a_read_only_file_and_a_dangling_link() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::new();
    folder.write("real.npy", "old");
    symlink("real.npy", folder.path("link.npy")).unwrap();
    symlink("absent.npy", folder.path("dangling.npy")).unwrap();
    folder.run("sort [2,1] -o link.npy");
    std::fs::set_permissions(folder.path("real.npy"), PermissionsExt::from_mode(0o444)).unwrap();
    folder.fails("run sort [3] -o link.npy", 2, &["link.npy", "read-only"]);
    folder.fails("run sort [3] -o dangling.npy", 2, &["dangling.npy", "does not exist"]);
    assert_eq!(show(&folder, "real.npy"), "[1,2]");
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 3);
}

#[test]
#[cfg(unix)]
fn an_input_may_be_a_pipe() {
    use std::io::Write;

    let inputs = [
        (plain("'|u1'", "(2,)", &[9, 4]), "", "[4, 9]\n"),
        (several(), ":b:0", "[1.5]\n"),
        (crate::archives::COMPRESSED.to_vec(), ":weight", "[0.5, 1.5]\n"),
    ];
    for (bytes, name, expected) in inputs {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(&bytes).unwrap();
        drop(writer);
        let outcome =
            crate::Outcome::of(Folder::new().command(&format!("run sort /dev/stdin{name}")).stdin(reader));
        assert_eq!(outcome.stdout, expected, "{outcome:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_standard_error_stops_no_work_and_changes_no_status() {
    let folder = Folder::new();
    let long = format!("run sort [{}1]", "1,".repeat(1000));
    for (line, status) in [("run sort [2,1] -o out.npy", 0), (&long, 0), ("run sort none.npy", 2), ("run", 2)]
    {
        let mut command = folder.command(line);
        command.env_remove("WOOTZ_DEVICE").env("WOOTZ_BATCH", "many");
        let outcome = crate::Outcome::of(command.stderr(std::fs::File::create("/dev/full").unwrap()));
        assert_eq!(outcome.status, Some(status), "{line}");
    }
    assert_eq!(show(&folder, "out.npy"), "[1,2]");
    let outcome = crate::Outcome::of(
        folder.command("run sort [1]").stdout(std::fs::File::create("/dev/full").unwrap()),
    );
    assert!(outcome.status == Some(2) && outcome.stderr.contains("standard output"), "{outcome:?}");
}
