use wootz_backend::DType;
use wootz_backend::task::{Attention, AttentionGrad, Bias, Heads};

use super::{offset, plan};
use crate::kernel::{BadData, Input};
use crate::simd::Arch;
use crate::testing::floats::{FLOATS, assert_close, decode, encode, rounded, tolerance};
use crate::testing::{Bytes, MANY, ONE, Rng, launch};
use crate::threads::Threads;

const SCALE: f64 = 0.3;

/// The tokens of each sequence lie outermost, as they come from a projection.
fn dense(
    dtype: DType,
    [batch, kv_heads, group]: [usize; 3],
    [queries, keys]: [usize; 2],
    width: usize,
) -> Attention {
    let lies = |heads: usize, tokens: usize| Heads {
        batch: tokens * heads * width,
        head: width,
        token: heads * width,
    };
    let (heads, q, k) = (kv_heads * group, lies(kv_heads * group, queries), lies(kv_heads, keys));
    Attention {
        dtype,
        batch,
        heads,
        kv_heads,
        queries,
        keys,
        width,
        q,
        k,
        v: k,
        y: q,
        grad: None,
        bounds: None,
        causal: false,
        window: None,
        bias: None,
    }
}

#[derive(Clone)]
struct Case {
    op: Attention,
    /// q, k, v and dy.
    arrays: [Vec<f64>; 4],
    bounds: Vec<i32>,
    bias: Vec<f64>,
}

impl Case {
    fn new(rng: &mut Rng, op: Attention) -> Self {
        let mut noise = |len: usize| {
            rounded(op.dtype, &(0..len).map(|_| rng.below(2001) as f64 / 1000.0 - 1.0).collect::<Vec<_>>())
        };
        let arrays = [op.q, op.k, op.v, op.q].map(|lies| noise(op.batch * lies.batch));
        Self { op, arrays, bounds: Vec::new(), bias: Vec::new() }
    }

    fn random(rng: &mut Rng) -> Self {
        let lengths = [rng.pick(&[1, 1, 2, 7, 25, 110]), rng.pick(&[1, 9, 70, 300, 1100])];
        let counts = [1 + rng.below(2), 1 + rng.below(2), rng.pick(&[1, 1, 3])];
        let width =
            if lengths[0] * lengths[1] > 3000 { rng.pick(&[3, 8]) } else { rng.pick(&[1, 17, 64, 80, 256]) };
        let (dtype, [queries, keys]) = (rng.pick(&FLOATS), lengths);
        let mut case = Self::new(rng, dense(dtype, counts, lengths, width));
        case.op.causal = rng.below(3) == 0;
        case.op.window = (case.op.causal && keys > 1 && rng.below(2) == 0).then(|| 1 + rng.below(keys - 1));
        if rng.below(2) == 0 {
            case.op.bounds = Some(rng.pick(&[0, 2 * queries]));
            for _ in 0..case.op.batch {
                let mut range = [0; 2];
                let mut next = |query| {
                    if query == 0 || rng.below(9) == 0 {
                        range = [rng.below(keys / 2 + 1), rng.below(keys + 1)].map(|key| key as i32);
                    }
                    range
                };
                let ranges: Vec<_> = (0..queries).map(&mut next).collect();
                case.bounds.extend((0..2).flat_map(|side| ranges.iter().map(move |range| range[side])));
            }
        }
        if rng.below(3) == 0 {
            let strides =
                rng.pick(&[[0, queries * keys, keys, 1], [keys, 0, 0, 1], [0, 0, 1, queries], [0, 1, 1, 0]]);
            let (dtype, choices) =
                rng.pick(&[(DType::U8, [0.0, 1.0, 1.0]), (dtype, [f64::NEG_INFINITY, 0.5, -2.0])]);
            case.op.bias = Some(Bias { dtype, strides });
            case.bias = (0..6 * queries * keys).map(|_| rng.pick(&choices)).collect();
        }
        case
    }

