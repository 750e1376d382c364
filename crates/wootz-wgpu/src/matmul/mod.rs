//! Matrix and matrix-vector products: strided operands for the kernels of [`product`](crate::product).
//!
//! Every real pair of types is multiplied and summed in f32.

use wootz_backend::task::Matmul;

use crate::product::{self, Product};
use crate::recipe::{Builder, Kernel};

pub(crate) fn plan(op: &Matmul, b: &mut Builder) {
    let (c, left, right) = (b.output(), b.input(0), b.input(1));
    let deep = [!op.a.transposed, op.b.transposed];
    let operands = |kernel: Kernel| {
        kernel
            .with(include_str!("matmul.wgsl"))
            .flag("A_ALONG_K", deep[0])
            .flag("B_ALONG_K", deep[1])
            .flag("ACCUMULATES", !op.beta.is_zero())
            .param("a_leading", op.a.leading)
            .param("a_batch", op.a.batch_stride)
            .param("b_leading", op.b.leading)
            .param("b_batch", op.b.batch_stride)
            .coefficient("alpha", 0)
            .coefficient("beta", 2)
            .output("c", c, op.output, 1)
            .input("a", left, op.input, 1)
            .input("b", right, op.input, 1)
    };
    product::plan(Product { batch: op.batch, m: op.m, n: op.n, k: op.k, deep }, operands, b);
}
