//! The gradient rule of an elementwise program: the same code, followed by its reverse.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E};

use crate::error::invalid;
use crate::layout::Dims;
use crate::op::rules::sum_to;
use crate::operation::{Application, Describe, Held};
use crate::primitive::{Backward, Gradients};
use crate::program::{Literal, Program, ProgramBuilder, Unbound};
use crate::task::map::Binary::{self, Add, Div, Mul, MulNoNan, Sub};
use crate::task::map::{Compare, Kind, Opcode, Unary, Value};
use crate::{Array, DType, Device, Result};

/// With more gradients than this, one program makes them all, so that the time stays linear.
const MOST_APART: usize = 16;

impl Program {
    pub(crate) fn gradients(&self, node: &Backward<'_>) -> Result<Gradients> {
        let mut builder = ProgramBuilder::after(self);
        let mut arrays: Vec<&Array> = node.inputs.iter().collect();
        let mut sums: Vec<Option<Value>> = vec![None; self.code.len()];
        let add = |builder: &mut ProgramBuilder, sum: &mut Option<Value>, term| {
            *sum = Some(sum.map_or(term, |sum| builder.binary(Add, sum, term)));
        };
        for (&result, dy) in self.results.iter().zip(node.gradients) {
            if let Some(dy) = dy {
                let term = builder.load(arrays.len(), dy.dtype());
                arrays.push(dy);
                add(&mut builder, &mut sums[usize::from(result)], term);
            }
        }
        let mut found = Vec::new();
        for (value, instruction) in self.code.iter().enumerate().rev() {
            let Some(g) = sums[value].filter(|_| instruction.kind.dtype().is_float()) else { continue };
            match instruction.opcode {
                Opcode::Load(input) if node.wanted[input] => found.push((input, g)),
                mut opcode => {
                    // A rectifier's result tells where it cut, so that its input need not be kept.
                    if let Opcode::Select(condition, zero, _) = &mut opcode
                        && self.is_rectifier(instruction.opcode)
                        && let Some(output) =
                            self.results.iter().position(|&result| usize::from(result) == value)
                    {
                        let y = builder.load(arrays.len(), node.outputs[output].dtype());
                        arrays.push(&node.outputs[output]);
                        let y = builder.convert(y, instruction.kind);
                        *condition = builder.compare(Compare::LessOrEqual, y, *zero);
                    }
                    for (argument, term) in builder.reverse(opcode, value as Value, g).into_iter().flatten() {
                        add(&mut builder, &mut sums[usize::from(argument)], term);
                    }
                }
            }
        }
        let (whole, mut gradients) = (builder.finish(Vec::new())?, vec![None; node.inputs.len()]);
        for together in found.chunks(if found.len() > MOST_APART { found.len() } else { 1 }) {
            let (program, used) = whole.pruned(&together.iter().map(|&(_, g)| g).collect::<Vec<_>>());
            // A gradient that is still to be summed over a broadcast is not rounded first.
            let dtype = |&(input, _): &(usize, Value)| match &node.inputs[input] {
                input if input.len() == self.shape.iter().product() => input.dtype(),
                input => Kind::of(input.dtype()).dtype(),
            };
            let inputs: Vec<_> = used.iter().map(|&input| arrays[input]).collect();
            let parts = match *program.code {
                [only] if only.opcode == Opcode::Load(0) && together.len() == 1 => {
                    vec![inputs[0].broadcast(&self.shape)?]
                }
                _ => program.run(inputs, node.dy().device(), together.iter().map(dtype))?,
            };
            for (&(input, _), part) in together.iter().zip(parts) {
                gradients[input] = Some(sum_to(&part, &node.inputs[input])?);
            }
        }
        Ok(gradients)
    }

    /// Whether it is `x <= 0 ? 0 : x`.
    fn is_rectifier(&self, select: Opcode) -> bool {
        let opcode = |value: Value| self.code[usize::from(value)].opcode;
        let is_zero = |value| matches!(opcode(value), Opcode::Scalar(scalar) if self.literals[scalar] == Literal::Bits(0));
        let Opcode::Select(condition, then, x) = select else { return false };
        matches!(opcode(condition), Opcode::Compare(Compare::LessOrEqual, a, b) if a == x && is_zero(b) && is_zero(then))
    }

