//! Tasks that between them reach every kernel, with every element type and every option that changes its text.

use wootz_backend::DType::{self, *};
use wootz_backend::task::map::{Binary, Compare, Instruction, Kind, Map, Opcode, Strided, Unary};
use wootz_backend::task::*;
use wootz_backend::{Combine, MATMUL_TYPES};

use super::fused;

const FLOATS: [DType; 3] = [F16, BF16, F32];
const REALS: [DType; 11] = [I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32];
const COMBINES: [Combine; 4] = [Combine::Sum, Combine::Product, Combine::Max, Combine::Min];

/// Short, ragged, long and strided lines, whole and in parts.
const SHAPES: [Lines; 5] = [
    Lines { outer: 9, len: 3, inner: 1 },
    Lines { outer: 5, len: 1001, inner: 1 },
    Lines { outer: 1, len: 1 << 20, inner: 1 },
    Lines { outer: 2, len: 5, inner: 3 },
    Lines { outer: 1, len: 9000, inner: 64 },
];

/// A task whose operands all have room for any of the samples.
pub fn task(op: Op) -> Task {
    let operand = Operand { bytes: 1 << 24, align: 16, aliases: None };
    Task { op, operands: [operand; 32].into_iter().collect() }
}

/// Bit `n` of `choice`. Counting through choices pairs each option with each shape and each type sooner or later.
fn bit(choice: usize, n: usize) -> bool {
    choice >> n & 1 == 1
}

pub fn moves() -> Vec<Task> {
    let axis = |extent, dst, src| CopyAxis { extent, dst, src };
    let layouts = [
        vec![axis(64, 1, 1)],
        vec![axis(40, 50, 1), axis(50, 1, 40)],
        (0..8).rev().map(|n| axis(2, 1 << n, 3)).collect(),
    ];
    let mut ops = Vec::new();
    for size in [1, 2, 4, 8] {
        ops.extend([1, 64, 1001].map(|count| Op::Fill(Fill { size, count })));
        ops.extend(layouts.iter().map(|axes| Op::Copy(Copy { size, axes: axes.iter().copied().collect() })));
    }
    ops.into_iter().map(task).collect()
}

/// Each type, with each shape, and a choice of options that differs from its neighbours'.
fn cases(types: &[DType]) -> impl Iterator<Item = (DType, Lines, usize)> {
    let shapes = SHAPES.into_iter().enumerate();
    types
        .iter()
        .enumerate()
        .flat_map(move |(t, &dtype)| shapes.clone().map(move |(s, lines)| (dtype, lines, t + s)))
}

pub fn reductions() -> Vec<Task> {
    let walk = |rank, extent, stride| Walk(std::iter::repeat_n(Axis { extent, stride }, rank).collect());
    let reduce = |(dtype, Lines { outer, len, inner }, choice): (DType, Lines, usize)| {
        let (kept, folded) = (walk(choice % 3 + 1, outer, len * inner), walk(choice / 4, 2, 1));
        task(Op::Reduce(Reduce {
            dtype,
            combine: COMBINES[choice % 4],
            has_init: false,
            kept,
            folded,
            len,
            inner,
        }))
    };
    cases(&REALS).map(reduce).collect()
}

pub fn scans() -> Vec<Task> {
    let scan = |(dtype, lines, choice): (DType, Lines, usize)| {
        let (combine, exclusive, reverse) = (COMBINES[choice % 4], bit(choice, 2), bit(choice, 3));
        let mut task = task(Op::Scan(Scan { dtype, combine, has_init: false, lines, exclusive, reverse }));
        task.operands[1].aliases = (choice % 3 == 0).then_some(0);
        task.operands[0].align = if choice % 5 == 1 { dtype.size() as u8 } else { 16 };
        task
    };
    cases(&REALS).map(scan).collect()
}

pub fn sorts() -> Vec<Task> {
    let sort = |(dtype, lines, choice): (DType, Lines, usize)| {
        let indices = [None, Some(I32), Some(I64)][choice % 3].map(|dtype| Indices { dtype, flat: true });
        task(Op::Sort(Sort { dtype, lines, descending: false, indices }))
    };
    cases(&REALS).map(sort).collect()
}

