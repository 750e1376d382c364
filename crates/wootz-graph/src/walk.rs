//! Strided functions of a row-major position, which say where an operand is whatever shape names that position.

use smallvec::SmallVec;
use wootz_core::ir::{Dims, Layout};

/// An offset for each position. Equal functions have equal walks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Walk {
    pub offset: usize,
    /// Extents and strides, innermost first. No extent is 1, and no two neighbours could merge.
    axes: SmallVec<[(usize, usize); 3]>,
}

impl Walk {
    pub fn new(offset: usize, shape: &[usize], strides: &[usize]) -> Self {
        let mut walk = Self { offset, axes: SmallVec::new() };
        shape.iter().zip(strides).rev().for_each(|(&extent, &stride)| walk.push(extent, stride));
        walk
    }

    pub fn of(layout: &Layout) -> Self {
        Self::new(layout.offset, &layout.shape, &layout.strides)
    }

    /// Adds an axis outside the others.
    fn push(&mut self, extent: usize, stride: usize) {
        match self.axes.last_mut() {
            _ if extent == 1 => {}
            Some(inner) if inner.0 * inner.1 == stride => inner.0 *= extent,
            _ => self.axes.push((extent, stride)),
        }
    }

    /// How many different elements it visits.
    pub fn distinct(&self) -> usize {
        self.axes.iter().filter(|(_, stride)| *stride != 0).map(|(extent, _)| extent).product()
    }

    /// Whether it visits neighbouring elements in order.
    pub fn is_packed(&self) -> bool {
        matches!(*self.axes, [] | [(_, 1)])
    }

    /// Whether it stays in place along the innermost axis.
    pub fn repeats_innermost(&self) -> bool {
        self.axes.first().is_some_and(|&(_, stride)| stride == 0)
    }

    /// The walk that numbers the positions along the axes where this one stays in place.
    pub fn complement(&self) -> Self {
        let (mut other, mut step) = (Self { offset: 0, axes: SmallVec::new() }, 1);
        for &(extent, stride) in &self.axes {
            other.push(extent, if stride == 0 { step } else { 0 });
            step *= if stride == 0 { extent } else { 1 };
        }
        other
    }

    /// This walk at the positions that `positions` gives, if that is a walk too.
    pub fn at(&self, positions: &Self) -> Option<Self> {
        // A position is a number whose digits count along this walk's axes. It must never carry from one to the next.
        let mut rest = positions.offset;
        let mut greatest: SmallVec<[usize; 4]> = (self.axes.iter())
            .map(|&(extent, _)| {
                let digit = rest % extent;
                rest /= extent;
                digit
            })
            .collect();
        let start: usize = greatest.iter().zip(&self.axes).map(|(digit, (_, stride))| digit * stride).sum();
        let mut composed = Self { offset: self.offset + start, axes: SmallVec::new() };
        for &(mut extent, mut step) in &positions.axes {
            if step == 0 {
                composed.push(extent, 0);
                continue;
            }
            for (digit, &(radix, stride)) in greatest.iter_mut().zip(&self.axes) {
                if step.is_multiple_of(radix) {
                    step /= radix;
                    continue;
                }
                let fits = (extent - 1) * step < radix;
                let here = if fits { extent } else { radix / step };
                if !fits && (!radix.is_multiple_of(step) || !extent.is_multiple_of(here)) {
                    return None;
                }
                *digit += (here - 1) * step;
                composed.push(here, step * stride);
                (extent, step) = (extent / here, 1);
                if extent == 1 {
                    break;
                }
            }
        }
        greatest.iter().zip(&self.axes).all(|(digit, (radix, _))| digit < radix).then_some(composed)
    }

    /// Its strides along `shape`, which has as many positions, if it has any.
    pub fn strides_over(&self, shape: &[usize]) -> Option<Dims> {
        let (mut strides, mut axes) = (Dims::new(), self.axes.iter());
        let (mut left, mut stride) = (1, 1);
        for &extent in shape.iter().rev() {
            if left == 1 && extent > 1 {
                (left, stride) = *axes.next()?;
            }
            if !left.is_multiple_of(extent) {
                return None;
            }
            strides.insert(0, stride);
            (left, stride) = (left / extent, stride * extent);
        }
        Some(strides)
    }

    /// Itself as a view of `shape`.
    pub fn layout(&self, shape: &Dims) -> Option<Layout> {
        Some(Layout::new(shape.clone(), self.strides_over(shape)?, self.offset))
    }

