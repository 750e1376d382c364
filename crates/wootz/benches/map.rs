//! The bandwidth of fused expressions beside that of a copy, on the default device.
//!
//! `cargo bench -p wootz --bench map`

use std::time::Instant;

use wootz::{Array, DType, Device, DeviceKind, Expr, Result};

/// Prints the median of five runs of `call`, which reads or writes `arrays` arrays like `like`.
fn report(name: &str, like: &Array, arrays: usize, call: impl Fn() -> Result<()>) -> Result<()> {
    const CALLS: u32 = 20;
    let run = |_| {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call())?;
        like.device().synchronize().map(|()| start.elapsed() / CALLS)
    };
    let mut times = (0..6).map(run).collect::<Result<Vec<_>>>()?;
    times[1..].sort();
    let rate = (arrays * like.len() * like.dtype().size()) as f64 / times[3].as_secs_f64() / 1e9;
    println!("{:>4} {name:16} {:>10.1?} {rate:6.0} GB/s", like.dtype().name(), times[3]);
    Ok(())
}

fn expressions(device: &Device, dtype: DType, shape: [usize; 2]) -> Result<()> {
    let noise = |shape: &[usize], seed: u64| Array::full(device, dtype, shape, Expr::uniform(seed));
    let (y, a, b, c) = (noise(&shape, 0)?, noise(&shape, 1)?, noise(&shape, 2)?, noise(&shape, 3)?);
    let bias = noise(&shape[1..], 4)?;
    report("copy", &y, 2, || y.assign(&a))?;
    report("a * b + c", &y, 4, || y.assign(&a * &b + &c))?;
    report("max(a + bias, 0)", &y, 2, || y.assign((&a + &bias).max(0)))
}

fn main() -> Result<()> {
    let device = wootz::default_device()?;
    let rows = if device.kind() == DeviceKind::Cpu { 4096 } else { 32_768 };
    for shape in [[rows, 4096], [rows - 3, 4093]] {
        println!("{} × {} on {device}", shape[0], shape[1]);
        [DType::F32, DType::F16].into_iter().try_for_each(|dtype| expressions(&device, dtype, shape))?;
    }
    Ok(())
}
