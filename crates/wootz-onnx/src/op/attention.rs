//! Attention and rotary positions.

use wootz_core::{Array, DType, ErrorKind, Expr, Operation, Result, concatenate, op, stack};

use super::call::{cast, count, expect_shape, ranked, wide};
use super::index::take;
use super::{Call, Definition, Function, define, one, several};
use crate::attributes::Attributes;
use crate::error::{damaged, invalid};

pub const OPERATORS: &[Definition] = &[
    define("Attention", 23, 3..=7, |attributes| {
        let attention = Attention::read(attributes)?;
        several(move |call| attention.apply(call))
    })
    .outputs(4),
    define("RotaryEmbedding", 23, 3..=4, rotary),
];

/// The fused operation, unless it or the device does not take these arrays.
pub fn fused(attention: op::Attention<'_>) -> Result<Option<Array>> {
    use ErrorKind::{InvalidArgument, ShapeMismatch, Unsupported};
    match attention.run() {
        Err(error) if matches!(error.kind(), InvalidArgument | ShapeMismatch | Unsupported) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// `x` as `[batch, heads, tokens, width]`, if its last axis holds `heads` of them side by side.
fn with_heads(x: &Array, heads: Option<usize>) -> Result<Array> {
    match (x.shape(), heads) {
        (&[_, own, _, _], _) if heads.is_none_or(|heads| heads == own) => Ok(x.clone()),
        (&[batch, tokens, hidden], Some(heads)) if hidden.is_multiple_of(heads) => {
            x.reshaped(&[batch, tokens, heads, hidden / heads])?.permute(&[0, 2, 1, 3])
        }
        (shape, _) => Err(invalid!("the shape {shape:?} does not suit the number of heads")),
    }
}

/// The inverse of [`with_heads`], for an input of this rank.
fn with_rank(y: Array, rank: usize) -> Result<Array> {
    let [batch, heads, tokens, width] = ranked(&y, "Y")?;
    if rank == 4 { Ok(y) } else { y.permute(&[0, 2, 1, 3])?.reshaped(&[batch, tokens, heads * width]) }
}

struct Attention {
    /// Of the queries, and of the keys and values.
    heads: [Option<usize>; 2],
    /// How far before and after its own position a query sees.
    reach: [Option<i64>; 2],
    scale: Option<f64>,
    softcap: f64,
    is_double: bool,
    /// After how many of the cap, the mask and the softmax the scores are an output.
    shown: usize,
}

impl Attention {
    fn read(attributes: &mut Attributes) -> Result<Self> {
        let mut window = |name: &str| match attributes.int_or(name, -1)? {
            -1 => Ok(None),
            size @ 0.. => Ok(Some(size.min(u32::MAX.into()))),
            size => Err(damaged!("the attribute `{name}` is {size}")),
        };
        let (left, right) = (window("left_window_size")?, window("right_window_size")?);
        Ok(Self {
            heads: [attributes.count("q_num_heads")?, attributes.count("kv_num_heads")?],
            reach: [left, if attributes.flag("is_causal", false)? { Some(0) } else { right }],
            scale: attributes.float("scale")?,
            softcap: attributes.float_or("softcap", 0.0)?,
            is_double: attributes.dtype("softmax_precision")? == Some(DType::F64),
            shown: attributes.int_among("qk_matmul_output_mode", 0, &[0, 1, 2, 3])? as usize,
        })
    }

    fn apply(&self, call: &Call<'_>) -> Result<Vec<Array>> {
        let dtype = call.float_dtype([0, 1, 4])?;
        let q = with_heads(call.array(0)?, self.heads[0])?;
        let with_past = |slot: usize| {
            let new = with_heads(call.array(slot)?, self.heads[1])?;
            call.optional(slot + 3, Call::array)?
                .map_or(Ok(new.clone()), |past| concatenate(&[past, &new], 2))
        };
        let (k, v) = (with_past(1)?, with_past(2)?);
        let ([batch, heads, queries, width], [_, kv_heads, keys, _]) = (ranked(&q, "Q")?, ranked(&k, "K")?);
        expect_shape(&k, "K", &[batch, kv_heads, keys, width])?;
        expect_shape(&v, "V", &[batch, kv_heads, keys, v.shape()[3]])?;
        if kv_heads == 0 || !heads.is_multiple_of(kv_heads) || call.has(4) && call.has(6) {
            return Err(invalid!("the heads do not divide, or it has both a past and `nonpad_kv_seqlen`"));
        }
        let (mask, bounds) = (mask(call, dtype, keys)?, self.bounds(call, queries, keys)?);
        let scale = self.scale.unwrap_or((width as f64).sqrt().recip());
        let (values, rank) = (cast(&v, dtype)?, call.shape(0)?.len());

        if self.softcap <= 0.0 && !call.wants(3) && (dtype == DType::F64 || !self.is_double) {
            let attention =
                bounds.iter().fold(op::attention(&q, &k, &values).scale(scale), op::Attention::bounds);
            if let Some(y) = fused(mask.iter().fold(attention, op::Attention::bias))? {
                return Ok(vec![with_rank(y, rank)?, k, v]);
            }
        }
        // The heads that share keys are stacked as rows of one matrix.
        let (shape, rows) = ([batch, heads, queries, keys], count(&[heads / kv_heads, queries]));
        let stacked = q.reshaped(&[batch, kv_heads, rows, width])?;
        let raw = op::matmul(&stacked, &k.transpose()?)
            .alpha(scale)
            .out_type(wide(dtype))
            .run()?
            .reshape(&shape)?;
        let capped =
            if self.softcap > 0.0 { (&raw / self.softcap).tanh() * self.softcap } else { raw.expr() };
        let mut masked = match &mask {
            Some(mask) if mask.dtype() == DType::Bool => mask.expr().select(&capped, f64::NEG_INFINITY),
            Some(mask) => &capped + mask,
            None => capped.clone(),
        };
        if let Some(bounds) = &bounds {
            let [start, end] = bounds.unsqueeze(-1)?.split(1)?;
            masked = (Expr::index(3).ge(start) & Expr::index(3).lt(end)).select(masked, f64::NEG_INFINITY);
        }
        let masked = call.map(if self.is_double { DType::F64 } else { raw.dtype() }, &shape, masked)?;
        let sees_any = masked.expr().ne(f64::NEG_INFINITY).any(-1)?;
        let weights = call.map(dtype, &shape, sees_any.expr().select(masked.softmax(-1)?, 0))?;
        let y = weights.reshape(&[batch, kv_heads, rows, keys])?.matmul(&values)?;
        let y = with_rank(y.reshape(&[batch, heads, queries, v.shape()[3]])?, rank)?;
        let shown =
            call.map(dtype, &shape, &[raw.expr(), capped, masked.expr(), weights.expr()][self.shown])?;
        Ok(vec![y, k, v, shown])
    }

    /// The range of keys that each query sees, as `[batch or 1, 2, queries]`, unless all see all.
    fn bounds(&self, call: &Call<'_>, queries: usize, keys: usize) -> Result<Option<Array>> {
        let lengths = call.optional(6, Call::array)?.map(|lengths| lengths.reshaped(&[lengths.len(), 1, 1]));
        let lengths = lengths.transpose()?;
        if self.reach == [None; 2] && lengths.is_none() {
            return Ok(None);
        }
        let past = call.optional(4, Call::shape)?.map_or(0, |shape| shape[2]);
        let position = Expr::index(2) + lengths.as_ref().map_or(past.into(), |lengths| lengths - queries);
        let start = self.reach[0].map_or(0.into(), |reach| &position - reach);
        let ends = self.reach[1]
            .map(|reach| &position + reach + 1)
            .into_iter()
            .chain(lengths.iter().map(Array::expr));
        let bound = Expr::index(1).eq(0).select(start, ends.fold(keys.into(), Expr::min)).clamp(0, keys);
        call.map(DType::I32, &[lengths.map_or(1, |lengths| lengths.len()), 2, queries], bound).map(Some)
    }
}

/// The mask, which hides the keys that lie past its end.
fn mask(call: &Call<'_>, dtype: DType, keys: usize) -> Result<Option<Array>> {
    let Some(mask) = call.optional(3, Call::array)? else { return Ok(None) };
    let (mask, hidden) = match mask.dtype() {
        DType::Bool => (mask.clone(), 0.0),
        _ => (cast(mask, dtype)?, f64::NEG_INFINITY),
    };
    match mask.shape().last() {
        Some(&own) if own < keys => mask.pad(-1, 0, keys - own, hidden).map(Some),
        _ => Ok(Some(mask)),
    }
}

fn rotary(attributes: &mut Attributes) -> Result<Function> {
    let (is_interleaved, heads) =
        (attributes.flag("interleaved", false)?, attributes.int_or("num_heads", 0)?);
    let (heads, turned) = (
        usize::try_from(heads).ok().filter(|&heads| heads > 0),
        attributes.int_or("rotary_embedding_dim", 0)?,
    );
    one(move |call| {
        let (dtype, x) = (call.float_dtype(0..3)?, with_heads(call.array(0)?, heads)?);
        let [batch, heads, tokens, width] = ranked(&x, "X")?;
        let turned = if turned == 0 { width } else { turned.try_into().unwrap_or(usize::MAX) };
        if turned > width || !turned.is_multiple_of(2) {
            return Err(invalid!("it turns {turned} elements of heads that have {width}"));
        }
        let [cos, sin] = [1, 2].map(|slot| {
            let table = call.array(slot)?;
            let own = call
                .optional(3, Call::array)?
                .map_or(Ok(table.clone()), |positions| take(table, positions, 0))?;
            own.broadcast(&[batch, tokens, turned / 2])?.unsqueeze(1)
        });
        let (cos, sin, pairs) = (cos?, sin?, x.slice(3, ..turned)?);
        let (apart, inner) = if is_interleaved { (4, [turned / 2, 2]) } else { (3, [2, turned / 2]) };
        let [a, b] = pairs.reshaped(&[batch, heads, tokens, inner[0], inner[1]])?.split(apart)?;
        let (a, b) = (a.squeeze(apart)?, b.squeeze(apart)?);
        let [a, b] =
            [&cos * &a - &sin * &b, &sin * &a + &cos * &b].map(|part| call.map(dtype, a.shape(), part));
        let y = stack(&[&a?, &b?], apart)?.reshape(pairs.shape())?;
        let y = if turned == width { y } else { concatenate(&[&y, &x.slice(3, turned..)?], 3)? };
        with_rank(y, call.shape(0)?.len())
    })
}
