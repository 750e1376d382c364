//! Elementwise expressions: one generated kernel for each form of expression.
//!
//! Threads move 16-byte vectors along the innermost axis where the output allows; in a packed output with odd rows
//! they run on from row to row. An input that is misaligned, broadcast or strided there does not slow the others.
//! Extents, strides and scalars are arguments, so none of them recompiles.

mod source;

use wootz_backend::task::map::{Map, Strides};

use crate::headers::{Divisor, WideDivisor, c_type};
use crate::runtime::{Builder, Grid, Kernel, Param, Ptr};

const THREADS: usize = 256;

pub(crate) fn plan(map: &Map, b: &mut Builder<'_>) {
    let widest = map.operands.iter().map(|operand| operand.dtype.size()).max().unwrap_or(1);
    let (len, full) = (map.shape[map.shape.len() - 1], (16 / widest).min(8));
    if map.shape.len() == 1 && len > THREADS * full && !len.is_multiple_of(full) && map.ramps.is_empty() {
        // An odd length need not cost the vectors: its last few elements get a launch of their own.
        launch(map, b, 0..len - len % full, full);
        launch(map, b, len - len % full..len, 1);
    } else {
        launch(map, b, 0..len, full);
    }
}

/// Launches over `range` of the innermost axis, with vectors of at most `most` elements.
fn launch(map: &Map, b: &mut Builder<'_>, range: std::ops::Range<usize>, most: usize) {
    let last = map.shape.len() - 1;
    let pointers: Vec<Ptr> = (map.operands.iter().enumerate())
        .map(|(number, operand)| {
            let base = if number == 0 { b.output(0) } else { b.input(number - 1) };
            base.add(range.start * operand.strides[last] * operand.dtype.size())
        })
        .collect();
    let is_aligned = |number: usize, width: usize| {
        let (operand, start) = (&map.operands[number], pointers[number]);
        operand.strides[last] == 1
            && start.align() >= width * operand.dtype.size()
            && operand.strides[..last].iter().all(|stride| stride.is_multiple_of(width))
    };
    let mut widths = [8, 4, 2].into_iter().filter(|&width| width <= most);
    let width = widths.find(|&width| range.len().is_multiple_of(width) && is_aligned(0, width)).unwrap_or(1);
    let is_packed = |number: usize| {
        let operand = &map.operands[number];
        pointers[number].align() >= most * operand.dtype.size()
            && (0..=last).all(|axis| operand.strides[axis] == map.shape[axis + 1..].iter().product::<usize>())
    };
    // The last vector computes on what lies past the end, which must not fail a requirement.
    let wraps = width < most && last > 0 && is_packed(0) && map.ramps.is_empty() && !map.has_requirement();
    let width = if wraps { most } else { width };

    let elements = map.shape[..last].iter().product::<usize>() * range.len();
    let vectors = elements.div_ceil(width);
    // Narrow accesses need several in flight to reach the memory's speed; a small array needs the threads more.
    let fills_the_card = vectors >= 8 * THREADS * b.card().multiprocessors;
    let unroll = if fills_the_card && map.code.len() <= 64 { (most / width).clamp(2, 4) } else { 1 };

    let walks: Vec<&Strides> =
        map.operands.iter().map(|operand| &operand.strides).chain(&map.ramps).collect();
    let reach = |strides: &&Strides| {
        map.shape.iter().zip(*strides).map(|(n, stride)| (n - 1) * stride).sum::<usize>()
    };
    let is_wide = walks.iter().map(reach).any(|reach| reach >= u32::MAX as usize);

    let inputs: String = (map.operands.iter().enumerate().skip(1))
        .map(|(number, input)| {
            let mode = match input.strides[last] {
                _ if wraps && is_packed(number) => "PACKED",
                _ if !wraps && (width == 1 || is_aligned(number, width)) => "ALIGNED",
                0 => "SAME",
                1 if width * input.dtype.size() == 16 => "SKEWED",
                _ => "STRIDED",
            };
            format!(" X({number}, {}, {mode})", c_type(input.dtype))
        })
        .collect();
    let ramps: String = (map.operands.len()..walks.len()).map(|number| format!(" X({number})")).collect();
    let (statements, frame) = (source::statements(map), include_str!("map.cu"));
    let text =
        format!("#define INPUTS(X){inputs}\n#define RAMPS(X){ramps}\n#define EVALUATE {statements}\n{frame}");
    let kernel = Kernel::new(text, "map")
        .define("OUT", c_type(map.operands[0].dtype))
        .define("INDEX", if is_wide { "u64" } else { "u32" })
        .define("RANK", map.shape.len())
        .define("WALKS", walks.len())
        .define("SCALARS", map.scalars.max(1))
        .define("WIDTH", width)
        .define("WRAPS", u8::from(wraps))
        .define("UNROLL", unroll)
        .define("THREADS", THREADS);

    let row = if wraps { range.len() } else { range.len() / width };
    let inner_first = [row].into_iter().chain(map.shape[..last].iter().rev().copied());
    let strides = walks.iter().flat_map(|strides| strides.iter().rev());
    let strides = strides
        .flat_map(|&stride| (stride as u64).to_le_bytes().into_iter().take(if is_wide { 8 } else { 4 }));
    let mut params = vec![
        pointers[0].into(),
        if map.has_requirement() { b.status().into() } else { 0u64.into() },
        Param::Bytes(walk([vectors, elements], inner_first.take(last), is_wide)),
        Param::Bytes(strides.collect()),
        if map.scalars == 0 { 0u64.into() } else { Param::Scalars(map.scalars) },
    ];
    params.extend(pointers[1..].iter().map(|&input| Param::from(input)));
    b.launch(kernel, Grid::new(vectors.div_ceil(THREADS * unroll), THREADS), params);
}

