//! Reductions.

use arrayvec::ArrayVec;

use super::rules::expect_real;
use crate::call::Call;
use crate::error::{invalid, mismatch};
use crate::layout::{Dims, checked_axis};
use crate::operation::Describe;
use crate::task::{self, Axis, Op, Walk};
use crate::{Array, Combine, DType, Device, MAX_RANK, Result, Scalar};

/// Combines the elements of `src` along some axes, which stay in the result with extent 1.
///
/// With a destination, the reduced axes are those where it has extent 1 and `src` does not. Without one they
/// are those given to [`axes`](Reduce::axes), or all.
///
/// Any real type works, and the result has the same. Integers wrap. Long floating-point sums are blocked, so
/// they stay accurate but round differently from a plain loop. An empty sum is 0 and an empty product 1;
/// an empty maximum or minimum needs [`init`](Reduce::init).
///
/// ```
/// # use wootz::{Array, Combine, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let a = Array::from_slice(&device, &[2, 3], &[1, 2, 3, 4, 5, 6])?;
/// let sums = op::reduce(Combine::Sum, &a).axes(&[1]).init(100).run()?;
/// assert_eq!(sums.shape(), [2, 1]);
/// assert_eq!(sums.to_vec::<i32>()?, [106, 115]);
/// # Ok(()) }
/// ```
pub fn reduce(combine: Combine, src: &Array) -> Reduce<'_> {
    Reduce { combine, src, axes: None, init: None }
}

/// The operation that [`reduce`] describes.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is run or assigned"]
pub struct Reduce<'a> {
    combine: Combine,
    src: &'a Array,
    axes: Option<smallvec::SmallVec<[isize; MAX_RANK]>>,
    init: Option<Scalar>,
}

impl Reduce<'_> {
    /// The axes to reduce, each at most once.
    pub fn axes(self, axes: &[isize]) -> Self {
        Self { axes: Some(axes.into()), ..self }
    }

    /// A value that is combined with each result exactly once.
    pub fn init(self, init: impl Into<Scalar>) -> Self {
        Self { init: Some(init.into()), ..self }
    }

    /// The shape of the result when the destination says which axes are reduced.
    fn shape_from(&self, dst: &Array) -> Result<Dims> {
        let (src, found) = (self.src.shape(), dst.shape());
        if found.len() != src.len() {
            return Err(mismatch!("`dst` has shape {found:?}, expected the rank of `src`, which is {src:?}"));
        }
        match (0..src.len()).find(|&axis| found[axis] != 1 && found[axis] != src[axis]) {
            Some(axis) => Err(mismatch!(
                "`dst` has extent {} on axis {axis}, expected 1 or {} (`src` is {src:?})",
                found[axis],
                src[axis]
            )),
            None => Ok(dst.layout.shape.clone()),
        }
    }

    fn empty_result(&self) -> Result<Scalar> {
        match (self.init, self.combine) {
            (Some(init), _) => Ok(init),
            (None, Combine::Sum) => Ok(0.into()),
            (None, Combine::Product) => Ok(1.into()),
            (None, _) => Err(invalid!("`src` is empty along a reduced axis, so max and min need `init`")),
        }
    }
}

impl Describe for Reduce<'_> {
    fn name(&self) -> &'static str {
        "reduce"
    }

    fn home(&self) -> Option<&Device> {
        Some(self.src.device())
    }

    fn result(&self) -> Result<(DType, Dims)> {
        expect_real("src", self.src)?;
        let mut shape = self.src.layout.shape.clone();
        let Some(axes) = &self.axes else {
            shape.fill(1);
            return Ok((self.src.dtype(), shape));
        };
        let mut seen = [false; MAX_RANK];
        for &axis in axes {
            let axis = checked_axis("axes", axis, shape.len())?;
            if std::mem::replace(&mut seen[axis], true) {
                return Err(invalid!("`axes` names axis {axis} twice"));
            }
            shape[axis] = 1;
        }
        Ok((self.src.dtype(), shape))
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        let (src, (dtype, mut shape)) = (self.src, self.result()?);
        if self.axes.is_none() {
            shape = self.shape_from(call.dst)?;
        }
        call.expect_dst(dtype, &shape)?;
        call.reads("src", src)?;
        let init = self.init.map(|init| init.to_bits("init", dtype)).transpose()?;
        let is_reduced = |axis: &usize| shape[*axis] != src.shape()[*axis];
        if (0..src.rank()).filter(is_reduced).any(|axis| src.shape()[axis] == 0) {
            return call.finish_with_constant(self.empty_result()?.to_bits("init", dtype)?);
        }
        if src.is_empty() {
            return Ok(());
        }

        let (input, (kept, folded, len, inner)) = match split_axes(src.shape(), &shape) {
            Some(split) => (call.packed(src)?, split),
            None => {
                // Too many alternations for a `Walk`: bring the reduced axes together at the end.
                let mut order: Dims = (0..src.rank()).collect();
                order.sort_by_key(is_reduced);
                let (rows, len) = (call.dst.len(), src.len() / call.dst.len());
                let kept = Walk([Axis { extent: rows, stride: len }].into_iter().collect());
                (call.pack(src, &src.layout.permute(&order))?, (kept, Walk::default(), len, 1))
            }
        };
        call.scalars.extend(init);
        let op = task::Reduce { dtype, combine: self.combine, init, kept, folded, len, inner };
        call.finish_from(Op::Reduce(op), &[input], false)
    }
}

/// Merges neighbouring axes that are both kept or both reduced, and gives the `kept`, `folded`, `len` and
/// `inner` of a [`task::Reduce`], if they fit one.
fn split_axes(src: &[usize], dst: &[usize]) -> Option<(Walk, Walk, usize, usize)> {
    let mut runs: ArrayVec<(bool, Axis), MAX_RANK> = ArrayVec::new();
    let mut stride: usize = src.iter().product();
    for (&extent, &result) in src.iter().zip(dst).filter(|(extent, _)| **extent > 1) {
        stride /= extent;
        match runs.last_mut() {
            Some((is_reduced, run)) if *is_reduced == (result == 1) => {
                *run = Axis { extent: run.extent * extent, stride };
            }
            _ => runs.push((result == 1, Axis { extent, stride })),
        }
    }
    let mut pop = |reduced| match runs.last() {
        Some((is_reduced, _)) if *is_reduced == reduced => runs.pop().map_or(1, |(_, run)| run.extent),
        _ => 1,
    };
    let (inner, len) = (pop(false), pop(true));
    let (mut kept, mut folded) = (Walk::default(), Walk::default());
    for (is_reduced, run) in runs {
        (if is_reduced { &mut folded } else { &mut kept }).0.try_push(run).ok()?;
    }
    Some((kept, folded, len, inner))
}