pub fn softmaxes() -> Vec<Task> {
    let softmax =
        |dtype, lines, grad, choice| task(Op::Softmax(Softmax { dtype, lines, log: bit(choice, 0), grad }));
    cases(&FLOATS)
        .flat_map(|(dtype, lines, choice)| [false, true].map(|grad| softmax(dtype, lines, grad, choice)))
        .collect()
}

pub fn bounds() -> Vec<Task> {
    let types = [I32, I64, F32];
    let pairs = types.into_iter().flat_map(|input| types.map(|output| (input, output)));
    pairs
        .flat_map(|(input, output)| {
            [7, 4096].map(|len| task(Op::Bounds(Bounds { input, output, rows: 3, len })))
        })
        .collect()
}

/// Products of the same two packed matrices.
pub fn matmul([input, output]: [DType; 2], batch: usize, [m, n, k]: [usize; 3], accumulates: bool) -> Matmul {
    let [a, b] =
        [k, n].map(|leading| Matrix { transposed: false, leading, batch_stride: 0, conjugate: false });
    Matmul { input, output, batch, m, n, k, a, b, outer: None, accumulates, tf32: false }
}

pub fn matmuls() -> Vec<Task> {
    let real = |dtype: DType| !dtype.is_complex() && dtype != F64;
    let pairs: Vec<_> = MATMUL_TYPES.iter().filter(|(input, output)| real(*input) && real(*output)).collect();
    let sides = [1, 3, 16, 32, 64, 4096];
    let shapes = sides.into_iter().flat_map(|m| sides.map(|n| (m, n)));
    let sample = |(choice, (m, n)): (usize, (usize, usize))| {
        let (input, output) = *pairs[choice % pairs.len()];
        let (batch, k) = if choice % 5 == 1 { (1, 1 << 14) } else { (512, [40, 5000][choice % 2]) };
        let mut op = matmul([input, output], batch, [m, n, k], choice % 3 > 0);
        (op.a.transposed, op.b.transposed) = (bit(choice / 3, 0), bit(choice / 3, 1));
        task(Op::Matmul(op))
    };
    let half = |(choice, (m, n)): (usize, (usize, usize))| {
        let mut op = matmul([[F16, F16], [BF16, F32]][usize::from(m.min(n) > 128)], 512, [m, n, 72], false);
        (op.a.transposed, op.b.transposed) = (bit(choice, 0), bit(choice, 1));
        task(Op::Matmul(op))
    };
    let tiles = [(128, 128), (64, 127), (128, 64), (64, 64), (32, 128), (128, 32), (16, 16), (256, 256)];
    shapes.enumerate().map(sample).chain(tiles.into_iter().enumerate().map(half)).collect()
}

pub fn slide(input: usize, kernel: usize, stride: usize, dilation: usize, before: usize) -> Slide {
    let output = (input + before - (kernel - 1) * dilation - 1) / stride + 1;
    Slide { input, output, kernel, stride, dilation, before, after: 0 }
}

pub fn convolutions() -> Vec<Task> {
    let mut tasks = Vec::new();
    for (choice, dtype) in FLOATS.into_iter().enumerate() {
        let (rows, columns) = (slide(40, 3, choice + 1, 1, 1), slide(40, 2, 1, 3 * choice + 1, 0));
        for pass in [ConvPass::Forward, ConvPass::DataGrad, ConvPass::FilterGrad] {
            for (inputs, outputs) in [(1, 1), (32, 64), (2048, 2)] {
                let flip = bit(choice, 0);
                tasks.push(task(Op::Conv(Conv {
                    dtype,
                    pass,
                    batch: 2,
                    groups: 2,
                    inputs,
                    outputs,
                    rows,
                    columns,
                    flip,
                    tf32: false,
                })));
            }
        }
    }
    tasks
}

