//! Softmax within the segments of packed sequences. Most of a row is usually outside its segment, so the cost
//! is that of writing the output.

use wootz_backend::task::SegmentSoftmax;
use wootz_queue::Fault;

use crate::copy;
use crate::headers::{WideDivisor, c_type, vector_width};
use crate::runtime::{Builder, Grid, Kernel, params};

const THREADS: usize = 256;

pub(crate) fn plan(op: &SegmentSoftmax, b: &mut Builder<'_>) -> Result<(), Fault> {
    copy::realigned(b, 0..2 + usize::from(op.grad), false, |b| {
        plan_aligned(op, b);
        Ok(())
    })
}

fn plan_aligned(op: &SegmentSoftmax, b: &mut Builder<'_>) {
    let (first, y) = (b.input(0), b.input(op.grad.into()));
    let width = vector_width(op.dtype.size(), 16, op.len);
    // Untuned: enough threads that each has a few vectors.
    let group = match op.len / width {
        0..=32 => 8,
        33..=1024 => 32,
        _ => THREADS,
    };
    let kernel = Kernel::new(include_str!("segments.cu"), "segment_softmax")
        .define("T", c_type(op.dtype))
        .define("GRAD", u8::from(op.grad))
        .define("WIDTH", width)
        .define("GROUP", group)
        .define("THREADS", THREADS);
    let (rows, bounds) = (op.batch * op.heads * op.len, b.input(1 + usize::from(op.grad)));
    let (len, heads) = (WideDivisor::new(op.len), WideDivisor::new(op.heads));
    let params =
        params![b.output(0), first, y, bounds, b.status(), rows as u64, len, heads, u32::from(op.causal)];
    b.launch(kernel, Grid::new((rows * group).div_ceil(THREADS), THREADS), params);
}

#[cfg(test)]
mod tests {
    use wootz_backend::DType;
    use wootz_backend::task::Op;

    use super::*;
    use crate::runtime::offline::{H100, T4, compile};

    #[test]
    fn both_directions_compile() {
        for (card, dtype, len, grad) in [(H100, DType::F16, 512, false), (T4, DType::F64, 4097, true)] {
            let op =
                Op::SegmentSoftmax(SegmentSoftmax { dtype, batch: 2, heads: 3, len, causal: true, grad });
            assert_eq!(compile(&card, &op, 16).kernels, ["segment_softmax"]);
        }
    }
}