    /// Runs it into new arrays of these types.
    pub(crate) fn run(
        &self,
        inputs: Vec<&Array>,
        device: &Device,
        types: impl Iterator<Item = DType>,
    ) -> Result<Vec<Array>> {
        let outputs =
            types.map(|dtype| Array::alloc(device, dtype, &self.shape)).collect::<Result<Vec<_>>>()?;
        let operation = Applied { program: self, inputs };
        device.default_queue()?.submit(&operation, &outputs.iter().collect::<Vec<_>>(), true)?;
        Ok(outputs)
    }
}

/// A program with its inputs.
struct Applied<'a> {
    program: &'a Program,
    inputs: Vec<&'a Array>,
}

impl Describe for Applied<'_> {
    fn name(&self) -> &'static str {
        "map"
    }

    fn home(&self) -> Option<&Device> {
        None
    }

    fn result(&self) -> Result<(DType, Dims)> {
        Err(invalid!("a program has no one result, and is always given its outputs"))
    }

    fn apply(&self, _: &Array, _: &Unbound) -> Result<Application<'_>> {
        Ok(Application { primitive: Held::Borrowed(self.program), inputs: self.inputs.as_slice().into() })
    }
}

impl ProgramBuilder {
    /// What the gradient `g` of the float `y`, which `opcode` makes, adds to those of its arguments.
    ///
    /// A derivative is applied with [`MulNoNan`], so a branch that `select` did not take passes on 0 even
    /// where its derivative is infinite or NaN.
    fn reverse(&mut self, opcode: Opcode, y: Value, g: Value) -> [Option<(Value, Value)>; 2] {
        let zero = self.constant(self.kind(y), 0.0);
        match opcode {
            Opcode::Convert(a) if self.kind(a).dtype().is_float() => {
                [Some((a, self.convert(g, self.kind(a)))), None]
            }
            Opcode::RoundTo(_, a) => [Some((a, g)), None],
            // The gradient is as bad as the value, which may never be computed.
            Opcode::Require { value, holds } => {
                [Some((value, self.push(self.kind(g), Opcode::Require { value: g, holds }))), None]
            }
            Opcode::Unary(unary, a) => [self.reverse_unary(unary, a, y, g).map(|term| (a, term)), None],
            Opcode::Binary(binary, a, b) => {
                let [for_a, for_b] = self.reverse_binary(binary, [a, b], y, g);
                [Some((a, for_a)), Some((b, for_b))]
            }
            Opcode::Select(condition, a, b) => {
                [Some((a, self.select(condition, g, zero))), Some((b, self.select(condition, zero, g)))]
            }
            Opcode::Fold(..) | Opcode::ColumnSum(_) | Opcode::Accumulator => {
                unreachable!("only fusion makes these")
            }
            _ => [None, None],
        }
    }

    fn reverse_unary(&mut self, unary: Unary, x: Value, y: Value, g: Value) -> Option<Value> {
        let derivative = match unary {
            Unary::Not | Unary::Floor | Unary::Ceil | Unary::Round => return None,
            Unary::Neg => return Some(self.unary(Unary::Neg, g)),
            Unary::Abs => {
                let zero = self.constant(self.kind(x), 0.0);
                let [rises, falls] = [(zero, x), (x, zero)].map(|(a, b)| {
                    let holds = self.compare(Compare::Less, a, b);
                    self.select(holds, g, zero)
                });
                return Some(self.binary(Sub, rises, falls));
            }
            Unary::Sqrt => self.constant_with(0.5, Div, y),
            Unary::Exp => y,
            Unary::Expm1 => self.unary(Unary::Exp, x),
            Unary::Log => self.constant_with(1.0, Div, x),
            Unary::Log2 => self.constant_with(LOG2_E, Div, x),
            Unary::Log10 => self.constant_with(LOG10_E, Div, x),
            Unary::Log1p => {
                let sum = self.with_constant(Add, x, 1.0);
                self.constant_with(1.0, Div, sum)
            }
            Unary::Sin => self.unary(Unary::Cos, x),
            Unary::Cos => {
                let sine = self.unary(Unary::Sin, x);
                self.unary(Unary::Neg, sine)
            }
            Unary::Tanh => {
                let square = self.binary(Mul, y, y);
                self.constant_with(1.0, Sub, square)
            }
            Unary::Erf => {
                let negated = self.unary(Unary::Neg, x);
                let exponent = self.binary(Mul, negated, x);
                let bell = self.unary(Unary::Exp, exponent);
                self.with_constant(Mul, bell, FRAC_2_SQRT_PI)
            }
            Unary::Sigmoid => {
                let negated = self.unary(Unary::Neg, x);
                let complement = self.unary(Unary::Sigmoid, negated);
                self.binary(Mul, y, complement)
            }
            Unary::Gelu => self.gelu_derivative(x),
        };
        Some(self.binary(MulNoNan, g, derivative))
    }

