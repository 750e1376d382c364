use super::*;
use crate::kernel::Input;
use crate::testing::floats::{
    FLOATS, assert_close, encode, outcome, random_slide, rounded, slide, small, taps_inside, tolerance,
};
use crate::testing::{Bytes, ONE, Rng, setups};

const PASSES: [ConvPass; 3] = [ConvPass::Forward, ConvPass::DataGrad, ConvPass::FilterGrad];

fn conv(dtype: DType, [batch, groups, inputs, outputs]: [usize; 4], rows: Slide, columns: Slide) -> Conv {
    Conv {
        dtype,
        pass: ConvPass::Forward,
        batch,
        groups,
        inputs,
        outputs,
        rows,
        columns,
        flip: false,
        tf32: false,
    }
}

/// Random x, w and y.
fn arrays(op: &Conv, rng: &mut Rng) -> [Vec<f64>; 3] {
    let Conv { batch, groups, inputs, outputs, rows, columns, .. } = *op;
    let x = batch * inputs * rows.input * columns.input;
    let y = batch * outputs * rows.output * columns.output;
    [x, outputs * inputs * rows.kernel * columns.kernel, y].map(|len| small(rng, groups * len))
}

/// Which of x, w and y a pass reads, and which it writes.
fn roles(pass: ConvPass) -> [usize; 3] {
    match pass {
        ConvPass::Forward => [0, 1, 2],
        ConvPass::DataGrad => [2, 1, 0],
        ConvPass::FilterGrad => [0, 2, 1],
    }
}

fn reference(op: &Conv, arrays: &[Vec<f64>; 3]) -> Vec<f64> {
    let (Conv { groups, inputs, outputs, rows, columns, .. }, [a, b, out]) = (*op, roles(op.pass));
    let (mut sums, taps) = (vec![0.0; arrays[out].len()], rows.kernel * columns.kernel);
    for window in 0..rows.output * columns.output {
        for (i, row) in taps_inside(rows, window / columns.output) {
            for (j, column) in taps_inside(columns, window % columns.output) {
                let tap = if op.flip { taps - 1 - (i * columns.kernel + j) } else { i * columns.kernel + j };
                for plane in 0..op.batch * groups * outputs {
                    for input in 0..inputs {
                        let x =
                            ((plane / outputs * inputs + input) * rows.input + row) * columns.input + column;
                        let w = (plane % (groups * outputs) * inputs + input) * taps + tap;
                        let at = [x, w, plane * rows.output * columns.output + window];
                        sums[at[out]] += arrays[a][at[a]] * arrays[b][at[b]];
                    }
                }
            }
        }
    }
    sums
}

/// Compares every set-up with the definition, exactly.
fn check(op: &Conv, arrays: &[Vec<f64>; 3]) {
    let ([a, b, _], want) = (roles(op.pass), rounded(op.dtype, &reference(op, arrays)));
    let (a, b) = (encode(op.dtype, &arrays[a]), encode(op.dtype, &arrays[b]));
    for (arch, threads) in setups() {
        let out = Bytes::junk(want.len() * op.dtype.size());
        let got = outcome(&*plan(arch, threads, op), op.dtype, out, &[Input::Apart(&a), Input::Apart(&b)]);
        assert_close(&got, &want, 0.0, 0.0, &(op, arch, threads));
    }
}

fn check_passes(op: Conv, rng: &mut Rng) {
    let arrays = arrays(&op, rng);
    PASSES.into_iter().for_each(|pass| check(&Conv { pass, flip: rng.below(2) == 0, ..op }, &arrays));
}

#[test]
fn random_windows_of_every_type() {
    let rng = &mut Rng(1);
    for dtype in FLOATS.into_iter().cycle().take(100) {
        let sizes =
            [rng.pick(&[1, 3]), rng.pick(&[1, 1, 3]), rng.pick(&[1, 1, 2, 5]), rng.pick(&[1, 1, 4, 9])];
        check_passes(conv(dtype, sizes, random_slide(rng), random_slide(rng)), rng);
    }
}

