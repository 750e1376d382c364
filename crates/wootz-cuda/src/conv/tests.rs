//! Which way of convolving wins depends on the card, so these tests take every way in turn.

use std::sync::Arc;

use wootz_backend::DType::{self, BF16, F16, F32, F64};
use wootz_backend::task::ConvPass::{DataGrad, FilterGrad, Forward};
use wootz_backend::task::map::{Binary, Map};
use wootz_backend::task::{Conv, Op, Product, Slide, WithEpilogue};
use wootz_queue::FaultKind;

use super::{Candidate, candidates, definition, library, operands, unfolded, winograd};
use crate::copy;
use crate::libraries::cudnn::{TensorFormat, shapes};
use crate::matmul::first_factor;
use crate::program::reference::Expectation;
use crate::program::samples::{Draft, Layer};
use crate::runtime::offline::{self, H100, T4};
use crate::runtime::on_card::{self, Trial, bytes, value, values};
use crate::runtime::{Builder, Card};
use crate::stencil::samples::slide;

/// The batch, the groups, and the inputs and outputs of each.
fn layer(dtype: DType, [batch, groups, inputs, outputs]: [usize; 4], rows: Slide, columns: Slide) -> Conv {
    let flip = (inputs + outputs) % 2 == 1;
    Conv { dtype, pass: Forward, batch, groups, inputs, outputs, rows, columns, flip, tf32: false }
}

fn same(len: usize) -> Slide {
    slide(len, 3, 1, 1, [1, 1])
}

/// dx, dw and y from x, w and dy, by the definition.
fn by_definition(op: &Conv, [x, w, dy]: &[Vec<f64>; 3]) -> [Vec<f64>; 3] {
    let [mut dx, mut dw, mut y] = [x, w, dy].map(|array| vec![0.0; array.len()]);
    let (rows, columns, taps) = (op.rows, op.columns, op.taps());
    let pixel = |slide: Slide, window: usize, tap: usize| {
        (window * slide.stride + tap * slide.dilation)
            .checked_sub(slide.before)
            .filter(|&at| at < slide.input)
    };
    for at_y in 0..y.len() {
        let (plane, row) = (at_y / columns.output / rows.output, at_y / columns.output % rows.output);
        for tap in 0..taps {
            let down = pixel(rows, row, tap / columns.kernel);
            let Some((down, across)) = down.zip(pixel(columns, at_y % columns.output, tap % columns.kernel))
            else {
                continue;
            };
            for channel in 0..op.inputs {
                let at_x =
                    ((plane / op.outputs * op.inputs + channel) * rows.input + down) * columns.input + across;
                let filter = plane % (op.groups * op.outputs);
                let at_w = (filter * op.inputs + channel) * taps + if op.flip { taps - 1 - tap } else { tap };
                y[at_y] += x[at_x] * w[at_w];
                dx[at_x] += dy[at_y] * w[at_w];
                dw[at_w] += x[at_x] * dy[at_y];
            }
        }
    }
    [dx, dw, y]
}

/// Every way to do `op`, with chunks so small that small images take the paths of large ones.
fn ways<'a>(op: &Conv, has_epilogue: bool, offers: &'a [library::Offer], b: &Builder) -> Vec<Candidate<'a>> {
    let mut ways = candidates(op, has_epilogue, offers, b);
    ways.retain(|way| !matches!(way, Candidate::Direct));
    ways.push(Candidate::Direct);
    ways.extend(unfolded::chunks(op, b.operands()[0].bytes.max(1 << 17)).map(Candidate::Unfolded));
    let tiled = |(side, bytes)| winograd::chunks(op, side, bytes, 500);
    ways.extend(
        [(2, 1 << 17), (4, 1 << 17), (4, 1 << 28)].into_iter().filter_map(tiled).map(Candidate::Winograd),
    );
    ways
}

