//! The epilogue of most layers, as one loop: a bias, a residual, and an activation that is made of straight lines.
//!
//! It is a function of `t = (sum + bias) + (residual + its bias)`: a rectifier, a clip, or the hard sigmoid or swish.
//! On a product's short patches, the interpreter would spend longer between its steps than in them.

use bytemuck::cast_slice;
use wootz_backend::DType;
use wootz_backend::task::map::{Binary, Compare, Kind, Map, Opcode, Value};

use crate::kernel::{Disjoint, Input, Patch};
use crate::simd::{Arch, Simd, prefetch, sweep, vectorize};

/// How many rows ahead the residual is fetched.
const AHEAD: usize = 2;

#[derive(Clone, Copy)]
enum Number {
    Constant(f32),
    Scalar(usize),
}

#[derive(Clone, Copy)]
enum Activation {
    /// `low` where `t <= edge`, and `t` elsewhere.
    Rectifier([Number; 2]),
    /// `t slope + offset`, between a floor and a ceiling.
    Clamp([Number; 4]),
    /// That times `t`.
    Gate([Number; 4]),
}

/// The same, as parameters of the loop.
const RECTIFIER: u8 = 0;
const CLAMP: u8 = 1;
const GATE: u8 = 2;

/// An input, with its strides between matrices and between rows.
#[derive(Clone, Copy)]
struct Operand {
    input: usize,
    strides: [usize; 2],
}

pub(super) struct Layer {
    arch: Arch,
    /// The rows and columns of each matrix.
    shape: [usize; 2],
    /// One number for each row, of the sums and of the residual.
    biases: [Option<Operand>; 2],
    /// A bias for each column is one too.
    residual: Option<Operand>,
    activation: Activation,
}

impl Layer {
    /// `None` if `map` is anything else.
    pub(super) fn of(arch: Arch, map: &Map) -> Option<Self> {
        let is_plain = map.operands.iter().all(|operand| operand.dtype == DType::F32);
        let (&[result], code) = (&map.results[..], Code(map)) else { return None };
        let gated = code.sides(result, Binary::Mul).find_map(|(gate, sum)| match code.activation(gate) {
            (own, Activation::Clamp(line)) if own == sum => Some((sum, Activation::Gate(line))),
            _ => None,
        });
        let (sum, activation) = gated.unwrap_or_else(|| code.activation(result));
        let (biases, residual) = code.sum(sum).filter(|_| is_plain)?;
        Some(Self { arch, shape: [map.shape[1], map.shape[2]], biases, residual, activation })
    }

    /// Finishes a patch of `sums` in place.
    pub(super) fn run(&self, sums: Disjoint<'_, f32>, inputs: &[Input<'_>], scalars: &[u64], patch: Patch) {
        let work = Work { layer: self, sums, inputs, patch };
        let value = |number| match number {
            Number::Constant(value) => value,
            Number::Scalar(index) => f32::from_bits(scalars[index] as u32),
        };
        let line = |line: [Number; 4]| {
            let [slope, offset, floor, ceiling] = line.map(value);
            // A bound that is NaN makes every result NaN.
            [slope, if floor.is_nan() || ceiling.is_nan() { f32::NAN } else { offset }, floor, ceiling]
        };
        match self.activation {
            Activation::Rectifier([edge, low]) => work.with::<RECTIFIER>([value(edge), value(low), 0.0, 0.0]),
            Activation::Clamp(own) => work.with::<CLAMP>(line(own)),
            Activation::Gate(own) => work.with::<GATE>(line(own)),
        }
    }
}

/// Recognises the parts of a [`Layer`].
#[derive(Clone, Copy)]
struct Code<'a>(&'a Map);

