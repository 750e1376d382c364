//! Programs with several results, folds and column sums.

use wootz_backend::task::map::{Binary, Compare, Instruction, Kind, Map, Opcode, Value};
use wootz_backend::task::{Level, MapBatch, Rows};
use wootz_backend::{Combine, DType};

use super::{BLOCK, map, operands, strides};
use crate::kernel::Input;
use crate::ops::map::{plan, plan_batch, plan_rows};
use crate::testing::floats::{assert_close, decode, encode, rounded, small};
use crate::testing::{Bytes, MANY, Rng, integer_value, launch, setups};
use crate::threads::Threads;

const OUTPUTS: usize = 3;
const INPUTS: usize = 4;

/// A random program on small whole numbers, with each value at every position.
struct Sample {
    op: Rows,
    kind: Kind,
    values: Vec<Vec<f64>>,
}

impl Sample {
    fn offsets(&self, strides: &[usize]) -> Vec<usize> {
        let axes = self.op.map.shape.iter().zip(strides);
        axes.fold(vec![0], |all, (&len, &stride)| {
            all.iter().flat_map(|at| (0..len).map(move |i| at + i * stride)).collect()
        })
    }

    /// Remainders keep the values small enough for their sums to be exact in any order.
    fn push(&mut self, kind: Kind, opcode: Opcode, values: Vec<f64>) -> Value {
        let is_large =
            values.iter().any(|value| value.abs() > 100.0) && !matches!(opcode, Opcode::ColumnSum(_));
        self.op.map.code.push(Instruction { kind, opcode });
        self.values.push(values);
        let value = self.values.len() as Value - 1;
        if !is_large || kind != self.kind {
            return value;
        }
        let bits = encode(kind.dtype(), &[97.0]).unpack(kind.dtype().size())[0];
        let divisor = self.push(kind, Opcode::Constant(bits), vec![97.0; self.values[0].len()]);
        self.binary(Binary::Rem, value, divisor)
    }

    fn binary(&mut self, binary: Binary, a: Value, b: Value) -> Value {
        let each = |(a, b): (&f64, &f64)| match binary {
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul => a * b,
            Binary::Rem => a % b,
            _ => a.max(*b),
        };
        let values = self.values[usize::from(a)].iter().zip(&self.values[usize::from(b)]).map(each).collect();
        self.push(self.kind, Opcode::Binary(binary, a, b), values)
    }

    fn fold(&mut self, combine: Combine, of: Value) -> Value {
        let total = |row: &[f64]| match combine {
            Combine::Sum => row.iter().sum(),
            Combine::Max => row.iter().copied().fold(f64::MIN, f64::max),
            _ => row.iter().copied().fold(f64::MAX, f64::min),
        };
        let values = self.values[usize::from(of)]
            .chunks(self.op.row_len())
            .flat_map(|row| vec![total(row); row.len()]);
        self.push(self.kind, Opcode::Fold(combine, of), values.collect())
    }

    fn column_sum(&mut self, of: Value) -> Value {
        let (terms, len) = (&self.values[usize::from(of)], self.op.row_len());
        let sums: Vec<f64> = (0..len).map(|column| terms[column..].iter().step_by(len).sum()).collect();
        self.push(self.kind, Opcode::ColumnSum(of), sums.repeat(self.op.count()))
    }
}

/// The numbers that an array of floats or signed integers holds.
fn numbers(dtype: DType, bytes: &Bytes) -> Vec<f64> {
    let whole =
        || bytes.unpack(dtype.size()).into_iter().map(|bits| integer_value(dtype, bits) as f64).collect();
    if dtype.is_float() { decode(dtype, bytes) } else { whole() }
}