pub fn pools() -> Vec<Task> {
    let kinds = [PoolKind::Max, PoolKind::Mean, PoolKind::MeanInside];
    let windows =
        [(slide(40, 3, 2, 1, 1), slide(40, 2, 2, 2, 0)), (slide(40, 40, 1, 1, 0), slide(40, 9, 1, 1, 0))];
    let both = |((dtype, kind), (rows, columns))| {
        [false, true].map(|grad| task(Op::Pool(Pool { dtype, kind, grad, planes: 3, rows, columns })))
    };
    FLOATS
        .into_iter()
        .zip(kinds)
        .flat_map(|types| windows.map(|window| (types, window)))
        .flat_map(both)
        .collect()
}

/// For each type, one program with every instruction that its kind has, and one with every conversion.
pub fn expressions() -> Vec<Task> {
    use {Binary::*, Unary::*};
    let program = |dtype: DType, code: Vec<Instruction>, scalars| {
        let strided = |strides: [usize; 2]| Strided { dtype, strides: strides.into_iter().collect() };
        let operands = [[64, 1], [64, 1], [1, 0], [1, 9]].map(strided).into();
        let (shape, ramps) = ([9, 61].into_iter().collect(), vec![strided([0, 1]).strides]);
        task(Op::Map(
            Map { shape, operands, ramps, scalars, results: vec![code.len() as u16 - 1], code }.into(),
        ))
    };
    let mut tasks = Vec::new();
    for dtype in REALS {
        let kind = Kind::of(dtype);
        let of = |kind| move |opcode| Instruction { kind, opcode };
        let mut code =
            Vec::from([Opcode::Load(0), Opcode::Load(1), Opcode::Load(2), Opcode::Scalar(0)].map(of(kind)));
        let comparisons = [Compare::Equal, Compare::NotEqual, Compare::Less, Compare::LessOrEqual];
        code.extend(comparisons.map(|how| Opcode::Compare(how, 0, 1)).map(of(Kind::U32)));
        let (unary, binary, own): (&[_], &[_], _) = if dtype.is_float() {
            let unary = &[
                Floor, Ceil, Round, Sqrt, Exp, Expm1, Log, Log1p, Log2, Log10, Sin, Cos, Tanh, Erf, Sigmoid,
                Gelu,
            ];
            (unary, &[Atan2, MulNoNan], [Opcode::RoundTo(F16, 0), Opcode::RoundTo(BF16, 0)])
        } else {
            (&[Not], &[And, Or, Xor, Shl, Shr], [Opcode::Constant(0), Opcode::Constant(1 << 31)])
        };
        code.extend(own.map(of(kind)));
        code.extend(unary.iter().chain(&[Neg, Abs]).map(|f| Opcode::Unary(*f, 0)).map(of(kind)));
        code.extend(
            binary
                .iter()
                .chain(&[Add, Sub, Mul, Div, Rem, Min, Max, Pow])
                .map(|f| Opcode::Binary(*f, 0, 8))
                .map(of(kind)),
        );
        code.extend([Opcode::Select(4, 0, 1), Opcode::Require { value: 0, holds: 4 }].map(of(kind)));
        tasks.push(program(dtype, code, 1));

        let mut code = vec![
            of(kind)(Opcode::Load(0)),
            of(Kind::I64)(Opcode::Ramp(0)),
            of(Kind::U64)(Opcode::Scalar(63)),
        ];
        code.push(of(Kind::U64)(Opcode::Threefry { key: 2, counter: 2 }));
        code.extend(
            [Kind::I32, Kind::U32, Kind::I64, Kind::U64, Kind::F32].map(|kind| of(kind)(Opcode::Convert(0))),
        );
        code.push(of(kind)(Opcode::Convert(1)));
        tasks.push(program(dtype, code, 64));
    }
    tasks.extend([fused::interleaved(7), fused::widest(26)].map(|sketch| task(Op::Map(sketch.map.into()))));
    tasks
}