impl Code<'_> {
    fn float(self, value: Value) -> Option<Opcode> {
        let instruction = self.0.code[usize::from(value)];
        (instruction.kind == Kind::F32).then_some(instruction.opcode)
    }

    /// The arguments of `value` both ways round, if it is `binary`.
    fn sides(self, value: Value, binary: Binary) -> impl Iterator<Item = (Value, Value)> {
        let sides = match self.float(value) {
            Some(Opcode::Binary(own, a, b)) if own == binary => Some([(a, b), (b, a)]),
            _ => None,
        };
        sides.into_iter().flatten()
    }

    fn number(self, value: Value) -> Option<Number> {
        match self.float(value)? {
            Opcode::Constant(bits) => Some(Number::Constant(f32::from_bits(bits as u32))),
            Opcode::Scalar(index) => Some(Number::Scalar(index)),
            _ => None,
        }
    }

    /// The input that `value` loads, if it has this stride along a row.
    fn operand(self, value: Value, stride: usize) -> Option<Operand> {
        let Opcode::Load(input) = self.float(value)? else { return None };
        let strides = &self.0.inputs()[input].strides;
        (strides[2] == stride).then(|| Operand { input, strides: [strides[0], strides[1]] })
    }

    /// `x` and the two numbers, if `value` is `select(x <= edge, low, x)`.
    fn rectified(self, value: Value) -> Option<(Value, [Number; 2])> {
        let Opcode::Select(test, low, x) = self.float(value)? else { return None };
        match self.0.code[usize::from(test)].opcode {
            Opcode::Compare(Compare::LessOrEqual, own, edge) if own == x => {
                Some((x, [self.number(edge)?, self.number(low)?]))
            }
            _ => None,
        }
    }

    /// What `value` is an activation of, and that.
    fn activation(self, mut value: Value) -> (Value, Activation) {
        if let Some((x, numbers)) = self.rectified(value) {
            return (x, Activation::Rectifier(numbers));
        }
        let mut line = [1.0, -0.0, f32::NEG_INFINITY, f32::INFINITY].map(Number::Constant);
        for (binary, slot) in
            [Binary::Mul, Binary::Add, Binary::Max, Binary::Min].into_iter().zip(&mut line).rev()
        {
            if let Some(peeled) =
                self.sides(value, binary).find_map(|(x, other)| Some((x, self.number(other)?)))
            {
                (value, *slot) = peeled;
            }
        }
        (value, Activation::Clamp(line))
    }

    /// `value` without its bias, and that.
    fn biased(self, value: Value) -> (Value, Option<Operand>) {
        let peeled =
            self.sides(value, Binary::Add).find_map(|(x, bias)| Some((x, Some(self.operand(bias, 0)?))));
        peeled.unwrap_or((value, None))
    }

    fn sum(self, value: Value) -> Option<([Option<Operand>; 2], Option<Operand>)> {
        let own_bias = |value| {
            let (x, bias) = self.biased(value);
            (self.float(x)? == Opcode::Accumulator).then_some(bias)
        };
        let with_residual = |(own, other)| {
            let (residual, bias) = self.biased(other);
            Some(([own_bias(own)?, bias], Some(self.operand(residual, 1)?)))
        };
        own_bias(value)
            .map(|bias| ([bias, None], None))
            .or_else(|| self.sides(value, Binary::Add).find_map(with_residual))
    }
}

struct Work<'a> {
    layer: &'a Layer,
    sums: Disjoint<'a, f32>,
    inputs: &'a [Input<'a>],
    patch: Patch,
}

impl Work<'_> {
    fn with<const ACTIVATION: u8>(self, numbers: [f32; 4]) {
        match self.layer.residual {
            Some(_) => vectorize!(self.layer.arch, |v| self.run::<_, true, ACTIVATION>(v, numbers)),
            None => vectorize!(self.layer.arch, |v| self.run::<_, false, ACTIVATION>(v, numbers)),
        }
    }

    #[inline(always)]
    fn run<V: Simd<f32>, const RESIDUAL: bool, const ACTIVATION: u8>(mut self, v: V, [a, b, c, d]: [f32; 4]) {
        let (&Layer { shape: [height, width], biases, residual, .. }, Patch { rows, columns }) =
            (self.layer, self.patch);
        let elements = |operand: Option<Operand>| match operand {
            Some(Operand { input, strides }) => (cast_slice(self.inputs[input].bytes()), strides),
            None => (&[-0f32][..], [0; 2]),
        };
        let (biases, residuals) = (biases.map(elements), elements(residual));
        let numbers = [v.splat(a), v.splat(b), v.splat(c), v.splat(d)];
        let (mut matrix, mut row) = (rows.start / height, rows.start % height);
        for start in rows.map(|row| row * width + columns.start) {
            let at = |strides: [usize; 2]| matrix * strides[0] + row * strides[1];
            let (bias, other) =
                (v.splat(biases[0].0[at(biases[0].1)]), v.splat(biases[1].0[at(biases[1].1)]));
            let sums = self.sums.slice(start..start + columns.len());
            let residual =
                if RESIDUAL { &residuals.0[at(residuals.1) + columns.start..][..sums.len()] } else { &[] };
            let later = residual.as_ptr().wrapping_add(AHEAD * residuals.1[1]);
            sweep!(V, sums.len(), |span| {
                let mut t = v.load(sums, span) + bias;
                if RESIDUAL {
                    prefetch(later.wrapping_add(span.at));
                    t = t + (v.load(residual, span) + other);
                }
                let y = match (ACTIVATION, numbers) {
                    (RECTIFIER, [edge, low, ..]) => t.at_most(edge).select(low, t),
                    (_, [slope, offset, floor, ceiling]) => ceiling.min(floor.max(t.mul_add(slope, offset))),
                };
                (if ACTIVATION == GATE { y * t } else { y }).store(sums, span);
            });
            (matrix, row) = if row + 1 == height { (matrix + 1, 0) } else { (matrix, row + 1) };
        }
    }
}

#[cfg(test)]
mod tests {
    use wootz_backend::task::map::{Instruction, Strided};

    use super::*;

    const SHAPE: [usize; 3] = [2, 3, 21];
    /// Of the output, a bias for each row, a residual, and a bias for each column.
    const STRIDES: [[usize; 3]; 4] = [[63, 21, 1], [0, 1, 0], [63, 21, 1], [0, 0, 1]];