    /// The keys that a query sees, each with its bias.
    fn visible(&self, [sequence, head, query]: [usize; 3]) -> impl Iterator<Item = (usize, f64)> {
        let bounds = self
            .op
            .bounds
            .map(|stride| [0, self.op.queries].map(|side| self.bounds[sequence * stride + side + query]));
        let bias = move |key: usize| {
            self.op.bias.map_or(0.0, |Bias { dtype, strides }| {
                let stored = self.bias
                    [sequence * strides[0] + head * strides[1] + query * strides[2] + key * strides[3]];
                if dtype == DType::U8 { stored.ln() } else { stored }
            })
        };
        self.op
            .visible(query, bounds)
            .unwrap()
            .map(move |key| (key, bias(key)))
            .filter(|(_, bias)| bias.is_finite())
    }

    fn queries(&self) -> impl Iterator<Item = [usize; 3]> + use<> {
        let extents = [self.op.batch, self.op.heads, self.op.queries];
        (0..extents.iter().product()).map(move |index| crate::threads::coordinates(index, extents))
    }

    fn key(&self, [sequence, head, _]: [usize; 3], key: usize) -> usize {
        offset(self.op.k, [sequence, head / (self.op.heads / self.op.kv_heads), key])
    }

    /// y, lse, dq, dk and dv.
    fn reference(&self) -> [Vec<f64>; 5] {
        let ([q, k, v, dy], width) = (&self.arrays, self.op.width);
        let [mut y, mut lse, mut dq, mut dk, mut dv] =
            [q.len(), 0, q.len(), k.len(), k.len()].map(|len| vec![0.0; len]);
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).take(width).map(|(a, b)| a * b).sum::<f64>();
        let add = |to: &mut [f64], by: f64, from: &[f64]| {
            to.iter_mut().zip(from).take(width).for_each(|(to, from)| *to += by * from)
        };
        for at in self.queries() {
            let row = offset(self.op.q, at);
            let score =
                |(key, bias)| (self.key(at, key), SCALE * dot(&q[row..], &k[self.key(at, key)..]) + bias);
            let scores: Vec<(usize, f64)> = self.visible(at).map(score).collect();
            let peak = scores.iter().map(|&(_, score)| score).fold(f64::MIN, f64::max);
            let total = peak + scores.iter().map(|(_, score)| (score - peak).exp()).sum::<f64>().ln();
            scores.iter().for_each(|&(key, score)| add(&mut y[row..], (score - total).exp(), &v[key..]));
            let mean = dot(&y[row..], &dy[row..]);
            for &(key, score) in &scores {
                let slope = SCALE * (score - total).exp() * (dot(&dy[row..], &v[key..]) - mean);
                add(&mut dq[row..], slope, &k[key..]);
                add(&mut dk[key..], slope, &q[row..]);
                add(&mut dv[key..], (score - total).exp(), &dy[row..]);
            }
            lse.push(total);
        }
        [y, lse, dq, dk, dv]
    }

    /// The same, from the kernels.
    fn run(&self, arch: Arch, threads: Threads) -> Result<[Vec<f64>; 5], BadData> {
        let (op, scale) = (&self.op, [SCALE.to_bits()]);
        let wide = if op.dtype == DType::F64 { DType::F64 } else { DType::F32 };
        let [q, k, v, dy] = self.arrays.each_ref().map(|values| encode(op.dtype, values));
        let bounds =
            op.bounds.map(|_| Bytes::pack(4, &self.bounds.iter().map(|&key| key as u64).collect::<Vec<_>>()));
        let bias = op.bias.map(|bias| encode(bias.dtype, &self.bias));
        let mut inputs: Vec<_> =
            [&q, &k, &v].into_iter().chain(&bounds).chain(&bias).map(|bytes| Input::Apart(bytes)).collect();
        let outputs = [q.len(), op.batch * op.heads * op.queries * wide.size()].map(Bytes::junk);
        let [y, lse] = launch(&*plan(arch, threads, op), outputs, &inputs, &scale)?;

        let op =
            &Attention { grad: Some(AttentionGrad { dy: op.q, dq: op.q, dk: op.k, dv: op.k }), ..op.clone() };
        inputs.splice(3..3, [&y, &lse, &dy].map(|bytes| Input::Apart(bytes)));
        let [dq, dk, dv] =
            launch(&*plan(arch, threads, op), [q.len(), k.len(), k.len()].map(Bytes::junk), &inputs, &scale)?;
        Ok([
            decode(op.dtype, &y),
            decode(wide, &lse),
            decode(op.dtype, &dq),
            decode(op.dtype, &dk),
            decode(op.dtype, &dv),
        ])
    }

    fn check(&self, arch: Arch, got: &[Vec<f64>; 5], slack: f64) {
        for (output, (got, want)) in got.iter().zip(self.reference()).enumerate() {
            let floor = want.iter().filter(|x| x.is_finite()).fold(1.0, |most, x| x.abs().max(most));
            assert_close(got, &want, slack * tolerance(self.op.dtype), floor, &(output, &self.op, arch));
        }
    }
}