#[test]
fn several_tiles_and_blocks() {
    let (point, same) = (|len: usize| slide(len, 1, 1, 1, [0, 0]), |len: usize| slide(len, 3, 1, 1, [1, 1]));
    let far = slide(3, 3, 1 << 28, 1 << 28, [1 << 29, 1 << 29]);
    let cases = [
        ([1, 2, 1, 1], same(70), same(75)),
        ([1, 1, 1, 2], slide(3, 2, 2, 1, [1, 0]), slide(9000, 4, 2, 1, [2, 0])),
        ([1, 1, 1, 1], slide(3, 2, 1, 1, [0, 0]), slide(20_000, 2, 3, 1, [0, 0])),
        ([2, 1, 3, 10], slide(50, 7, 2, 1, [3, 3]), slide(53, 7, 2, 1, [3, 3])),
        ([40, 1, 9, 9], same(4), same(4)),
        ([2, 35, 1, 1], same(7), same(7)),
        ([1, 1, 600, 7], point(3), point(5)),
        ([1, 1, 5, 270], point(23), point(23)),
        ([1, 2, 70, 65], point(7), point(7)),
        ([4, 1, 75, 64], slide(13, 3, 2, 1, [1, 1]), slide(14, 3, 2, 1, [1, 1])),
        ([2, 1, 70, 13], same(3), slide(6, 3, 2, 1, [1, 1])),
        ([1, 1, 2, 9], point(1), slide(1200, 1100, 1, 1, [0, 0])),
        ([2, 1, 2, 3], far, far),
        ([1, 1, 2, 3], slide(1, 1, 3, 1, [1, 2]), point(4)),
    ];
    for (sizes, rows, columns) in cases {
        for dtype in [DType::F32, DType::F16] {
            check_passes(conv(dtype, sizes, rows, columns), &mut Rng(2));
        }
    }
}

#[test]
fn long_rows_are_made_in_place() {
    let (stem, same) = (|len| slide(len, 7, 2, 1, [3, 3]), |len| slide(len, 3, 1, 1, [1, 1]));
    for (sizes, rows, columns) in [
        ([2, 1, 3, 20], stem(21), stem(224)),
        ([2, 1, 3, 20], stem(21), stem(221)),
        ([1, 2, 70, 7], same(7), same(128)),
    ] {
        let op = conv(DType::F32, sizes, rows, columns);
        assert_eq!(Direct::new::<f32>(Context { arch: Arch::best(), threads: ONE, op }).in_place, Some(1));
        for dtype in FLOATS {
            check_passes(Conv { dtype, ..op }, &mut Rng(7));
        }
    }
}

#[test]
fn pointwise_filters_on_large_images() {
    let (rng, point) = (&mut Rng(6), |len| slide(len, 1, 1, 1, [0, 0]));
    for (dtype, channels, width) in
        [(DType::F32, [5, 40], 32), (DType::F32, [21, 3], 29), (DType::F64, [17, 14], 31)]
    {
        let op = conv(dtype, [2, 1, channels[0], channels[1]], point(20), point(width));
        assert!(Pointwise::new(Context { arch: Arch::best(), threads: Threads::available(), op }).is_some());
        check_passes(op, rng);
    }
}

#[test]
fn depthwise_windows_and_bands() {
    let rng = &mut Rng(5);
    for dtype in FLOATS.into_iter().cycle().take(60) {
        check_passes(
            conv(dtype, [rng.pick(&[1, 3]), rng.pick(&[8, 19]), 1, 1], random_slide(rng), random_slide(rng)),
            rng,
        );
    }
    for (dtype, stride, padding) in
        [(DType::F32, 1, [1, 1]), (DType::BF16, 2, [1, 0]), (DType::F32, 4, [40, 40])]
    {
        let op = conv(dtype, [2, 9, 1, 1], slide(45, 3, stride, 1, padding), slide(61, 3, stride, 1, [1, 1]));
        assert!(
            Depthwise::new::<f32>(Context { arch: Arch::best(), threads: Threads::available(), op })
                .is_some()
        );
        check_passes(op, rng);
    }
    for (dtype, side, stride) in FLOATS
        .into_iter()
        .flat_map(|dtype| [(3, 1), (3, 2), (5, 1), (5, 2)].map(|(side, stride)| (dtype, side, stride)))
    {
        let mut along =
            |lengths| slide(rng.pick(lengths), side, stride, 1, [0; 2].map(|_| rng.pick(&[0, 1, 2, 6])));
        let op = conv(dtype, [2, 3, 1, 1], along(&[5, 14, 150]), along(&[23, 32, 77]));
        assert!(
            Planar::new::<f32>(Context { arch: Arch::best(), threads: Threads::available(), op }).is_some()
        );
        check_passes(op, rng);
    }
    for stride in [1, 2] {
        check_passes(
            conv(DType::F32, [1, 17, 1, 1], slide(6, 2, 1, 2, [0, 1]), slide(19, 5, stride, 1, [2, 1])),
            rng,
        );
    }
}