    /// From words in postfix order. A digit is a scalar, and `t` is all that came before `;`.
    fn map(words: &str) -> Map {
        let (mut code, mut stack, mut t) = (Vec::new(), Vec::<Value>::new(), 0);
        for word in words.split(' ') {
            let mut binary = |binary| {
                let second = stack.pop().unwrap();
                Opcode::Binary(binary, stack.pop().unwrap(), second)
            };
            let opcode = match word {
                ";" => {
                    t = stack.pop().unwrap();
                    continue;
                }
                "t" => {
                    stack.push(t);
                    continue;
                }
                "x" => Opcode::Accumulator,
                "row" => Opcode::Load(0),
                "all" => Opcode::Load(1),
                "column" => Opcode::Load(2),
                "+" => binary(Binary::Add),
                "-" => binary(Binary::Sub),
                "*" => binary(Binary::Mul),
                "max" => binary(Binary::Max),
                "min" => binary(Binary::Min),
                "t<=" => Opcode::Compare(Compare::LessOrEqual, t, stack.pop().unwrap()),
                "else-t" => {
                    let low = stack.pop().unwrap();
                    Opcode::Select(stack.pop().unwrap(), low, t)
                }
                digit => Opcode::Scalar(digit.parse().unwrap()),
            };
            stack.push(code.len() as Value);
            code.push(Instruction { kind: if word == "t<=" { Kind::U32 } else { Kind::F32 }, opcode });
        }
        let operands =
            STRIDES.map(|strides| Strided { dtype: DType::F32, strides: strides.into_iter().collect() });
        let shape = SHAPE.into_iter().collect();
        Map { shape, operands: operands.into(), ramps: Vec::new(), scalars: 5, code, results: stack }
    }

    fn evaluate(map: &Map, operands: &[Vec<f32>; 4], scalars: [f32; 5], at: usize) -> f32 {
        let offset =
            |strides: [usize; 3]| at / 63 * strides[0] + at / 21 % 3 * strides[1] + at % 21 * strides[2];
        let mut values: Vec<f32> = Vec::new();
        for instruction in &map.code {
            let arguments: Vec<_> =
                instruction.opcode.arguments().map(|own| values[usize::from(own)]).collect();
            values.push(match (instruction.opcode, &*arguments) {
                (Opcode::Accumulator, _) => operands[0][at],
                (Opcode::Load(input), _) => operands[input + 1][offset(STRIDES[input + 1])],
                (Opcode::Scalar(index), _) => scalars[index],
                (Opcode::Compare(..), [a, b]) => f32::from(a <= b),
                (Opcode::Select(..), &[test, a, b]) => [b, a][test as usize],
                (_, [a, b]) if a.is_nan() || b.is_nan() => f32::NAN,
                (Opcode::Binary(Binary::Add, ..), [a, b]) => a + b,
                (Opcode::Binary(Binary::Mul, ..), [a, b]) => a * b,
                (Opcode::Binary(Binary::Max, ..), &[a, b]) => a.max(b),
                (_, arguments) => arguments[0].min(arguments[1]),
            });
        }
        values[usize::from(map.results[0])]
    }

    #[test]
    fn every_form_computes_what_its_code_says() {
        let numbers =
            |seed: usize| (0..126).map(|at| ((at * 7 + seed) % 11) as f32 - 5.0).collect::<Vec<_>>();
        let mut operands = [0, 1, 2, 3].map(numbers);
        operands[0][30..33].copy_from_slice(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY]);
        let inputs = [1, 2, 3].map(|operand| Input::Apart(cast_slice(&operands[operand])));
        let sums = ["x", "row x +", "x column +", "all x row + +", "x row + all row + +"];
        let activations = ["t", "0 t<= 1 else-t", "t 0 max", "t 2 * 3 + 0 max 1 min", "t t 3 + 4 min *"];
        for (sum, activation) in
            sums.into_iter().flat_map(|sum| activations.map(|activation| (sum, activation)))
        {
            let map = map(&format!("{sum} ; {activation}"));
            let scalars = [0.0, 1.0, 0.25, 0.5, if sum == "x" { f32::NAN } else { 2.0 }];
            for arch in Arch::all() {
                let (layer, mut found) = (Layer::of(arch, &map).expect(activation), operands[0].clone());
                for (rows, columns) in [(0..1, 0..21), (1..6, 0..2), (1..6, 2..21)] {
                    let bits = scalars.map(|scalar| scalar.to_bits().into());
                    layer.run(Disjoint::new(&mut found), &inputs, &bits, Patch { rows, columns });
                }
                for (at, found) in found.into_iter().enumerate() {
                    let expected = evaluate(&map, &operands, scalars, at);
                    assert!(
                        found == expected || found.is_nan() && expected.is_nan(),
                        "{sum}; {activation} at {at}"
                    );
                }
            }
        }
    }

    #[test]
    fn other_forms_are_left_to_the_interpreter() {
        for words in ["x row -", "x row *", "x all + column +", "x 0 min 1 max", "x row + 0 max x *", "x x +"]
        {
            assert!(Layer::of(Arch::best(), &map(words)).is_none(), "{words}");
        }
    }
}
