//! Writing and adding to the elements that indices name.

use super::gather::By;
use super::rules::{expect_number, expect_shape};
use crate::call::{Call, Place};
use crate::error::invalid;
use crate::layout::{Dims, checked_shape};
use crate::operation::operation;
use crate::primitive::{Backward, Gradients, Primitive};
use crate::program::Literal;
use crate::task::{self, Indices, Op};
use crate::{Array, DType, Expr, Operation, Result};

/// Writes each element of `src` over the element of the destination that `indices` names, and leaves the others.
///
/// The indices are as for [`scatter_add`], and of repeated ones the last wins. Any element type works. The time does
/// not depend on the destination's size, which suits a cache of keys and values.
///
/// ```
/// # use wootz::{Array, DType, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let cache = Array::zeros(&device, DType::I32, &[3, 2])?;
/// let (row, position) = (Array::from_slice(&device, &[1, 2], &[7, 8])?, Array::from_slice(&device, &[1], &[1])?);
/// cache.assign(op::scatter(&row, &position).axis(0))?;
/// assert_eq!(cache.to_vec::<i32>()?, [0, 0, 7, 8, 0, 0]);
/// # Ok(()) }
/// ```
pub fn scatter<'a>(src: &'a Array, indices: &'a Array) -> Scatter<'a> {
    Scatter::new(Options { adds: false, axis: None, shape: None }, &[src, indices])
}

/// Adds each element of `src` to the element of the destination that `indices` names: the gradient of [`gather`](super::gather).
///
/// The indices are as for a [`gather`](super::gather) from the destination whose result is shaped like `src`. Repeated ones add
/// up, in an order that is the same on every run. Any real type works. The sums start from the destination's
/// contents, or from zero if a [`shape`](ScatterAdd::shape) is given.
///
/// ```
/// # use wootz::{Array, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let weights = Array::from_slice(&device, &[3], &[1f32, 2.0, 4.0])?;
/// let bins = Array::from_slice(&device, &[3], &[2, 0, 2])?;
/// let totals = op::scatter_add(&weights, &bins).shape(&[3]).run()?;
/// assert_eq!(totals.to_vec::<f32>()?, [2.0, 0.0, 5.0]);
/// totals.assign(op::scatter_add(&weights, &bins))?;
/// assert_eq!(totals.to_vec::<f32>()?, [4.0, 0.0, 10.0]);
/// # Ok(()) }
/// ```
pub fn scatter_add<'a>(src: &'a Array, indices: &'a Array) -> ScatterAdd<'a> {
    ScatterAdd::new(Options { adds: true, axis: None, shape: None }, &[src, indices])
}

operation! {
    /// The operation that [`scatter`] describes.
    Scatter(Options)
}

operation! {
    /// The operation that [`scatter_add`] describes.
    ScatterAdd(Options)
}

impl Scatter<'_> {
    /// The axis that the indices count along.
    pub fn axis(mut self, axis: isize) -> Self {
        self.options.axis = Some(axis);
        self
    }
}

impl ScatterAdd<'_> {
    /// The axis that the indices count along.
    pub fn axis(mut self, axis: isize) -> Self {
        self.options.axis = Some(axis);
        self
    }

    /// The shape of the result, whose sums then start from zero. [`run`](crate::Operation::run) needs it.
    pub fn shape(mut self, shape: &[usize]) -> Self {
        self.options.shape = Some(shape.into());
        self
    }
}

#[derive(Clone, Debug, Hash)]
struct Options {
    adds: bool,
    axis: Option<isize>,
    shape: Option<smallvec::SmallVec<[usize; 4]>>,
}

impl Options {
    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        let needs =
            if self.adds { "a `shape`, or a destination to add to" } else { "a destination to write to" };
        let shape = self.shape.as_ref().ok_or_else(|| invalid!("it needs {needs}"))?;
        Ok((inputs[0].dtype(), checked_shape(shape, inputs[0].dtype())?))
    }

    /// The gradients of an overwriting scatter, for `src` and for what the destination held.
    fn overwritten(&self, src: &Array, by: By<'_>, dy: &Array, of_src: bool) -> Result<Array> {
        let write = |dst: Array, src: &Array| {
            dst.assign(Scatter::new(self.clone(), &[src, by.indices])).map(|()| dst)
        };
        if !of_src {
            return write(dy.copy()?, &Array::zeros(src.device(), src.dtype(), src.shape())?);
        }
        let numbers = Array::full(src.device(), DType::I64, src.shape(), Expr::flat_index())?;
        let winners = write(Array::zeros(src.device(), DType::I64, dy.shape())?, &numbers)?;
        by.gather(&winners)?.expr().eq(numbers).select(by.gather(dy)?, 0).run()
    }
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        if self.adds { "scatter_add" } else { "scatter" }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (src, by, dst) = (inputs[0], By { indices: inputs[1], axis: self.axis }, call.dst);
        let (dtype, accumulate) = (src.dtype(), self.shape.is_none());
        if self.adds {
            expect_number("src", src)?;
        }
        call.expect_dst(dtype, self.shape.as_deref().unwrap_or(dst.shape()))?;
        let picked = by.picked_shape("dst", dst)?;
        expect_shape("src", src, &picked)?;
        call.reads("src", src)?;
        call.reads("indices", by.indices)?;
        call.lowered.reads_dst = accumulate;
        if src.is_empty() {
            return if accumulate { Ok(()) } else { call.fill(dst, Literal::Bits(0)) };
        }
        let (indexing, indices) = by.place(call, dst, &picked)?;
        if indexing.count > 1 << 31 {
            return Err(invalid!(
                "`indices` has {} entries along the axis, and the most is 2^31",
                indexing.count
            ));
        }
        let mut places = vec![call.packed(src)?, indices];
        if self.adds || indexing.count > 1 {
            let lines = indexing.index_lines();
            let order = Place::of(&call.temporary(DType::I32, &[lines.count()])?);
            let positions = Some(Indices { dtype: DType::I32, flat: false });
            let sort = task::Sort { dtype: indexing.dtype, lines, descending: false, indices: positions };
            call.step(Op::Sort(sort), &[order], &[indices], []);
            places.push(order);
        }
        let op = match self.adds {
            true => Op::ScatterAdd(task::ScatterAdd { dtype, indexing, accumulate }),
            false => Op::Scatter(task::Scatter { size: dtype.size(), indexing }),
        };
        call.finish_from(op, &places, [])
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        let (by, dy) = (By { indices: &node.inputs[1], axis: self.axis }, node.dy());
        node.each(|input| match (self.adds, input) {
            (true, 0) => by.gather(dy),
            (true, _) => Ok(dy.clone()),
            (false, _) => self.overwritten(&node.inputs[0], by, dy, input == 0),
        })
    }
}
