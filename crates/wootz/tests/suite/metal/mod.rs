//! Metal kernels, written in LLVM IR in `kernels/`. To rebuild one: `llvm-as-14 < NAME.ll > NAME.bc`.

mod arguments;
mod calls;
mod faults;
mod flow;
mod indirect;
mod intrinsics;
mod memory;
mod races;

use wootz::metal::{Kernel, Launch};
use wootz::{Array, DType, Device, DeviceKind, ErrorKind, Result};

/// Runs `test` on each device that takes Metal kernels.
#[track_caller]
fn on_each(test: impl Fn(&Device) -> Result<()>) {
    crate::harness::on_each(|device| if device.kind() == DeviceKind::Wgpu { Ok(()) } else { test(device) });
}

fn launch(device: &Device, launch: &Launch<'_>) -> Result<()> {
    // SAFETY: the same launches run on the CPU, which checks them; those that fail there run nowhere else.
    unsafe { launch.run_unchecked(&device.default_queue()?) }
}

/// A one-dimensional launch of a kernel that takes `in` and `out`.
#[derive(Clone, Copy)]
struct Simple<'a> {
    module: &'a [u8],
    name: &'a str,
    threads: usize,
    group: usize,
}

impl Simple<'_> {
    /// Gives `out`, which starts as `outputs` zeros.
    fn run(self, device: &Device, input: &[u32], outputs: usize) -> Result<Vec<u32>> {
        let kernel = Kernel::from_module(self.module, self.name)?;
        let input = Array::from_slice(device, &[input.len()], input)?;
        let output = Array::zeros(device, DType::U32, &[outputs])?;
        let sized = kernel.launch([self.threads, 1, 1], [self.group, 1, 1]);
        launch(device, &sized.buffer("in", &input).buffer("out", &output))?;
        output.to_vec()
    }

    /// Why the launch fails on the CPU.
    #[track_caller]
    fn failure(self, input: &[u32], outputs: usize) -> String {
        let cpu = wootz::cpu();
        let error =
            self.run(&cpu, input, outputs).and_then(|_| cpu.default_queue()?.synchronize()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LaunchFailed, "{error}");
        error.to_string()
    }
}

/// Numbers below 1000.
fn numbers(count: usize) -> Vec<u32> {
    let mut random = crate::harness::random::Random::new(8);
    (0..count).map(|_| random.below(1000) as u32).collect()
}

/// Computes a result for each thread from its lane and the inputs of its simdgroup.
fn per_lane<T>(input: &[u32], group: usize, result: impl Fn(usize, &[u32]) -> T) -> Vec<T> {
    let simdgroups = input.chunks(group).flat_map(|group| group.chunks(32));
    simdgroups.flat_map(|all| (0..all.len()).map(|lane| result(lane, all))).collect()
}
