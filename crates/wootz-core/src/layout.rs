//! Where a view's elements lie in its buffer.

use arrayvec::ArrayVec;

use crate::error::{invalid, mismatch};
use crate::task::CopyAxis;
use crate::{DType, MAX_RANK, Result};

/// One number for each axis.
pub type Dims = ArrayVec<usize, MAX_RANK>;

/// Checks that `shape` is one that an array of `dtype` can have. Empty axes count as 1 here, so that
/// no product of a checked shape's extents can overflow.
pub fn checked_shape(shape: &[usize], dtype: DType) -> Result<Dims> {
    let dims = Dims::try_from(shape)
        .map_err(|_| invalid!("shape {shape:?} has {} axes, and the most is {MAX_RANK}", shape.len()))?;
    let bytes = shape.iter().try_fold(dtype.size(), |bytes, &extent| bytes.checked_mul(extent.max(1)));
    match bytes.map(isize::try_from) {
        Some(Ok(_)) => Ok(dims),
        _ => Err(invalid!("shape {shape:?} is too large: its size in bytes overflows")),
    }
}

/// Turns an axis that may count from the end into one that counts from the start.
pub fn checked_axis(name: &str, axis: isize, rank: usize) -> Result<usize> {
    let from_start = if axis < 0 { axis + rank as isize } else { axis };
    usize::try_from(from_start)
        .ok()
        .filter(|&axis| axis < rank)
        .ok_or_else(|| invalid!("`{name}` names axis {axis}, but the array has rank {rank}"))
}

/// A checked shape with strides and an offset, all in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Layout {
    /// The extent of each axis.
    pub shape: Dims,
    /// The step along each axis.
    pub strides: Dims,
    /// Where the first element is.
    pub offset: usize,
    /// The number of elements.
    pub count: usize,
    /// Elements from the first to just past the last; 0 for an empty view.
    pub span: usize,
    /// Whether the elements are row-major without gaps.
    pub is_packed: bool,
}

impl Layout {
    /// Any view whose size does not overflow.
    pub fn new(shape: Dims, strides: Dims, offset: usize) -> Self {
        let count = shape.iter().product();
        if count == 0 {
            return Self { shape, strides, offset: 0, count, span: 0, is_packed: true };
        }
        let (mut span, mut is_packed) = (1, true);
        for (&extent, &stride) in shape.iter().zip(&strides).rev() {
            is_packed &= extent == 1 || stride == span;
            span += (extent - 1) * stride;
        }
        Self { shape, strides, offset, count, span, is_packed }
    }

    /// `count` elements in a row.
    pub fn vector(count: usize) -> Self {
        Self::packed(Dims::from_iter([count]))
    }

    /// A whole buffer, in row-major order.
    pub fn packed(shape: Dims) -> Self {
        let mut strides = shape.clone();
        let mut step = 1;
        for (stride, &extent) in strides.iter_mut().zip(&shape).rev() {
            *stride = step;
            step *= extent.max(1);
        }
        Self::new(shape, strides, 0)
    }

