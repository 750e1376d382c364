//! Runs tasks on ranges of one buffer, as a compiled function does.

use half::{bf16, f16};
use wootz_backend::task::{Op, Operand, Task};
use wootz_backend::{Args, Backend, DType, Region};
use wootz_queue::{Driver, Fault};

use crate::WgpuBackend;

/// The contents of the buffer.
#[derive(Clone, Default)]
pub struct Arena(pub Vec<u8>);

/// The elements from an operand's first to its last.
#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    pub dtype: DType,
    /// In bytes.
    pub offset: usize,
    pub len: usize,
}

impl Arena {
    /// Appends `len` elements, which start `skew` elements after an aligned address.
    pub fn push(&mut self, dtype: DType, skew: usize, len: usize, value: impl Fn(usize) -> f64) -> Span {
        let span = Span { dtype, offset: self.0.len().next_multiple_of(32) + skew * dtype.size(), len };
        self.0.resize(span.offset + len * dtype.size(), 0xa5);
        (0..len).for_each(|at| self.set(span, at, value(at)));
        span
    }

    pub fn set(&mut self, span: Span, at: usize, value: f64) {
        let bits = match span.dtype {
            DType::F16 => f16::from_f64(value).to_bits().into(),
            DType::BF16 => bf16::from_f64(value).to_bits().into(),
            DType::F32 => (value as f32).to_bits().into(),
            _ => value as i64,
        };
        let size = span.dtype.size();
        self.0[span.offset + at * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }

    pub fn get(&self, span: Span, at: usize) -> f64 {
        let (size, mut bytes) = (span.dtype.size(), [0; 8]);
        bytes[..size].copy_from_slice(&self.0[span.offset + at * size..][..size]);
        let bits = i64::from_le_bytes(bytes);
        match span.dtype {
            DType::F16 => f16::from_bits(bits as u16).into(),
            DType::BF16 => bf16::from_bits(bits as u16).into(),
            DType::F32 => f32::from_bits(bits as u32).into(),
            dtype => crate::recipe::widen(dtype, bits as u64) as i64 as f64,
        }
    }

    pub fn values(&self, span: Span) -> Vec<f64> {
        (0..span.len).map(|at| self.get(span, at)).collect()
    }

    /// Runs `op`, and returns whether it met a data error.
    pub fn run(
        &mut self,
        backend: &WgpuBackend,
        op: Op,
        spans: &[Span],
        scalars: &[u64],
    ) -> Result<bool, Fault> {
        let bytes = |span: &Span| span.len * span.dtype.size();
        let outputs = &spans[..op.outputs()];
        let operand = |(index, span): (usize, &Span)| Operand {
            bytes: bytes(span),
            align: 1 << (span.offset | 32).trailing_zeros(),
            aliases: outputs
                .iter()
                .position(|output| output == span && index >= outputs.len())
                .map(|at| at as u16),
        };
        let plan = backend.plan(&Task { operands: spans.iter().enumerate().map(operand).collect(), op })?;

        let start = self.0.len().next_multiple_of(256);
        let memory = backend.alloc(start + plan.scratch_bytes())?;
        memory.write(0, &self.0)?;
        let region = |offset, bytes| Region { memory: &*memory, offset, bytes };
        let operands: Vec<_> = spans.iter().map(|span| region(span.offset, bytes(span))).collect();
        let scratch = Some(region(start, plan.scratch_bytes()));
        let mut stream = backend.stream()?;
        plan.encode(&mut *stream, &Args { operands: &operands, scratch, scalars, slot: 0 })?;
        let spoilt = stream.commit(false).wait()?;
        memory.read(0, &mut self.0)?;
        Ok(!spoilt.is_empty())
    }
}

/// Scattered numbers from -2 to 2, with all the digits of an `f32`.
pub fn noise(at: usize) -> f64 {
    let mixed = (at as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f64 / f64::from(1 << 22) - 2.0
}