    /// Itself as a view that broadcasts to `shape`.
    pub fn unbroadcast_layout(&self, shape: &Dims) -> Option<Layout> {
        let strides = self.strides_over(shape)?;
        let shape = shape.iter().zip(&strides).map(|(&extent, &stride)| if stride == 0 { 1 } else { extent });
        Some(Layout::new(shape.collect(), strides, self.offset))
    }
}

/// The shape with the fewest axes along which each of `walks` has strides, if there is one.
pub fn common_shape<'a>(walks: impl Iterator<Item = &'a Walk>) -> Option<Dims> {
    let mut ends = SmallVec::<[usize; 16]>::new();
    for walk in walks {
        let mut end = 1;
        for (extent, _) in &walk.axes {
            end *= extent;
            if let Err(position) = ends.binary_search(&end) {
                ends.insert(position, end);
            }
        }
    }
    let (mut shape, mut inside) = (Dims::new(), 1);
    for end in ends {
        end.is_multiple_of(inside).then(|| shape.try_insert(0, end / inside).ok())??;
        inside = end;
    }
    Some(shape)
}

/// The order of a view's axes in memory, outermost first.
pub fn memory_order(layout: &Layout) -> Dims {
    let mut order: Dims = (0..layout.shape.len()).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(layout.strides[axis]));
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(walk: &Walk) -> Vec<usize> {
        let along = |starts: Vec<usize>, &(extent, stride): &(usize, usize)| {
            starts.iter().flat_map(|start| (0..extent).map(move |i| start + i * stride)).collect()
        };
        walk.axes.iter().rev().fold(vec![walk.offset], along)
    }

    /// Permuted, sliced, stepped and broadcast views of 24 elements under several shapes.
    fn views() -> Vec<Layout> {
        let mut views = Vec::new();
        for shape in [[2, 3, 4], [4, 3, 2], [1, 6, 4], [2, 12, 1], [1, 1, 24]] {
            for order in [[0, 1, 2], [2, 0, 1], [1, 0, 2]] {
                let whole = Layout::packed(Dims::from_iter(shape)).permute(&order);
                for (axis, &extent) in whole.shape.iter().enumerate().filter(|(_, extent)| **extent > 1) {
                    views
                        .extend([whole.narrow(axis, 1, extent - 1, 1), whole.narrow(axis, 0, extent / 2, 2)]);
                    views
                        .extend([whole.narrow(axis, 0, extent / 2, 1), whole.narrow(axis, 1, extent / 2, 2)]);
                    views.push(whole.narrow(axis, 1, 1, 1).broadcast(whole.shape.clone()).unwrap());
                }
                views.push(whole);
            }
        }
        views
    }

    #[test]
    fn a_composed_walk_visits_what_the_two_would_in_turn() {
        let walks: Vec<_> = views().iter().map(Walk::of).collect();
        let mut composed = 0;
        for outer in walks.iter().filter(|walk| offsets(walk).len() == 24) {
            for inner in &walks {
                let Some(found) = outer.at(inner) else { continue };
                let all = offsets(outer);
                assert_eq!(
                    offsets(&found),
                    Vec::from_iter(offsets(inner).iter().map(|&at| all[at])),
                    "{outer:?} at {inner:?}"
                );
                composed += 1;
            }
        }
        assert!(composed > 3000, "only {composed}");
    }

    #[test]
    fn disjoint_views_share_no_element() {
        let views = views();
        for (a, b) in
            views.iter().flat_map(|a| views.iter().map(move |b| (a, b))).filter(|(a, b)| a.is_disjoint(b))
        {
            let theirs = offsets(&Walk::of(b));
            assert!(offsets(&Walk::of(a)).iter().all(|offset| !theirs.contains(offset)), "{a:?} and {b:?}");
        }
        let whole = Layout::packed(Dims::from_iter([5, 3, 4]));
        assert!(whole.narrow(1, 0, 1, 1).is_disjoint(&whole.narrow(1, 2, 1, 1)));
    }

    #[test]
    fn walks_keep_their_meaning_over_a_common_shape() {
        let walks: Vec<_> = views().iter().filter(|view| view.count == 24).map(Walk::of).collect();
        for (a, b) in walks.iter().flat_map(|a| walks.iter().map(move |b| (a, b))) {
            if let Some(shape) = common_shape([a, b].into_iter()) {
                assert_eq!(
                    [a, b].map(|walk| Walk::of(&walk.layout(&shape).unwrap())),
                    [a.clone(), b.clone()]
                );
            }
        }
    }
}