#[test]
fn equals_the_reference_with_the_same_bits_for_any_threads_and_any_padding() {
    let rng = &mut Rng(1);
    for _ in 0..150 {
        let (case, arch) = (Case::random(rng), rng.pick(&Arch::all()));
        let got = case.run(arch, ONE).unwrap();
        case.check(arch, &got, 2.0);

        let mut padded = Case {
            arrays: case.arrays.each_ref().map(|values| vec![f64::NAN; values.len()]),
            ..case.clone()
        };
        for (at, (key, _)) in case.queries().flat_map(|at| case.visible(at).map(move |key| (at, key))) {
            let (query, key) = (offset(case.op.q, at), case.key(at, key));
            for (array, start) in [query, key, key, query].into_iter().enumerate() {
                padded.arrays[array][start..][..case.op.width]
                    .copy_from_slice(&case.arrays[array][start..][..case.op.width]);
            }
        }
        for (got, again) in got.iter().zip(padded.run(arch, MANY).unwrap()) {
            assert_close(&again, got, 0.0, 0.0, &(&case.op, arch));
        }
    }
}

#[test]
fn a_nan_stays_with_the_pairs_that_see_it() {
    let rng = &mut Rng(2);
    for (array, arch) in (0..4).flat_map(|array| Arch::all().into_iter().map(move |arch| (array, arch))) {
        let mut case = Case::new(
            rng,
            Attention { causal: true, window: Some(9), ..dense(DType::F32, [1; 3], [60; 2], 5) },
        );
        case.arrays[array][30 * 5 + 2] = f64::NAN;
        case.check(arch, &case.run(arch, MANY).unwrap(), 2.0);
    }
}

#[test]
fn large_scores_do_not_overflow() {
    let (rng, arch) = (&mut Rng(3), Arch::best());
    for lengths in [[1, 2000], [500, 300]] {
        let mut case = Case::new(rng, dense(DType::F64, [1; 3], lengths, 4));
        case.arrays[0].iter_mut().for_each(|q| *q *= 4096.0);
        case.check(arch, &case.run(arch, MANY).unwrap(), 1e3);
    }
}

#[test]
fn bounds_outside_the_keys_are_bad_data() {
    for (bounds, is_valid) in [([0, 9], true), ([99, -1], true), ([-1, 3], false), ([2, 10], false)] {
        let op = Attention { bounds: Some(0), ..dense(DType::F32, [1; 3], [1, 9], 4) };
        let case = Case { bounds: bounds.to_vec(), ..Case::new(&mut Rng(4), op) };
        assert_eq!(case.run(Arch::best(), ONE).is_ok(), is_valid);
    }
}
