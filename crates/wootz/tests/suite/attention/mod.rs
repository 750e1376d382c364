//! `attention` and its gradient. Every case checks y, the log-sum-exp, dq, dk and dv.

mod case;

use wootz::DType::{BF16, Bool, F16, F32, F64};
use wootz::{Array, ErrorKind, Operation, op};

use self::case::{Case, Planted, View, check, check_on_cards, is_card, reals};
use crate::harness::random::Random;
use crate::harness::{FLOATS, Values, data, on_each, turn};
use crate::reference::attention::Sum;

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

/// `value` in these tokens of all four arrays.
fn everywhere(tokens: std::ops::Range<usize>, value: f64) -> Vec<Planted> {
    (0..4).map(|array| (array, tokens.clone(), value)).collect()
}

/// `count` tokens of documents, some of which are padding, with lengths below `longest`.
fn documents(count: i32, longest: usize) -> Vec<i32> {
    let (mut random, mut left) = (Random::new(count as u64), count);
    let next = || {
        let most = random.below(longest) + 1;
        let length = (random.below(most) as i32 + 1).min(left);
        left -= length;
        (length > 0).then(|| if random.one_in(8) { -length } else { length })
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn every_type() {
    check(FLOATS.into_iter().flat_map(|dtype| {
        let plain = Case { batch: 2, heads: [2, 2], ..Case::new(dtype, [19, 37], 8) };
        [plain, Case { causal: true, ..Case::packed(dtype, &[30, 1, -5, 41], 8) }]
    }));
}

#[test]
fn lengths_at_tile_edges() {
    let lengths =
        [[1, 1], [1, 65], [15, 17], [16, 16], [33, 31], [63, 129], [64, 64], [65, 1], [128, 127], [129, 193]];
    let case = |(i, tokens)| Case { causal: i % 2 == 1, ..Case::new(turn(&[F32, F32, BF16], i), tokens, 8) };
    check(lengths.into_iter().enumerate().map(case));
}

#[test]
fn widths() {
    let widths = [1, 3, 20, 32, 64, 80, 96, 128, 129, 200, 256];
    let case =
        |(i, width)| Case { causal: i % 2 == 0, ..Case::new(turn(&[F32, F16, BF16], i), [18, 35], width) };
    let widest = [F32, F64].map(|dtype| Case::new(dtype, [5, 20], 256));
    check(widths.into_iter().enumerate().map(case).chain(widest));
}

#[test]
fn grouped_heads() {
    let case = |(dtype, heads, tokens)| Case { batch: 2, heads, causal: true, ..Case::new(dtype, tokens, 8) };
    check(
        [(F32, [4, 2], [40, 40]), (BF16, [6, 2], [40, 40]), (F16, [5, 1], [7, 50]), (F32, [24, 1], [3, 20])]
            .map(case),
    );
}

#[test]
fn causal_queries_stand_at_the_end_and_see_a_window() {
    let case = |(tokens, window)| Case { causal: true, window, ..Case::new(F32, tokens, 8) };
    let shifted = [([20, 90], None), ([90, 20], None), ([70, 140], Some(33)), ([90, 40], Some(5))];
    check(shifted.into_iter().chain([1, 69, 70, 1 << 40].map(|window| ([70, 70], Some(window)))).map(case));
    check([Case { causal: true, window: Some(20), ..Case::packed(F16, &[50, 3, -4, 80], 8) }]);
}

#[test]
fn packed_documents() {
    let lengths: [&[i32]; 4] = [&[1; 70], &[-70], &[-3, 61, 64, 1, -66, 130, -1], &documents(300, 60)];
    let case = |(i, lengths)| Case {
        heads: [2, 1],
        causal: i >= 4,
        ..Case::packed(turn(&[F32, F32, BF16], i), lengths, 8)
    };
    check(lengths.into_iter().cycle().take(8).enumerate().map(case));
}

#[test]
fn each_query_may_have_any_range() {
    let mut random = Random::new(7);
    let mut range = || [random.below(151) as i32, random.below(151) as i32];
    let mut bounds = Vec::from_iter((0..2 * 70).map(|_| range()));
    // An empty range may lie anywhere.
    bounds[..3].copy_from_slice(&[[i32::MAX, i32::MIN], [-7, -7], [900, 200]]);
    let case = |(dtype, causal)| Case {
        batch: 2,
        bounds: Some(bounds.clone()),
        causal,
        ..Case::new(dtype, [70, 150], 8)
    };
    check([(F32, false), (F16, true)].map(case));
}

#[test]
fn packed_equals_each_sequence_alone() {
    on_each(|device| {
        // The first id comes back, as another sequence.
        let runs = [(4, 40), (9, 1), (0, 6), (4, 70), (0, 3)];
        let ids = Vec::from_iter(runs.iter().flat_map(|&(id, length)| vec![id; length]));
        let bounds = op::sequence_bounds(&Array::from_slice(device, &[ids.len()], &ids)?).run()?;
        let causal = |length| Case { heads: [2, 2], causal: true, ..Case::new(F32, [length; 2], 8) };
        let arrays = causal(ids.len()).arrays(device)?;
        let [q, k, v, dy] = &arrays;
        let attention = || op::attention(q, k, v).bounds(&bounds).causal(true);
        let (y, lse) = attention().run_with_lse()?;
        let (dq, dk, dv) = op::attention_grad(dy, attention(), &y, &lse).run()?;
        assert_eq!(attention().run()?.to_bytes()?, y.to_bytes()?);

        let mut start = 0;
        for (id, length) in runs {
            let own = |array: &Array| array.slice(2, start..start + length);
            let [alone_y, _, alone_dq, alone_dk, alone_dv] =
                causal(length).run(&[own(q)?, own(k)?, own(v)?, own(dy)?])?;
            for (packed, alone) in [(&y, alone_y), (&dq, alone_dq), (&dk, alone_dk), (&dv, alone_dv)] {
                let agrees = |(packed, alone): (f64, f64)| {
                    if id == 0 { packed == 0.0 } else { (packed - alone).abs() < 1e-5 }
                };
                assert!(
                    reals(&own(packed)?)?.into_iter().zip(reals(&alone)?).all(agrees),
                    "from {start}, on {device}"
                );
            }
            start += length;
        }
        Ok(())
    });
}

#[test]
fn scales_and_large_scores() {
    let case = |(dtype, scale, spread)| Case { scale, spread, ..Case::packed(dtype, &[70, 9], 8) };
    check([F32, F16].into_iter().flat_map(|dtype| {
        [(Some(0.0), 1.0), (Some(-0.7), 1.0), (Some(3.0), 1.0), (None, 20.0)]
            .map(|(scale, spread)| case((dtype, scale, spread)))
    }));
    // Every score is far below zero.
    let bias = Some((F32, [1; 4], Values::all(-3000.0)));
    check([Case { heads: [2, 1], bias, ..Case::new(F32, [9, 70], 8) }]);
}

#[test]
fn huge_scores_pick_one_value() {
    on_each(|device| {
        for dtype in [F32, BF16] {
            let case = Case { spread: 1e7, ..Case::new(dtype, [40, 70], 8) };
            let [q, k, v, _] = case.arrays(device)?;
            let (y, v) = (reals(&op::attention(&q, &k, &v).run()?)?, reals(&v)?);
            assert!(y.chunks(8).all(|y| v.chunks(8).any(|v| v == y)), "{dtype} on {device}");
        }
        Ok(())
    });
}

#[test]
fn biases_and_masks_broadcast() {
    let shapes = [[2, 4, 35, 70], [1, 1, 35, 70], [2, 1, 1, 70], [1, 4, 35, 1]];
    check(shapes.into_iter().enumerate().flat_map(|(i, shape)| {
        let dtype = turn(&[F32, BF16], i);
        let case = |bias| Case {
            batch: 2,
            heads: [4, 2],
            causal: i == 1,
            bias: Some(bias),
            ..Case::new(dtype, [35, 70], 8)
        };
        [case((dtype, shape, Values::Around(0.0, 2.0))), case((Bool, shape, Values::Below(2)))]
    }));
    let few = |dtype, bias| Case { heads: [4, 2], bias: Some(bias), ..Case::new(dtype, [2, 300], 8) };
    check([
        few(F16, (F16, [1, 4, 2, 300], Values::BELL)),
        few(F32, (Bool, [1, 4, 1, 300], Values::Below(2))),
    ]);
}

#[test]
fn a_query_with_only_scores_of_minus_infinity_adds_nothing() {
    // Query 3 has none but those, and query 4 has them for all its first 100 keys.
    let bias = Values::BELL.with((3 * 110..4 * 110 + 100).map(|at| (at, -INFINITY)));
    check([F32, F16].map(|dtype| Case {
        heads: [2, 1],
        bias: Some((dtype, [1, 1, 40, 110], bias.clone())),
        planted: vec![(3, 3..4, NAN)],
        ..Case::new(dtype, [40, 110], 8)
    }));
}

#[test]
fn padding_may_hold_anything() {
    check([(F32, NAN), (BF16, NAN), (F16, INFINITY)].map(|(dtype, value)| Case {
        planted: [everywhere(0..2, value), everywhere(23..30, value), everywhere(100..140, value)].concat(),
        ..Case::packed(dtype, &[-2, 21, -7, 70, -40], 8)
    }));
    let mask = Values::all(1.0).with((20..30).map(|key| (key, 0.0)));
    let (bias, planted) = (Some((Bool, [1, 1, 1, 70], mask)), vec![(1, 20..30, NAN), (2, 20..30, NAN)]);
    check([F32, BF16].map(|dtype| Case {
        heads: [2, 1],
        bias: bias.clone(),
        planted: planted.clone(),
        ..Case::new(dtype, [40, 70], 8)
    }));
}

#[test]
fn nothing_passes_between_a_query_and_a_key_outside_its_range() {
    for dtype in [F32, BF16] {
        let packed = |planted| Case { planted, ..Case::packed(dtype, &[20, 13, 50], 8) };
        let causal = |planted| Case { causal: true, planted, ..Case::new(dtype, [83, 83], 8) };
        check([packed(everywhere(20..33, NAN)), causal(vec![(2, 40..41, -INFINITY)])]);
        check((0..4).map(|array| causal(vec![(array, 40..41, NAN)])));
    }
}

#[test]
fn a_cache_is_as_long_as_its_bounds_say() {
    let cache = |dtype, lengths: &[i32], queries| Case {
        batch: lengths.len(),
        heads: [4, 2],
        bounds: Some(
            lengths
                .iter()
                .flat_map(|&length| (0..queries).map(move |i| [0, length - queries + 1 + i]))
                .collect(),
        ),
        planted: vec![(1, 700..1100, NAN), (2, 700..1100, NAN)],
        ..Case::new(dtype, [queries as usize, 1100], 8)
    };
    check([
        cache(F32, &[700], 1),
        cache(BF16, &[513], 1),
        cache(F16, &[1, 0, 699], 1),
        cache(F32, &[130, 3], 3),
    ]);
}

#[test]
fn strided_views() {
    let views = [
        View::Interleaved { spare: 0 },
        View::Interleaved { spare: 1 },
        View::Interleaved { spare: 2 },
        View::SharedKeys,
    ];
    check(views.into_iter().flat_map(|view| {
        [F32, F16].map(|dtype| Case { batch: 2, heads: [4, 2], view, ..Case::packed(dtype, &[30, -2, 9], 8) })
    }));
}

#[test]
fn no_queries_or_no_keys() {
    check([
        Case::new(F32, [0, 5], 8),
        Case::new(F32, [5, 0], 8),
        Case { batch: 0, ..Case::new(F16, [5, 5], 8) },
    ]);
}

#[test]
fn a_range_outside_the_keys_is_a_data_error() {
    on_each(|device| {
        for (queries, bad) in [(1, [-1, 3]), (70, [0, 71]), (70, [i32::MIN, i32::MAX]), (2, [80, 90])] {
            let mut bounds = vec![[0, 70]; queries];
            bounds[queries - 1] = bad;
            let case = Case { bounds: Some(bounds), causal: true, ..Case::new(F32, [queries, 70], 8) };
            for output in case.run(&case.arrays(device)?)? {
                assert_eq!(
                    output.to_bytes().unwrap_err().kind(),
                    ErrorKind::InvalidData,
                    "{bad:?} on {device}"
                );
            }
        }
        Ok(())
    });
}

#[test]
fn grad_reaches_the_projection_that_holds_q_k_and_v() {
    for dtype in [F32, BF16] {
        let planted = everywhere(30..34, NAN);
        let case = Case { heads: [2, 2], causal: true, planted, ..Case::packed(dtype, &[30, -4, 1, 40], 8) };
        let expected = case.expected(&|exact| exact);
        on_each(|device| {
            let (arrays, masks) = (case.arrays(device)?, case.masks(device)?);
            let heads =
                |all: &Array, part: usize| all.slice(2, 2 * part..2 * part + 2)?.permute(&[0, 2, 1, 3]);
            let projected = Array::zeros(device, dtype, &[1, 75, 3 * 2, 8])?;
            (0..3).try_for_each(|part| heads(&projected, part)?.assign(&arrays[part]))?;
            let loss = |all: &Array| {
                let y = case.operation([&heads(all, 0)?, &heads(all, 1)?, &heads(all, 2)?], &masks).run()?;
                (y * &arrays[3]).sum(..)
            };
            let compiled = wootz::compile(|all: &Array| wootz::grad(all, loss));
            let [y, lse, ..] = case.run(&arrays)?;
            for all in [wootz::grad(&projected, loss)?, compiled.call(&projected)?] {
                case.compare(
                    &[y.clone(), lse.clone(), heads(&all, 0)?, heads(&all, 1)?, heads(&all, 2)?],
                    &expected,
                )?;
            }
            Ok(())
        });
    }
}

#[test]
fn gradients_with_no_rule_are_refused_by_name() {
    on_each(|device| {
        let x = Array::full(device, F32, &[1, 4, 4], 1)?;
        let own = |x: &Array| op::attention(x, x, x).run()?.sum(..);
        let refusals = [
            ("`bias`", wootz::grad(&x, |bias| op::attention(&x, &x, &x).bias(bias).run()?.sum(..))),
            ("log-sum-exp", wootz::grad(&x, |q| op::attention(q, &x, &x).run_with_lse()?.1.sum(..))),
            ("attention_grad", wootz::grad(&x, |x| wootz::grad(x, own)?.sum(..))),
        ];
        for (name, outcome) in refusals {
            let error = outcome.unwrap_err();
            assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains(name), "{error}");
        }
        Ok(())
    });
}

/// PyTorch's fused kernels round where FlashAttention does, so the yardstick is the reference with those roundings.
#[test]
fn half_precision_has_at_most_twice_the_error_of_flash_attention() {
    // The root of the sum of their squares, and the worst.
    let errors = |found: &[f64], exact: &[Sum]| {
        let errors = found.iter().zip(exact).map(|(found, exact)| (found - exact.value).abs());
        errors.fold([0.0; 2], |[all, worst]: [f64; 2], error| [all.hypot(error), worst.max(error)])
    };
    on_each(|device| {
        let (tokens, longest, heads, width) =
            if is_card(device) { (1200, 900, 4, 64) } else { (200, 150, 1, 8) };
        for (dtype, spread) in [(F16, 1.0), (BF16, 1.0), (BF16, 2.5)] {
            let case = Case {
                heads: [heads; 2],
                spread,
                ..Case::packed(dtype, &[longest, tokens - longest], width)
            };
            let exact = case.expected(&|exact| exact);
            let flash = case.expected(&|exact| data::real(dtype, data::encode(dtype, exact)));
            let [y, _, dq, dk, dv] = case.run(&case.arrays(device)?)?;
            for (found, ((name, flash), (_, exact))) in
                [y, dq, dk, dv].iter().zip(flash.sums().into_iter().zip(exact.sums()))
            {
                let ours = errors(&reals(found)?, exact);
                let theirs = errors(&Vec::from_iter(flash.iter().map(|sum| sum.value)), exact);
                let is_within = ours[0] <= 2.0 * theirs[0] && ours[1] <= 2.0 * theirs[1];
                assert!(is_within, "{dtype} {name} on {device}: {ours:?} against {theirs:?}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_hundred_repeats_give_the_same_bits() {
    on_each(|device| {
        let (tokens, longest, heads, width) =
            if is_card(device) { (6000, 1500, [4, 2], 64) } else { (70, 60, [1, 1], 8) };
        let packed = Case { heads, causal: true, ..Case::packed(BF16, &documents(tokens, longest), width) };
        for case in [packed, Case { heads, ..Case::new(F32, [1, tokens as usize], width) }] {
            let arrays = case.arrays(device)?;
            let bytes =
                |outputs: &[Array; 5]| outputs.iter().map(Array::to_bytes).collect::<wootz::Result<Vec<_>>>();
            // All are queued before the first is read, so that they run back to back.
            let repeats = (0..100).map(|_| case.run(&arrays)).collect::<wootz::Result<Vec<_>>>()?;
            let first = bytes(&repeats[0])?;
            for (repeat, outputs) in repeats.iter().enumerate() {
                assert!(bytes(outputs)? == first, "repeat {repeat} differs on {device}");
            }
        }
        Ok(())
    });
}

#[test]
fn large_cases() {
    let packed = |dtype, tokens, longest, width| Case {
        heads: [4, 4],
        ..Case::packed(dtype, &documents(tokens, longest), width)
    };
    let dense = |dtype, tokens, width| Case { batch: 2, heads: [8, 2], ..Case::new(dtype, tokens, width) };
    let mut random = Random::new(3);
    let scattered =
        Vec::from_iter((0..900).map(|_| random.below(1000) as i32).map(|start| [start, start + start % 90]));
    check_on_cards([
        Case { view: View::Interleaved { spare: 0 }, ..packed(BF16, 20_000, 300, 64) },
        Case { planted: everywhere(1000..1003, NAN), causal: true, ..packed(F16, 3000, 2000, 128) },
        Case {
            planted: everywhere(1100..1400, NAN),
            ..Case::packed(BF16, &[&[1; 200][..], &[900, -300, 1, 1500]].concat(), 32)
        },
        Case { causal: true, window: Some(200), ..packed(F32, 3000, 2000, 32) },
        Case { view: View::SharedKeys, ..dense(BF16, [577, 511], 80) },
        Case { bounds: Some(scattered), scale: Some(-0.2), ..dense(F16, [900, 1100], 96) },
        Case { causal: true, spread: 8.0, ..dense(BF16, [400, 600], 256) },
        Case { bias: Some((BF16, [1, 8, 700, 701], Values::BELL)), ..dense(BF16, [700, 701], 64) },
        Case { bias: Some((Bool, [2, 1, 700, 700], Values::Below(2))), ..dense(F16, [700, 700], 128) },
        dense(BF16, [1, 20_000], 128),
        Case { causal: true, ..Case::new(F16, [100, 30_000], 64) },
    ]);
}
