//! Scans.

use super::rules::{expect_real, lines_along};
use crate::call::Call;
use crate::dtype::stored;
use crate::layout::Dims;
use crate::operation::operation;
use crate::primitive::{Backward, Gradients, Primitive};
use crate::task::{Op, Scan};
use crate::{Array, Combine, DType, Expr, Operation, Result, Scalar};

/// The running combination of `src` along an axis. It can run in place.
///
/// Any real type works, and the result has the same type and shape. Integers wrap. Floating-point results
/// may round differently from a plain loop. The sums and products of `Bool` count in `i64`.
///
/// ```
/// # use wootz::{Array, Combine, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let lengths = Array::from_slice(&device, &[4], &[3, 1, 4, 1])?;
/// let starts = op::accumulate(Combine::Sum, &lengths).exclusive(true).run()?;
/// assert_eq!(starts.to_vec::<i32>()?, [0, 3, 4, 8]);
/// # Ok(()) }
/// ```
pub fn accumulate(combine: Combine, src: &Array) -> Accumulate<'_> {
    Accumulate::new(Options { combine, axis: None, init: None, exclusive: false, reverse: false }, &[src])
}

operation! {
    /// The operation that [`accumulate`] describes.
    Accumulate(Options)
}

impl Accumulate<'_> {
    /// The axis to run along. Only a vector may leave it out.
    pub fn axis(mut self, axis: isize) -> Self {
        self.options.axis = Some(axis);
        self
    }

    /// A value that is combined with each result exactly once.
    pub fn init(mut self, init: impl Into<Scalar>) -> Self {
        self.options.init = Some(init.into());
        self
    }

    /// Whether each result leaves out its own element. The first is then `init`, or the identity: 0, 1, or the
    /// type's least or greatest value (∓∞ for floats).
    pub fn exclusive(mut self, exclusive: bool) -> Self {
        self.options.exclusive = exclusive;
        self
    }

    /// Whether to run from the end.
    pub fn reverse(mut self, reverse: bool) -> Self {
        self.options.reverse = reverse;
        self
    }
}

#[derive(Clone, Copy, Debug, Hash)]
struct Options {
    combine: Combine,
    axis: Option<isize>,
    init: Option<Scalar>,
    exclusive: bool,
    reverse: bool,
}

impl Options {
    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        Ok((super::reduce::result_type(self.combine, inputs[0].dtype()), inputs[0].layout.shape.clone()))
    }

    fn on(self, src: &Array) -> Result<Array> {
        Accumulate::new(self, &[src]).run()
    }

    /// `a`, with each element replaced by the one `by` further on in the scan's direction, or by 0.
    fn ahead(&self, a: &Array, by: usize) -> Result<Array> {
        let (axis, len) = (self.axis.unwrap_or(0), lines_along(a, self.axis)?.len);
        if self.reverse {
            a.slice(axis, ..len - by)?.pad(axis, by, 0, 0)
        } else {
            a.slice(axis, by..)?.pad(axis, 0, by, 0)
        }
    }

    /// The product of the elements before each, times the recurrence `s = dy + x s` from the far end, which is solved
    /// by doubling. Nothing is divided, so zeros need no care.
    fn product_gradient(&self, x: &Array, dy: &Array) -> Result<Array> {
        let len = lines_along(x, self.axis)?.len;
        let (mut sums, mut factors) = (self.ahead(dy, self.exclusive.into())?, self.ahead(x, 1)?);
        for by in std::iter::successors(Some(1), |by| Some(2 * by)).take_while(|&by| by < len) {
            sums = (&sums + self.ahead(&sums, by)?.expr().mul_no_nan(&factors)).run()?;
            factors = self.ahead(&factors, by)?.expr().mul_no_nan(&factors).run()?;
        }
        Self { exclusive: true, ..*self }.on(x)?.expr().mul_no_nan(sums).run()
    }

    /// Each gradient goes to the latest element that holds the running extreme, unless `init` does.
    fn extreme_gradient(&self, x: &Array, dy: &Array) -> Result<Array> {
        let (axis, len) = (self.axis.unwrap_or(0), lines_along(x, self.axis)?.len);
        let holds = x.expr().eq(Self { exclusive: false, ..*self }.on(x)?) | x.expr().is_nan();
        let (combine, none) = if self.reverse { (Combine::Min, len as i64) } else { (Combine::Max, -1) };
        let winners = Self { combine, init: Some(none.into()), ..*self }
            .on(&holds.select(Expr::index(axis), none).run()?)?;
        let (terms, places) =
            (winners.expr().eq(none).select(0, dy).run()?, winners.expr().clamp(0, len - 1).run()?);
        super::scatter_add(&terms, &places).axis(axis).shape(x.shape()).run()
    }
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        "accumulate"
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (&Self { combine, exclusive, reverse, .. }, src) = (self, inputs[0]);
        expect_real("src", src)?;
        let ((dtype, shape), lines) = (self.result(inputs)?, lines_along(src, self.axis)?);
        // The least of no truth values is true, where that of no bytes is 255.
        let init = self.init.or((dtype == DType::Bool && combine == Combine::Min).then(|| true.into()));
        let init = init.map(|init| init.to_bits("init", dtype)).transpose()?;
        call.expect_dst(dtype, &shape)?;
        call.reads_perhaps_in_place("src", src)?;
        let op = Op::Scan(Scan {
            dtype: stored(dtype),
            combine,
            has_init: init.is_some(),
            lines,
            exclusive,
            reverse,
        });
        if dtype == src.dtype() {
            return call.finish(op, inputs, init.as_slice());
        }
        let counts = if call.dst.is_packed() { call.dst.clone() } else { call.temporary(dtype, &shape)? };
        call.lower_into(&src.expr(), &counts)?;
        call.finish(op, &[&counts], init.as_slice())
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        let as_lines =
            |array: &Array| if array.rank() == 0 { array.reshape(&[1]) } else { Ok(array.clone()) };
        let (x, dy) = (as_lines(&node.inputs[0])?, as_lines(node.dy())?);
        let dx = match self.combine {
            Combine::Sum => Self { init: None, reverse: !self.reverse, ..*self }.on(&dy),
            Combine::Product => self.product_gradient(&x, &dy),
            _ => self.extreme_gradient(&x, &dy),
        };
        Ok(vec![Some(dx?.reshape(node.inputs[0].shape())?)])
    }

    fn runs_in_place(&self) -> bool {
        true
    }
}
