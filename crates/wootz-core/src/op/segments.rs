//! Softmax within the segments of packed sequences.

use super::rules::{expect_float, expect_one_of, expect_same_dtype, expect_shape};
use crate::call::Call;
use crate::error::mismatch;
use crate::layout::Dims;
use crate::operation::{Describe, operation};
use crate::primitive::{Backward, Gradients, Primitive};
use crate::task::{self, Op};
use crate::{Array, DType, Operation, Result};

/// [`softmax`](super::softmax) of attention scores, with each position seeing only its own segment.
/// It can run in place. [`attention`](super::attention) does the whole job, and never stores the scores.
///
/// `bounds` is the `i32` result of [`sequence_bounds`](super::sequence_bounds). With `[2, n]` bounds `x` is
/// `[…, n, n]`, and with `[m, 2, n]` it is `[m, …, n, n]`. Row `r` is normalised over the columns of its segment.
/// All its other columns are 0, whatever `x` holds there, and so is the whole row of a padding position.
/// Bounds that reach outside a row make reading the result an [`InvalidData`](crate::ErrorKind::InvalidData) error.
///
/// ```
/// # use wootz::{Array, DType, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let bounds = op::sequence_bounds(&Array::from_slice(&device, &[3], &[5, 5, 0])?).run()?;
/// let scores = Array::zeros(&device, DType::F32, &[3, 3])?;
/// let weights = op::segment_softmax(&scores, &bounds).causal(true).run()?;
/// assert_eq!(weights.to_vec::<f32>()?, [1.0, 0.0, 0.0, 0.5, 0.5, 0.0, 0.0, 0.0, 0.0]);
/// # Ok(()) }
/// ```
pub fn segment_softmax<'a>(x: &'a Array, bounds: &'a Array) -> SegmentSoftmax<'a> {
    SegmentSoftmax::new(Options { causal: false, grad: false }, &[x, bounds])
}

/// The gradient of [`segment_softmax`] for its input, from its output `y` and the gradient `dy` for that output.
/// It is 0 outside each segment, whatever the inputs hold there. The destination may be `dy` or `y`.
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let bounds = op::sequence_bounds(&Array::from_slice(&device, &[2], &[1, 1])?).run()?;
/// let y = Array::from_slice(&device, &[2, 2], &[1f32, 0.0, 0.5, 0.5])?;
/// let dy = Array::from_slice(&device, &[2, 2], &[3f32, f32::NAN, 1.0, 0.0])?;
/// let dx = op::segment_softmax_grad(&dy, &y, &bounds).causal(true).run()?;
/// assert_eq!(dx.to_vec::<f32>()?, [0.0, 0.0, 0.25, -0.25]);
/// # Ok(()) }
/// ```
pub fn segment_softmax_grad<'a>(dy: &'a Array, y: &'a Array, bounds: &'a Array) -> SegmentSoftmax<'a> {
    SegmentSoftmax::new(Options { causal: false, grad: true }, &[dy, y, bounds])
}

operation! {
    /// The operation that [`segment_softmax`] and its gradient describe.
    SegmentSoftmax(Options)
}

impl SegmentSoftmax<'_> {
    /// Whether a position sees only itself and those before it.
    pub fn causal(mut self, causal: bool) -> Self {
        self.options.causal = causal;
        self
    }
}

/// The inputs are x, or for the gradient dy and y; then the bounds.
#[derive(Clone, Debug, Hash)]
struct Options {
    causal: bool,
    grad: bool,
}

impl Options {
    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        inputs[0].result()
    }

    /// The `batch`, `heads` and `len` of the scores, the argument `name`.
    fn extents(name: &str, scores: &[usize], bounds: &[usize]) -> Result<[usize; 3]> {
        match (bounds, scores) {
            (&[2, len], [heads @ .., rows, columns]) if [*rows, *columns] == [len; 2] => {
                Ok([1, heads.iter().product(), len])
            }
            (&[batch, 2, len], [m, heads @ .., rows, columns])
                if [*m, *rows, *columns] == [batch, len, len] =>
            {
                Ok([batch, heads.iter().product(), len])
            }
            _ => Err(mismatch!(
                "`{name}` has shape {scores:?} and `bounds` {bounds:?}, expected [.., n, n] and [2, n], or [m, .., n, n] and [m, 2, n]"
            )),
        }
    }
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        if self.grad { "segment_softmax_grad" } else { "segment_softmax" }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (first, bounds, name) = (inputs[0], inputs[inputs.len() - 1], if self.grad { "dy" } else { "x" });
        expect_float(name, first)?;
        expect_one_of("bounds", bounds.dtype(), &[DType::I32])?;
        let (dtype, [batch, heads, len]) =
            (first.dtype(), Self::extents(name, first.shape(), bounds.shape())?);
        call.expect_dst(dtype, first.shape())?;
        call.reads_perhaps_in_place(name, first)?;
        call.reads("bounds", bounds)?;
        if let [_, y, _] = inputs {
            expect_shape("y", y, first.shape())?;
            expect_same_dtype(("y", y), (name, first))?;
            call.reads_perhaps_in_place("y", y)?;
        }
        call.lowered.data_error = "a segment's bounds reach outside its sequence";
        let op = task::SegmentSoftmax { dtype, batch, heads, len, causal: self.causal, grad: self.grad };
        call.finish(Op::SegmentSoftmax(op), inputs, &[])
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        let (g, bounds) = (node.dy(), &node.inputs[node.inputs.len() - 1]);
        node.each(|input| match (node.inputs, input) {
            ([dy, y, _], 1) => {
                let zeros = Array::zeros(y.device(), y.dtype(), y.shape())?;
                let is_seen = segment_softmax(&zeros, bounds).causal(self.causal).run()?.expr().gt(0);
                let [g, dy, y] = [g, dy, y].map(|array| is_seen.clone().select(array, 0));
                (&g * (&dy - (&dy * &y).sum(-1)?) - &dy * (&g * y).sum(-1)?).run()
            }
            ([_, y, _], _) => segment_softmax_grad(g, y, bounds).causal(self.causal).run(),
            _ => segment_softmax_grad(g, &node.outputs[0], bounds).causal(self.causal).run(),
        })
    }

    fn runs_in_place(&self) -> bool {
        true
    }
}