pub fn indexing() -> Vec<Task> {
    let both = |(dtype, lines, choice): (DType, Lines, usize)| {
        let (index_type, per_outer, per_inner) = ([I32, I64][choice % 2], bit(choice, 1), bit(choice, 2));
        let indexing = Indexing { dtype: index_type, lines, count: 40, per_outer, per_inner };
        let scatter = ScatterAdd { dtype, indexing, accumulate: choice % 3 == 0 };
        let (size, count) = (dtype.size(), [1, 40][choice % 2]);
        let moves = match choice % 4 {
            0 | 1 => Op::Gather(Gather { size, indexing }),
            _ => Op::Scatter(Scatter { size, indexing: Indexing { count, ..indexing } }),
        };
        [moves, Op::ScatterAdd(scatter)].map(task)
    };
    cases(&REALS).flat_map(both).collect()
}

pub fn segment_softmaxes() -> Vec<Task> {
    let softmax = |dtype, len, grad| SegmentSoftmax { dtype, batch: 1, heads: 2, len, causal: len > 9, grad };
    let ops = FLOATS
        .into_iter()
        .flat_map(|dtype| [3, 1001].map(|len| [false, true].map(|grad| softmax(dtype, len, grad))));
    ops.flatten().map(Op::SegmentSoftmax).map(task).collect()
}

pub fn row_programs() -> Vec<Task> {
    let both = |layout: fused::RowLayout| {
        [fused::softmax, fused::squares]
            .map(|sketch| task(Op::Rows(Rows { map: sketch(layout, 0).map, along: layout.1 }.into())))
    };
    [1, 2, 5, 6].into_iter().flat_map(|layout| both(fused::ROW_LAYOUTS[layout])).collect()
}

pub fn epilogues() -> Vec<Task> {
    let matmuls = [(19, 21, 9), (1, 3, 16500)]
        .map(|(m, n, k)| (Product::Matmul(fused::broadcast_matmul(m, n, k)), [6, m, n]));
    let wide = Conv { columns: slide(9, 6, 1, 1, 4), ..fused::small_conv(2) };
    let others = [
        (Product::Conv(fused::small_conv(2)), [2, 4, 72]),
        (Product::Conv(wide), [2, 4, 72]),
        (Product::Conv(Conv { dtype: F16, ..fused::small_conv(7) }), [2, 14, 72]),
        (Product::Matmul(matmul([BF16, F32], 1, [128; 3], false)), [1, 128, 128]),
    ];
    let products = matmuls.into_iter().chain(others);
    products
        .map(|(product, shape)| {
            task(Op::WithEpilogue(WithEpilogue { product, epilogue: fused::residual(shape).map }.into()))
        })
        .collect()
}

pub fn selections() -> Vec<Task> {
    let select =
        |dtype, len| TopK { dtype, lines: Lines { outer: 2, len, inner: 3 }, k: 5, descending: true };
    [select(I8, 9), select(F16, 5000), select(I64, 1 << 17)].map(Op::TopK).map(task).into()
}

/// One packed head, of so many queries and keys.
pub fn attention(dtype: DType, [queries, keys]: [usize; 2], width: usize, grad: bool) -> Attention {
    let packed = Heads { batch: 0, head: 0, token: width };
    Attention {
        dtype,
        batch: 1,
        heads: 1,
        kv_heads: 1,
        queries,
        keys,
        width,
        q: packed,
        k: packed,
        v: packed,
        y: packed,
        grad: grad.then_some(AttentionGrad { dy: packed, dq: packed, dk: packed, dv: packed }),
        bounds: None,
        causal: false,
        window: None,
        bias: None,
    }
}

pub fn attentions() -> Vec<Task> {
    let cases = [(F16, [100, 100], 64), (BF16, [1, 9000], 256), (F32, [70, 9000], 5), (F16, [70, 9000], 67)];
    let both = |(choice, (dtype, tokens, width)): (usize, _)| {
        let bias =
            [None, Some(U8), Some(dtype)][choice.min(2)].map(|dtype| Bias { dtype, strides: [0, 0, 0, 1] });
        let (bounds, causal) = ((choice > 0).then_some(0), choice != 1);
        [false, true].map(|grad| Attention {
            heads: 2,
            bounds,
            causal,
            bias,
            ..attention(dtype, tokens, width, grad)
        })
    };
    cases.into_iter().enumerate().flat_map(both).map(|op| task(Op::Attention(op.into()))).collect()
}
