//! Any bytes are refused, or load as a model. Calling that on small inputs gives an error or outputs, but no panic.
#![no_main]

use libfuzzer_sys::fuzz_target;
use wootz::onnx::{self, Dim, Port};
use wootz::{Array, DType, ErrorKind, Expr, Result};

/// A valid model can ask for any amount of memory, and one that asks for more than this is not run.
const MOST_BYTES: usize = 1 << 20;

fn input(port: &Port) -> Result<Array> {
    let extent = |dim: &Dim| if let Dim::Fixed(extent) = dim { *extent } else { 2 };
    let shape: Vec<_> = port.shape.iter().flatten().map(extent).collect();
    let is_small = shape.iter().fold(1usize, |count, &extent| count.saturating_mul(extent)) <= 4096;
    let dtype = port.dtype.unwrap_or(DType::F32);
    Array::full(&wootz::cpu(), dtype, if is_small { &shape } else { &[] }, (Expr::random_bits(0) % 4).cast(dtype))
}

fn run(bytes: &[u8]) -> Result<()> {
    let model = onnx::from_bytes(&wootz::cpu(), bytes)?;
    let inputs = model.summary().inputs.iter().map(input).collect::<Result<Vec<_>>>()?;
    if model.explain(&inputs)?.arena_bytes > MOST_BYTES {
        return Ok(());
    }
    let outputs = model.call(&inputs)?;
    wootz::cpu().wait_for(&outputs.iter().collect::<Vec<_>>())
}

fuzz_target!(|data: &[u8]| {
    if let Err(error) = run(data) {
        assert!(!matches!(error.kind(), ErrorKind::Compile | ErrorKind::LaunchFailed), "{error}");
    }
});