#[test]
fn many_channels_with_odd_sizes_and_uneven_padding() {
    let side = |len: usize, padding: [usize; 2]| slide(len, 3, 1, 1, padding);
    let cases = [
        (DType::F32, [1, 1, 33, 35], side(31, [1, 1]), side(18, [0, 3])),
        (DType::F64, [9, 2, 32, 32], side(7, [0, 0]), side(4, [4, 1])),
        (DType::F32, [2, 1, 32, 32], side(14, [1, 1]), side(14, [1, 1])),
        (DType::F32, [1, 1, 32, 32], side(2, [4, 0]), side(203, [2, 5])),
        (DType::F32, [3, 1, 17, 70], side(9, [7, 1]), side(8, [1, 1])),
        (DType::F16, [2, 1, 32, 131], side(12, [1, 1]), side(11, [1, 1])),
    ];
    for (dtype, sizes, rows, columns) in cases {
        check_passes(conv(dtype, sizes, rows, columns), &mut Rng(4));
    }
}

#[test]
fn winograd_keeps_out_what_a_result_gives_no_weight() {
    let rng = &mut Rng(6);
    let cases = [
        (DType::F32, [2, 2, 32, 33], 13),
        (DType::BF16, [5, 1, 130, 32], 7),
        (DType::F64, [1, 1, 32, 32], 27),
    ];
    for ((dtype, sizes, side), pass) in cases.into_iter().flat_map(|case| PASSES.map(|pass| (case, pass))) {
        let op = conv(dtype, sizes, slide(side, 3, 1, 1, [1, 1]), slide(side + 1, 3, 1, 1, [2, 0]));
        let op = Conv { pass, flip: rng.below(2) == 0, ..op };
        assert!(winograd::suits(&Context { arch: Arch::best(), threads: ONE, op }));
        // One huge element has its few results made again. Many leave all of them to the plain method.
        for (role, count) in [(0, 1), (1, 1), (0, 300)] {
            let mut arrays = arrays(&op, rng);
            let array = &mut arrays[roles(pass)[role]];
            for _ in 0..count {
                let at = rng.below(array.len());
                array[at] = 2f64.powi(100);
            }
            let ([a, b, _], want) = (roles(pass), reference(&op, &arrays));
            let (a, b) = (encode(dtype, &arrays[a]), encode(dtype, &arrays[b]));
            let magnitudes = reference(&op, &arrays.map(|array| array.iter().map(|x| x.abs()).collect()));
            let outcomes = setups().into_iter().map(|(arch, threads)| {
                let out = Bytes::junk(want.len() * dtype.size());
                outcome(&*plan(arch, threads, &op), dtype, out, &[Input::Apart(&a), Input::Apart(&b)])
            });
            for both in Vec::from_iter(outcomes).chunks(2) {
                assert!(both[0] == both[1], "the threads changed a result of {op:?}");
                for ((got, want), magnitude) in both[0].iter().zip(&want).zip(&magnitudes) {
                    assert!((got - want).abs() <= tolerance(dtype) * magnitude, "{got} for {want} in {op:?}");
                }
            }
        }
    }
}

#[test]
fn an_infinity_reaches_only_the_sums_that_it_is_in() {
    let valid = slide(18, 3, 1, 1, [0, 0]);
    for sizes in [[2, 2, 1, 1], [1, 1, 32, 32]] {
        for pass in PASSES {
            let op = Conv { pass, ..conv(DType::F32, sizes, valid, valid) };
            let mut arrays = arrays(&op, &mut Rng(3));
            arrays[roles(pass)[0]][2 * 18 - 1] = f64::INFINITY;
            check(&op, &arrays);
        }
    }
}

#[test]
fn scratch_does_not_grow_with_the_images() {
    let side = slide(1 << 14, 3, 1, 1, [1, 1]);
    for (pass, sizes) in PASSES.into_iter().flat_map(|pass| [(pass, [64, 1, 64, 64]), (pass, [64, 8, 1, 1])])
    {
        let op = Conv { pass, ..conv(DType::F16, sizes, side, side) };
        assert!(plan(Arch::best(), ONE, &op).scratch_bytes() < 4 << 20, "{op:?}");
    }
}
