//! Fill: each thread stores 16 bytes, as one ragged line, whatever the array's alignment.

use wootz_backend::task::Fill;

use crate::lines::Chunking;
use crate::recipe::{Builder, Kernel, MAX_THREADS, bits_type, value_type};

pub(crate) fn plan(op: &Fill, b: &mut Builder) {
    fill(op.size, op.count, |kernel| kernel.scalar("value", 0, bits_type(op.size)), b);
}

/// Sets the whole output, of elements of `size` bytes, to zero.
pub(crate) fn clear(size: usize, b: &mut Builder) {
    fill(size, b.output().bytes / size, |kernel| kernel.param("value_low", 0).param("value_high", 0), b);
}

fn fill(size: usize, total: usize, with_value: impl Fn(Kernel) -> Kernel, b: &mut Builder) {
    let dtype = bits_type(size);
    let window = b.card().window_bytes() / size;
    for start in (0..total).step_by(window) {
        let count = window.min(total - start);
        let y = b.output().window(start * size, count * size);
        let line = Chunking::by_address(dtype, &[y], count);
        let kernel = line
            .declare(with_value(Kernel::new("fill", include_str!("fill.wgsl"))))
            .alias("Value", value_type(dtype))
            .flag("WIDE", size == 8)
            .output("y", y, dtype, line.width);
        b.dispatch(kernel, line.chunks.div_ceil(MAX_THREADS));
    }
}
