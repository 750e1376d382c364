//! A kernel of your own between two built-in operations: a Rust closure on the CPU, and CUDA C++ and WGSL where
//! there is a device for them.
//!
//! It finds the longest Collatz sequence that starts at or below a million.

use wootz::kernel::{Arg, launch_closure};
use wootz::{Array, Combine, DType, Device, Expr, Operation, Result, op};

const COUNT: usize = 1_000_000;

fn count_steps_with_a_closure(steps: &Array, starts: &Array) -> Result<()> {
    let queue = steps.device().default_queue()?;
    launch_closure(&queue, "collatz", &[Arg::write(steps), Arg::read(starts)], |args| {
        for (steps, &start) in args.write::<u32>(0).iter_mut().zip(args.read::<i64>(1)) {
            let next = |&n: &i64| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
            *steps = std::iter::successors(Some(start), next).count() as u32 - 1;
        }
    })
}

#[cfg(feature = "cuda")]
fn count_steps_with_cuda(steps: &Array, starts: &Array) -> Result<()> {
    use wootz::kernel::{CudaKernel, Grid};

    const SOURCE: &str = r#"
        extern "C" __global__ void collatz(unsigned* steps, const long long* starts, unsigned count) {
            unsigned i = blockIdx.x * blockDim.x + threadIdx.x, taken = 0;
            if (i >= count) return;
            for (long long n = starts[i]; n > 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) taken++;
            steps[i] = taken;
        }"#;
    let kernel = CudaKernel::compile(steps.device(), SOURCE, "collatz")?;
    let args = [Arg::write(steps), Arg::read(starts), Arg::value(&(COUNT as u32))];
    // SAFETY: the arguments match the parameters, and the kernel touches only `count` elements of each array.
    unsafe { kernel.launch(&steps.device().default_queue()?, Grid::covering(COUNT), &args) }
}

#[cfg(feature = "wgpu")]
fn count_steps_with_wgsl(steps: &Array, starts: &Array) -> Result<()> {
    const SOURCE: &str = "
        @group(0) @binding(0) var<storage, read_write> steps: array<u32>;
        @group(0) @binding(1) var<storage> starts: array<i64>;

        @compute @workgroup_size(256)
        fn collatz(@builtin(global_invocation_id) id: vec3u) {
            if id.x >= arrayLength(&steps) { return; }
            var taken = 0u;
            for (var n = starts[id.x]; n > 1; n = select(3 * n + 1, n >> 1u, (n & 1) == 0)) { taken++; }
            steps[id.x] = taken;
        }";
    let kernel = wootz::kernel::WgslKernel::compile(steps.device(), SOURCE, "collatz")?;
    let args = [Arg::write(steps), Arg::read(starts)];
    kernel.launch(&steps.device().default_queue()?, [COUNT.div_ceil(256), 1, 1], &args)
}

fn report(device: &Device, count_steps: fn(&Array, &Array) -> Result<()>) -> Result<()> {
    let starts = Array::zeros(device, DType::I64, &[COUNT])?;
    starts.assign(Expr::flat_index() + 1)?;
    let steps = Array::zeros(device, DType::U32, &[COUNT])?;
    count_steps(&steps, &starts)?;
    // Nothing has waited so far. The queue orders the three launches, and this read waits for the last.
    let most = op::reduce(Combine::Max, &steps).run()?.to_vec::<u32>()?[0];
    println!("{device}: the longest sequence takes {most} steps");
    Ok(())
}

fn main() -> Result<()> {
    report(&wootz::cpu(), count_steps_with_a_closure)?;
    #[cfg(feature = "cuda")]
    match wootz::device("cuda") {
        Ok(card) => report(&card, count_steps_with_cuda)?,
        Err(absent) => println!("skipped: {absent}"),
    }
    #[cfg(feature = "wgpu")]
    match wootz::device("wgpu") {
        Ok(adapter) => report(&adapter, count_steps_with_wgsl)?,
        Err(absent) => println!("skipped: {absent}"),
    }
    Ok(())
}