/// The name and the outputs of each way, and then of the planner's own, on a card that is said to be tiny.
fn run_every_way(op: &Conv, epilogue: Option<&Map>, trial: Trial<'_>) -> Vec<(String, Vec<Vec<u8>>)> {
    let Some(gpu) = on_card::gpu() else { return Vec::new() };
    let (card, mut outcomes) = (Card { multiprocessors: 2, ..gpu.card }, Vec::new());
    for way in 0.. {
        let mut name = None;
        let outcome = trial.run(gpu, &card, |b| {
            copy::realigned(b, 0..first_factor(epilogue) + 2, false, |b| {
                let offers = library::offers(op, b);
                let ways = ways(op, epilogue.is_some(), &offers, b);
                name = ways.get(way).map(|way| format!("{:.60}", format!("{:?} by {way:?}", op.pass)));
                match ways.get(way) {
                    Some(way) => way.plan(op, epilogue, b),
                    None => super::plan(op, epilogue, b),
                }
            })
        });
        match (name, outcome) {
            (Some(name), Err(fault)) if fault.kind == FaultKind::Unsupported && name.contains("Library") => {}
            (name, Err(fault)) => panic!("{op:?}, {name:?}: {fault}"),
            (Some(name), Ok(outputs)) => outcomes.push((name, outputs)),
            (None, Ok(outputs)) => {
                outcomes.push((format!("{:?} as planned", op.pass), outputs));
                break;
            }
        }
    }
    outcomes
}

/// x, w and dy of small whole numbers, whose sums are exact.
fn small_numbers(op: &Conv) -> [Vec<f64>; 3] {
    [0, 1, 2].map(|role| values(shapes(op)[role].iter().product(), 1000 * role))
}

/// Runs every way of doing each pass on `arrays`, placed `offset` elements past a boundary. An error may be
/// `tolerance` times the magnitudes of an output's own terms.
fn check_on(op: Conv, arrays: &[Vec<f64>; 3], offset: usize, tolerance: f64) {
    if on_card::gpu().is_none() {
        return;
    }
    let (results, size) = (by_definition(&op, arrays), op.dtype.size());
    let magnitudes =
        by_definition(&op, &arrays.each_ref().map(|array| array.iter().map(|x| x.abs()).collect()));
    let mut failures = Vec::new();
    for pass in [Forward, DataGrad, FilterGrad] {
        let [out, first, second] = super::roles(pass);
        let contents = [
            vec![0xff; results[out].len() * size],
            bytes(op.dtype, &arrays[first]),
            bytes(op.dtype, &arrays[second]),
        ];
        let expected = bytes(op.dtype, &results[out]);
        for (name, got) in run_every_way(&Conv { pass, ..op }, None, Trial::new(&contents, offset * size)) {
            let [got, want] =
                [&got[0], &expected].map(|bytes| bytes.chunks(size).map(|bytes| value(op.dtype, bytes)));
            let is_right = |at: usize, got: f64, want: f64| match want.is_finite() {
                true => (got - want).abs() <= tolerance * magnitudes[out][at],
                false => got == want || (got.is_nan() && want.is_nan()),
            };
            let wrong = got.zip(want).enumerate().find(|&(at, (got, want))| !is_right(at, got, want));
            failures.extend(wrong.map(|(at, (got, want))| format!("{name}: {got} at {at}, not {want}")));
        }
    }
    assert!(failures.is_empty(), "{op:?}:\n{}", failures.join("\n"));
}

/// The results are exact, but for the final rounding and Winograd's fractions.
fn check_every_way(op: Conv, offset: usize) {
    check_on(op, &small_numbers(&op), offset, 1e-5);
}

#[test]
fn an_infinite_pixel_reaches_only_its_own_windows() {
    let (stem, strided) = (slide(32, 7, 2, 1, [3, 3]), slide(16, 3, 2, 1, [1, 1]));
    let dilated = slide(16, 3, 1, 2, [2, 2]);
    for dtype in [F32, F16] {
        for (channels, window) in [
            ([2, 1, 32, 32], same(16)),
            ([2, 1, 3, 64], stem),
            ([2, 1, 32, 64], strided),
            ([2, 8, 4, 4], same(16)),
            ([2, 1, 16, 16], dilated),
        ] {
            let op = layer(dtype, channels, window, window);
            let mut arrays = small_numbers(&op);
            // Away from the edges, where an infinity may or may not meet the padding.
            for (role, width) in [(0, window.input), (2, window.output)] {
                arrays[role][(role + 1) * width * width + width / 2 * (width + 1)] = f64::INFINITY;
            }
            check_on(op, &arrays, 0, 1e-5);
        }
    }
}

