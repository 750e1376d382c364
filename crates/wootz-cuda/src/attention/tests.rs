//! Each engine against the `f64` kernel, which the common suite holds against a plain reference.

use wootz_backend::DType::{self, BF16, F16, F32, F64, U8};
use wootz_backend::task::{Attention, AttentionGrad, Bias, Heads, Op};

use super::tiling::Tiling;
use super::{plan, plan_tiled};
use crate::headers::accumulator_size;
use crate::runtime::offline::{H100, T4, compile};
use crate::runtime::on_card::{self, Trial, bytes, value};
use crate::runtime::{Builder, Card, Gpu};

/// The least shared memory of any card with `mma.sync`.
const A10: Card = Card {
    major: 8,
    minor: 6,
    multiprocessors: 72,
    shared_bytes: 99 << 10,
    l2_bytes: 6 << 20,
    largest_cluster: 1,
};

/// With the arrays laid out as `batch × tokens × heads × width`.
pub(super) fn task(
    dtype: DType,
    [batch, heads, kv_heads]: [usize; 3],
    [queries, keys]: [usize; 2],
    width: usize,
) -> Attention {
    let strides = |heads, tokens| Heads { batch: tokens * heads * width, head: width, token: heads * width };
    let (q, k) = (strides(heads, queries), strides(kv_heads, keys));
    let (grad, bounds, causal, window, bias) = (None, Some(0), false, None, None);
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
        grad,
        bounds,
        causal,
        window,
        bias,
    }
}

pub(super) fn gradient(op: &Attention) -> Attention {
    Attention { grad: Some(AttentionGrad { dy: op.q, dq: op.q, dk: op.k, dv: op.v }), ..op.clone() }
}

#[test]
fn each_strategy_compiles() {
    let kernels = |card, op: Attention, align| {
        compile(&card, &Op::Attention(op.into()), align).kernels.join(" ").replace("attention_", "")
    };
    let packed = task(BF16, [1, 16, 16], [1 << 20; 2], 32);
    assert_eq!(kernels(H100, packed.clone(), 16), "hulls order hopper tiled");
    assert_eq!(
        kernels(H100, gradient(&packed), 16),
        "records hulls order hopper tiled fill hulls order hopper tiled"
    );
    let mask = Some(Bias { dtype: U8, strides: [0, 0, 0, 1] });
    assert_eq!(kernels(H100, Attention { bias: mask, ..packed }, 2), "hulls order tiled");
    assert_eq!(kernels(A10, task(F16, [1, 32, 8], [1, 4096], 16), 16), "tiled merge");
    assert_eq!(kernels(T4, task(F64, [2, 2, 1], [70, 70], 3), 8), "tiled");
}

#[test]
fn scratch_memory_is_linear_in_the_tokens() {
    let per_token = |tokens: usize, pass: fn(&Attention) -> Attention| {
        let op = Op::Attention(pass(&task(BF16, [1, 16, 16], [tokens; 2], 32)).into());
        compile(&H100, &op, 16).scratch_bytes as f64 / tokens as f64
    };
    for (pass, most) in [(Attention::clone as fn(&_) -> _, 20.0), (gradient, 300.0)] {
        let [few, many] = [1 << 16, 1 << 20].map(|tokens| per_token(tokens, pass));
        assert!(many <= few && few < most, "{few} and {many} bytes for each token");
    }
}

#[test]
fn every_width_fits_in_shared_memory() {
    for (card, dtype) in
        [H100, A10, T4].into_iter().flat_map(|card| [F16, F32, F64].map(|dtype| (card.clone(), dtype)))
    {
        for (width, queries) in (1..=Attention::MAX_WIDTH).flat_map(|width| [(width, 1), (width, 1 << 16)]) {
            let op = task(dtype, [1, 64, 1], [queries, 1 << 16], width);
            for &pass in [super::Pass::all(&op), super::Pass::all(&gradient(&op))].concat().iter() {
                let tiling = Tiling::choose(&op, pass, &card, true);
                let least = if dtype == F16 && card.major >= 8 { 16 } else { 4 };
                let fits = tiling.shared_bytes(&op, pass) <= card.shared_bytes;
                assert!(fits && tiling.rows.min(tiling.columns) >= least, "{op:?}: {tiling:?}");
            }
        }
    }
}