/// With no axis `along` the rows, it is a plain map.
fn check_random_program(rng: &mut Rng, shape: &[usize], along: usize) {
    let dtype =
        rng.pick(&[DType::F32, DType::F32, DType::F32, DType::F64, DType::BF16, DType::I16, DType::I64]);
    let (rank, kept, count, kind) =
        (shape.len(), shape.len() - along, shape.iter().product::<usize>(), Kind::of(dtype));
    let mut order: Vec<usize> = (0..rank).collect();
    order.rotate_left(if rng.below(2) == 0 { 0 } else { rng.below(rank) });
    let walk = |rng: &mut Rng, has: &dyn Fn(usize) -> bool| {
        let mut axes: Vec<usize> = order.iter().copied().filter(|&axis| has(axis)).collect();
        if rng.below(8) == 0 {
            axes.reverse();
        }
        strides(shape, &axes, rng)
    };
    let some = rng.bits();
    let sets: [&dyn Fn(usize) -> bool; 4] =
        [&|_| true, &|axis| axis < kept, &|axis| axis >= kept, &|axis| some >> axis & 1 == 1];
    let inputs = [0, 0, 1, 2 + rng.below(2)].map(|set| (dtype, walk(rng, sets[set])));
    let listed = [&vec![(dtype, vec![0; rank]); OUTPUTS][..], &inputs].concat();
    let program = Map {
        code: Vec::new(),
        results: Vec::new(),
        scalars: 1,
        ..map(shape, &listed, &[(kind, Opcode::Scalar(0))])
    };
    let mut sample = Sample { op: Rows { map: program, along }, kind, values: Vec::new() };

    let (mut usable, mut data) = (vec![sample.push(kind, Opcode::Scalar(0), vec![3.0; count])], Vec::new());
    for (input, (_, strides)) in inputs.iter().enumerate() {
        let offsets = sample.offsets(strides);
        data.push(small(rng, offsets[count - 1] + 1));
        usable.push(sample.push(
            kind,
            Opcode::Load(input),
            offsets.iter().map(|&at| data[input][at]).collect(),
        ));
    }
    let set = rng.pick(&sets);
    let ramp = walk(rng, set);
    let index: Vec<f64> = sample.offsets(&ramp).iter().map(|&at| at as f64).collect();
    sample.op.map.ramps.push(ramp.into_iter().collect());
    let ramp = sample.push(Kind::I64, Opcode::Ramp(0), index.clone());
    usable.push(sample.push(kind, Opcode::Convert(ramp), index));
    for _ in 0..rng.below(10) {
        let (a, b) = (rng.pick(&usable), rng.pick(&usable[usable.len() - 2..]));
        usable.push(match rng.below(3) {
            0 if along > 0 => {
                sample.fold(rng.pick(&[Combine::Sum, Combine::Sum, Combine::Max, Combine::Min]), b)
            }
            1 => sample.binary(rng.pick(&[Binary::Sub, Binary::Max]), b, a),
            _ => sample.binary(rng.pick(&[Binary::Add, Binary::Sub, Binary::Mul]), a, b),
        });
    }

    let (mut aliases, mut old, mut want) = ([None; INPUTS], Vec::new(), Vec::new());
    for output in 0..OUTPUTS {
        let mut result = if output == 0 { usable[usable.len() - 1] } else { rng.pick(&usable) };
        let mut placeholder = sample.op.clone();
        placeholder.map.results = vec![0; OUTPUTS];
        let mut set =
            usize::from(placeholder.levels()[usize::from(result)] == Level::Row && rng.below(3) > 0);
        if along > 0 && dtype.is_float() && sample.op.row_len() <= 1 << 16 && rng.below(8) == 0 {
            (result, set) = (sample.column_sum(result), 2);
        }
        let same = [rng.below(2), 2, INPUTS][set];
        let in_place = same < INPUTS && aliases[same].is_none() && rng.below(3) == 0;
        let strides = if in_place { inputs[same].1.clone() } else { walk(rng, sets[set]) };
        let offsets = sample.offsets(&strides);
        let mut values = if in_place { data[same].clone() } else { small(rng, offsets[count - 1] + 1) };
        old.push(encode(dtype, &values));
        offsets.iter().zip(&sample.values[usize::from(result)]).for_each(|(&at, &value)| values[at] = value);
        want.push(if dtype.is_float() { rounded(dtype, &values) } else { values });
        if in_place {
            aliases[same] = Some(output);
        }
        sample.op.map.operands[output].strides = strides.into_iter().collect();
        sample.op.map.results.push(result);
    }

    let data: Vec<Bytes> = data.iter().map(|values| encode(dtype, values)).collect();
    let inputs: Vec<_> = data
        .iter()
        .zip(aliases)
        .map(|(bytes, alias)| alias.map_or(Input::Apart(bytes), Input::Output))
        .collect();
    let ((arch, threads), op, operands) = (rng.pick(&setups()), &sample.op, operands(OUTPUTS, &inputs));
    let kernel = if along == 0 {
        plan(arch, threads, &op.map, &operands)
    } else {
        plan_rows(arch, threads, op, &operands)
    };
    let three = encode(kind.dtype(), &[3.0]).unpack(kind.dtype().size());
    let got = launch::<OUTPUTS>(&*kernel, std::array::from_fn(|output| old[output].clone()), &inputs, &three)
        .unwrap();
    for (output, (got, want)) in got.iter().zip(&want).enumerate() {
        assert_close(&numbers(dtype, got), want, 0.0, 0.0, &(output, op, aliases, arch, threads));
    }
}

