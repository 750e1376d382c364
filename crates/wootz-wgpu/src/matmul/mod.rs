//! Matrix and matrix-vector products: strided operands for the kernels of [`product`](crate::product).
//!
//! Every real pair of types is multiplied and summed in f32.

use wootz_backend::task::{Matmul, OuterBatch};

use crate::product::{self, Destination, GemmShape};
use crate::recipe::{Builder, Kernel};

pub(crate) fn plan(op: &Matmul, to: &Destination, b: &mut Builder) {
    let outer = op.outer.unwrap_or(OuterBatch { count: 1, strides: [0; 2] });
    let deep = [!op.a.transposed, op.b.transposed];
    let operands = |kernel: Kernel| {
        to.declare(kernel, op.output)
            .with(include_str!("matmul.wgsl"))
            .flag("A_ALONG_K", deep[0])
            .flag("B_ALONG_K", deep[1])
            .flag("ACCUMULATES", op.accumulates)
            .flag("OUTER", op.outer.is_some())
            .param("inner_batch", op.batch)
            .param("a_outer", outer.strides[0])
            .param("b_outer", outer.strides[1])
            .param("a_leading", op.a.leading)
            .param("a_batch", op.a.batch_stride)
            .param("b_leading", op.b.leading)
            .param("b_batch", op.b.batch_stride)
            .coefficient("alpha", to.first_scalar)
            .coefficient("beta", to.first_scalar + 2)
            .input("a", to.inputs[0], op.input, 1)
            .input("b", to.inputs[1], op.input, 1)
    };
    product::plan(GemmShape { batch: outer.count * op.batch, m: op.m, n: op.n, k: op.k, deep }, operands, b);
}
