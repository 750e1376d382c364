//! Folds one element at a time, on data whose results are exact in any order, to test the kernels against.

use wootz_backend::{Combine, DType};

use crate::testing::{Rng, float_bits, float_value, integer_value, real_types};

/// An element type and a way of combining.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plain {
    pub(crate) dtype: DType,
    pub(crate) combine: Combine,
}

impl Plain {
    pub(crate) fn all() -> Vec<Self> {
        let combines = [Combine::Sum, Combine::Product, Combine::Max, Combine::Min];
        real_types().flat_map(|dtype| combines.map(|combine| Self { dtype, combine })).collect()
    }

    /// Elements for lines of `len`; for a float maximum or minimum, about every other line has a NaN.
    pub(crate) fn data(self, count: usize, len: usize, rng: &mut Rng) -> Vec<u64> {
        let mut element = || match self.combine {
            Combine::Product if self.dtype.is_integer() => rng.bits() | 1,
            _ if self.dtype.is_integer() => rng.bits(),
            Combine::Product => {
                float_bits(self.dtype, if rng.below(len) == 0 { 2.0 } else { rng.pick(&[1.0, -1.0]) })
            }
            Combine::Max | Combine::Min if rng.below(2 * len) == 0 => float_bits(self.dtype, f64::NAN),
            Combine::Max | Combine::Min => float_bits(self.dtype, rng.below(60_001) as f64 - 30_000.0),
            _ => float_bits(self.dtype, rng.below(7) as f64 - 3.0),
        };
        (0..count).map(|_| element() & self.ones()).collect()
    }

    fn ones(self) -> u64 {
        u64::MAX >> (64 - 8 * self.dtype.size())
    }

    /// The running value, an `f64`'s bits for a float, that a fold starts from.
    pub(crate) fn start(self, init: Option<u64>) -> u64 {
        let ends = [0, self.ones(), self.ones() >> 1, !(self.ones() >> 1)].into_iter();
        let value = |&bits: &u64| integer_value(self.dtype, bits);
        let (integer, float) = match self.combine {
            Combine::Sum => (0, 0.0),
            Combine::Product => (1, 1.0),
            Combine::Max => (ends.min_by_key(value).unwrap(), f64::NEG_INFINITY),
            _ => (ends.max_by_key(value).unwrap(), f64::INFINITY),
        };
        let identity = if self.dtype.is_integer() { integer } else { float.to_bits() };
        init.map_or(identity, |init| self.step(identity, init))
    }

    pub(crate) fn step(self, running: u64, element: u64) -> u64 {
        if self.dtype.is_integer() {
            let value = |&bits: &u64| integer_value(self.dtype, bits);
            return match self.combine {
                Combine::Sum => running.wrapping_add(element),
                Combine::Product => running.wrapping_mul(element),
                Combine::Max => std::cmp::max_by_key(running, element, value),
                _ => std::cmp::min_by_key(running, element, value),
            };
        }
        let (a, b) = (f64::from_bits(running), float_value(self.dtype, element));
        f64::to_bits(match self.combine {
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Combine::Sum => a + b,
            Combine::Product => a * b,
            Combine::Max => a.max(b),
            _ => a.min(b),
        })
    }

    /// The element for a running value.
    pub(crate) fn finish(self, running: u64) -> u64 {
        if self.dtype.is_integer() {
            running & self.ones()
        } else {
            float_bits(self.dtype, f64::from_bits(running))
        }
    }
}
