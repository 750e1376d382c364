//! Short forms of the common calls, and the views and copies that are a few calls in a row.

use std::ops::RangeFull;

use crate::error::{invalid, mismatch};
use crate::layout::checked_axis;
use crate::op::Reduce;
use crate::task::map::Kind;
use crate::trace::{located, named};
use crate::{Array, Combine, DType, Expr, Operation, Result, Scalar, op};

/// The axes of a reduction: one, several, or `..` for all.
pub trait Axes {
    /// The list, or `None` for all.
    fn list(&self) -> Option<&[isize]>;
}

impl Axes for isize {
    fn list(&self) -> Option<&[isize]> {
        Some(std::slice::from_ref(self))
    }
}

impl<const N: usize> Axes for [isize; N] {
    fn list(&self) -> Option<&[isize]> {
        Some(self)
    }
}

impl Axes for &[isize] {
    fn list(&self) -> Option<&[isize]> {
        Some(self)
    }
}

impl Axes for RangeFull {
    fn list(&self) -> Option<&[isize]> {
        None
    }
}

fn along(expr: impl Into<Expr>, combine: Combine, axes: &impl Axes) -> Reduce<'static> {
    axes.list().into_iter().fold(expr.into().reduce(combine), Reduce::axes)
}

/// Defines each reduction on [`Expr`] and on [`Array`].
macro_rules! reductions {
    ($($(#[$doc:meta])* fn $name:ident($x:ident, $axes:ident) $body:block)*) => {
        reductions!(@on Expr, $($(#[$doc])* fn $name($x, $axes) $body)*);
        reductions!(@on Array, $($(#[$doc])* fn $name($x, $axes) $body)*);
    };
    (@on $type:ty, $($(#[$doc:meta])* fn $name:ident($x:ident, $axes:ident) $body:block)*) => {
        impl $type {$(
            $(#[$doc])*
            ///
            /// The axes stay in the result, with extent 1.
            ///
            /// # Errors
            /// As [`op::reduce`].
            #[track_caller]
            pub fn $name(&self, $axes: impl Axes) -> Result<Array> {
                let $x = Expr::from(self);
                located(|| $body)
            }
        )*}
    };
}

reductions! {
    /// Queues the sums along `axes`.
    fn sum(x, axes) { along(x, Combine::Sum, &axes).run() }

    /// Queues the products along `axes`.
    fn product(x, axes) { along(x, Combine::Product, &axes).run() }

    /// Queues the greatest elements along `axes`.
    fn amax(x, axes) { along(x, Combine::Max, &axes).run() }

    /// Queues the least elements along `axes`.
    fn amin(x, axes) { along(x, Combine::Min, &axes).run() }

    /// Queues the means along `axes`. Integers and truth values give `f32`.
    fn mean(x, axes) { along(x, Combine::Sum, &axes).mean().run() }

    /// Queues the variances along `axes`: the mean squares of the differences from the mean.
    fn var(x, axes) {
        let dtype = along(&x, Combine::Sum, &axes).mean().output()?.0;
        let mean = along(&x, Combine::Sum, &axes).mean().out_type(Kind::of(dtype).dtype()).run()?;
        along((x - mean).pow(2), Combine::Sum, &axes).mean().out_type(dtype).run()
    }

    /// Queues whether any element along `axes` is true or not zero.
    fn any(x, axes) { along(x.cast(DType::Bool), Combine::Max, &axes).init(false).run() }

    /// Queues whether all elements along `axes` are true or not zero.
    fn all(x, axes) { along(x.cast(DType::Bool), Combine::Min, &axes).init(true).run() }
}

/// Defines methods that run one operation.
macro_rules! short_forms {
    ($($(#[$doc:meta])* fn $name:ident($x:ident $(, $argument:ident: $type:ty)*) $operation:block)*) => {
        impl Array {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// As [`Operation::run`].
            #[track_caller]
            pub fn $name(&self $(, $argument: $type)*) -> Result<Array> {
                let $x = self;
                $operation.run()
            }
        )*}
    };
}

short_forms! {
    /// Queues [`op::matmul`] of this and `other`.
    fn matmul(x, other: &Array) { op::matmul(x, other) }

    /// Queues [`op::softmax`] along `axis`.
    fn softmax(x, axis: isize) { op::softmax(x).axis(axis) }

    /// Queues [`op::logsoftmax`] along `axis`.
    fn logsoftmax(x, axis: isize) { op::logsoftmax(x).axis(axis) }

    /// Queues [`op::argmax`] along `axis`.
    fn argmax(x, axis: isize) { op::argmax(x).axis(axis) }

    /// Queues [`op::argmin`] along `axis`.
    fn argmin(x, axis: isize) { op::argmin(x).axis(axis) }

    /// Queues [`op::gather`] along `axis`.
    fn gather(x, axis: isize, indices: &Array) { op::gather(x, indices).axis(axis) }

    /// Queues a copy that is [converted](Expr::cast) to `dtype`.
    fn cast(x, dtype: DType) { x.expr().cast(dtype) }
}

impl Array {
    /// As [`reshape`](Self::reshape), but it queues a copy where no view will do.
    ///
    /// # Errors
    /// The number of elements differs, or memory ran out.
    #[track_caller]
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        located(|| match self.reshape(shape) {
            Err(error) if error.kind() == crate::ErrorKind::InvalidArgument && !self.is_packed() => {
                self.copy()?.reshape(shape)
            }
            view => view,
        })
    }

    /// A view without `axis`, which has extent 1.
    ///
    /// # Errors
    /// The axis is out of bounds, or has another extent.
    #[track_caller]
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        self.view("squeeze", || {
            let (axis, mut shape) = (checked_axis("axis", axis, self.rank())?, self.layout.shape.clone());
            match shape.remove(axis) {
                1 => self.layout.reshape(shape),
                extent => Err(mismatch!("axis {axis} has extent {extent}, expected 1")),
            }
        })
    }

    /// A view with a new `axis` of extent 1. A negative one counts from the end of the result.
    ///
    /// # Errors
    /// The axis is out of bounds, or the array has [`MAX_RANK`](crate::MAX_RANK) axes already.
    #[track_caller]
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        self.view("unsqueeze", || {
            let mut shape = self.layout.shape.clone();
            let inserted = shape.try_insert(checked_axis("axis", axis, self.rank() + 1)?, 1);
            inserted.map_err(|_| invalid!("the array has {} axes, which is the most", self.rank()))?;
            self.layout.reshape(shape)
        })
    }

    /// Views of `N` equal parts along `axis`.
    ///
    /// ```
    /// # use wootz::{Array, Result};
    /// # fn main() -> Result<()> {
    /// # let device = wootz::cpu();
    /// let [left, right] = Array::from_slice(&device, &[2, 2], &[1, 2, 3, 4])?.split(-1)?;
    /// assert_eq!((left.to_vec::<i32>()?, right.to_vec::<i32>()?), (vec![1, 3], vec![2, 4]));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// The axis is out of bounds, or `N` does not divide its extent.
    #[track_caller]
    pub fn split<const N: usize>(&self, axis: isize) -> Result<[Self; N]> {
        named("split", || {
            let axis = checked_axis("axis", axis, self.rank())?;
            let extent = self.shape()[axis];
            let each = extent.checked_div(N).filter(|each| each * N == extent);
            let each = each.ok_or_else(|| {
                mismatch!("axis {axis} has extent {extent}, which does not make {N} equal parts")
            })?;
            Ok(std::array::from_fn(|part| self.with_layout(self.layout.narrow(axis, part * each, each, 1))))
        })
    }

    /// Queues a copy with the order along `axis` reversed.
    ///
    /// # Errors
    /// The axis is out of bounds, or memory ran out.
    #[track_caller]
    pub fn flip(&self, axis: isize) -> Result<Self> {
        named("flip", || {
            let len = self.shape()[checked_axis("axis", axis, self.rank())?];
            let order = Self::full(self.device(), DType::I64, &[len], len as i64 - 1 - Expr::flat_index())?;
            self.gather(axis, &order)
        })
    }

    /// Queues a copy with `before` and `after` more elements of `value` at the ends of `axis`.
    ///
    /// # Errors
    /// The axis is out of bounds, the element type cannot hold `value`, or memory ran out.
    #[track_caller]
    pub fn pad(&self, axis: isize, before: usize, after: usize, value: impl Into<Scalar>) -> Result<Self> {
        named("pad", || {
            let (along, mut shape, value) =
                (checked_axis("axis", axis, self.rank())?, self.layout.shape.clone(), value.into());
            let end = before.saturating_add(shape[along]);
            shape[along] = end.saturating_add(after);
            let padded = Self::alloc(self.device(), self.dtype(), &shape)?;
            padded.slice(axis, ..before)?.fill(value)?;
            padded.slice(axis, before..end)?.assign(self)?;
            padded.slice(axis, end..)?.fill(value)?;
            Ok(padded)
        })
    }
}
