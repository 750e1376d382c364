//! What a launch costs through the public API: on the CPU, and on CUDA beside a bare launch by the driver.
//!
//! `cargo bench -p wootz --bench launch`

use std::time::Instant;

use wootz::{Array, DType, Device, Operation, Result, op};

/// Microseconds for each of `count` launches, with the wait for them all.
fn time(count: u32, mut launch: impl FnMut() -> Result<()>, wait: impl Fn() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    (0..count).try_for_each(|_| launch())?;
    wait()?;
    Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(count))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn resident_mib() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"))?;
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

/// A softmax of 4 × 32 elements.
fn tiny_operation(device: &Device) -> Result<impl Fn() -> Result<()>> {
    let (x, y) = (Array::zeros(device, DType::F32, &[4, 32])?, Array::zeros(device, DType::F32, &[4, 32])?);
    Ok(move || y.assign(op::softmax(&x)))
}

fn a_million_launches(device: &Device) -> Result<()> {
    let (launch, before) = (tiny_operation(device)?, device.counters());
    launch()?;
    println!("{device:?}: a million tiny softmaxes, with no wait");
    for done in 1..=4 {
        let each = time(250_000, &launch, || Ok(()))?;
        let resident = resident_mib().map_or("unknown".into(), |mib| format!("{mib:.1} MiB"));
        let counters = device.counters();
        let (commits, held) = (counters.commits - before.commits, counters.allocated_bytes);
        println!(
            "  {:>7}: {each:.2} µs each, {commits} batches, {held} device bytes, {resident} resident",
            done * 250_000
        );
    }
    device.synchronize()
}

/// The time to record, and to trace and optimise, chains of `count` operations.
fn long_programs(device: &Device, count: usize) -> Result<()> {
    let x = Array::zeros(device, DType::F32, &[4, 4])?;
    let chain = |x: &Array, count| {
        (0..count).try_fold(x.clone(), |y, step| match step % 8 {
            0 => y.matmul(x),
            4 => y.softmax(-1),
            _ => (y * 0.5 + x).sin().run(),
        })
    };
    let start = Instant::now();
    device.record(|| chain(&x, count))?;
    let (recording, start) = (start.elapsed(), Instant::now());
    wootz::compile(|x: &Array| chain(x, count)).explain(&x)?;
    let (compiling, start) = (start.elapsed(), Instant::now());
    wootz::compile(|x: &Array| wootz::grad(x, |x| chain(x, count / 4)?.sum(..))).explain(&x)?;
    let gradient = start.elapsed();
    println!(
        "  {count} operations: recorded in {recording:.1?}, traced and optimised in {compiling:.1?}; the gradient of a quarter of them in {gradient:.1?}"
    );
    Ok(())
}

#[cfg(feature = "cuda")]
fn beside_the_driver(card: &Device) -> Result<()> {
    use cudarc::driver::sys;

    const EMPTY_KERNEL: &std::ffi::CStr =
        c".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry empty(.param .u64 y, .param .u64 x) { ret; }";
    let expect = |result| assert_eq!(result, sys::CUresult::CUDA_SUCCESS);
    let zeros = |shape: &[usize]| Array::zeros(card, DType::F32, shape);
    let (x, y, sums, square) = (zeros(&[4, 32])?, zeros(&[4, 32])?, zeros(&[4, 1])?, zeros(&[32, 32])?);
    let operations: [(&str, &dyn Fn() -> Result<()>); 4] = [
        ("softmax", &|| y.assign(op::softmax(&x))),
        ("row sums", &|| sums.assign(op::reduce(wootz::Combine::Sum, &x))),
        ("matmul", &|| y.assign(op::matmul(&x, &square))),
        ("x + y", &|| y.assign(&x + &y)),
    ];
    let (mut module, mut kernel, mut stream) =
        (std::ptr::null_mut(), std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: wootz has loaded the driver and made its context current on this thread; the pointers outlive the calls.
    unsafe {
        expect(sys::cuModuleLoadData(&mut module, EMPTY_KERNEL.as_ptr().cast()));
        expect(sys::cuModuleGetFunction(&mut kernel, module, c"empty".as_ptr()));
        expect(sys::cuStreamCreate(&mut stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32));
    }
    let bare = || {
        let mut address = 0u64;
        let mut arguments = [(&raw mut address).cast(); 2];
        // SAFETY: the kernel takes two 64-bit values and touches no memory.
        expect(unsafe {
            sys::cuLaunchKernel(
                kernel,
                1,
                1,
                1,
                32,
                1,
                1,
                0,
                stream,
                arguments.as_mut_ptr(),
                std::ptr::null_mut(),
            )
        });
        Ok(())
    };
    let wait_for_bare = || {
        // SAFETY: the stream is alive.
        expect(unsafe { sys::cuStreamSynchronize(stream) });
        Ok(())
    };
    for (name, ours) in operations {
        let round = |_| Ok((time(2000, bare, wait_for_bare)?, time(2000, ours, || card.synchronize())?));
        let (bare, ours) = (0..51).map(round).collect::<Result<(Vec<_>, Vec<_>)>>()?;
        // The host's speed drifts, so each round is held against its own neighbour.
        let ratio = median(ours.iter().zip(&bare).map(|(ours, bare)| ours / bare).collect());
        let (bare, ours) = (median(bare), median(ours));
        println!("  {name}: {ours:.2} µs, {ratio:.2}x an empty kernel through the driver at {bare:.2} µs");
    }
    Ok(())
}

fn main() -> Result<()> {
    let cpu = wootz::cpu();
    a_million_launches(&cpu)?;
    let one = Array::zeros(&cpu, DType::F32, &[1])?;
    let rounds =
        (0..5).map(|_| time(200_000, || one.fill(1), || cpu.synchronize())).collect::<Result<_>>()?;
    println!("  filling one element, which is all overhead: {:.2} µs", median(rounds));
    [10_000, 100_000].into_iter().try_for_each(|count| long_programs(&cpu, count))?;
    #[cfg(feature = "cuda")]
    match wootz::device("cuda") {
        Ok(card) => a_million_launches(&card).and_then(|()| beside_the_driver(&card))?,
        Err(absent) => println!("skipped: {absent}"),
    }
    Ok(())
}
