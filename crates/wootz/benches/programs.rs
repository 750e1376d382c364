//! Small fused programs through `compile`, on the default device.
//!
//! `cargo bench -p wootz --bench programs [NAME…]`

use std::time::Instant;

use wootz::{Array, Arrays, DType, Device, DeviceKind, Expr, Operation, Result, compile, nn, op, optim};

/// Prints the median of five runs of the compiled `function`, each of about 50 ms, unless other names were asked for.
fn report<R: Arrays>(device: &Device, name: &str, function: impl Fn() -> Result<R>) -> Result<()> {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if !wanted.is_empty() && !wanted.iter().any(|word| name.contains(word)) {
        return Ok(());
    }
    let compiled = compile(|(): &()| function());
    let run = |calls: u32| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| compiled.call(&()).map(drop))?;
        device.synchronize().map(|()| start.elapsed() / calls)
    };
    run(3)?;
    let calls = (0.05 / run(3)?.as_secs_f64()).ceil() as u32;
    let mut times = (0..5).map(|_| run(calls)).collect::<Result<Vec<_>>>()?;
    times.sort();
    println!("{name:20} {:>10.1?} in {} kernels", times[2], compiled.explain(&())?.kernels.len());
    Ok(())
}

fn main() -> Result<()> {
    let device = &wootz::default_device()?;
    let is_cpu = device.kind() == DeviceKind::Cpu;
    let size = |gpu: usize, cpu: usize| if is_cpu { cpu } else { gpu };
    let (wide, half) = (nn::Init::new(device, 0), nn::Init::new(device, 1));
    let half = half.dtype(if is_cpu { DType::F32 } else { DType::BF16 });

    let rows = || half.normal(&[size(65_536, 4096), 1024], 1.0);
    let (at, residual, dy) = ((rows()?, half.layer_norm(1024)?), rows()?, rows()?);
    let norm = |(x, norm): &(Array, nn::LayerNorm)| norm.forward(&(x + &residual).run()?);
    report(device, "layer-norm", || norm(&at))?;
    report(device, "layer-norm-grad", || wootz::vjp(&at, &dy, norm))?;

    let logits = half.normal(&[size(8192, 256), 50_257], 1.0)?;
    let labels = (Expr::random_bits(2) % 50_257).cast(DType::I64);
    let labels = Array::full(device, DType::I64, &logits.shape()[..1], labels)?;
    report(device, "cross-entropy-grad", || {
        wootz::value_and_grad(&logits, |logits| nn::cross_entropy(logits, &labels))
    })?;

    let vector = || wide.normal(&[size(124_000_000, 8_000_000)], 1.0);
    let (parameter, gradient) = (vector()?, vector()?);
    let optimiser = optim::AdamW::new(&parameter)?;
    report(device, "adamw", || optimiser.update(&parameter, &gradient, 1e-3))?;

    let logits = wide.normal(&[size(128, 8), 128_256], 1.0)?;
    report(device, "top-k", || op::top_k(&logits, 50).run_with_indices())
}
