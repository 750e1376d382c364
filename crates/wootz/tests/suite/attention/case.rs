//! A call of attention and its gradient as plain data, and checking it on each device.

use std::ops::Range;
use std::thread;

use wootz::DType::{self, BF16, Bool, F16, F32, F64};
use wootz::{Array, Device, DeviceKind, Operation, Result, op};

use crate::harness::random::Random;
use crate::harness::{Values, data, devices, on_each_able};
use crate::reference::attention::{self as reference, Inputs, Results, Sum};

/// How q, k, v and dy lie in memory.
#[derive(Clone, Copy, Debug)]
pub enum View {
    Packed,
    /// One third of `[batch, tokens, 3, heads, width + spare]`, from element `spare` of each head. The rest is NaN.
    Interleaved {
        spare: usize,
    },
    /// Packed, with one k and v for the whole batch.
    SharedKeys,
}

/// The tokens of one array (q, k, v or dy: 0 to 3) in every head, and what all their elements hold.
pub type Planted = (usize, Range<usize>, f64);

#[derive(Clone, Debug)]
pub struct Case {
    pub dtype: DType,
    pub batch: usize,
    pub heads: [usize; 2],
    pub tokens: [usize; 2],
    pub width: usize,
    /// The start and end for each query: of one sequence, which all share, or of each.
    pub bounds: Option<Vec<[i32; 2]>>,
    pub causal: bool,
    pub window: Option<usize>,
    pub scale: Option<f32>,
    /// Its type, its shape with all four axes, and its values.
    pub bias: Option<(DType, [usize; 4], Values)>,
    pub view: View,
    /// The spread of q and k.
    pub spread: f64,
    pub planted: Vec<Planted>,
}

/// y, lse, dq, dk and dv.
pub type Outputs = [Array; 5];

pub type Masks = [Option<Array>; 2];

impl Case {
    /// One head of one sequence, with no options. `tokens` counts the queries and the keys.
    pub fn new(dtype: DType, tokens: [usize; 2], width: usize) -> Self {
        Self {
            dtype,
            batch: 1,
            heads: [1, 1],
            tokens,
            width,
            bounds: None,
            causal: false,
            window: None,
            scale: None,
            bias: None,
            view: View::Packed,
            spread: 1.0,
            planted: Vec::new(),
        }
    }

    /// Documents of these lengths, end to end. A negative length is that much padding.
    pub fn packed(dtype: DType, lengths: &[i32], width: usize) -> Self {
        let mut bounds = Vec::new();
        for &length in lengths {
            let start = bounds.len() as i32;
            bounds.extend(vec![[start, start + length]; length.unsigned_abs() as usize]);
        }
        Self { bounds: Some(bounds.clone()), ..Self::new(dtype, [bounds.len(); 2], width) }
    }

    fn shape(&self, array: usize) -> [usize; 4] {
        let side = usize::from(array == 1 || array == 2);
        [self.batch, self.heads[side], self.tokens[side], self.width]
    }

    fn draw(&self, array: usize) -> Vec<u64> {
        let [batch, heads, tokens, width] = self.shape(array);
        let copies = if matches!((self.view, array), (View::SharedKeys, 1 | 2)) { batch } else { 1 };
        let values = Values::Around(0.0, if array < 2 { self.spread } else { 1.0 });
        let mut bits =
            values.draw(self.dtype, batch / copies * heads * tokens * width, &mut Random::new(array as u64));
        for (_, range, value) in self.planted.iter().filter(|planted| planted.0 == array) {
            for head in bits.chunks_mut(tokens * width) {
                head[range.start * width..range.end * width].fill(data::encode(self.dtype, *value));
            }
        }
        bits.repeat(copies)
    }

    fn draw_bias(&self) -> Option<Vec<u64>> {
        let (dtype, shape, values) = self.bias.as_ref()?;
        Some(values.draw(
            if *dtype == Bool { DType::U8 } else { *dtype },
            shape.iter().product(),
            &mut Random::new(4),
        ))
    }

