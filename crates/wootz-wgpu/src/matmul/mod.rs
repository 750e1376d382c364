//! Matrix and matrix-vector products: strided operands for the kernels of [`product`](crate::product).
//!
//! Every real pair of types is summed in f32. Matrix units take f16, and bf16 in products that are large enough.

use wootz_backend::DType;
use wootz_backend::task::{Axis, Matmul, OuterBatch};

use crate::product::{self, ChunkedProduct, Destination, Factors, GemmShape, PANEL, Scales, Source};
use crate::recipe::{Builder, Kernel, MatrixUnits, chunk_width, work_of};

/// The elements in a chunk for the matrix units.
const WIDTH: usize = 8;

/// The elements between a factor's matrices along both axes of the batch, and between its stored rows.
type Strides = [usize; 3];

pub(crate) fn plan(op: &Matmul, to: &Destination, b: &mut Builder) {
    let outer = op.outer.unwrap_or(OuterBatch { count: 1, strides: [0; 2] });
    let deep = [!op.a.transposed, op.b.transposed];
    let shape = GemmShape { batch: outer.count * op.batch, m: op.m, n: op.n, k: op.k, deep };
    let strides = [0, 1].map(|side| {
        let matrix = [op.a, op.b][side];
        [outer.strides[side], matrix.batch_stride, matrix.leading]
    });
    let plain = |kernel| declare(kernel, op, to, Factors::elements(to.inputs, op.input), strides);

    let sources = [0, 1].map(|side| {
        let (lines, [outer_stride, stride, leading]) = ([op.m, op.n][side], strides[side]);
        let (rows, len) = if deep[side] { (lines, op.k) } else { (op.k, lines) };
        // One copy of a matrix serves all the products that share it.
        let [count, batch] = if outer_stride == 0 && stride == 0 { [1; 2] } else { [outer.count, op.batch] };
        let matrices = [Axis { extent: count, stride: outer_stride }, Axis { extent: batch, stride }];
        Source { ptr: to.inputs[side], matrices, rows: Axis { extent: rows, stride: leading }, len, inner: 1 }
    });
    let chunked = ChunkedProduct { shape, width: WIDTH, along_depth: deep };
    let repays_scaling = |units: MatrixUnits| {
        op.m.min(op.n) >= PANEL && work_of(&[shape.batch, op.m, op.n, op.k]) >= units.least_scaled_work
    };
    match (op.input, chunked.units(sources.map(|source| source.packed_len(WIDTH)), b.card())) {
        (DType::F16, Some(units)) => {
            let [left, right] = [0, 1].map(|side| {
                let (source, [outer, batch, row]) = (&sources[side], strides[side]);
                match chunk_width(DType::F16, &[source.ptr], &[outer, batch, row, source.len]) {
                    WIDTH => (source.ptr, strides[side]),
                    _ => (source.pack(WIDTH, b), packed_strides(source)),
                }
            });
            let factors = Factors::chunks([left.0, right.0], WIDTH);
            chunked.plan(units, &|kernel| declare(kernel, op, to, factors, [left.1, right.1]), b);
        }
        (DType::BF16, Some(units)) if repays_scaling(units) => {
            let (factors, scales) = Scales::pack(sources, deep, WIDTH, b);
            let packed = |kernel| declare(kernel, op, to, factors, sources.each_ref().map(packed_strides));
            chunked.plan_scaled(units, scales, [&packed, &plain], b);
        }
        _ => product::plan(shape, &plain, b),
    }
}

fn packed_strides(source: &Source) -> Strides {
    let row = source.len.next_multiple_of(WIDTH);
    let [outer, batch] = source.matrices.map(|axis| axis.extent);
    let matrix = if outer * batch == 1 { 0 } else { source.rows.extent * row };
    [batch * matrix, matrix, row]
}

/// Declares what `matmul.wgsl` needs.
fn declare(kernel: Kernel, op: &Matmul, to: &Destination, factors: Factors, strides: [Strides; 2]) -> Kernel {
    let run = if factors.width > 1 && !op.accumulates { to.run(op.output, &[op.n]) } else { 1 };
    let kernel = factors
        .declare(to.declare(kernel, op.output, run), ["a", "b"])
        .with(include_str!("matmul.wgsl"))
        .flag("A_ALONG_K", !op.a.transposed)
        .flag("B_ALONG_K", op.b.transposed)
        .flag("ACCUMULATES", op.accumulates)
        .flag("OUTER", op.outer.is_some())
        .param("inner_batch", op.batch)
        .coefficient("alpha", to.first_scalar)
        .coefficient("beta", to.first_scalar + 2);
    let names = ["a_outer", "a_batch", "a_leading", "b_outer", "b_batch", "b_leading"];
    let strides = names.into_iter().zip(strides.as_flattened());
    strides.fold(kernel, |kernel, (name, stride)| kernel.param(name, stride / factors.width))
}
