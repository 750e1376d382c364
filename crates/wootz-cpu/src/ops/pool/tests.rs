use wootz_backend::task::Slide;

use super::*;
use crate::kernel::Input;
use crate::testing::floats::{
    FLOATS, assert_close, encode, outcome, random_slide, slide, small, taps_inside, tolerance,
};
use crate::testing::{Bytes, Rng, setups};

fn reference(op: &Pool, x: &[f64], dy: &[f64]) -> Vec<f64> {
    let Pool { rows, columns, .. } = *op;
    let (mut y, mut dx) = (dy.to_vec(), vec![0.0; x.len()]);
    for (at, y) in y.iter_mut().enumerate() {
        let (plane, row) = (at / columns.output / rows.output, at / columns.output % rows.output);
        let starts = taps_inside(rows, row).map(|(_, row)| (plane * rows.input + row) * columns.input);
        let taps: Vec<usize> = starts
            .flat_map(|start| taps_inside(columns, at % columns.output).map(move |(_, i)| start + i))
            .collect();
        if op.kind == PoolKind::Max {
            let beats = |tap: usize, best: usize| !x[best].is_nan() && (x[tap] > x[best] || x[tap].is_nan());
            let best = taps.iter().fold(taps[0], |best, &tap| if beats(tap, best) { tap } else { best });
            *y = x[best];
            dx[best] += dy[at];
        } else {
            let count =
                if op.kind == PoolKind::Mean { rows.kernel * columns.kernel } else { taps.len() } as f64;
            *y = taps.iter().map(|&tap| x[tap]).sum::<f64>() / count;
            taps.iter().for_each(|&tap| dx[tap] += dy[at] / count);
        }
    }
    if op.grad { dx } else { y }
}

/// Compares every kind and set-up with the definition, on data with many ties and some that is not finite.
fn check(dtype: DType, planes: usize, rows: Slide, columns: Slide, rng: &mut Rng) {
    let (mut x, dy) =
        (small(rng, planes * rows.input * columns.input), small(rng, planes * rows.output * columns.output));
    let (len, masked) = (x.len(), rng.pick(&[0, 0, 1]));
    x[..masked * len / 2].fill(f64::NEG_INFINITY);
    for special in [f64::NAN, f64::NAN, f64::INFINITY].into_iter().take(rng.pick(&[0, 3])) {
        x[rng.below(len)] = special;
    }
    let stored = [encode(dtype, &dy), encode(dtype, &x)];
    for (kind, grad) in [PoolKind::Max, PoolKind::Mean, PoolKind::MeanInside]
        .into_iter()
        .flat_map(|kind| [(kind, false), (kind, true)])
    {
        let op = Pool { dtype, kind, grad, planes, rows, columns };
        let inputs = &[Input::Apart(&stored[0]), Input::Apart(&stored[1])]
            [usize::from(!grad)..1 + usize::from(!grad || kind == PoolKind::Max)];
        let want = reference(&op, &x, &dy);
        for (arch, threads) in setups() {
            let got =
                outcome(&*plan(arch, threads, &op), dtype, Bytes::junk(want.len() * dtype.size()), inputs);
            assert_close(&got, &want, tolerance(dtype), 1.0, &(op, arch, threads));
        }
    }
}

#[test]
fn random_windows_of_every_type() {
    let rng = &mut Rng(1);
    let valid = |slide: &Slide| (0..slide.output).all(|index| taps_inside(*slide, index).count() > 0);
    for dtype in FLOATS.into_iter().cycle().take(120) {
        let [rows, columns] =
            [(); 2].map(|()| std::iter::repeat_with(|| random_slide(rng)).find(valid).unwrap());
        check(dtype, rng.pick(&[1, 2, 9, 19]), rows, columns, rng);
    }
}

#[test]
fn each_method_across_its_tiles_and_bands() {
    let (halve, whole) =
        (|len: usize| slide(len, 3, 2, 1, [1, 1]), |len: usize| slide(len, len, len, 1, [0, 0]));
    let far = slide(2, 3, 1, 1 << 28, [1 << 28, 1 << 28]);
    let cases = [
        (1, halve(190), halve(181), "staged"),
        (1, halve(4), halve(2500), "staged"),
        (9, halve(3), halve(5500), "staged"),
        (35, halve(6), halve(7), "interleaved"),
        (9, halve(41), halve(70), "interleaved"),
        (8, slide(60, 2, 25, 1, [0, 0]), halve(110), "interleaved"),
        (1, whole(7), whole(7), "singly"),
        (1, whole(50), whole(50), "singly"),
        (1, slide(90, 3, 1, 2, [2, 1]), slide(40, 8, 8, 1, [3, 0]), "singly"),
        (1, slide(35, 33, 1, 1, [1, 1]), slide(70, 33, 2, 2, [2, 3]), "singly"),
        (1, far, far, "singly"),
        (8, far, far, "interleaved"),
    ];
    for (planes, rows, columns, name) in cases {
        for (seed, dtype) in [(2, DType::F32), (3, DType::F64), (4, DType::F16)] {
            let op = Pool { dtype, kind: PoolKind::Max, grad: false, planes, rows, columns };
            let method =
                match Method::new(Arch::best(), Threads::available(), Arch::best().lanes::<f32>(), &op) {
                    Method::Halving(_) => "halving",
                    Method::Interleaved(_) => "interleaved",
                    Method::Staged(_) => "staged",
                    Method::Singly(_) => "singly",
                };
            assert_eq!(method, name, "{op:?}");
            check(dtype, planes, rows, columns, &mut Rng(seed));
        }
    }
}

#[test]
fn halving_windows_at_every_edge() {
    let rng = &mut Rng(5);
    for (index, dtype) in FLOATS.into_iter().cycle().take(60).enumerate() {
        let kernel = rng.pick(&[2, 3, 3]);
        let mut axis = |len| slide(len, kernel, 2, 1, [rng.below(kernel - 1), rng.below(kernel)]);
        let (rows, columns) = (axis([3, 4, 9, 38][index / 4 % 4]), axis(42 + index));
        let op = Pool { dtype, kind: PoolKind::Max, grad: true, planes: 2, rows, columns };
        assert!(matches!(
            Method::new(Arch::best(), Threads::available(), Arch::best().lanes::<f32>(), &op),
            Method::Halving(_)
        ));
        check(dtype, 1 + index % 3, rows, columns, rng);
    }
    let one_row = slide(1, 3, 2, 1, [1, 1]);
    check(DType::F32, 2, one_row, slide(64, 3, 2, 1, [1, 1]), rng);
    for (kernel, padding) in [(2, [0, 0]), (3, [0, 0]), (3, [1, 2])] {
        check(DType::F32, 1, slide(151, kernel, 2, 1, padding), slide(700, kernel, 2, 1, padding), rng);
    }
}