#[test]
fn a_probe_tells_a_recipe_that_clamps_from_one_that_does_not() {
    let Some(gpu) = on_card::gpu() else { return };
    let _current = gpu.enter().unwrap();
    for (dtype, binary) in
        [F16, BF16, F32, F64].into_iter().flat_map(|dtype| [(dtype, Binary::Mul), (dtype, Binary::Max)])
    {
        let mut draft = Draft::new(dtype, &[10_000], 1);
        let [x, w] = [draft.input(), draft.input()];
        let y = draft.binary(binary, x, w);
        draft.output(y);
        let (op, b) = (Op::Map(Arc::new(draft.finish().map)), &Builder::new(&gpu.card, Some(gpu), &[], 0));
        let write = |b: &mut Builder| crate::backend::plan(&op, b);
        let is_kept = library::keeps_what_is_not_finite(&op, dtype, [10_000 * dtype.size(); 3], b, write);
        assert_eq!(is_kept, binary == Binary::Mul, "{binary:?} in {dtype}");
    }
}

#[test]
fn huge_pixels_do_not_show_where_they_have_no_weight() {
    let op = Conv {
        flip: false,
        ..layer(F32, [1, 1, 32, 32], slide(18, 3, 1, 1, [0, 0]), slide(18, 3, 1, 1, [0, 0]))
    };
    for huge in [1e3, 1e6, 1e30] {
        let row = |width: usize, from: usize, rest: f64| {
            Vec::from_iter((0..width).map(|x| if x < from { 1.0 } else { rest }))
        };
        let arrays = [
            row(18, 6, huge).repeat(32 * 18),
            row(3, 2, 0.0).repeat(32 * 32 * 3),
            row(16, 5, 0.0).repeat(32 * 16),
        ];
        check_on(op, &arrays, 0, 1e-4);
    }
}

#[test]
fn single_precision_is_not_rounded_to_tf32() {
    for window in [same(14), slide(14, 1, 1, 1, [0, 0])] {
        let op = layer(F32, [2, 1, 32, 48], window, window);
        check_on(
            op,
            &small_numbers(&op).map(|array| array.iter().map(|x| x.abs() * (1.0 + 0.4 / 1024.0)).collect()),
            0,
            2e-5,
        );
    }
}

fn epilogue(op: &Conv, layer: Layer) -> Map {
    Draft::new(op.dtype, &[op.batch, op.groups * op.outputs, op.rows.output * op.columns.output], 1)
        .epilogue(layer, &[0, 1, 0])
}

#[test]
fn every_way_runs_an_epilogue() {
    let (stem, single) = (slide(30, 7, 2, 1, [3, 3]), slide(9, 1, 1, 1, [0, 0]));
    for (op, kind) in [
        (layer(F32, [2, 1, 32, 40], same(13), same(16)), Layer::ResidualRelu),
        (layer(F32, [2, 1, 24, 24], same(6), same(7)), Layer::GeluAndInput),
        (layer(F16, [3, 1, 16, 72], same(13), same(18)), Layer::ResidualRelu),
        (layer(F16, [2, 1, 3, 20], stem, stem), Layer::GeluAndInput),
        (layer(F16, [2, 1, 80, 24], single, single), Layer::Positions),
        (layer(F32, [2, 3, 4, 7], same(11), same(9)), Layer::Positions),
        (layer(F16, [3, 20, 1, 1], same(19), same(21)), Layer::ResidualRelu),
    ] {
        let (map, arrays) = (epilogue(&op, kind), small_numbers(&op));
        let expectation = Expectation::of_epilogue(&map, &by_definition(&op, &arrays)[2]);
        let contents =
            [&expectation.contents[..], &[0, 1].map(|role| bytes(op.dtype, &arrays[role]))].concat();
        let trial = Trial { outputs: map.results.len(), ..Trial::new(&contents, 0) };
        for (name, got) in run_every_way(&op, Some(&map), trial) {
            expectation.check(&got, &format!("{kind:?} of {op:?}, {name}"));
        }
    }
}

#[test]
fn our_kernels_hold_the_epilogue_themselves() {
    let kernels = |op: Conv| {
        let fused = WithEpilogue { product: Product::Conv(op), epilogue: epilogue(&op, Layer::ResidualRelu) };
        let (map, fused) = (fused.epilogue.clone(), Op::WithEpilogue(Arc::new(fused)));
        let every_way = |b: &mut Builder| {
            candidates(&op, false, &[], b).iter().try_for_each(|way| way.plan(&op, Some(&map), b))
        };
        if op.groups > 1 {
            offline::compile(&H100, &fused, 16)
        } else {
            offline::compile_recipe(&H100, &fused, 16, every_way)
        }
        .kernels
    };
    let stem = slide(56, 7, 2, 1, [3, 3]);
    let all = [
        kernels(layer(F32, [1, 1, 64, 64], same(28), same(28))),
        kernels(layer(F16, [8, 1, 3, 64], stem, stem)),
        kernels(layer(BF16, [8, 32, 1, 1], same(56), same(56))),
    ]
    .concat();
    let fusing = ["winograd_to_images", "spread", "conv_direct", "conv_shifted", "depthwise"];
    assert!(fusing.iter().all(|kernel| all.contains(kernel)) && !all.contains(&"map"), "{all:?}");
}

