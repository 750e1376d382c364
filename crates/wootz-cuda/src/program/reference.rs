//! For tests: what the [samples](super::samples) should give, worked out plainly in `f64`.

use wootz_backend::task::Rows;
use wootz_backend::task::map::{Binary, Compare, Kind, Map, Opcode, Strided, Strides, Unary};
use wootz_backend::{Combine, DType};

use crate::runtime::on_card::{bytes, value};

/// What an output holds wherever it is not written.
const UNTOUCHED: f64 = 77.0;

/// A program's operands before it runs, and its outputs after.
pub(crate) struct Expectation {
    pub contents: Vec<Vec<u8>>,
    outputs: Vec<(DType, Vec<f64>)>,
}

impl Expectation {
    /// Floats are quarters from -8 to 8, and integers are positions in a row.
    pub fn new(rows: &Rows) -> Self {
        Self::with_sums(rows, &[])
    }

    pub fn of_epilogue(map: &Map, sums: &[f64]) -> Self {
        Self::with_sums(&Rows { map: map.clone(), along: 1 }, sums)
    }

    fn with_sums(rows: &Rows, sums: &[f64]) -> Self {
        let (map, len) = (&rows.map, rows.row_len());
        let count = rows.count() * len;
        let offsets = |strides: &Strides| {
            let spread = |outer: Vec<usize>, (&extent, &stride): (&usize, &usize)| {
                outer.iter().flat_map(|start| (0..extent).map(move |index| start + index * stride)).collect()
            };
            map.shape.iter().zip(strides).fold(vec![0], spread)
        };
        let places = Vec::from_iter(map.operands.iter().map(|operand| offsets(&operand.strides)));
        let fill = |(index, operand): (usize, &Strided)| {
            let element = |at: usize| {
                let mixed = (at + (index << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                let random = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33;
                if operand.dtype.is_float() {
                    (random % 65) as f64 / 4.0 - 8.0
                } else {
                    (random % len) as f64
                }
            };
            let size = places[index][count - 1] + 1;
            if index < map.results.len() { vec![UNTOUCHED; size] } else { (0..size).map(element).collect() }
        };
        let mut arrays: Vec<Vec<f64>> = map.operands.iter().enumerate().map(fill).collect();
        let contents =
            map.operands.iter().zip(&arrays).map(|(operand, array)| bytes(operand.dtype, array)).collect();

        let mut values: Vec<Vec<f64>> = Vec::new();
        for step in &map.code {
            let arguments = Vec::from_iter(step.opcode.arguments().map(|value| &values[usize::from(value)]));
            let new = match step.opcode {
                Opcode::Load(input) => {
                    let operand = map.results.len() + input;
                    places[operand].iter().map(|&at| arrays[operand][at]).collect()
                }
                Opcode::Ramp(ramp) => offsets(&map.ramps[ramp]).into_iter().map(|at| at as f64).collect(),
                Opcode::Accumulator => sums.to_vec(),
                Opcode::Fold(combine, _) => {
                    arguments[0].chunks(len).flat_map(|row| vec![fold(combine, row); len]).collect()
                }
                Opcode::ColumnSum(_) => {
                    let column = |position: usize| arguments[0][position..].iter().step_by(len).sum::<f64>();
                    Vec::from_iter((0..len).map(column)).repeat(rows.count())
                }
                opcode => {
                    (0..count).map(|at| apply(step.kind, opcode, |index| arguments[index][at])).collect()
                }
            };
            values.push(new);
        }
        for (output, &result) in map.results.iter().enumerate() {
            places[output]
                .iter()
                .zip(&values[usize::from(result)])
                .for_each(|(&at, &new)| arrays[output][at] = new);
        }
        Self { contents, outputs: map.outputs().iter().map(|output| output.dtype).zip(arrays).collect() }
    }

    #[track_caller]
    pub fn check(&self, found: &[Vec<u8>], case: &str) {
        for (output, ((dtype, expected), found)) in self.outputs.iter().zip(found).enumerate() {
            let (rounding, cancellation) = match dtype {
                DType::BF16 => (4e-3, 1e-5),
                DType::F16 => (5e-4, 1e-5),
                DType::F32 => (1e-5, 1e-5),
                _ => (1e-13, 1e-12),
            };
            let largest = expected.iter().filter(|&&x| x != UNTOUCHED).fold(0.0, |most, x| x.abs().max(most));
            for (at, (expected, found)) in expected.iter().zip(found.chunks(dtype.size())).enumerate() {
                let found = value(*dtype, found);
                let is_close = (found - expected).abs() <= rounding * expected.abs() + cancellation * largest;
                assert!(is_close, "{case}: output {output} has {found} at {at}, not {expected}");
            }
        }
    }
}

fn fold(combine: Combine, row: &[f64]) -> f64 {
    match combine {
        Combine::Sum => row.iter().sum(),
        Combine::Max => row.iter().copied().fold(f64::NEG_INFINITY, f64::max),
        _ => row.iter().copied().fold(f64::INFINITY, f64::min),
    }
}

fn apply(kind: Kind, opcode: Opcode, argument: impl Fn(usize) -> f64) -> f64 {
    match opcode {
        Opcode::Constant(bits) if matches!(kind, Kind::F32 | Kind::F64) => {
            value(kind.dtype(), &bits.to_le_bytes()[..kind.dtype().size()])
        }
        Opcode::Constant(bits) => bits as f64,
        Opcode::Convert(_) | Opcode::RoundTo(..) | Opcode::Require { .. } => argument(0),
        Opcode::Unary(Unary::Abs, _) => argument(0).abs(),
        Opcode::Unary(Unary::Sqrt, _) => argument(0).sqrt(),
        Opcode::Unary(Unary::Exp, _) => argument(0).exp(),
        Opcode::Unary(Unary::Log, _) => argument(0).ln(),
        Opcode::Unary(Unary::Gelu, _) => {
            let x = argument(0);
            x / (1.0 + (-(8.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).exp())
        }
        Opcode::Binary(Binary::Max, ..) => argument(0).max(argument(1)),
        Opcode::Binary(Binary::Add, ..) => argument(0) + argument(1),
        Opcode::Binary(Binary::Sub, ..) => argument(0) - argument(1),
        Opcode::Binary(Binary::Mul, ..) => argument(0) * argument(1),
        Opcode::Binary(Binary::Div, ..) => argument(0) / argument(1),
        Opcode::Compare(Compare::Equal, ..) => (argument(0) == argument(1)).into(),
        Opcode::Compare(Compare::Less, ..) => (argument(0) < argument(1)).into(),
        Opcode::Select(..) => argument(if argument(0) == 1.0 { 1 } else { 2 }),
        _ => unreachable!("no sample has {opcode:?}"),
    }
}