    /// σ(u) + σ(u) (1 − σ(u)) x u′, where GELU is x σ(u).
    fn gelu_derivative(&mut self, x: Value) -> Value {
        const LINEAR: f64 = 1.595_769_121_605_730_7;
        let square = self.binary(Mul, x, x);
        let [u, slope] = [1.0, 3.0].map(|times| {
            let cubic = self.with_constant(Mul, square, times * 0.044715 * LINEAR);
            let factor = self.with_constant(Add, cubic, LINEAR);
            self.binary(Mul, x, factor)
        });
        let gate = self.unary(Unary::Sigmoid, u);
        let complement = self.constant_with(1.0, Sub, gate);
        let bell = self.binary(Mul, gate, complement);
        let correction = self.binary(MulNoNan, bell, slope);
        self.binary(Add, gate, correction)
    }

    fn reverse_binary(&mut self, binary: Binary, [a, b]: [Value; 2], y: Value, g: Value) -> [Value; 2] {
        let zero = self.constant(self.kind(y), 0.0);
        let derivatives = match binary {
            Add => return [g, g],
            Sub => return [g, self.unary(Unary::Neg, g)],
            // A tie shares the gradient equally.
            Binary::Min | Binary::Max => {
                let half = self.with_constant(Mul, g, 0.5);
                return (if binary == Binary::Max { [(a, b), (b, a)] } else { [(b, a), (a, b)] }).map(
                    |(own, other)| {
                        let loses = self.compare(Compare::Less, own, other);
                        let ties = self.compare(Compare::LessOrEqual, own, other);
                        let share = self.select(ties, half, g);
                        self.select(loses, zero, share)
                    },
                );
            }
            Mul | MulNoNan => [b, a],
            Div => {
                let ratio = self.binary(Div, y, b);
                [self.constant_with(1.0, Div, b), self.unary(Unary::Neg, ratio)]
            }
            Binary::Rem => {
                let taken = self.binary(Sub, y, a);
                let times = self.binary(Div, taken, b);
                [self.constant(self.kind(y), 1.0), self.unary(Unary::Round, times)]
            }
            Binary::Pow => {
                let less = self.with_constant(Sub, b, 1.0);
                let power = self.binary(Binary::Pow, a, less);
                // 0ᵇ is flat in b wherever it is finite.
                let (is_nonzero, log) = (self.is_nonzero(a), self.unary(Unary::Log, a));
                let log = self.select(is_nonzero, log, zero);
                [self.binary(MulNoNan, b, power), self.binary(MulNoNan, y, log)]
            }
            Binary::Atan2 => {
                let [a2, b2] = [a, b].map(|side| self.binary(Mul, side, side));
                let (radius2, negated) = (self.binary(Add, a2, b2), self.unary(Unary::Neg, a));
                [b, negated].map(|side| self.binary(Div, side, radius2))
            }
            Binary::And | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr => {
                unreachable!("they take integers")
            }
        };
        derivatives.map(|derivative| self.binary(MulNoNan, g, derivative))
    }

    fn constant_with(&mut self, number: f64, binary: Binary, b: Value) -> Value {
        let constant = self.constant(self.kind(b), number);
        self.binary(binary, constant, b)
    }
}