#[test]
fn every_way_in_half_precision() {
    check_every_way(layer(F16, [3, 1, 40, 136], same(13), same(18)), 0);
    check_every_way(layer(BF16, [5, 1, 19, 30], slide(17, 2, 1, 3, [5, 0]), same(23)), 1);
}

#[test]
fn every_way_with_strides() {
    let stem = |len| slide(len, 7, 2, 1, [3, 3]);
    check_every_way(layer(F16, [3, 1, 3, 64], stem(45), stem(56)), 0);
    check_every_way(layer(F16, [2, 1, 5, 9], slide(31, 3, 1, 1, [0, 2]), slide(50, 5, 4, 1, [1, 2])), 0);
}

#[test]
fn every_way_in_single_precision() {
    check_every_way(layer(F32, [2, 1, 70, 33], same(14), same(15)), 0);
    check_every_way(layer(F64, [5, 1, 24, 26], slide(45, 3, 1, 1, [3, 0]), same(40)), 0);
    check_every_way(layer(F32, [3, 1, 80, 96], slide(9, 1, 1, 1, [0, 0]), slide(11, 1, 1, 1, [0, 0])), 3);
    check_every_way(Conv { tf32: true, ..layer(F32, [2, 1, 6, 16], same(12), same(12)) }, 0);
}

#[test]
fn every_way_in_groups() {
    check_every_way(layer(F64, [2, 3, 4, 7], slide(40, 3, 2, 2, [2, 1]), slide(37, 2, 3, 1, [0, 1])), 0);
    check_every_way(layer(F16, [2, 2, 8, 16], same(20), same(20)), 0);
}

#[test]
fn every_kernel_compiles() {
    let (dense, depthwise) =
        (layer(F16, [8, 1, 3, 64], same(56), same(57)), layer(F32, [8, 32, 1, 1], same(56), same(56)));
    for card in [&H100, &T4] {
        let mut kernels = Vec::new();
        for pass in [Forward, DataGrad, FilterGrad] {
            let op = Conv { pass, ..dense };
            let every_way = offline::compile_recipe(card, &Op::Conv(op), 16, |b| {
                let ours = [0, 1, 2].map(|index| b.operand(index));
                library::rearranged(&op, &op, TensorFormat::ChannelsLast, b, ours, |_, _| {});
                let (results, inputs) = operands(&op, None, b);
                definition::repair(&op, b, results, inputs);
                candidates(&op, false, &[], b).iter().try_for_each(|way| way.plan(&op, None, b))
            });
            kernels.extend(every_way.kernels);
            let wide = Conv { pass, ..layer(F32, [64, 1, 64, 64], same(28), same(28)) };
            let tiled = Candidate::Winograd(
                winograd::chunks(&wide, if card.major == 9 { 4 } else { 2 }, 1 << 28, 100).unwrap(),
            );
            kernels.extend(
                offline::compile_recipe(card, &Op::Conv(wide), 16, |b| tiled.plan(&wide, None, b)).kernels,
            );
            kernels.extend(offline::compile(card, &Op::Conv(Conv { pass, ..depthwise }), 4).kernels);
        }
        let everywhere = "conv_direct conv_filter_grad_direct depthwise depthwise_filter_grad transpose_planes \
                          rearrange_filter unfold spread fold winograd_from_images winograd_to_images \
                          winograd_from_filter winograd_to_filter conv_repair";
        assert!(everywhere.split(' ').all(|kernel| kernels.contains(&kernel)), "{kernels:?}");
        assert_eq!(kernels.contains(&"conv_shifted"), card.major == 9);
    }
}

#[test]
fn a_tiny_convolution_is_one_launch() {
    for pass in [Forward, DataGrad, FilterGrad] {
        let op = Conv { pass, ..layer(F32, [4, 1, 8, 16], same(8), same(8)) };
        assert_eq!(offline::compile(&H100, &Op::Conv(op), 16).kernels.len(), 1);
    }
}