    /// The reference's results, with `round` as in [`Inputs`].
    pub fn expected(&self, round: &dyn Fn(f64) -> f64) -> Results {
        let reals =
            |array| Vec::from_iter(self.draw(array).into_iter().map(|bits| data::real(self.dtype, bits)));
        let ([q, k, v, dy], bias) = ([0, 1, 2, 3].map(reals), self.draw_bias());
        let ([heads, kv_heads], [queries, keys], width) = (self.heads, self.tokens, self.width);
        let scale = self.scale.map_or((width as f64).sqrt().recip(), f64::from);
        reference::of(&Inputs { q: &q, k: &k, v: &v, dy: &dy, width, scale, round }, |index| {
            let (batch, head, query) = (index / queries / heads, index / queries % heads, index % queries);
            let [start, end] = match &self.bounds {
                Some(bounds) => bounds[(batch * queries + query) % bounds.len()],
                None => [0, keys as i32],
            };
            let position = (query + keys) as i64 - queries as i64;
            let window = 0..self.window.map_or(i64::MAX, |window| window as i64);
            let in_range =
                (start..end).filter(|&key| !self.causal || window.contains(&(position - i64::from(key))));
            let with_bias = |key: usize| {
                let Some(((dtype, shape, _), bias)) = self.bias.as_ref().zip(bias.as_ref()) else {
                    return Some(0.0);
                };
                let place = [batch, head, query, key].into_iter().zip(shape);
                let bits = bias[place.fold(0, |at, (index, extent)| at * extent + index % extent)];
                if *dtype == Bool { (bits != 0).then_some(0.0) } else { Some(data::real(*dtype, bits)) }
            };
            let first_key = (batch * kv_heads + head / (heads / kv_heads)) * keys;
            in_range.filter_map(|key| Some((first_key + key as usize, with_bias(key as usize)?))).collect()
        })
    }

    /// q, k, v and dy.
    pub fn arrays(&self, device: &Device) -> Result<[Array; 4]> {
        let array = |index| {
            let shape @ [batch, heads, tokens, width] = self.shape(index);
            let packed = upload(device, self.dtype, &shape, &self.draw(index))?;
            match (self.view, index) {
                (View::Interleaved { spare }, _) => {
                    let all = Array::full(
                        device,
                        self.dtype,
                        &[batch, tokens, 3 * heads, width + spare],
                        f32::NAN,
                    )?;
                    let view = all.slice(2, heads..2 * heads)?.slice(3, spare..)?.permute(&[0, 2, 1, 3])?;
                    view.assign(&packed).map(|()| view)
                }
                (View::SharedKeys, 1 | 2) => packed.slice(0, ..1)?.broadcast(&shape),
                _ => Ok(packed),
            }
        };
        Ok([array(0)?, array(1)?, array(2)?, array(3)?])
    }

    /// The bounds and the bias.
    pub fn masks(&self, device: &Device) -> Result<Masks> {
        let queries = self.tokens[0];
        let bounds = self.bounds.as_ref().map(|bounds| {
            let sides = bounds
                .chunks(queries)
                .flat_map(|own| (0..2).flat_map(move |side| own.iter().map(move |range| range[side])));
            let shape = [self.batch, 2, queries];
            Array::from_slice(device, &shape[usize::from(bounds.len() == queries)..], &Vec::from_iter(sides))
        });
        let bias = self
            .bias
            .as_ref()
            .zip(self.draw_bias())
            .map(|((dtype, shape, _), bits)| upload(device, *dtype, shape, &bits));
        Ok([bounds.transpose()?, bias.transpose()?])
    }

