//! Sets every element to one value.

use bytemuck::cast_slice_mut;
use wootz_backend::task::Fill;

use crate::{Buffers, threads};

/// Bytes that a thread claims at a time; a multiple of every element size. A guess.
const ITEM_BYTES: usize = 256 << 10;

pub(crate) fn run(op: &Fill, buffers: Buffers<'_>) {
    fill(op, buffers.out);
}

fn fill(op: &Fill, out: &mut [u8]) {
    let bytes = &op.bits.to_le_bytes()[..op.size];
    let uniform = bytes.iter().all(|&byte| byte == bytes[0]);
    threads::for_each_at_home(out.chunks_mut(ITEM_BYTES), |part| match op.size {
        _ if uniform => part.fill(bytes[0]),
        2 => cast_slice_mut(part).fill(op.bits as u16),
        4 => cast_slice_mut(part).fill(op.bits as u32),
        _ => cast_slice_mut(part).fill(op.bits),
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Bytes, assert_same};

    #[test]
    fn every_size_is_filled_across_items() {
        for size in [1, 2, 4, 8] {
            for (bits, count) in [(0, 5), (0x0807_0605_0403_0201 >> (64 - 8 * size), ITEM_BYTES / size + 3)] {
                let (op, mut out) = (Fill { size, bits, count }, Bytes::junk(count * size));
                fill(&op, &mut out);
                assert_same(&out.unpack(size), &vec![bits; count], &op);
            }
        }
    }
}
