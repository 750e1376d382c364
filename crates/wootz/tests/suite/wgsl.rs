//! What only wgpu has: users' WGSL kernels, and elementary functions of our own making.

use wootz::kernel::{Arg, WgslKernel};
use wootz::{Array, Combine, DType, Device, DeviceKind, ErrorKind, Expr, Operation, Result, op};

use crate::harness::on_each;

const SOURCE: &str = "
    struct Line { slope: i32, offset: i32 }
    @group(0) @binding(0) var<storage, read_write> y: array<i32>;
    @group(0) @binding(1) var<storage> x: array<i32>;
    @group(0) @binding(2) var<uniform> line: Line;

    @compute @workgroup_size(64)
    fn add_line(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&y) {
            y[id.x] += line.slope * x[id.x] + line.offset;
        }
    }

    @compute @workgroup_size(64)
    fn set_all_bits(@builtin(global_invocation_id) id: vec3u) {
        y[id.x] = -1;
    }";

#[track_caller]
fn on_wgpu(test: impl Fn(&Device) -> Result<()>) {
    on_each(|device| if device.kind() == DeviceKind::Wgpu { test(device) } else { Ok(()) });
}

#[test]
fn kernels_are_ordered_with_operations_and_keep_their_own_values() {
    on_wgpu(|device| {
        let (kernel, queue) = (WgslKernel::compile(device, SOURCE, "add_line")?, device.default_queue()?);
        let (x, y) =
            (Array::full(device, DType::I32, &[1000], 2)?, Array::zeros(device, DType::I32, &[1000])?);
        for round in 0..100 {
            kernel.launch(
                &queue,
                [16, 1, 1],
                &[Arg::read_write(&y), Arg::read(&x), Arg::value(&[round, 1i32])],
            )?;
        }
        assert_eq!(op::reduce(Combine::Sum, &y).run()?.to_vec::<i32>()?, [1000 * (2 * 4950 + 100)]);
        Ok(())
    });
}

#[test]
fn slices_of_one_array_work_at_any_offset() {
    on_wgpu(|device| {
        let (kernel, queue) = (WgslKernel::compile(device, SOURCE, "add_line")?, device.default_queue()?);
        for (to, from) in [(0, 64), (64, 0), (3, 70), (64, 1)] {
            let mut expected: Vec<i32> = (0..128).collect();
            let all = Array::from_slice(device, &[128], &expected)?;
            let (y, x) = (all.slice(0, to..to + 50)?, all.slice(0, from..from + 50)?);
            kernel.launch(&queue, [1; 3], &[Arg::read_write(&y), Arg::read(&x), Arg::value(&[10, 0i32])])?;
            (0..50).for_each(|at| expected[to + at] += 10 * expected[from + at]);
            assert_eq!(all.to_vec::<i32>()?, expected, "from {from} to {to}");
        }
        Ok(())
    });
}

#[test]
fn the_bytes_after_a_written_array_survive() {
    on_wgpu(|device| {
        let kernel = WgslKernel::compile(device, SOURCE, "set_all_bits")?;
        let bytes = Array::zeros(device, DType::U8, &[12])?;
        kernel.launch(&device.default_queue()?, [1; 3], &[Arg::write(&bytes.slice(0, ..5)?)])?;
        assert_eq!(bytes.to_vec::<u8>()?, [255, 255, 255, 255, 255, 0, 0, 0, 0, 0, 0, 0]);
        Ok(())
    });
}

#[test]
fn a_compile_error_carries_the_log() {
    on_wgpu(|device| {
        let elsewhere = SOURCE.replace("@group(0) @binding(1)", "@group(1) @binding(1)");
        let unbounded = "enable wgpu_cooperative_matrix;
            @group(0) @binding(0) var<storage, read_write> x: array<f32>;
            @compute @workgroup_size(32) fn copy() { coopStore(coopLoad<coop_mat8x8<f32, C>>(&x[0], 8), &x[64], 8); }";
        for (source, entry, expected) in [
            (&SOURCE.replace("line.slope", "lime.slope")[..], "add_line", "lime"),
            (SOURCE, "absent", "no `@compute` function"),
            (&elsewhere, "add_line", "`x` is not a storage or uniform binding of group 0"),
            (&SOURCE.replace("size(64)", "size(16384)"), "add_line", "16384"),
            ("@compute @workgroup_size(1) fn idle() {}", "idle", "no binding"),
            (unbounded, "copy", "`wgpu_cooperative_matrix` extension is not supported"),
        ] {
            let error = WgslKernel::compile(device, source, entry).unwrap_err();
            assert!(error.kind() == ErrorKind::Compile && error.to_string().contains(expected), "{error}");
        }
        let error = WgslKernel::compile(&wootz::cpu(), SOURCE, "add_line").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        Ok(())
    });
}