    pub fn operation<'a>(&self, [q, k, v]: [&'a Array; 3], [bounds, bias]: &'a Masks) -> op::Attention<'a> {
        let op = op::attention(q, k, v).causal(self.causal);
        let op = bounds.iter().fold(op, op::Attention::bounds);
        let op = bias.iter().fold(op, op::Attention::bias);
        let op = self.window.into_iter().fold(op, op::Attention::window);
        self.scale.into_iter().fold(op, op::Attention::scale)
    }

    pub fn run(&self, [q, k, v, dy]: &[Array; 4]) -> Result<Outputs> {
        let masks = self.masks(q.device())?;
        let op = self.operation([q, k, v], &masks);
        let (y, lse) = op.run_with_lse()?;
        let (dq, dk, dv) = op::attention_grad(dy, op, &y, &lse).run()?;
        Ok([y, lse, dq, dk, dv])
    }

    /// As [`Self::run`], but traced, and by the gradient rule.
    fn differentiate(&self, [q, k, v, dy]: &[Array; 4]) -> Result<Outputs> {
        let (masks, at) = (self.masks(q.device())?, [q, k, v].map(Array::clone));
        let (y, [dq, dk, dv]) = wootz::vjp(&at, dy, |at| self.operation(at.each_ref(), &masks).run())?;
        Ok([y, self.operation([q, k, v], &masks).run_with_lse()?.1, dq, dk, dv])
    }

    pub fn compare(&self, outputs: &Outputs, expected: &Results) -> Result<()> {
        let accumulated = if self.dtype == F64 { f64::EPSILON } else { f32::EPSILON.into() };
        let (stored, tiny) = match self.dtype {
            F16 => (0.5f64.powi(11), 2e-5),
            BF16 => (0.5f64.powi(8), 1e-30),
            _ => (0.0, 1e-30),
        };
        let longest = self.tokens[1].max(self.tokens[0] * self.heads[0] / self.heads[1]) as f64;
        let computed = accumulated * (32.0 + longest.sqrt() + 8.0 * expected.largest_score);
        let [y, lse, dq, dk, dv] = outputs;
        let fail = |name: &str, at: usize, found: f64, expected: f64| {
            let case: String =
                format!("{:?}", Self { bounds: None, ..self.clone() }).chars().take(600).collect();
            let bounds = self.bounds.as_ref().map_or("no bounds", |_| "bounds");
            panic!("{name}[{at}] is {found}, expected {expected}, on {} with {bounds}: {case}", y.device())
        };
        for (at, (found, &lse)) in reals(lse)?.into_iter().zip(&expected.lse).enumerate() {
            if !(found == lse || (found - lse).abs() <= 4.0 * computed || found.is_nan() && lse.is_nan()) {
                fail("lse", at, found, lse);
            }
        }
        for (index, (array, (name, sums))) in [y, dq, dk, dv].into_iter().zip(expected.sums()).enumerate() {
            assert_eq!(
                (array.dtype(), array.shape()),
                (self.dtype, &self.shape(index.saturating_sub(1))[..])
            );
            let is_right = |found: f64, sum: &Sum| match sum.value {
                value if name == "y" && value.is_infinite() => found == value,
                value if !value.is_finite() => !found.is_finite(),
                _ if sum.size() == 0.0 && expected.largest_score < 100.0 => found == 0.0,
                value => {
                    (found - value).abs()
                        <= (4.0 * stored + computed) * (sum.size() + value.abs() / 2.0) + tiny
                }
            };
            for (at, (found, sum)) in reals(array)?.into_iter().zip(sums).enumerate() {
                if !is_right(found, sum) {
                    fail(name, at, found, sum.value);
                }
            }
        }
        Ok(())
    }

    /// A software adapter takes seconds to compile a kernel, and each type, width, group, bias and alignment has its
    /// own. So it gets the options in `f32` and on narrow heads, and the other types and a few widths without them.
    fn suits_a_software_adapter(&self) -> bool {
        let group = self.heads[0] / self.heads[1];
        let is_plain = group == 1 && self.bias.is_none() && matches!(self.view, View::Packed);
        if is_plain {
            [3, 8, 80].contains(&self.width)
        } else {
            (self.dtype, self.width, group) == (F32, 8, 2)
        }
    }

    fn check_where(&self, applies: impl Fn(&Device) -> bool) {
        let expected = self.expected(&|exact| exact);
        on_each_able(&[self.dtype], 0, |device| {
            if !applies(device) {
                return Ok(());
            }
            let arrays = self.arrays(device)?;
            self.compare(&self.run(&arrays)?, &expected)?;
            self.compare(&self.differentiate(&arrays)?, &expected)
        });
    }
}

fn upload(device: &Device, dtype: DType, shape: &[usize], bits: &[u64]) -> Result<Array> {
    let bytes = bits.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size()));
    Array::from_bytes(device, dtype, shape, &Vec::from_iter(bytes))
}

pub fn reals(array: &Array) -> Result<Vec<f64>> {
    let bits = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    Ok(array
        .to_bytes()?
        .chunks(array.dtype().size())
        .map(|bytes| data::real(array.dtype(), bits(bytes)))
        .collect())
}

/// Holds y, lse and the three gradients against the reference, from direct calls and from the gradient rule.
pub fn check(cases: impl IntoIterator<Item = Case>) {
    let cases = Vec::from_iter(cases);
    let skipped = cases.iter().filter(|case| !case.suits_a_software_adapter()).count();
    for device in devices::all().iter().filter(|device| skipped > 0 && is_software_adapter(device)) {
        devices::say(format!(
            "SKIPPED {skipped} of {} cases of {} on {device}, for time",
            cases.len(),
            test_name()
        ));
    }
    check_side_by_side(cases, |case, device| case.suits_a_software_adapter() || !is_software_adapter(device));
}

fn test_name() -> String {
    thread::current().name().unwrap_or("attention").to_owned()
}

/// Compiling their kernels takes most of the time, so each case has a thread.
fn check_side_by_side(cases: impl IntoIterator<Item = Case>, applies: fn(&Case, &Device) -> bool) {
    thread::scope(|scope| {
        for case in cases {
            let named = thread::Builder::new().name(test_name());
            named
                .spawn_scoped(scope, move || case.check_where(|device| applies(&case, device)))
                .expect("a thread starts");
        }
    });
}

fn is_software_adapter(device: &Device) -> bool {
    device.name().contains("llvmpipe")
}

/// Whether it is a real GPU. The others take too long over large cases.
pub fn is_card(device: &Device) -> bool {
    device.kind() != DeviceKind::Cpu && !is_software_adapter(device)
}

/// As [`check`], on real GPUs alone.
pub fn check_on_cards(cases: impl IntoIterator<Item = Case>) {
    if !devices::all().iter().any(is_card) {
        return devices::say("SKIPPED large cases of attention: there is no GPU".into());
    }
    check_side_by_side(cases, |_, device| is_card(device));
}
