//! Fused attention, and its gradient.

use std::sync::Arc;

use super::rules::{expect_float, expect_one_of, expect_same_dtype, expect_shape, stored_like};
use crate::call::{Call, Place};
use crate::dtype::stored;
use crate::error::{invalid, mismatch};
use crate::layout::Dims;
use crate::operation::operation;
use crate::primitive::{Backward, Gradients, Primitive, Strides, no_rule};
use crate::program::Literal;
use crate::task::map::Kind;
use crate::task::{self, Bias, Heads, Op};
use crate::trace::located;
use crate::{Array, DType, Result, Scalar};

/// `softmax(scale q kᵀ + bias) v`, in memory that is linear in the tokens.
///
/// `q` is `[…, heads, n, width]`, and `k` and `v` are `[…, kv_heads, m, width]`, where `heads` is a multiple of
/// `kv_heads` and `width` is at most 256. The result has the shape of `q`. `f16`, `bf16`, `f32` and `f64` work.
/// Views with a last stride of 1 are read and written where they lie, so heads cost no copy.
///
/// Each query sees one range of keys, which [`bounds`](Attention::bounds), [`causal`](Attention::causal) and
/// [`window`](Attention::window) narrow, and the time follows the pairs that are left. A query that sees nothing gives
/// zeros, and zero gradients. A key that no query sees may hold anything, NaN included.
///
/// ```
/// # use wootz::{Array, DType, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let bounds = op::sequence_bounds(&Array::from_slice(&device, &[4], &[1, 1, 2, 0])?).run()?;
/// let q = Array::zeros(&device, DType::F32, &[1, 4, 1])?;
/// let v = Array::from_slice(&device, &[1, 4, 1], &[2f32, 4.0, 7.0, f32::NAN])?;
/// let y = op::attention(&q, &q, &v).bounds(&bounds).causal(true).run()?;
/// assert_eq!(y.to_vec::<f32>()?, [2.0, 3.0, 7.0, 0.0]);
/// # Ok(()) }
/// ```
pub fn attention<'a>(q: &'a Array, k: &'a Array, v: &'a Array) -> Attention<'a> {
    Attention::new(Options::default(), &[q, k, v])
}

/// The gradients of `attention` for q, k and v, from the gradient `dy` for its output and both results of
/// [`run_with_lse`](Attention::run_with_lse). They have the same bits on every run.
///
/// ```
/// # use wootz::{Array, DType, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::full(&device, DType::F32, &[1, 2, 1], 1)?;
/// let attention = op::attention(&x, &x, &x).causal(true);
/// let (y, lse) = attention.run_with_lse()?;
/// let (_, _, dv) = op::attention_grad(&x, attention, &y, &lse).run()?;
/// assert_eq!(dv.to_vec::<f32>()?, [1.5, 0.5]);
/// # Ok(()) }
/// ```
pub fn attention_grad<'a, 'forward: 'a>(
    dy: &'a Array,
    attention: Attention<'forward>,
    y: &'a Array,
    lse: &'a Array,
) -> AttentionGrad<'a> {
    let (qkv, masks) = attention.inputs.split_at(3);
    let inputs = [qkv, &[y, lse, dy], masks].concat();
    AttentionGrad(Attention::new(Options { is_grad: true, ..attention.options }, &inputs))
}

operation! {
    /// The operation that [`attention`] describes.
    Attention(Options)
}

/// The work that [`attention_grad`] describes.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is run or assigned"]
pub struct AttentionGrad<'a>(Attention<'a>);

impl<'a> Attention<'a> {
    /// Query `i` sees only the keys `bounds[…, 0, i]..bounds[…, 1, i]`, as [`sequence_bounds`](super::sequence_bounds)
    /// gives them. `bounds` is `[…, 2, n]` of `i32` or `i64`, and broadcasts over the batch. A range that is not empty and
    /// reaches outside `0..m` makes reading the result an [`InvalidData`](crate::ErrorKind::InvalidData) error.
    pub fn bounds(mut self, bounds: &'a Array) -> Self {
        self.inputs.drain(3..3 + usize::from(std::mem::replace(&mut self.options.has_bounds, true)));
        self.inputs.insert(3, bounds);
        self
    }

    /// Whether query `i` stands at position `i + m - n`, and sees no key after that.
    pub fn causal(mut self, causal: bool) -> Self {
        self.options.causal = causal;
        self
    }