#[test]
fn a_launch_that_does_not_suit_the_kernel_is_refused() {
    on_wgpu(|device| {
        let (kernel, queue) = (WgslKernel::compile(device, SOURCE, "add_line")?, device.default_queue()?);
        let (x, y) = (Array::full(device, DType::I32, &[8], 1)?, Array::zeros(device, DType::I32, &[8])?);
        let (empty, strided, on_cpu) = (x.slice(0, ..0)?, x.step(0, 2)?, x.to_device(&wootz::cpu())?);
        let good = [Arg::read_write(&y), Arg::read(&x), Arg::value(&[1, 1i32])];
        let refused = |workgroups, args: &[Arg<'_>], expected| {
            let error = kernel.launch(&queue, workgroups, args).unwrap_err();
            assert!(
                error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(expected),
                "{error}"
            );
        };
        refused([1; 3], &good[..2], "takes 3 arguments");
        refused([1, 1 << 32, 1], &good, "too many");
        for (index, arg, expected) in [
            (0, Arg::read(&y), "the kernel writes it"),
            (1, Arg::write(&x), "never writes it"),
            (1, Arg::read(&y), "overlaps"),
            (1, Arg::read(&empty), "has 0 bytes"),
            (1, Arg::read(&strided), "strided"),
            (1, Arg::read(&on_cpu), "is on cpu"),
            (1, Arg::value(&1i32), "takes an array"),
            (2, Arg::read(&x), "takes a value"),
            (2, Arg::value(&1i32), "the type has 8"),
        ] {
            let mut args = good;
            args[index] = arg;
            refused([1; 3], &args, expected);
        }
        kernel.launch(&queue, [0, 1, 1], &good)?;
        assert_eq!(y.to_vec::<i32>()?, [0; 8]);
        Ok(())
    });
}

/// Special values, and normal ones of either sign at every exponent, thickest around 1.
fn arguments() -> Vec<f32> {
    let everywhere = (0x0080_0000..0x7f80_0000).step_by(1_000_003);
    let near_one = (0x3c00_0000..0x4300_0000).step_by(30_011);
    let special =
        [0.0, 0.5, 1.0, 1.0001, 2.0, 3.0, 49.0, std::f32::consts::PI, f32::MAX, f32::INFINITY, f32::NAN];
    special.into_iter().chain(everywhere.chain(near_one).map(f32::from_bits)).flat_map(|x| [x, -x]).collect()
}

/// The first few results that are more than `ulps` from the exact ones. A subnormal may be flushed to zero.
fn inaccuracies(results: &[f32], exact: impl Iterator<Item = (String, f64)>, ulps: u32) -> Vec<String> {
    let wrong = |got: f32, want: f32| match want {
        _ if want.is_nan() => !got.is_nan(),
        _ if want.is_subnormal() => got.abs() > f32::MIN_POSITIVE,
        _ => got.to_bits().abs_diff(want.to_bits()) > if want.is_normal() { ulps } else { 0 },
    };
    let cases = results.iter().zip(exact).filter(|(got, (_, want))| wrong(**got, *want as f32));
    cases
        .take(4)
        .map(|(got, (call, want))| format!("{call} gave {got:e}, expected {:e}", want as f32))
        .collect()
}

#[test]
fn functions_are_good_to_a_few_units_in_the_last_place() {
    type Unary = (&'static str, fn(Expr) -> Expr, fn(f64) -> f64);
    type Binary = (&'static str, fn(&Array, &Array) -> Expr, fn(f64, f64) -> f64, u32);
    let unary: [Unary; 8] = [
        ("sqrt", |x| x.sqrt(), f64::sqrt),
        ("exp", |x| x.exp(), f64::exp),
        ("exp_m1", |x| x.exp_m1(), f64::exp_m1),
        ("ln", |x| x.ln(), f64::ln),
        ("ln_1p", |x| x.ln_1p(), f64::ln_1p),
        ("sin", |x| x.sin(), f64::sin),
        ("cos", |x| x.cos(), f64::cos),
        ("tanh", |x| x.tanh(), f64::tanh),
    ];
    let binary: [Binary; 3] = [
        ("div", |x, y| x / y, |x, y| x / y, 1),
        ("rem", |x, y| x % y, |x, y| x % y, 0),
        ("pow", |x, y| x.expr().pow(y), f64::powf, 8),
    ];
    on_wgpu(|device| {
        let xs = arguments();
        let x = Array::from_slice(device, &[xs.len()], &xs)?;
        let mut wrong = Vec::new();
        for (name, function, exact) in unary {
            let exact = xs.iter().map(|&x| (format!("{name}({x:e})"), exact(x.into())));
            wrong.extend(inaccuracies(&function(x.expr()).run()?.to_vec()?, exact, 4));
        }
        let xs: Vec<f32> = xs[..22].iter().chain(xs.iter().step_by(61)).copied().collect();
        let x = Array::from_slice(device, &[xs.len()], &xs)?;
        for (name, function, exact, ulps) in binary {
            let pairs = xs.iter().flat_map(|&x| xs.iter().map(move |&y| (x, y)));
            let exact = pairs.map(|(x, y)| (format!("{name}({x:e}, {y:e})"), exact(x.into(), y.into())));
            wrong.extend(inaccuracies(
                &function(&x.reshape(&[xs.len(), 1])?, &x).run()?.to_vec()?,
                exact,
                ulps,
            ));
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
        Ok(())
    });
}

/// The test runs itself again, as a process that ends with work pending, some of which has a data error.
#[test]
fn pending_work_is_finished_at_exit() {
    const CHILD: &str = "WOOTZ_TEST_EXIT_WITH_WORK_PENDING";
    on_wgpu(|device| {
        if std::env::var_os(CHILD).is_some() {
            let ids = Array::from_slice(device, &[2], &[1, -1])?;
            let x = Array::zeros(device, DType::F32, &[1 << 18])?;
            let _pending = [op::sort(&x).run()?, op::sequence_bounds(&ids).run()?];
            std::process::exit(0);
        }
        let child = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "wgsl::pending_work_is_finished_at_exit"])
            .envs([(CHILD, "1"), ("WOOTZ_TEST_DEVICES", &device.to_string())])
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&child.stderr);
        assert!(child.status.success() && said.contains("sequence_bounds"), "{}: {said}", child.status);
        Ok(())
    });
}
