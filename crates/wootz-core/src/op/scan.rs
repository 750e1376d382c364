//! Scans.

use super::rules::{expect_real, lines_along};
use crate::call::Call;
use crate::layout::Dims;
use crate::operation::Describe;
use crate::task::{Op, Scan};
use crate::{Array, Combine, DType, Device, Result, Scalar};

/// The running combination of `src` along an axis. It can run in place.
///
/// Any real type works, and the result has the same type and shape. Integers wrap. Floating-point results
/// may round differently from a plain loop.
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
    Accumulate { combine, src, axis: None, init: None, exclusive: false, reverse: false }
}

/// The operation that [`accumulate`] describes.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is run or assigned"]
pub struct Accumulate<'a> {
    combine: Combine,
    src: &'a Array,
    axis: Option<isize>,
    init: Option<Scalar>,
    exclusive: bool,
    reverse: bool,
}

impl Accumulate<'_> {
    /// The axis to run along. Only a vector may leave it out.
    pub fn axis(self, axis: isize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// A value that is combined with each result exactly once.
    pub fn init(self, init: impl Into<Scalar>) -> Self {
        Self { init: Some(init.into()), ..self }
    }

    /// Whether each result leaves out its own element. The first is then `init`, or the identity: 0, 1, or the
    /// type's least or greatest value (∓∞ for floats).
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// Whether to run from the end.
    pub fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }
}

impl Describe for Accumulate<'_> {
    fn name(&self) -> &'static str {
        "accumulate"
    }

    fn home(&self) -> Option<&Device> {
        Some(self.src.device())
    }

    fn result(&self) -> Result<(DType, Dims)> {
        self.src.result()
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        let &Self { combine, src, exclusive, reverse, .. } = self;
        expect_real("src", src)?;
        let (dtype, lines) = (src.dtype(), lines_along(src, self.axis)?);
        let init = self.init.map(|init| init.to_bits("init", dtype)).transpose()?;
        call.expect_dst(dtype, src.shape())?;
        call.reads_perhaps_in_place("src", src)?;
        call.scalars.extend(init);
        call.finish(Op::Scan(Scan { dtype, combine, init, lines, exclusive, reverse }), &[src])
    }
}
