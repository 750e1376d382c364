//! Sets every element to one value.

use bytemuck::cast_slice_mut;
use wootz_backend::task::Fill;

use crate::kernel::{BadData, Buffers, Kernel};
use crate::threads::{Threads, streaming};

pub(crate) fn plan(threads: Threads, op: &Fill) -> Box<dyn Kernel> {
    let bytes = op.count * op.size;
    Box::new(FillKernel { threads, size: op.size, part: threads.cut(bytes, streaming(bytes), 64).size })
}

struct FillKernel {
    threads: Threads,
    /// The bytes in an element, and those that a thread claims at a time.
    size: usize,
    part: usize,
}

impl Kernel for FillKernel {
    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        let ([out], bits) = (buffers.outputs.slices(), buffers.scalars[0]);
        let bytes = &bits.to_le_bytes()[..self.size];
        let uniform = bytes.iter().all(|&byte| byte == bytes[0]);
        self.threads.for_each(out.chunks_mut(self.part), |part| match self.size {
            _ if uniform => part.fill(bytes[0]),
            2 => cast_slice_mut(part).fill(bits as u16),
            4 => cast_slice_mut(part).fill(bits as u32),
            _ => cast_slice_mut(part).fill(bits),
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Bytes, MANY, assert_same, launch};

    #[test]
    fn every_size_is_filled_across_parts() {
        for size in [1, 2, 4, 8] {
            for (bits, count) in [(0, 5), (0x0807_0605_0403_0201 >> (64 - 8 * size), 1003)] {
                let op = Fill { size, count };
                let [out] = launch(&*plan(MANY, &op), [Bytes::junk(count * size)], &[], &[bits]).unwrap();
                assert_same(&out.unpack(size), &vec![bits; count], &op);
            }
        }
    }
}