    /// The axes that have more than one element, as (extent, stride).
    pub fn moving_axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).filter(|&(extent, _)| extent > 1)
    }

    /// Whether several positions share an element.
    pub fn is_broadcast(&self) -> bool {
        !self.is_packed && self.moving_axes().any(|(_, stride)| stride == 0)
    }

    /// Whether each position is the same element in both.
    pub fn is_same_view(&self, other: &Self) -> bool {
        self.offset == other.offset && self.has_the_axes_of(other)
    }

    /// Whether the two differ at most in where they start.
    pub(crate) fn has_the_axes_of(&self, other: &Self) -> bool {
        self.shape == other.shape && self.moving_axes().eq(other.moving_axes())
    }

    /// Whether the ranges that the two span meet.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.offset.max(other.offset) < (self.offset + self.span).min(other.offset + other.span)
    }

    /// Whether it surely shares no element with `other`, a view of the same buffer.
    pub fn is_disjoint(&self, other: &Self) -> bool {
        let (a, b) = (self, other);
        // The range that a view spans within each stretch of `period` elements, if that is the same in all.
        let within = |layout: &Self, period: usize| {
            let inner = layout.moving_axes().filter(|(_, stride)| !stride.is_multiple_of(period));
            let start = layout.offset % period;
            Some(start..start + 1 + inner.map(|(extent, stride)| (extent - 1) * stride).sum::<usize>())
                .filter(|range| range.end <= period)
        };
        let are_apart = |period| {
            within(a, period)
                .zip(within(b, period))
                .is_some_and(|(a, b)| a.end <= b.start || b.end <= a.start)
        };
        !a.overlaps(b)
            || a.moving_axes().chain(b.moving_axes()).any(|(_, stride)| stride > 1 && are_apart(stride))
    }

    /// Keeps `extent` elements of `axis`: `start`, `start + step`, and so on. They are in bounds.
    pub fn narrow(&self, axis: usize, start: usize, extent: usize, step: usize) -> Self {
        let (mut shape, mut strides) = (self.shape.clone(), self.strides.clone());
        let offset = if extent == 0 { 0 } else { self.offset + start * strides[axis] };
        shape[axis] = extent;
        if extent > 1 {
            strides[axis] *= step;
        }
        Self::new(shape, strides, offset)
    }

    /// Axis `i` of the result is axis `order[i]`, where `order` is a permutation.
    pub fn permute(&self, order: &[usize]) -> Self {
        let pick = |dims: &Dims| order.iter().map(|&axis| dims[axis]).collect();
        Self::new(pick(&self.shape), pick(&self.strides), self.offset)
    }

    /// Repeats the view to `shape`, matching axes from the end.
    pub fn broadcast(&self, shape: Dims) -> Result<Self> {
        let strides = self.strides_within(&shape)?;
        Ok(Self::new(shape, strides, self.offset))
    }

    /// The strides that broadcasting to `shape` gives.
    pub fn strides_within(&self, shape: &[usize]) -> Result<Dims> {
        let refuse = || mismatch!("shape {:?} cannot be broadcast to {shape:?}", self.shape);
        let added = shape.len().checked_sub(self.shape.len()).ok_or_else(refuse)?;
        let mut strides: Dims = shape.iter().map(|_| 0).collect();
        for (axis, &extent) in self.shape.iter().enumerate() {
            if extent == shape[added + axis] {
                strides[added + axis] = self.strides[axis];
            } else if extent != 1 {
                return Err(refuse());
            }
        }
        Ok(strides)
    }

    /// The same elements in row-major order under another shape, if strides can express that.
    pub fn reshape(&self, shape: Dims) -> Result<Self> {
        let mut target = Self::packed(shape);
        if target.count != self.count {
            let (from, count, to) = (&self.shape, self.count, &target.shape);
            return Err(mismatch!("shape {from:?} has {count} elements, but {to:?} has {}", target.count));
        }
        if !self.is_packed {
            // From the inside out, each new axis takes its extent out of a run of evenly spaced elements.
            let mut old = self.moving_axes().rev();
            let (mut left, mut stride) = (1, 1);
            for (new_stride, &extent) in target.strides.iter_mut().zip(&target.shape).rev() {
                while left % extent != 0 {
                    match old.next() {
                        Some(axis) if left == 1 => (left, stride) = axis,
                        Some((more, outer)) if outer == left * stride => left *= more,
                        _ => return Err(self.needs_a_copy(&target.shape)),
                    }
                }
                *new_stride = stride;
                (left, stride) = (left / extent, stride * extent);
            }
        }
        Ok(Self::new(target.shape, target.strides, self.offset))
    }

    fn needs_a_copy(&self, shape: &[usize]) -> crate::Error {
        let (from, strides) = (&self.shape, &self.strides);
        invalid!(
            "a view of shape {from:?} with strides {strides:?} cannot become {shape:?}; call `copy` first"
        )
    }
}

/// The shape to which both broadcast, by NumPy's rules.
pub fn broadcast_shapes(a: &[usize], b: &[usize]) -> Option<Dims> {
    let (longer, shorter) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = Dims::try_from(longer).ok()?;
    for (common, &extent) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        if *common == 1 {
            *common = extent;
        } else if extent != 1 && extent != *common {
            return None;
        }
    }
    Some(shape)
}