#[test]
fn random_programs_on_every_layout() {
    let rng = &mut Rng(2);
    for _ in 0..1500 {
        let mut shape: Vec<usize> =
            (0..1 + rng.below(4)).map(|_| rng.pick(&[1, 2, 3, 5, 16, 40, 130, BLOCK + 1, 1100])).collect();
        while shape.iter().product::<usize>() > 12_000 {
            shape.pop();
        }
        let along = rng.below(shape.len() + 1);
        check_random_program(rng, &shape, along);
    }
}

#[test]
fn random_programs_on_rows_that_are_split() {
    let rng = &mut Rng(3);
    let shapes: [(&[usize], usize); 5] =
        [(&[100_003], 1), (&[2, 66_000], 1), (&[3, 150, 250], 2), (&[40, 2700], 1), (&[530, 150], 1)];
    for (shape, along) in shapes.into_iter().cycle().take(50) {
        check_random_program(rng, shape, along);
    }
}

/// The sums of rows, and then either those of the columns or, for long rows, a second sum that needs the first.
fn sums(shape: [usize; 2], strides: [usize; 2]) -> Rows {
    let code = [
        Opcode::Load(0),
        Opcode::Fold(Combine::Sum, 0),
        Opcode::Constant(1e-6f32.to_bits().into()),
        Opcode::Binary(Binary::Mul, 1, 2),
        Opcode::Binary(Binary::Add, 0, 3),
        Opcode::Fold(Combine::Sum, 4),
        Opcode::ColumnSum(0),
    ];
    let (last, result) = if shape[1] > 1 << 16 { ([1, 0], 5) } else { ([0, 1], 6) };
    let operands = [[1, 0], last, strides].map(|strides| (DType::F32, strides.to_vec()));
    let program = map(&shape, &operands, &code.map(|opcode| (Kind::F32, opcode))[..=result]);
    Rows { map: Map { results: vec![1, result as Value], ..program }, along: 1 }
}

#[test]
fn long_sums_are_accurate_and_the_same_for_any_threads() {
    for (shape @ [rows, len], strides) in
        [([2, 1_000_000], [0, 1]), ([2, 1_000_000], [1, 2]), ([500_000, 4], [4, 1])]
    {
        let (op, x) = (sums(shape, strides), encode(DType::F32, &vec![0.1; 2_000_000]));
        let inputs = [Input::Apart(&x)];
        let [first, others @ ..] = [1, 2, 7].map(|count| {
            let kernel = plan_rows(
                setups()[0].0,
                Threads { count, ..Threads::available() },
                &op,
                &operands(2, &inputs),
            );
            let outputs = [rows, rows.min(len)].map(|len| Bytes::junk(4 * len));
            launch(&*kernel, outputs, &inputs, &[]).unwrap().map(|bytes| decode(DType::F32, &bytes))
        });
        assert!(others.iter().all(|other| *other == first), "{op:?}");
        assert_close(&first[0], &vec![0.1 * len as f64; rows], 1e-6, 0.0, &op);
        assert_close(&first[1], &vec![if len > rows { 2e5 } else { 5e4 }; rows.min(len)], 1e-6, 0.0, &op);
    }
}

