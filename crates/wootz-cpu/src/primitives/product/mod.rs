//! The inner kernels of matrix products and convolutions.
//!
//! [`Product`] adds up outer products, with its vectors along the rows of the result. [`Dots`] has its vectors
//! along the sums, for results that are too narrow for that. Both find their operands through offsets, so
//! strided matrices, packed panels and the taps of a sliding window all look alike, and share one set of kernels.
//! [`ShortDots`] stands in for `Dots` when a matrix's sums are only a few vectors long.

mod dots;
mod outer;
mod short;

use std::ops::Range;

pub(crate) use dots::Dots;
pub(crate) use outer::{Product, ROWS, fetcher, panel_width};
pub(crate) use short::{SHORT_ROW, ShortDots};

use crate::simd::Real;

/// How sums go into a result: `result = alpha * sum + beta * result`. With `beta` zero, it is not read.
#[derive(Clone, Copy)]
pub(crate) struct Blend<T> {
    pub alpha: T,
    pub beta: T,
}

impl<T: Real> Blend<T> {
    pub(crate) const SET: Self = Self { alpha: T::ONE, beta: T::ZERO };

    /// This for the first part of a sum; for the later parts, what adds them to it.
    pub(crate) fn part(self, first: bool) -> Self {
        if first { self } else { Self { beta: T::ONE, ..self } }
    }

    #[inline(always)]
    pub(crate) fn apply(self, sum: T, result: &mut T) {
        *result =
            if self.beta == T::ZERO { self.alpha * sum } else { self.alpha * sum + self.beta * *result };
    }
}

/// Where one term of every sum finds its factors, as offsets from a row of the left one and a column of the right.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Term {
    pub left: usize,
    pub right: usize,
}

/// The terms of a sum, in order.
#[derive(Default)]
pub(crate) struct TermTable {
    list: Vec<Term>,
    /// The largest offsets so far, so that bounds are checked once for a product.
    reach: Vec<Term>,
    /// The distance between neighbours, if it is constant. It wraps if it is negative.
    stride: Option<Term>,
}

impl TermTable {
    pub(crate) fn new(terms: impl Iterator<Item = Term>) -> Self {
        let list: Vec<Term> = terms.collect();
        let mut most = Term::default();
        let reach = list.iter().map(|term| {
            most = Term { left: most.left.max(term.left), right: most.right.max(term.right) };
            most
        });
        let step = |pair: &[Term]| Term {
            left: pair[1].left.wrapping_sub(pair[0].left),
            right: pair[1].right.wrapping_sub(pair[0].right),
        };
        let stride =
            list.windows(2).map(step).next().filter(|&first| list.windows(2).all(|pair| step(pair) == first));
        Self { reach: reach.collect(), list, stride }
    }

    /// `len` terms of one size. The list is rebuilt only if it does not hold them already.
    pub(crate) fn strided(&mut self, len: usize, stride: Term) -> Terms<'_> {
        if self.stride != Some(stride) || self.list.len() < len {
            let terms = (0..len).map(|i| Term { left: i * stride.left, right: i * stride.right });
            *self = Self::new(terms);
        }
        self.first(len)
    }

    /// The first `len` terms, of which there is at least one.
    #[inline]
    pub(crate) fn first(&self, len: usize) -> Terms<'_> {
        self.range(0..len)
    }

    /// Some of the terms. The range may be empty, but does not end at zero.
    #[inline]
    pub(crate) fn range(&self, range: Range<usize>) -> Terms<'_> {
        Terms { reach: self.reach[range.end - 1], list: &self.list[range], stride: self.stride }
    }
}

/// Some terms of a [`TermTable`], with their largest offsets.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    list: &'a [Term],
    reach: Term,
    stride: Option<Term>,
}
