//! Fill: each thread stores 16 bytes, as one ragged line, whatever the array's alignment.

use wootz_backend::task::Fill;

use crate::fold::Chunking;
use crate::recipe::{Builder, Kernel, MAX_THREADS, bits_type, value_type};

pub(crate) fn plan(op: &Fill, b: &mut Builder) {
    let dtype = bits_type(op.size);
    let window = b.card().window_bytes() / op.size;
    for start in (0..op.count).step_by(window) {
        let count = window.min(op.count - start);
        let y = b.output().window(start * op.size, count * op.size);
        let line = Chunking::new(dtype, &[y], count);
        let kernel = line
            .declare(Kernel::new("fill", include_str!("fill.wgsl")))
            .alias("Value", value_type(dtype))
            .flag("WIDE", op.size == 8)
            .param("low", op.bits as usize)
            .param("high", (op.bits >> 32) as usize)
            .output("y", y, dtype, line.width);
        b.dispatch(kernel, line.chunks.div_ceil(MAX_THREADS));
    }
}
