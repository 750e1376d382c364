//! Softmax, log-softmax and their gradients.

use super::rules::{expect_float, expect_same_dtype, expect_shape, lines_along};
use crate::call::Call;
use crate::layout::Dims;
use crate::operation::Describe;
use crate::task::{self, Op};
use crate::{Array, DType, Device, Result};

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
    Softmax { first: x, y: None, log: false, axis: -1 }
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
    Softmax { log: true, ..softmax(x) }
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
    Softmax { y: Some(y), ..softmax(dy) }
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
    Softmax { log: true, ..softmax_grad(dy, y) }
}

/// The operation that [`softmax`], [`logsoftmax`] and their gradients describe.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is run or assigned"]
pub struct Softmax<'a> {
    /// x, or for a gradient dy.
    first: &'a Array,
    /// Present for a gradient.
    y: Option<&'a Array>,
    log: bool,
    axis: isize,
}

impl Softmax<'_> {
    /// The axis to normalise along.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }
}

impl Describe for Softmax<'_> {
    fn name(&self) -> &'static str {
        match (self.log, self.y) {
            (false, None) => "softmax",
            (true, None) => "logsoftmax",
            (false, Some(_)) => "softmax_grad",
            (true, Some(_)) => "logsoftmax_grad",
        }
    }

    fn home(&self) -> Option<&Device> {
        Some(self.first.device())
    }

    fn result(&self) -> Result<(DType, Dims)> {
        self.first.result()
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        let (first, name) = (self.first, if self.y.is_some() { "dy" } else { "x" });
        expect_float(name, first)?;
        let (dtype, lines) = (first.dtype(), lines_along(first, Some(self.axis))?);
        call.expect_dst(dtype, first.shape())?;
        call.reads_perhaps_in_place(name, first)?;
        let op = Op::Softmax(task::Softmax { dtype, lines, log: self.log, grad: self.y.is_some() });
        let Some(y) = self.y else { return call.finish(op, &[first]) };
        expect_shape("y", y, first.shape())?;
        expect_same_dtype(("y", y), (name, first))?;
        call.reads_perhaps_in_place("y", y)?;
        call.finish(op, &[first, y])
    }
}
