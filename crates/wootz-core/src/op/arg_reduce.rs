//! Where the greatest or least element is.

use super::rules::{expect_one_of, expect_real};
use crate::call::Call;
use crate::error::invalid;
use crate::layout::{Dims, Layout, checked_axis};
use crate::operation::operation;
use crate::primitive::{Primitive, Strides};
use crate::program::{Program, ProgramBuilder};
use crate::task::map::{Binary, Compare, Kind, Value};
use crate::{Array, Combine, DType, Result};

/// The position of the greatest element of `src` along an axis, which stays in the result with extent 1.
///
/// The first wins a tie, and a NaN beats every number. Without an [`axis`](ArgReduce::axis) it is the row-major
/// position in the whole array. Any real type works, and `Bool`. The result is `i64`, or `i32` if the destination is.
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let a = Array::from_slice(&device, &[2, 3], &[1, 7, 7, 9, 2, 3])?;
/// assert_eq!(op::argmax(&a).axis(1).run()?.to_vec::<i64>()?, [1, 0]);
/// assert_eq!(op::argmax(&a).run()?.item::<i64>()?, 3);
/// # Ok(()) }
/// ```
pub fn argmax(src: &Array) -> ArgReduce<'_> {
    ArgReduce::new(Options { combine: Combine::Max, axis: None }, &[src])
}

/// The position of the least element, or of the first NaN. Otherwise it is like [`argmax`].
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let a = Array::from_slice(&device, &[3], &[2f32, -1.0, 0.5])?;
/// assert_eq!(op::argmin(&a).run()?.item::<i64>()?, 1);
/// # Ok(()) }
/// ```
pub fn argmin(src: &Array) -> ArgReduce<'_> {
    ArgReduce::new(Options { combine: Combine::Min, axis: None }, &[src])
}

operation! {
    /// The operation that [`argmax`] and [`argmin`] describe.
    ArgReduce(Options)
}

impl ArgReduce<'_> {
    /// The axis to look along.
    pub fn axis(mut self, axis: isize) -> Self {
        self.options.axis = Some(axis);
        self
    }
}

#[derive(Clone, Debug, Hash)]
struct Options {
    combine: Combine,
    axis: Option<isize>,
}

impl Options {
    fn folded(&self, src: &Array) -> Result<Dims> {
        let Some(axis) = self.axis else { return Ok((0..src.rank()).collect()) };
        Ok(Dims::from_iter([checked_axis("axis", axis, src.rank())?]))
    }

    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        let mut shape = inputs[0].layout.shape.clone();
        self.folded(inputs[0])?.into_iter().for_each(|axis| shape[axis] = 1);
        Ok((DType::I64, shape))
    }

    /// The program that finds the first position of the extreme that `extreme` gives for the elements.
    fn search(
        &self,
        src: &Array,
        dst: &Array,
        extreme: impl FnOnce(&mut ProgramBuilder, Value) -> Value,
    ) -> Result<Program> {
        let folded = self.folded(src)?;
        let mut code = ProgramBuilder::new(src.shape(), &folded);
        let x = code.load(0, src.dtype());
        // Fusion may hand on more bits than the type has, and ties are between its own values.
        let x = code.cast(x, src.dtype());
        let extreme = extreme(&mut code, x);
        let (is_extreme, is_nan) =
            (code.compare(Compare::Equal, x, extreme), code.compare(Compare::NotEqual, x, x));
        let wins = code.binary(Binary::Or, is_extreme, is_nan);
        let position = match *folded {
            [axis] => code.index(axis),
            _ => code.ramp(Layout::packed(src.layout.shape.clone()).strides),
        };
        let len = src.len() / dst.len();
        let kind = if i32::try_from(len).is_ok() { Kind::I32 } else { Kind::I64 };
        let (position, none) = (
            code.convert(position, kind),
            code.constant(kind, if kind == Kind::I32 { i32::MAX.into() } else { f64::MAX }),
        );
        let candidate = code.select(wins, position, none);
        let first = code.fold(Combine::Min, candidate);
        let first = code.convert(first, Kind::of(dst.dtype()));
        code.finish(vec![first])
    }
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        if self.combine == Combine::Max { "argmax" } else { "argmin" }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (src, dst, (_, shape)) = (inputs[0], call.dst, self.result(inputs)?);
        expect_real("src", src)?;
        expect_one_of("dst", dst.dtype(), &[DType::I32, DType::I64])?;
        call.expect_dst(dst.dtype(), &shape)?;
        call.reads("src", src)?;
        if dst.is_empty() {
            return Ok(());
        }
        let len = src.len() / dst.len();
        if len == 0 || dst.dtype() == DType::I32 && i32::try_from(len).is_err() {
            return Err(invalid!(
                "`src` has {len} elements to choose from, expected at least 1, and for i32 fewer than 2^31"
            ));
        }
        let has_packed_rows =
            src.layout.is_packed && self.folded(src)?.last() == src.rank().checked_sub(1).as_ref();
        if has_packed_rows && len <= Program::SHORT_ROW {
            let search = self.search(src, dst, |code, x| code.fold(self.combine, x))?;
            return call.lowered.add(&search, &[src], &[dst]);
        }
        // Two reductions, unlike one program with two passes, are quick however few and long the rows are.
        let extremes = call.temporary(src.dtype(), &shape)?;
        call.lowered.add(&super::reduce::Options::new(self.combine), &[src], &[&extremes])?;
        let search = self.search(src, dst, |code, _| code.load(1, src.dtype()))?;
        call.lowered.add(&search, &[src, &extremes], &[dst])
    }

    fn program(&self, inputs: &[&Array], dst: &Array) -> Option<Program> {
        self.search(inputs[0], dst, |code, x| code.fold(self.combine, x)).ok()
    }

    fn strides(&self) -> Strides {
        Strides::Inputs
    }
}