    /// With [`causal`](Self::causal), a query sees only the last `window` positions, its own among them.
    pub fn window(mut self, window: usize) -> Self {
        self.options.window = Some(window);
        self
    }

    /// The factor of the scores, 1 / √width by default.
    pub fn scale(mut self, scale: impl Into<f64>) -> Self {
        self.options.scale = Some(scale.into().into());
        self
    }

    /// What is added to the scores, broadcast to `[…, heads, n, m]`. It has the type of `q`, or is a `Bool` mask
    /// of the keys that each query may see. Its own gradient is refused.
    pub fn bias(mut self, bias: &'a Array) -> Self {
        self.inputs.truncate(3 + usize::from(self.options.has_bounds));
        self.inputs.push(bias);
        self
    }

    /// As [`run`](crate::Operation::run), with the log-sum-exp of each query's scores: `[…, heads, n]`, in `f32`,
    /// or `f64` for `f64`. It is −∞ for a query that sees nothing.
    ///
    /// # Errors
    /// As [`Operation::run`](crate::Operation::run).
    #[track_caller]
    pub fn run_with_lse(&self) -> Result<(Array, Array)> {
        self.inputs[0].device().default_queue()?.run_all::<2>(self).map(Into::into)
    }
}

impl AttentionGrad<'_> {
    /// Queues it on this thread's default queue, and gives dq, dk and dv. Each has its axes in the order in which
    /// those of its input lie in memory.
    ///
    /// # Errors
    /// As [`Operation::run`](crate::Operation::run).
    #[track_caller]
    pub fn run(&self) -> Result<(Array, Array, Array)> {
        located(|| {
            let [q, k, v] = [0, 1, 2].map(|input| stored_like(self.0.inputs[input]));
            let (dq, dk, dv) = (q?, k?, v?);
            dq.device().default_queue()?.submit(&self.0, &[&dq, &dk, &dv], true)?;
            Ok((dq, dk, dv))
        })
    }
}

/// The inputs are q, k and v; for the gradient y, lse and dy; then the bounds and the bias, if it has them.
#[derive(Clone, Debug, Default, Hash)]
struct Options {
    has_bounds: bool,
    causal: bool,
    window: Option<usize>,
    scale: Option<Scalar>,
    is_grad: bool,
}

/// The checked inputs.
struct Checked<'a> {
    batch: &'a [usize],
    /// Heads, key heads, queries, keys and width.
    extents: [usize; 5],
    bounds: Option<Array>,
    bias: Option<Array>,
}

impl Options {
    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        self.check(inputs).map(|_| (inputs[0].dtype(), inputs[0].layout.shape.clone()))
    }

    fn check<'a>(&self, inputs: &[&'a Array]) -> Result<Checked<'a>> {
        let (q, k, v) = (inputs[0], inputs[1], inputs[2]);
        expect_float("q", q)?;
        [("k", k), ("v", v)].into_iter().try_for_each(|input| expect_same_dtype(input, ("q", q)))?;
        expect_shape("v", v, k.shape())?;
        let (batch, extents @ [heads, _, queries, keys, width]) = match (q.shape(), k.shape()) {
            (&[ref batch @ .., heads, queries, width], &[ref same @ .., kv_heads, keys, same_width])
                if batch == same && width == same_width && heads.is_multiple_of(kv_heads) =>
            {
                (batch, [heads, kv_heads, queries, keys, width])
            }
            (q, k) => {
                return Err(mismatch!(
                    "`q` has shape {q:?} and `k` {k:?}, expected [.., heads, n, width] and [.., kv_heads, m, width], with heads a multiple of kv_heads"
                ));
            }
        };
        if width > task::Attention::MAX_WIDTH || i32::try_from(queries.max(keys)).is_err() {
            let most = task::Attention::MAX_WIDTH;
            return Err(invalid!(
                "`q` has shape {:?} and `k` {:?}, expected a width of at most {most} and fewer than 2^31 tokens",
                q.shape(),
                k.shape()
            ));
        }
        if self.window.is_some_and(|window| window == 0 || !self.causal) {
            return Err(invalid!("`window` must be at least 1, and needs `causal`"));
        }
        if let Some(scale) = self.scale.map(Scalar::real).filter(|&scale| !(scale as f32).is_finite()) {
            return Err(invalid!("`scale` is {scale}, expected a finite f32"));
        }
        if self.is_grad {
            for (name, array) in [("y", inputs[3]), ("dy", inputs[5])] {
                expect_shape(name, array, q.shape())?;
                expect_same_dtype((name, array), ("q", q))?;
            }
            expect_shape("lse", inputs[4], &q.shape()[..q.rank() - 1])?;
            expect_one_of("lse", inputs[4].dtype(), &[Kind::of(q.dtype()).dtype()])?;
        }
        let (bounds, bias) = inputs[if self.is_grad { 6 } else { 3 }..].split_at(self.has_bounds.into());
        let spread = |name: &str, array: &Array, types: &[DType], last: &[usize]| {
            expect_one_of(name, array.dtype(), types)?;
            let shape = [batch, last].concat();
            let refuse = |_| {
                mismatch!("`{name}` has shape {:?}, which does not broadcast to {shape:?}", array.shape())
            };
            array.broadcast(&shape).map_err(refuse)
        };
        if bounds.first().is_some_and(|bounds| bounds.shape().iter().rev().nth(1) != Some(&2)) {
            return Err(mismatch!("`bounds` has shape {:?}, expected [.., 2, {queries}]", bounds[0].shape()));
        }
        let bounds =
            bounds.first().map(|bounds| spread("bounds", bounds, &[DType::I32, DType::I64], &[2, queries]));
        let bias =
            bias.first().map(|bias| spread("bias", bias, &[q.dtype(), DType::Bool], &[heads, queries, keys]));
        Ok(Checked { batch, extents, bounds: bounds.transpose()?, bias: bias.transpose()? })
    }
}

