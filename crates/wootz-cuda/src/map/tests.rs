//! Maps and batches of them: compiled for cards that are not here, and run if there is one.

use std::sync::Arc;

use wootz_backend::DType::{self, BF16, F32, F64};
use wootz_backend::task::map::{Binary, Compare, Instruction, Kind, Map, Opcode, Strided, Unary};
use wootz_backend::task::{MapBatch, Op, Rows};
use wootz_queue::Fault;

use crate::program::reference::Expectation;
use crate::program::samples::Draft;
use crate::runtime::offline::{H100, T4, compile};
use crate::runtime::on_card::{Trial, bytes, gpu};
use crate::runtime::{Card, Gpu};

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
        (Kind::F32, Opcode::RoundTo(BF16, 5)),
        (Kind::U32, Opcode::Compare(Compare::Less, 0, 1)),
        (kind, Opcode::Scalar(0)),
        (kind, Opcode::Select(7, 0, 8)),
        (kind, Opcode::Require { value: 9, holds: 7 }),
    ]
    .map(|(kind, opcode)| Instruction { kind, opcode })
    .into();
    let (unary, binary): (&[_], &[_]) = if dtype.is_float() {
        (
            &[
                Floor, Ceil, Round, Sqrt, Exp, Expm1, Log, Log1p, Log2, Log10, Sin, Cos, Tanh, Erf, Sigmoid,
                Gelu,
            ],
            &[Atan2, MulNoNan],
        )
    } else {
        (&[Not], &[And, Or, Xor, Shl, Shr])
    };
    let unary = [Neg, Abs].iter().chain(unary).map(|&unary| Opcode::Unary(unary, 0));
    let binary = [Add, Sub, Mul, Div, Rem, Min, Max, Pow]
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
    for dtype in [DType::I8, DType::U32, DType::I64, DType::U64, DType::F16, F64] {
        assert_eq!(compile(&H100, &everything(dtype, [5, 24]), 16).kernels, ["map"]);
    }
    assert_eq!(compile(&T4, &everything(BF16, [1 << 20, (1 << 13) + 1]), 2).kernels, ["map"]);
}

fn batch(counts: Vec<usize>) -> Op {
    Op::MapBatch(Arc::new(MapBatch { map: Draft::new(F32, &[1], 1).adam(), counts }))
}

#[test]
fn a_batch_is_one_launch() {
    for (card, align) in [(H100, 16), (T4, 4)] {
        assert_eq!(compile(&card, &batch((1000..1048).collect()), align).kernels, ["map_batch"]);
    }
}

/// On a card with one multiprocessor, which small arrays fill.
fn run(gpu: &'static Gpu, op: &Op, contents: &[Vec<u8>], offset: usize) -> Result<Vec<Vec<u8>>, Fault> {
    let card = Card { multiprocessors: 1, ..gpu.card.clone() };
    Trial { outputs: op.outputs(), ..Trial::new(contents, offset) }
        .run(gpu, &card, |b| crate::backend::plan(op, b))
}

fn expectation(map: &Map) -> Expectation {
    Expectation::new(&Rows { map: map.clone(), along: 1 })
}

#[test]
fn several_results_each_have_their_own_layout() {
    let Some(gpu) = gpu() else { return };
    let mixed = |shape: [usize; 2], strides: [usize; 2]| {
        let mut draft = Draft::new(BF16, &shape, 1);
        let [x, row, column] = [draft.input(), draft.load(F32, &[0, 1]), draft.load(F32, &[1, 0])];
        let [sum, product] = [draft.binary(Binary::Add, x, row), draft.binary(Binary::Mul, x, column)];
        draft.output(sum);
        draft.store(F32, &strides, product);
        draft.finish().map
    };
    let mut maps =
        vec![mixed([200, 104], [104, 1]), mixed([200, 101], [101, 1]), mixed([200, 104], [1, 200])];
    for (dtype, shape @ [channels, images, pixels]) in [(BF16, [70, 3, 104]), (F32, [5, 2, 33])] {
        let mut draft = Draft::new(dtype, &shape, 1);
        let [x, transposed] = [draft.input(), draft.load(dtype, &[1, channels * pixels, channels])];
        let sum = draft.binary(Binary::Add, x, transposed);
        draft.store(dtype, &[images * pixels, pixels, 1], sum);
        maps.push(draft.finish().map);
    }
    maps.extend(
        [(F32, 1), (BF16, 40_001), (F64, 4096)].map(|(dtype, len)| Draft::new(dtype, &[len], 1).adam()),
    );
    for (map, offset) in maps.iter().flat_map(|map| [(map, 0), (map, 8)]) {
        let expectation = expectation(map);
        let found = run(gpu, &Op::Map(Arc::new(map.clone())), &expectation.contents, offset).unwrap();
        expectation.check(&found, &format!("{:?} at {offset}", map.operands));
    }
}

#[test]
fn each_member_of_a_batch_is_updated() {
    let Some(gpu) = gpu() else { return };
    let counts = Vec::from_iter((0..48).map(|member| 1 + member * member * 7 % 5000));
    let members =
        Vec::from_iter(counts.iter().map(|&count| expectation(&Draft::new(F32, &[count], 1).adam())));
    let outputs = members.iter().flat_map(|member| &member.contents[..3]);
    let contents =
        Vec::from_iter(outputs.chain(members.iter().flat_map(|member| &member.contents[3..])).cloned());
    for offset in [0, 4] {
        let found = run(gpu, &batch(counts.clone()), &contents, offset).unwrap();
        members.iter().zip(found.chunks(3)).for_each(|(member, found)| member.check(found, "a member"));
    }
}

#[test]
fn what_lies_past_the_end_fails_no_requirement() {
    let Some(gpu) = gpu() else { return };
    let mut draft = Draft::new(F32, &[5], 1);
    let [x, zero] = [draft.input(), draft.number(0.0)];
    let checked = draft.require_less(x, zero);
    draft.output(checked);
    let op = Op::Map(Arc::new(draft.finish().map));
    let passes =
        |last| run(gpu, &op, &[vec![0; 20], bytes(F32, &[-1.0, -1.0, -1.0, -1.0, last, 1.0])], 0).is_ok();
    assert!(passes(-1.0) && !passes(1.0));
}
