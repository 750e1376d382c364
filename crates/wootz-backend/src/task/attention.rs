//! Attention over a range of keys for each query.

use std::ops::Range;

use crate::DType;

/// `softmax(scale q kᵀ + bias) v` over the keys that each query sees, or its three gradients.
///
/// | | Outputs | Inputs |
/// |---|---|---|
/// | Forward | y, lse | q, k, v, then the bounds and the bias if it has them |
/// | Gradient | dq, dk, dv | q, k, v, y, lse, dy, then the same |
///
/// `lse` is each query's natural log-sum-exp of its scores, packed as `batch × heads × queries`, in `F64` for `F64`
/// and otherwise in `F32`. The only scalar is the scale, as the bits of an `f64`.
///
/// A query that sees no key, or only scores of −∞, gives zeros and an `lse` of −∞, and adds nothing to any gradient,
/// whatever its q and dy hold. A key that no query sees gets zero gradients, and its k and v may hold anything.
/// More generally, no NaN or infinity passes between a query and a key outside its range.
/// Memory is linear in the tokens, and no sum depends on timing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    /// Any real floating-point type.
    pub dtype: DType,
    /// How many independent sequences.
    pub batch: usize,
    /// Heads of q: a multiple of `kv_heads`. Head `h` uses head `h / (heads / kv_heads)` of k and v.
    pub heads: usize,
    /// Heads of k and v.
    pub kv_heads: usize,
    /// Tokens of q; below 2³¹.
    pub queries: usize,
    /// Tokens of k and v; below 2³¹.
    pub keys: usize,
    /// Elements in a head of any of them: at most [`Attention::MAX_WIDTH`].
    pub width: usize,
    /// How q lies.
    pub q: Heads,
    /// How k lies.
    pub k: Heads,
    /// How v lies.
    pub v: Heads,
    /// How y lies.
    pub y: Heads,
    /// Present for the gradient.
    pub grad: Option<AttentionGrad>,
    /// Present with bounds: the elements between the batch's packed `2 × queries` blocks of `I32`, which may be 0.
    pub bounds: Option<usize>,
    /// Whether query `i` sees no key after `i + keys - queries`.
    pub causal: bool,
    /// With `causal`, how many positions a query sees at most, its own among them. From 1 to `keys - 1`.
    pub window: Option<usize>,
    /// What is added to the scores.
    pub bias: Option<Bias>,
}

impl Attention {
    /// The widest head.
    pub const MAX_WIDTH: usize = 256;

    /// The keys that query `index` sees, given its `[start, end]` if there are bounds. `None` is a data error:
    /// a range that is not empty and reaches outside `0..keys`. It must not be followed.
    pub fn visible(&self, index: usize, bounds: Option<[i32; 2]>) -> Option<Range<usize>> {
        let (mut start, mut end) = match bounds {
            None => (0, self.keys),
            Some([start, end]) if start >= end => (0, 0),
            Some([start, end]) => {
                (start.try_into().ok()?, Some(end as usize).filter(|&end| end <= self.keys)?)
            }
        };
        if self.causal {
            let after = (index + self.keys + 1).saturating_sub(self.queries);
            (start, end) = (start.max(after.saturating_sub(self.window.unwrap_or(after))), end.min(after));
        }
        Some(start.min(end)..end)
    }
}

/// The strides of a `batch × heads × tokens × width` array whose last stride is 1. An input's may be 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Heads {
    pub batch: usize,
    pub head: usize,
    pub token: usize,
}

/// How the further arrays of the gradient lie. The outputs may be interleaved in one buffer, but share no element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct AttentionGrad {
    pub dy: Heads,
    pub dq: Heads,
    pub dk: Heads,
    pub dv: Heads,
}

/// A `batch × heads × queries × keys` array that is added to the scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bias {
    /// The type of q; or `U8` for a mask, where 0 hides a key from a query as if it were outside its range.
    pub dtype: DType,
    /// Its strides, any of which may be 0.
    pub strides: [usize; 4],
}