/// `array` with its leading `axes` merged into one, if its strides allow.
fn with_one_batch_axis(array: &Array, axes: usize) -> Option<Array> {
    let (batch, rest) = array.shape().split_at(axes);
    let shape = [batch.iter().product()].into_iter().chain(rest.iter().copied()).collect();
    array.layout.reshape(shape).ok().map(|layout| array.with_layout(layout))
}

/// The strides of an array of heads, if a back end can take it as it lies. An axis of extent 1 has none.
fn heads_of(array: &Array) -> Option<Heads> {
    let [batch, head, token, element] = strides_of(&with_one_batch_axis(array, array.rank() - 3)?);
    (element == 1 || array.shape().last() == Some(&1)).then_some(Heads { batch, head, token })
}

fn strides_of<const N: usize>(array: &Array) -> [usize; N] {
    std::array::from_fn(|axis| if array.shape()[axis] == 1 { 0 } else { array.strides()[axis] })
}

/// The bounds as packed blocks of `i32`, and the stride between those.
fn place_bounds(call: &mut Call<'_>, bounds: &Array) -> Result<(Place, usize)> {
    if bounds.dtype() == DType::I32
        && let Some(merged) = with_one_batch_axis(bounds, bounds.rank() - 2)
        && merged.slice(0, ..1)?.is_packed()
    {
        return Ok((Place::of(bounds), strides_of::<3>(&merged)[0]));
    }
    // Saturating keeps a range that is out of bounds out of bounds, unless both of its ends are too large.
    let (narrow, most) =
        (call.temporary(DType::I32, bounds.shape())?, crate::Expr::index(-2) + (i32::MAX - 1));
    call.lower_into(&bounds.expr().clamp(crate::Expr::index(-2) + i32::MIN, most).cast(DType::I32), &narrow)?;
    Ok((Place::of(&narrow), 2 * bounds.shape()[bounds.rank() - 1]))
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        if self.is_grad { "attention_grad" } else { "attention" }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let Checked { batch, extents: [heads, kv_heads, queries, keys, width], bounds, bias } =
            self.check(inputs)?;
        let (q, dst) = (inputs[0], call.dst);
        call.expect_dst(q.dtype(), q.shape())?;
        let names = ["q", "k", "v"].into_iter().chain(std::iter::repeat("an input"));
        names.zip(inputs).try_for_each(|(name, input)| call.reads(name, input))?;
        let further = match self.is_grad {
            true => call.further.iter().map(|&output| output.clone()).collect(),
            false => vec![call.further(0, self.further_results(inputs).remove(0))?],
        };
        let outputs: Vec<_> = [dst].into_iter().chain(&further).collect();
        if q.is_empty() || inputs[1].is_empty() {
            let empty = |output: &Array| {
                if self.is_grad || output.rank() == q.rank() { 0.0 } else { f64::NEG_INFINITY }
            };
            return outputs
                .iter()
                .try_for_each(|output| call.lower_into(&super::copy::Fill(empty(output).into()), output));
        }

        let (mut places, mut read) = (Vec::new(), Vec::new());
        for (position, &input) in inputs.iter().enumerate().take(if self.is_grad { 6 } else { 3 }) {
            let is_lse = position == 4;
            let fits = if is_lse { input.is_packed() } else { heads_of(input).is_some() };
            let input = if fits { input.clone() } else { call.pack(input)? };
            places.push(Place::of(&input));
            read.extend((!is_lse).then(|| heads_of(&input)).flatten());
        }
        let bounds = bounds.map(|bounds| place_bounds(call, &bounds)).transpose()?;
        places.extend(bounds.map(|(place, _)| place));
        let bias = match bias {
            Some(bias) => {
                let merged = with_one_batch_axis(&bias, batch.len());
                let merged = merged.map_or_else(|| repeat_over_batch(call, &bias), Ok)?;
                places.push(Place::of(&merged));
                Some(Bias { dtype: stored(bias.dtype()), strides: strides_of(&merged) })
            }
            None => None,
        };
        if self.has_bounds {
            call.lowered.data_error = "a range of keys in `bounds` reaches outside them";
        }
        let is_heads = |output: &Array| output.rank() == q.rank();
        let takes =
            |output: &Array| if is_heads(output) { heads_of(output).is_some() } else { output.is_packed() };
        call.write_through(&outputs, takes, |call, outputs| {
            let written: Vec<_> =
                outputs.iter().filter(|output| is_heads(output)).filter_map(heads_of).collect();
            let grad = self.is_grad.then(|| task::AttentionGrad {
                dy: read[4],
                dq: written[0],
                dk: written[1],
                dv: written[2],
            });
            let op = task::Attention {
                dtype: q.dtype(),
                batch: batch.iter().product(),
                heads,
                kv_heads,
                queries,
                keys,
                width,
                q: read[0],
                k: read[1],
                v: read[2],
                y: if self.is_grad { read[3] } else { written[0] },
                grad,
                bounds: bounds.map(|(_, stride)| stride),
                causal: self.causal,
                window: self.window.filter(|&window| window < keys),
                bias,
            };
            let scale = self.scale.map_or((width as f64).sqrt().recip(), Scalar::real);
            let outputs: Vec<_> = outputs.iter().map(Place::of).collect();
            call.step(Op::Attention(Arc::new(op)), &outputs, &places, [Literal::Bits(scale.to_bits())]);
            Ok(())
        })
    }

    fn further_results(&self, inputs: &[&Array]) -> Vec<(DType, Dims)> {
        let (q, mut shape) = (inputs[0], inputs[0].layout.shape.clone());
        shape.pop();
        (!self.is_grad).then_some((Kind::of(q.dtype()).dtype(), shape)).into_iter().collect()
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        let refused = match (self.is_grad, node.wanted[3..].contains(&true), &node.gradients[1]) {
            (true, ..) => Some("it"),
            (_, true, _) => Some("`bias`"),
            (.., Some(_)) => Some("the log-sum-exp"),
            _ => None,
        };
        if let Some(what) = refused {
            return Err(no_rule(what));
        }
        let forward = Attention::new(self.clone(), &node.inputs.iter().collect::<Vec<_>>());
        let (dq, dk, dv) = attention_grad(node.dy(), forward, &node.outputs[0], &node.outputs[1]).run()?;
        Ok(vec![Some(dq), Some(dk), Some(dv)])
    }

    fn strides(&self) -> Strides {
        Strides::All
    }
}

/// A bias whose batch axes do not merge, as a copy in which they do. What it repeats within a batch is not copied.
fn repeat_over_batch(call: &mut Call<'_>, bias: &Array) -> Result<Array> {
    let (batch, mut distinct) = (bias.rank() - 3, bias.clone());
    for axis in (batch..bias.rank()).filter(|&axis| bias.strides()[axis] == 0) {
        distinct = distinct.slice(axis as isize, ..1)?;
    }
    let copy = call.pack(&distinct)?.broadcast(bias.shape())?;
    Ok(with_one_batch_axis(&copy, batch).expect("the batch axes of a packed array merge"))
}
