//! The buffers of a case, as they are before the call. Each is poisoned wherever it holds no input.

use std::ops::RangeInclusive;

use wootz::{Array, DType, Device, Result};

use super::case::{Call, Case, Operand, Pooling};
use super::data::{self, Data};
use super::random::Random;

/// Poisoned elements at each end of a buffer. A multiple of 256 bytes, so that only a layout's offset misaligns.
const GUARD: usize = 256;

pub struct Buffer {
    pub dtype: DType,
    pub bytes: Vec<u8>,
}

impl Buffer {
    pub fn get(&self, position: usize) -> u64 {
        let bytes = &self.bytes[position * self.dtype.size()..][..self.dtype.size()];
        match *bytes {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            _ => u64::from_le_bytes(bytes.try_into().expect("the widest element")),
        }
    }

    pub fn set(&mut self, position: usize, bits: u64) {
        let size = self.dtype.size();
        self.bytes[position * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }
}

pub struct Placed {
    pub buffer: usize,
    pub positions: Vec<usize>,
}

impl Placed {
    fn span(&self) -> Option<RangeInclusive<usize>> {
        Some(*self.positions.first()?..=*self.positions.last()?)
    }
}

pub struct Scene<'a> {
    pub case: &'a Case,
    pub buffers: Vec<Buffer>,
    /// The output, then the inputs.
    pub operands: Vec<Placed>,
}

impl<'a> Scene<'a> {
    pub fn new(case: &'a Case) -> Self {
        let (mut buffers, mut operands) = (Vec::<Buffer>::new(), Vec::new());
        for (seed, operand) in (0..).zip(case.operands()) {
            let (dtype, shape) = (operand.dtype, &operand.shape);
            let shared = buffers.iter().position(|buffer| case.one_buffer && buffer.dtype == dtype);
            let index = shared.unwrap_or_else(|| {
                buffers.push(Buffer { dtype, bytes: Vec::new() });
                buffers.len() - 1
            });
            let buffer = &mut buffers[index];
            let len = 2 * GUARD + operand.layout.offset + operand.layout.storage(shape);
            let missing = len.saturating_sub(buffer.bytes.len() / dtype.size());
            buffer
                .bytes
                .extend_from_slice(&data::poison(dtype).to_le_bytes()[..dtype.size()].repeat(missing));

            let positions = operand.layout.positions(shape, GUARD);
            let mut random = Random::new(seed + 8 * positions.len() as u64);
            let values = operand.values.draw(dtype, positions.len(), &mut random);
            positions.iter().zip(values).for_each(|(&position, bits)| buffer.set(position, bits));
            operands.push(Placed { buffer: index, positions });
        }
        Self { case, buffers, operands }
    }

    /// What the output and the inputs hold, now that overlaps and broadcasts have had their say.
    pub fn data(&self) -> Vec<Data> {
        let read = |placed: &Placed| {
            placed.positions.iter().map(|&at| self.buffers[placed.buffer].get(at)).collect()
        };
        (self.case.operands().zip(&self.operands))
            .map(|(operand, placed)| Data {
                dtype: operand.dtype,
                shape: operand.shape.clone(),
                bits: read(placed),
            })
            .collect()
    }

    /// Whether the rules on overlaps and broadcasts let the output be written.
    pub fn output_is_writable(&self) -> bool {
        let (output, shape) = (&self.operands[0], &self.case.output.shape);
        let Some(written) = output.span() else { return true };
        let strides = self.case.output.layout.strides(shape);
        let repeats = shape.iter().zip(strides).any(|(&extent, stride)| extent > 1 && stride == 0);
        let may_be_in_place = matches!(
            self.case.call,
            Call::Accumulate { .. }
                | Call::Softmax { .. }
                | Call::SegmentSoftmax { .. }
                | Call::Map { .. }
                | Call::Copy
        );
        let conflicts = |(input, operand): (&Placed, &Operand)| {
            let meets = input
                .span()
                .is_some_and(|read| read.start() <= written.end() && written.start() <= read.end());
            input.buffer == output.buffer
                && meets
                && !(may_be_in_place && input.positions == output.positions && operand.shape == *shape)
        };
        // The gradient of a mean takes only a shape and a type from x.
        let unread = matches!(self.case.call, Call::Pool(pool) if pool.grad && pool.kind != Pooling::Max);
        let read = &self.operands[1..self.operands.len() - usize::from(unread)];
        !repeats && !read.iter().zip(&self.case.inputs).any(conflicts)
    }

    /// The buffers on `device`, and the views of them that are the output and the inputs.
    pub fn upload(&self, device: &Device) -> Result<(Vec<Array>, Vec<Array>)> {
        let upload = |Buffer { dtype, bytes }: &Buffer| {
            Array::from_bytes(device, *dtype, &[bytes.len() / dtype.size()], bytes)
        };
        let buffers = self.buffers.iter().map(upload).collect::<Result<Vec<_>>>()?;
        let views = (self.case.operands().zip(&self.operands))
            .map(|(operand, placed)| operand.layout.view(&buffers[placed.buffer], &operand.shape, GUARD))
            .collect::<Result<_>>()?;
        Ok((buffers, views))
    }
}