#[test]
fn folds_pass_on_nan_and_requirements_hold_in_every_pass() {
    let code = [
        (Kind::F32, Opcode::Load(0)),
        (Kind::F32, Opcode::Fold(Combine::Max, 0)),
        (Kind::U32, Opcode::Compare(Compare::LessOrEqual, 0, 1)),
        (Kind::F32, Opcode::Require { value: 1, holds: 2 }),
    ];
    for (len, (arch, threads)) in
        [3, 700, 99_000].into_iter().flat_map(|len| setups().into_iter().map(move |setup| (len, setup)))
    {
        let mut x = vec![1.0; 2 * len];
        x[2 * len - 1] = f64::NAN;
        let x = encode(DType::F32, &x);
        let run = |rows: usize, code: &[(Kind, Opcode)]| {
            let op = Rows {
                map: map(&[rows, len], &[(DType::F32, vec![1, 0]), (DType::F32, vec![len, 1])], code),
                along: 1,
            };
            let inputs = [Input::Apart(&x)];
            let result = launch(
                &*plan_rows(arch, threads, &op, &operands(1, &inputs)),
                [Bytes::junk(4 * rows)],
                &inputs,
                &[],
            );
            result.map(|[peaks]| decode(DType::F32, &peaks))
        };
        assert_close(&run(2, &code[..2]).unwrap(), &[1.0, f64::NAN], 0.0, 0.0, &len);
        assert_eq!(run(1, &code), Ok(vec![1.0]));
        assert!(run(2, &code).is_err());
    }
}

#[test]
fn a_batch_runs_each_member_with_its_own_arrays() {
    let (rng, counts) = (&mut Rng(4), [3 * BLOCK + 7, 1, 40]);
    // a × rate, and a + b
    let code = [
        Opcode::Load(0),
        Opcode::Load(1),
        Opcode::Load(2),
        Opcode::Binary(Binary::Mul, 0, 2),
        Opcode::Binary(Binary::Add, 0, 1),
    ];
    let listed = [1, 1, 1, 1, 0].map(|stride| (DType::F32, vec![stride]));
    let program = Map { results: vec![3, 4], ..map(&[1], &listed, &code.map(|opcode| (Kind::F32, opcode))) };
    let op = MapBatch { map: program, counts: counts.to_vec() };
    let values = counts.map(|count| [count, count, 1].map(|len| small(rng, len)));
    let stored = values.each_ref().map(|arrays| arrays.each_ref().map(|values| encode(DType::F32, values)));
    let mut inputs: Vec<_> = stored.iter().flatten().map(|bytes| Input::Apart(bytes)).collect();
    // The last member works in place.
    (inputs[6], inputs[7]) = (Input::Output(4), Input::Output(5));
    for (arch, threads) in [setups()[0], (setups()[0].0, MANY)] {
        let outputs: [_; 6] = std::array::from_fn(|output| stored[output / 2][output % 2].clone());
        let got =
            launch(&*plan_batch(arch, threads, &op, &operands(6, &inputs)), outputs, &inputs, &[]).unwrap();
        for ([a, b, rate], got) in values.iter().zip(got.chunks(2)) {
            assert_eq!(decode(DType::F32, &got[0]), a.iter().map(|a| a * rate[0]).collect::<Vec<_>>());
            assert_eq!(decode(DType::F32, &got[1]), a.iter().zip(b).map(|(a, b)| a + b).collect::<Vec<_>>());
        }
    }
}