/// Simplifies a walk over a non-empty `shape` by several views: axes of extent 1 go, and neighbours merge where
/// every view allows. It changes the strides in place and gives the new shape.
///
/// With `follows_first`, the axes are put in order of the first view's falling stride, and at least one is left.
pub fn merge_axes(shape: &[usize], views: &mut [Dims], follows_first: bool) -> Dims {
    let mut order: Dims = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
    if follows_first {
        order.sort_unstable_by_key(|&axis| std::cmp::Reverse(views[0][axis]));
    }
    // For each run of axes that merge, its extent and its innermost axis.
    let mut runs: ArrayVec<(usize, usize), MAX_RANK> = ArrayVec::new();
    for axis in order {
        match runs.last_mut() {
            Some(run) if views.iter().all(|strides| strides[run.1] == shape[axis] * strides[axis]) => {
                *run = (run.0 * shape[axis], axis);
            }
            _ => runs.push((shape[axis], axis)),
        }
    }
    if runs.is_empty() && follows_first {
        // A single element. The written view gets the stride of a packed one, and the others are not stepped.
        views
            .iter_mut()
            .enumerate()
            .for_each(|(index, strides)| *strides = Dims::from_iter([usize::from(index == 0)]));
        return Dims::from_iter([1]);
    }
    for strides in views {
        let before = strides.clone();
        strides.clear();
        strides.extend(runs.iter().map(|&(_, axis)| before[axis]));
    }
    runs.iter().map(|&(extent, _)| extent).collect()
}

/// The axes of a copy between two views of one non-empty shape, in the form that [`crate::task::Copy`] has.
pub fn copy_axes(dst: &Layout, src: &Layout) -> ArrayVec<CopyAxis, MAX_RANK> {
    let mut views = [dst.strides.clone(), src.strides.clone()];
    let shape = merge_axes(&dst.shape, &mut views, true);
    (0..shape.len())
        .map(|axis| CopyAxis { extent: shape[axis], dst: views[0][axis], src: views[1][axis] })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dims(shape: &[usize]) -> Dims {
        Dims::try_from(shape).unwrap()
    }

    fn addresses(layout: &Layout) -> Vec<usize> {
        let along = |starts: Vec<usize>, (&extent, &stride): (&usize, &usize)| {
            starts.iter().flat_map(|start| (0..extent).map(move |i| start + i * stride)).collect()
        };
        layout.shape.iter().zip(&layout.strides).fold(vec![layout.offset], along)
    }

    #[test]
    fn a_reshape_keeps_the_order_of_the_elements_or_is_refused() {
        let base = Layout::packed(dims(&[4, 6, 4]));
        let views = [
            base.narrow(2, 1, 2, 2),
            base.narrow(1, 0, 3, 1),
            base.narrow(2, 0, 2, 1).permute(&[2, 0, 1]),
            Layout::packed(dims(&[4])).broadcast(dims(&[2, 6, 4])).unwrap(),
        ];
        let shapes: [&[usize]; 7] =
            [&[48], &[12, 4], &[4, 12], &[2, 24], &[24, 2], &[2, 1, 2, 3, 4], &[3, 16]];
        for (view, shape) in views.iter().flat_map(|view| shapes.map(|shape| (view, shape))) {
            // Only one layout could do: that whose strides are the first steps along each new axis.
            let (wanted, packed) = (addresses(view), Layout::packed(dims(shape)));
            let steps = packed.strides.iter().map(|&at| wanted[at].saturating_sub(wanted[0]));
            let possible = addresses(&Layout::new(dims(shape), steps.collect(), wanted[0])) == wanted;
            let reshaped = view.reshape(dims(shape)).ok().map(|reshaped| addresses(&reshaped));
            assert_eq!(reshaped, possible.then_some(wanted), "{view:?} to {shape:?}");
        }
    }

    #[test]
    fn only_gapless_row_major_views_are_packed() {
        let base = Layout::packed(dims(&[3, 1, 4]));
        assert!(base.narrow(0, 1, 2, 1).is_packed && base.permute(&[1, 0, 2]).is_packed);
        assert!(!base.narrow(2, 0, 3, 1).is_packed && !base.permute(&[2, 1, 0]).is_packed);
        assert!(!base.broadcast(dims(&[3, 2, 4])).unwrap().is_packed);
    }

    #[test]
    fn a_copy_merges_the_axes_that_both_views_walk_evenly() {
        let src = Layout::packed(dims(&[2, 3, 4, 5])).permute(&[0, 2, 3, 1]);
        let axes = copy_axes(&Layout::packed(src.shape.clone()), &src);
        let found: Vec<_> = axes.iter().map(|axis| (axis.extent, axis.dst, axis.src)).collect();
        assert_eq!(found, [(2, 60, 60), (20, 3, 1), (3, 1, 20)]);
    }

    #[test]
    fn overflowing_shapes_are_refused_even_when_empty() {
        assert!(checked_shape(&[1 << 40, 0, 1 << 40], DType::U8).is_err());
        assert!(checked_shape(&[1 << 61], DType::F32).is_err());
        assert!(checked_shape(&[1; 9], DType::F32).is_err());
    }
}
