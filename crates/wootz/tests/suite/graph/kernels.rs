//! Users' kernels in recorded, compiled and differentiated functions.

use wootz::DType::{F32, U32};
use wootz::ErrorKind::{InvalidArgument, LaunchFailed, Unsupported};
use wootz::kernel::{Arg, HostKernel, launch_closure};
use wootz::{Array, Device, DeviceKind, Operation, Result, compile, custom_vjp, grad};

use super::assert_refused;
use crate::harness::numbers::{values, vector};
use crate::harness::on_each;

type Launch = Box<dyn Fn(&[Arg<'_>]) -> Result<()>>;

/// The device's own sort of kernel, for three vectors of 4: `squares = x²` and `total += x`.
fn kernel(device: &Device) -> Result<Launch> {
    let queue = device.default_queue()?;
    Ok(match device.kind() {
        #[cfg(feature = "cuda")]
        DeviceKind::Cuda => {
            use wootz::kernel::{CudaKernel, Grid};
            let source = r#"extern "C" __global__ void square(const float4* x, float* squares, float* total) {
                float4 all = *x;
                float own = ((float*)&all)[threadIdx.x];
                squares[threadIdx.x] = own * own;
                total[threadIdx.x] += own;
            }"#;
            let kernel = CudaKernel::compile(device, source, "square")?;
            // SAFETY: every launch here has three vectors of 4, of which the first is aligned where it is traced.
            Box::new(move |args| unsafe { kernel.launch(&queue, Grid::new([1; 3], [4, 1, 1]), args) })
        }
        #[cfg(feature = "wgpu")]
        DeviceKind::Wgpu => {
            let source = "
                @group(0) @binding(0) var<storage> x: array<f32>;
                @group(0) @binding(1) var<storage, read_write> squares: array<f32>;
                @group(0) @binding(2) var<storage, read_write> total: array<f32>;
                @compute @workgroup_size(4) fn square(@builtin(local_invocation_index) i: u32) {
                    squares[i] = x[i] * x[i];
                    total[i] += x[i];
                }";
            let kernel = wootz::kernel::WgslKernel::compile(device, source, "square")?;
            Box::new(move |args| kernel.launch(&queue, [1; 3], args))
        }
        _ => {
            let kernel = HostKernel::new("square", |args| {
                let (x, squares, total) = (args.read::<f32>(0), args.write::<f32>(1), args.write::<f32>(2));
                (0..4).for_each(|i| (squares[i], total[i]) = (x[i] * x[i], total[i] + x[i]));
            });
            Box::new(move |args| kernel.launch(&queue, args))
        }
    })
}

/// The squares, and then `x + 1`: two outputs in one buffer.
fn squared(launch: &Launch, x: &Array) -> Result<Array> {
    let both = Array::full(x.device(), F32, &[8], 1)?;
    let [squares, total] = both.split(0)?;
    launch(&[Arg::read(x), Arg::write(&squares), Arg::read_write(&total)]).map(|()| both)
}

#[test]
fn a_kernel_can_be_compiled_and_recorded() {
    on_each(|device| {
        let (launch, all) = (kernel(device)?, vector(device, F32, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0])?);
        let compiled =
            compile(|x: &Array| Ok([squared(&launch, x)?, (squared(&launch, &(x + 1).run()?)? * 2).run()?]));
        for start in [0, 1, 0, 2, 0] {
            let (x, [plain, fused]) = (start as f64, compiled.call(&all.slice(0, start..start + 4)?)?);
            let expected = |x: f64| [0.0, 1.0, 2.0, 3.0].map(|i| [(x + i) * (x + i), x + i + 1.0]);
            let in_order =
                |x: f64, by: f64| [0, 1].map(|part| expected(x).map(|both| both[part] * by)).concat();
            assert_eq!((values(&plain)?, values(&fused)?), (in_order(x, 1.0), in_order(x + 1.0, 2.0)));
        }
        let x = all.slice(0, ..4)?;
        let (recording, both) = device.record(|| (squared(&launch, &x)? + 1).run())?;
        x.fill(3)?;
        (0..3).try_for_each(|_| recording.replay())?;
        assert_eq!(values(&both)?, [10.0, 10.0, 10.0, 10.0, 5.0, 5.0, 5.0, 5.0]);
        Ok(())
    });
}

#[test]
fn a_kernel_has_a_gradient_only_if_it_is_given_one() {
    on_each(|device| {
        let (launch, x) = (kernel(device)?, vector(device, F32, &[1.0, 2.0, 3.0, 4.0])?);
        assert_refused(
            grad(&x, |x| squared(&launch, x)?.sum(..)),
            Unsupported,
            &["`square`", "`custom_vjp`"],
        );
        let accumulated = grad(&x, |total| {
            let (squares, total) = (Array::zeros(device, F32, &[4])?, total.copy()?);
            launch(&[Arg::read(&x), Arg::write(&squares), Arg::read_write(&total)])?;
            total.sum(..)
        });
        assert_refused(accumulated, Unsupported, &["`square`"]);
        let backward =
            |x: &Array, _: &Array, dy: &Array| dy.split(0).and_then(|[a, b]| (x * a * 2 + b).run());
        let slopes = grad(&x, |x| custom_vjp(x, |x| squared(&launch, x), backward)?.sum(..))?;
        assert_eq!(values(&slopes)?, [3.0, 5.0, 7.0, 9.0]);
        Ok(())
    });
}

#[test]
fn a_metal_kernel_can_be_compiled() {
    on_each(|device| {
        if device.kind() == DeviceKind::Wgpu {
            return Ok(());
        }
        let kernel =
            wootz::metal::Kernel::from_module(include_bytes!("../metal/kernels/flow.bc"), "accumulate")?;
        let tripled = compile(|x: &Array| {
            let (doubled, total) = ((x * 2).run()?, x.copy()?);
            let launch = kernel.launch([8, 1, 1], [4, 1, 1]).buffer("in", &doubled).buffer("out", &total);
            // SAFETY: each thread adds one element of `in` to one of `out`.
            unsafe { launch.run_unchecked(&device.default_queue()?) }?;
            (total + 1).run()
        });
        for value in 1..4 {
            assert_eq!(
                tripled.call(&Array::full(device, U32, &[8], value)?)?.to_vec::<u32>()?,
                [3 * value + 1; 8]
            );
        }
        Ok(())
    });
}

#[test]
fn what_a_graph_cannot_repeat_is_refused_and_a_panic_fails_the_call() -> Result<()> {
    let cpu = wootz::cpu();
    let (queue, x) = (cpu.default_queue()?, Array::zeros(&cpu, F32, &[4])?);
    let once = compile(|x: &Array| launch_closure(&queue, "once", &[Arg::write(x)], |_| ()));
    assert_refused(once.call(&x), InvalidArgument, &["once", "`HostKernel`"]);
    let doomed = HostKernel::new("doomed", |_| panic!("as planned"));
    assert_refused(
        compile(|x: &Array| doomed.launch(&queue, &[Arg::read(x)])).call(&x),
        InvalidArgument,
        &["writes no array"],
    );
    compile(|x: &Array| doomed.launch(&queue, &[Arg::write(x)])).call(&x)?;
    assert_refused(x.to_vec::<f32>(), LaunchFailed, &["as planned"]);
    Ok(())
}
