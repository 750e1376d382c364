//! Attention as exporters write it out, once a pass has made one node of it.

use wootz_core::{Array, Expr, Operation, Result, op};

use super::activation::SoftmaxAxis;
use super::attention::fused;
use super::call::broadcast;
use super::product::matmul;
use super::{Call, Operator, one};
use crate::attributes::Attributes;
use crate::value::without_repeats;

/// The inputs of `for_nan(softmax((q q_factor) (k k_factor) factor / divisor + bias)) v`, where `k` is transposed already.
pub struct Scores<T> {
    pub q: T,
    pub k: T,
    pub v: T,
    pub q_factor: T,
    pub k_factor: T,
    pub factor: T,
    pub divisor: T,
    pub bias: T,
    /// What takes the place of a weight that is NaN.
    pub for_nan: T,
}

const SLOTS: Scores<usize> =
    Scores { q: 0, k: 1, v: 2, q_factor: 3, k_factor: 4, factor: 5, divisor: 6, bias: 7, for_nan: 8 };

impl<T> Scores<T> {
    /// In the order of [`SLOTS`].
    pub fn into_list(self) -> Vec<T> {
        let Self { q, k, v, q_factor, k_factor, factor, divisor, bias, for_nan } = self;
        vec![q, k, v, q_factor, k_factor, factor, divisor, bias, for_nan]
    }
}

/// The operator for [`Scores`], from the attributes of the softmax. Where its shapes are not those of attention, it
/// does what the nodes that it replaces did.
pub fn written_attention(softmax: &mut Attributes) -> Result<Operator> {
    let along = SoftmaxAxis::read(softmax)?;
    let function = one(move |call| {
        let dtype = call.float_dtype(0..call.inputs.len())?;
        if let Some(y) = fused_scores(call, along)? {
            return Ok(y);
        }
        let with = |x: &Array, slot: usize, combine: fn(Expr, Expr) -> Expr| match call.has(slot) {
            true => call.map(
                dtype,
                &broadcast(x.shape(), call.shape(slot)?)?,
                combine(x.expr(), call.expr(slot)?),
            ),
            false => Ok(x.clone()),
        };
        let q = with(call.array(SLOTS.q)?, SLOTS.q_factor, |x, y| x * y)?;
        let k = with(call.array(SLOTS.k)?, SLOTS.k_factor, |x, y| x * y)?;
        let scores = with(&with(&matmul(&q, &k)?, SLOTS.factor, |x, y| x * y)?, SLOTS.divisor, |x, y| x / y)?;
        let weights = along.apply(&with(&scores, SLOTS.bias, |x, y| x + y)?, Array::softmax)?;
        matmul(&with(&weights, SLOTS.for_nan, |x, y| x.clone().is_nan().select(y, x))?, call.array(SLOTS.v)?)
    });
    Ok(Operator::internal("WrittenAttention", function?))
}

fn fused_scores(call: &Call<'_>, along: SoftmaxAxis) -> Result<Option<Array>> {
    let (q, k, v) = (call.array(SLOTS.q)?, call.array(SLOTS.k)?, call.array(SLOTS.v)?);
    let number = |slot: usize, default: f64| match call.optional(slot, Call::shape)? {
        Some(shape) if shape.len() <= q.rank() => call.single(slot),
        Some(_) => Ok(None),
        None => Ok(Some(default)),
    };
    let factors = [SLOTS.q_factor, SLOTS.k_factor, SLOTS.factor].map(|slot| number(slot, 1.0));
    let scale = factors.into_iter().product::<Result<Option<f64>>>()?.zip(number(SLOTS.divisor, 1.0)?);
    // Grouped heads are one thing to `attention`, and another to a product that broadcasts.
    let has_heads =
        q.rank() >= 3 && k.rank() == q.rank() && k.shape()[..k.rank() - 2] == q.shape()[..q.rank() - 2];
    let Some((factor, divisor)) = scale.filter(|_| has_heads && along.is_last_of(q.rank())) else {
        return Ok(None);
    };
    if number(SLOTS.for_nan, 0.0)? != Some(0.0) {
        return Ok(None);
    }
    let (k, mut bias) = (k.transpose()?, call.optional(SLOTS.bias, Call::array)?.cloned());
    if let Some(bias) = bias.as_mut().filter(|_| !call.has(SLOTS.for_nan)) {
        *bias = with_nan_for_hidden_rows(bias)?;
    }
    fused(bias.iter().fold(op::attention(q, &k, v).scale(factor / divisor), op::Attention::bias))
}

/// A row of only −∞ gives NaN in a softmax, but zeros in `attention`.
fn with_nan_for_hidden_rows(bias: &Array) -> Result<Array> {
    let distinct = without_repeats(bias)?;
    let shows = distinct.expr().ne(f64::NEG_INFINITY);
    let shows_any = if bias.rank() == 0 { shows.run() } else { shows.any(-1) };
    shows_any?.expr().select(&distinct, f64::NAN).run()?.broadcast(bias.shape())
}
