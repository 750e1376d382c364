//! Which way of convolving wins depends on the card, so these tests take every way in turn.

use wootz_backend::DType::{self, BF16, F16, F32, F64};
use wootz_backend::task::ConvPass::{DataGrad, FilterGrad, Forward};
use wootz_backend::task::{Conv, Op, Slide};
use wootz_queue::FaultKind;

use super::{Candidate, candidates, library, unfolded, winograd};
use crate::libraries::cudnn::{Layout, shapes};
use crate::runtime::Card;
use crate::runtime::offline::{self, H100, T4};
use crate::runtime::on_card::{self, bytes, value, values};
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
fn definition(op: &Conv, [x, w, dy]: &[Vec<f64>; 3]) -> [Vec<f64>; 3] {
    let [mut dx, mut dw, mut y] = [x, w, dy].map(|array| vec![0.0; array.len()]);
    let (rows, columns, taps) = (op.rows, op.columns, super::taps(op));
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

/// Runs every way of doing each pass of `op`, on operands `offset` elements past a boundary. The card is
/// said to be tiny and so are the chunks, so that small images take the paths of large ones.
fn check_every_way(op: Conv, offset: usize) {
    let Some(gpu) = on_card::gpu() else { return };
    let card = Card { multiprocessors: 2, ..gpu.card };
    let arrays = [0, 1, 2].map(|role| values(shapes(&op)[role].iter().product(), 1000 * role));
    let (results, size) = (definition(&op, &arrays), op.dtype.size());
    let mut failures = Vec::new();
    for pass in [Forward, DataGrad, FilterGrad] {
        let op = Conv { pass, ..op };
        let [out, first, second] = library::roles(pass);
        let contents = [
            vec![0xff; results[out].len() * size],
            bytes(op.dtype, &arrays[first]),
            bytes(op.dtype, &arrays[second]),
        ];
        // Sums of small whole numbers are exact, but for the final rounding and Winograd's fractions.
        let expected = bytes(op.dtype, &results[out]);
        let first_error = |got: Vec<Vec<u8>>| {
            let [got, want] =
                [&got[0], &expected].map(|bytes| bytes.chunks(size).map(|bytes| value(op.dtype, bytes)));
            got.zip(want).enumerate().find(|(_, (got, want))| got.is_nan() || (got - want).abs() > 0.02)
        };
        for way in 0.. {
            let mut name = None;
            let outcome = on_card::Trial::new(&contents, offset * size).run(gpu, &card, |b| {
                let offers = library::offers(&op, b);
                let mut ways = candidates(&op, &offers, b);
                ways.retain(|way| !matches!(way, Candidate::Direct));
                ways.push(Candidate::Direct);
                ways.extend(unfolded::chunks(&op, expected.len().max(1 << 17)).map(Candidate::Unfolded));
                let tiled = |(side, bytes)| winograd::chunks(&op, side, bytes, 500);
                ways.extend(
                    [(2, 1 << 17), (4, 1 << 17), (4, 1 << 28)]
                        .into_iter()
                        .filter_map(tiled)
                        .map(Candidate::Winograd),
                );
                name = ways.get(way).map(|way| format!("{way:?}"));
                ways.get(way).map_or(Ok(()), |way| way.plan(&op, b))
            });
            let Some(name) = name else {
                outcome.expect("the card works");
                break;
            };
            match outcome.map(first_error) {
                Err(fault) if fault.kind == FaultKind::Unsupported && name.starts_with("Library") => {}
                Ok(None) => {}
                Ok(Some((at, (got, want)))) => {
                    failures.push(format!("{pass:?} by {name}: {got} at {at}, not {want}"))
                }
                Err(fault) => failures.push(format!("{pass:?} by {name}: {fault}")),
            }
        }
    }
    assert!(failures.is_empty(), "{op:?}:\n{}", failures.join("\n"));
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
                library::rearranged(&op, &op, Layout::ChannelsLast, b, |_, _| {});
                candidates(&op, &[], b).iter().try_for_each(|way| way.plan(&op, b))
            });
            kernels.extend(every_way.kernels);
            let wide = Conv { pass, ..layer(F32, [64, 1, 64, 64], same(28), same(28)) };
            let tiled = winograd::chunks(&wide, if card.major == 9 { 4 } else { 2 }, 1 << 28, 100).unwrap();
            kernels.extend(
                offline::compile_recipe(card, &Op::Conv(wide), 16, |b| winograd::plan(&wide, &tiled, b))
                    .kernels,
            );
            kernels.extend(offline::compile(card, &Op::Conv(Conv { pass, ..depthwise }), 4).kernels);
        }
        let everywhere = "conv_direct conv_filter_grad_direct depthwise depthwise_filter_grad transpose_planes \
                          rearrange_filter unfold spread fold winograd_from_images winograd_to_images \
                          winograd_from_filter winograd_to_filter";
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