/// Multiples of 1/32 from -2 to 2, which every type holds.
fn noise(count: usize, seed: usize) -> Vec<f64> {
    let mixed = |i: usize| (i + (seed << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (0..count)
        .map(mixed)
        .map(|n| ((n ^ n >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 57) as f64 / 32.0 - 2.0)
        .collect()
}

/// The documents of the queries, which are the last of the keys. The second is padding.
const EDGES: [usize; 8] = [0, 37, 50, 51, 243, 320, 333, usize::MAX];

/// y, dq, dk and dv. With `poisoned`, the padding and the document from 243 hold NaNs and infinities.
fn results(
    gpu: &'static Gpu,
    card: &Card,
    op: &Attention,
    poisoned: bool,
    write: impl Fn(&Attention, &mut Builder<'_>),
) -> [Vec<f64>; 4] {
    let array = |strides: Heads, tokens: usize, seed| {
        let mut values = noise(op.batch * strides.batch, seed);
        for (at, value) in values.iter_mut().enumerate().filter(|_| poisoned) {
            if matches!(at % strides.batch / strides.token + op.keys - tokens, 37..50 | 243..320) {
                *value = [f64::NAN, f64::INFINITY, 1.0][at % 3];
            }
        }
        bytes(op.dtype, &values)
    };
    let (q, dy) = (array(op.q, op.queries, 1), array(op.q, op.queries, 2));
    let (k, v) = (array(op.k, op.keys, 3), array(op.v, op.keys, 4));
    let document = |query: usize| EDGES.partition_point(|&edge| edge <= query + op.keys - op.queries);
    let edge = |side: usize| {
        (0..op.queries)
            .map(document)
            .map(move |next| if next == 2 { 0 } else { EDGES[next + side - 1].min(op.keys) as i32 })
    };
    let bounds = op.bounds.map(|_| edge(0).chain(edge(1)).flat_map(i32::to_le_bytes).collect());
    let bias = op.bias.map(|bias| match noise(op.heads * op.queries * op.keys, 5) {
        values if bias.dtype == U8 => values.iter().map(|&value| u8::from(value > -1.0)).collect(),
        values => bytes(op.dtype, &values),
    });

    let run = |op: &Attention, outputs, arrays: &[&Vec<u8>]| {
        let contents = &Vec::from_iter(arrays.iter().copied().chain(&bounds).chain(&bias).cloned());
        let trial =
            Trial { contents, outputs, scalars: &[(op.width as f64).powf(-0.5).to_bits()], offset: 0 };
        let write = |b: &mut Builder<'_>| {
            write(op, b);
            Ok(())
        };
        trial.run(gpu, card, write).unwrap_or_else(|fault| panic!("{op:?}: {fault}"))
    };
    let lse = vec![0xff; op.batch * op.heads * op.queries * accumulator_size(op.dtype)];
    let forward = run(op, 2, &[&q, &lse, &q, &k, &v]);
    let gradients = run(&gradient(op), 3, &[&q, &k, &v, &q, &k, &v, &forward[0], &forward[1], &dy]);
    let values =
        |bytes: &Vec<u8>| bytes.chunks(op.dtype.size()).map(|bytes| value(op.dtype, bytes)).collect();
    [&forward[0], &gradients[0], &gradients[1], &gradients[2]].map(values)
}

fn check(
    gpu: &'static Gpu,
    card: &Card,
    op: &Attention,
    write: impl Fn(&Attention, &mut Builder<'_>) + Copy,
) {
    let bias = op.bias.map(|bias| Bias { dtype: if bias.dtype == U8 { U8 } else { F64 }, ..bias });
    let expected = results(gpu, &gpu.card, &Attention { dtype: F64, bias, ..op.clone() }, false, |op, b| {
        // The least tiles are the quickest to compile.
        plan_tiled(op, b, |pass, _| Tiling { ordered: pass.rows_are_keys(), ..Tiling::LEAST });
    });
    let found = results(gpu, card, op, false, write);
    let tolerance = [(BF16, 1e-2), (F16, 1.5e-3), (F32, 3e-6)]
        .into_iter()
        .find(|pair| pair.0 == op.dtype)
        .map_or(1e-14, |pair| pair.1);
    for ((name, found), expected) in ["y", "dq", "dk", "dv"].iter().zip(&found).zip(&expected) {
        let largest = expected.iter().fold(0.0, |most, value| value.abs().max(most));
        let wrong =
            found.iter().zip(expected).position(|(a, b)| a.is_nan() || (a - b).abs() > tolerance * largest);
        assert_eq!(wrong.map(|at| (at, found[at], expected[at])), None, "{name} of {op:?}");
    }
    if op.bounds.is_none() {
        return;
    }
    let poisoned = results(gpu, card, op, true, write);
    for (array, (poisoned, clean)) in poisoned.iter().zip(&found).enumerate() {
        let (strides, tokens) = if array < 2 { (op.q, op.queries) } else { (op.k, op.keys) };
        let is_spared =
            |at: usize| !(243..320).contains(&(at % strides.batch / strides.token + op.keys - tokens));
        let changed = (0..clean.len()).find(|&at| is_spared(at) && poisoned[at] != clean[at]);
        assert_eq!(
            changed.map(|at| (at, poisoned[at], clean[at])),
            None,
            "array {array} of {op:?}, poisoned"
        );
    }
}

/// Goes through the options as it goes through the widths.
fn check_each(
    card: Option<Card>,
    cases: &[(DType, usize)],
    write: impl Fn(&Attention, &mut Builder<'_>) + Copy + Send,
) {
    let Some(gpu) = on_card::gpu() else { return };
    let card = &card.unwrap_or(gpu.card.clone());
    if card.major > gpu.card.major
        || card.shared_bytes > gpu.card.shared_bytes
        || (card.major == 9 && gpu.card.major != 9)
    {
        return eprintln!("skipped: {} cannot stand in for {card:?}", gpu.name);
    }
    std::thread::scope(|scope| {
        for (i, &(dtype, width)) in cases.iter().enumerate() {
            let (queries, keys) = ([517, 517, 300, 517, 3][i % 5], 517);
            let mut op = task(dtype, [[1, 2, 2], [2, 3, 1]][i % 2], [queries, keys], width);
            (op.causal, op.window, op.bounds) =
                (i % 3 > 0, (i % 6 == 2).then_some(90), (i % 4 != 3).then_some(0));
            let bias = |dtype| Bias { dtype, strides: [0, queries * keys, keys, 1] };
            op.bias = [None, None, None, Some(bias(dtype)), None, Some(bias(U8)), None][i % 7];
            scope.spawn(move || check(gpu, card, &op, write));
        }
    });
}

fn halves(widths: &[usize]) -> Vec<(DType, usize)> {
    widths.iter().enumerate().map(|(i, &width)| (if i % 3 == 0 { F16 } else { BF16 }, width)).collect()
}

#[test]
fn wgmma_agrees() {
    check_each(Some(H100), &halves(&[64, 128, 80, 96, 32, 128, 256, 8, 160, 200, 64]), |op, b| {
        plan_tiled(op, b, |pass, _| Tiling::hopper(op, pass, &H100));
    });
}

#[test]
fn mma_agrees() {
    check_each(Some(A10), &halves(&[64, 128, 80, 20, 128, 33, 256, 6, 160, 64]), plan);
}

#[test]
fn fma_agrees_in_the_least_shared_memory() {
    check_each(
        Some(T4),
        &[(F32, 64), (F16, 40), (F64, 256), (F32, 7), (F32, 128), (BF16, 3), (F32, 250)],
        plan,
    );
}
