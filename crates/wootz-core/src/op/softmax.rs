//! Softmax, log-softmax and their gradients.

use super::rules::{expect_float, expect_same_dtype, expect_shape, lines_along};
use crate::call::Call;
use crate::layout::{Dims, checked_axis};
use crate::operation::{Describe, operation};
use crate::primitive::{Backward, Gradients, Primitive};
use crate::program::{Program, ProgramBuilder};
use crate::task::map::{Binary, Unary};
use crate::task::{self, Op};
use crate::{Array, Combine, DType, Expr, Operation, Result};

/// `exp(x) / sum(exp(x))` along an axis, by default the last. It can run in place.
///
/// `f16`, `bf16`, `f32` and `f64` work. The maximum is subtracted first, so large inputs do not overflow.
/// −∞ gives 0, but a line of only −∞ gives NaN.
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::from_slice(&device, &[3], &[900f32, f32::NEG_INFINITY, 900.0])?;
/// assert_eq!(op::softmax(&x).run()?.to_vec::<f32>()?, [0.5, 0.0, 0.5]);
/// # Ok(()) }
/// ```
pub fn softmax(x: &Array) -> Softmax<'_> {
    Softmax::new(Options { log: false, grad: false, axis: -1 }, &[x])
}

/// `x - log(sum(exp(x)))` along an axis, otherwise like [`softmax`].
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::from_slice(&device, &[2], &[0f32, 200.0])?;
/// assert_eq!(op::logsoftmax(&x).run()?.to_vec::<f32>()?, [-200.0, 0.0]);
/// # Ok(()) }
/// ```
pub fn logsoftmax(x: &Array) -> Softmax<'_> {
    Softmax::new(Options { log: true, grad: false, axis: -1 }, &[x])
}

/// The gradient of [`softmax`] for its input, from its output `y` and the gradient `dy` for that output:
/// `y * (dy - sum(dy * y))`. The destination may be `dy` or `y`.
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let y = Array::from_slice(&device, &[2], &[0.5f32, 0.5])?;
/// let dy = Array::from_slice(&device, &[2], &[1f32, 0.0])?;
/// assert_eq!(op::softmax_grad(&dy, &y).run()?.to_vec::<f32>()?, [0.25, -0.25]);
/// # Ok(()) }
/// ```
pub fn softmax_grad<'a>(dy: &'a Array, y: &'a Array) -> Softmax<'a> {
    Softmax::new(Options { log: false, grad: true, axis: -1 }, &[dy, y])
}

/// The gradient of [`logsoftmax`] for its input, from its output `y` and the gradient `dy` for that output:
/// `dy - exp(y) * sum(dy)`. The destination may be `dy` or `y`.
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let y = Array::from_slice(&device, &[2], &[0f32, f32::NEG_INFINITY])?;
/// let dy = Array::from_slice(&device, &[2], &[1f32, 2.0])?;
/// assert_eq!(op::logsoftmax_grad(&dy, &y).run()?.to_vec::<f32>()?, [-2.0, 2.0]);
/// # Ok(()) }
/// ```
pub fn logsoftmax_grad<'a>(dy: &'a Array, y: &'a Array) -> Softmax<'a> {
    Softmax::new(Options { log: true, grad: true, axis: -1 }, &[dy, y])
}

operation! {
    /// The operation that [`softmax`], [`logsoftmax`] and their gradients describe.
    Softmax(Options)
}

impl Softmax<'_> {
    /// The axis to normalise along.
    pub fn axis(mut self, axis: isize) -> Self {
        self.options.axis = axis;
        self
    }
}

/// The input is x, or for a gradient dy and y.
#[derive(Clone, Debug, Hash)]
struct Options {
    log: bool,
    grad: bool,
    axis: isize,
}

impl Options {
    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        inputs[0].result()
    }

    /// The gradients of a gradient for its inputs dy and y, from the gradient `g` for its result.
    fn second_order(&self, g: &Array, [dy, y]: [&Array; 2], input: usize) -> Result<Array> {
        let sum = |terms: Expr| if y.rank() == 0 { terms.run() } else { terms.sum(self.axis) };
        match (self.log, input) {
            (false, 0) => softmax_grad(g, y).axis(self.axis).run(),
            (false, _) => (g * (dy - sum(dy * y)?) - dy * sum(g * y)?).run(),
            (true, 0) => (g - sum(g * y.expr().exp())?).run(),
            (true, _) => (-g * y.expr().exp() * sum(dy.expr())?).run(),
        }
    }
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        match (self.log, self.grad) {
            (false, false) => "softmax",
            (true, false) => "logsoftmax",
            (false, true) => "softmax_grad",
            (true, true) => "logsoftmax_grad",
        }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (first, name) = (inputs[0], if self.grad { "dy" } else { "x" });
        expect_float(name, first)?;
        let (dtype, lines) = (first.dtype(), lines_along(first, Some(self.axis))?);
        call.expect_dst(dtype, first.shape())?;
        call.reads_perhaps_in_place(name, first)?;
        if let Some(y) = inputs.get(1) {
            expect_shape("y", y, first.shape())?;
            expect_same_dtype(("y", y), (name, first))?;
            call.reads_perhaps_in_place("y", y)?;
        }
        call.finish(Op::Softmax(task::Softmax { dtype, lines, log: self.log, grad: self.grad }), inputs, &[])
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        node.each(|input| match node.inputs {
            [dy, y] => self.second_order(node.dy(), [dy, y], input),
            _ => Softmax::new(Self { grad: true, ..*self }, &[node.dy(), &node.outputs[0]]).run(),
        })
    }

    fn program(&self, inputs: &[&Array], dst: &Array) -> Option<Program> {
        let mut code = ProgramBuilder::new(dst.shape(), &[checked_axis("axis", self.axis, dst.rank()).ok()?]);
        let (first, last) = (code.load(0, dst.dtype()), code.load(inputs.len() - 1, dst.dtype()));
        let result = match (self.grad, self.log) {
            (false, log) => {
                let peak = code.fold(Combine::Max, first);
                let shifted = code.binary(Binary::Sub, first, peak);
                let exp = code.unary(Unary::Exp, shifted);
                let sum = code.fold(Combine::Sum, exp);
                let (normalise, value, by) = if log {
                    (Binary::Sub, shifted, code.unary(Unary::Log, sum))
                } else {
                    (Binary::Div, exp, sum)
                };
                code.binary(normalise, value, by)
            }
            (true, false) => {
                let product = code.binary(Binary::Mul, first, last);
                let sum = code.fold(Combine::Sum, product);
                let difference = code.binary(Binary::Sub, first, sum);
                code.binary(Binary::Mul, last, difference)
            }
            (true, true) => {
                let (sum, exp) = (code.fold(Combine::Sum, first), code.unary(Unary::Exp, last));
                let share = code.binary(Binary::Mul, exp, sum);
                code.binary(Binary::Sub, first, share)
            }
        };
        code.finish(vec![result]).ok()
    }

    fn runs_in_place(&self) -> bool {
        true
    }
}
