//! Tries an adapter's cooperative matrices on known products. They are experimental in wgpu, and new in drivers.

use half::f16;
use wootz_backend::task::{Matmul, Matrix, Op, Operand, Task};
use wootz_backend::{Args, DType, Region};
use wootz_queue::{Driver, Fault, FaultKind};

use super::{WgpuBackend, recipe};

/// Several tiles, which stick out, and several slices.
const SHAPE: [usize; 3] = [40, 72, 104];

/// Whether they give the exact results, with each factor stored either way.
///
/// # Errors
/// The device was lost or out of memory, which tells nothing.
pub(super) fn matrices_work(backend: &WgpuBackend) -> Result<bool, Fault> {
    match is_exact(backend, false).and_then(|exact| Ok(exact && is_exact(backend, true)?)) {
        Err(fault) if !matches!(fault.kind, FaultKind::Lost | FaultKind::OutOfMemory) => Ok(false),
        outcome => outcome,
    }
}

/// Whole numbers, whose sums f32 holds and f16 does not. Every other line is scaled down to subnormal numbers.
fn element(factor: usize, line: usize, step: usize) -> f32 {
    let whole = ((line * 31 + step * (17 + factor) + line * step) % 251) as f32 - 100.0;
    if line.is_multiple_of(2) { whole } else { whole * f16::MIN_POSITIVE_SUBNORMAL.to_f32() }
}

fn is_exact(backend: &WgpuBackend, transposed: bool) -> Result<bool, Fault> {
    let [m, n, k] = SHAPE;
    let stored = |factor: usize, lines: usize| {
        let deep = transposed == (factor == 1);
        let at = |at: usize| {
            if deep { element(factor, at / k, at % k) } else { element(factor, at % lines, at / lines) }
        };
        let bytes: Vec<_> = (0..lines * k).flat_map(|index| f16::from_f32(at(index)).to_le_bytes()).collect();
        (
            Matrix { transposed, leading: if deep { k } else { lines }, batch_stride: 0, conjugate: false },
            bytes,
        )
    };
    let ((a, a_bytes), (b, b_bytes)) = (stored(0, m), stored(1, n));
    let (input, output) = (DType::F16, DType::F32);
    let op = Matmul { input, output, batch: 1, m, n, k, a, b, outer: None, accumulates: false, tf32: false };

    let mut found = vec![f32::NAN; m * n];
    let contents = [bytemuck::cast_slice(&found), &a_bytes[..], &b_bytes];
    let operands = contents.map(|bytes| Operand { bytes: bytes.len(), align: 16, aliases: None });
    let task = Task { op: Op::Matmul(op), operands: operands.into_iter().collect() };
    let plan = backend.compile_recipe(recipe(&task, &backend.gpu.card))?;
    let memory = backend.alloc(operands.iter().map(|operand| operand.bytes).sum())?;
    let mut regions = Vec::<Region>::new();
    for bytes in contents {
        let offset = regions.last().map_or(0, |region| region.offset + region.bytes);
        memory.write(offset, bytes)?;
        regions.push(Region { memory: &*memory, offset, bytes: bytes.len() });
    }
    let mut stream = backend.stream()?;
    let scalars = &[1f64.to_bits(), 0, 0, 0];
    plan.encode(&mut *stream, &Args { operands: &regions, scratch: None, scalars, slot: 0 })?;
    stream.commit(false).wait()?;
    memory.read(0, bytemuck::cast_slice_mut(&mut found))?;

    let sum = |at: usize| (0..k).map(|step| element(0, at / n, step) * element(1, at % n, step)).sum::<f32>();
    Ok(found.iter().enumerate().all(|(at, found)| *found == sum(at)))
}