/// The bytes of the kernel's `Walk`.
fn walk(counts: [usize; 2], extents: impl Iterator<Item = usize>, is_wide: bool) -> Box<[u8]> {
    let mut bytes = bytemuck::bytes_of(&counts.map(|count| count as u64)).to_vec();
    for extent in extents.chain(std::iter::repeat(1)).take(7) {
        if is_wide {
            bytes.extend(bytemuck::bytes_of(&WideDivisor::new(extent)));
        } else {
            bytes.extend(bytemuck::bytes_of(&Divisor::new(extent)));
        }
    }
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes.into()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use wootz_backend::DType;
    use wootz_backend::task::Op;
    use wootz_backend::task::map::{Binary, Compare, Instruction, Kind, Opcode, Strided, Unary};

    use super::*;
    use crate::runtime::offline::{H100, T4, compile};

    /// A map over a matrix and a row, with every instruction that `dtype` has.
    fn everything(dtype: DType, shape: [usize; 2]) -> Op {
        use {Binary::*, Unary::*};
        let kind = Kind::of(dtype);
        let mut code: Vec<_> = [
            (kind, Opcode::Load(0)),
            (kind, Opcode::Load(1)),
            (Kind::I64, Opcode::Ramp(0)),
            (Kind::U64, Opcode::Convert(0)),
            (Kind::U64, Opcode::Threefry { key: 3, counter: 3 }),
            (Kind::F32, Opcode::Convert(4)),
            (Kind::F32, Opcode::RoundTo(DType::BF16, 5)),
            (Kind::U32, Opcode::Compare(Compare::Less, 0, 1)),
            (kind, Opcode::Scalar(0)),
            (kind, Opcode::Select(7, 0, 8)),
            (kind, Opcode::Require { value: 9, holds: 7 }),
        ]
        .map(|(kind, opcode)| Instruction { kind, opcode })
        .into();
        let (unary, binary): (&[_], &[_]) = if dtype.is_float() {
            (&[Floor, Ceil, Round, Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tanh, Erf], &[Pow])
        } else {
            (&[Not], &[And, Or, Xor, Shl, Shr])
        };
        let unary = [Neg, Abs].iter().chain(unary).map(|&unary| Opcode::Unary(unary, 0));
        let binary = [Add, Sub, Mul, Div, Rem, Min, Max]
            .iter()
            .chain(binary)
            .map(|&binary| Opcode::Binary(binary, 0, 1));
        code.extend(unary.chain(binary).map(|opcode| Instruction { kind, opcode }));
        let strided = |strides: [usize; 2]| Strided { dtype, strides: strides.into_iter().collect() };
        let operands = vec![strided([shape[1], 1]), strided([1, shape[0]]), strided([0, 1])];
        let ramps = vec![[1, 0].into_iter().collect()];
        Op::Map(Arc::new(Map {
            shape: shape.into_iter().collect(),
            operands,
            ramps,
            scalars: 1,
            results: vec![code.len() as u16 - 1],
            code,
        }))
    }

    #[test]
    fn every_instruction_compiles_for_every_kind() {
        for dtype in [DType::I8, DType::U32, DType::I64, DType::U64, DType::F16, DType::F64] {
            assert_eq!(compile(&H100, &everything(dtype, [5, 24]), 16).kernels, ["map"]);
        }
        assert_eq!(compile(&T4, &everything(DType::BF16, [1 << 20, (1 << 13) + 1]), 2).kernels, ["map"]);
    }
}
