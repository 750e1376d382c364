use wootz_backend::DType;

use super::strips::PART_WORDS;
use super::*;
use crate::kernel::Input;
use crate::testing::folds::Plain;
use crate::testing::{Bytes, MANY, ONE, Rng, assert_same, float_bits, float_value, launch};

/// Reduces a packed array whose axes are, from the end: kept, reduced, kept, reduced and so on.
fn task(plain: Plain, shape: &[usize], has_init: bool) -> Reduce {
    let [outer @ .., len, inner] = shape else { panic!("a shape has two axes or more") };
    let (mut walks, mut stride) = ([Walk::default(), Walk::default()], len * inner);
    for (i, &extent) in outer.iter().rev().enumerate() {
        walks[i % 2].0.insert(0, Axis { extent, stride });
        stride *= extent;
    }
    let [kept, folded] = walks;
    Reduce { dtype: plain.dtype, combine: plain.combine, has_init, kept, folded, len: *len, inner: *inner }
}

fn results(arch: Arch, threads: Threads, op: &Reduce, init: Option<u64>, src: &Bytes) -> Vec<u64> {
    let (out, scalars) = (Bytes::junk(op.kept.count() * op.inner * op.dtype.size()), init.as_slice());
    let [out] = launch(&*plan(arch, threads, op), [out], &[Input::Apart(src)], scalars).unwrap();
    out.unpack(op.dtype.size())
}

fn check(plain: Plain, shape: &[usize], rng: &mut Rng) {
    let init = (rng.below(2) == 0).then(|| plain.data(1, 50, rng)[0]);
    let op = task(plain, shape, init.is_some());
    let data = plain.data(shape.iter().product(), op.folded.count() * op.len, rng);
    let fold = |index: usize| {
        let origin = op.kept.offset(index / op.inner) + index % op.inner;
        let runs = (0..op.folded.count()).map(|run| origin + op.folded.offset(run));
        let elements = runs.flat_map(|at| data[at..].iter().step_by(op.inner).take(op.len));
        plain.finish(elements.fold(plain.start(init), |running, &element| plain.step(running, element)))
    };
    let want: Vec<u64> = (0..op.kept.count() * op.inner).map(fold).collect();
    let src = Bytes::pack(plain.dtype.size(), &data);
    for arch in Arch::all() {
        assert_same(&results(arch, MANY, &op, init, &src), &want, &(arch, &op));
    }
}

#[test]
fn short_lines_of_every_type_and_width() {
    let rng = &mut Rng(1);
    for plain in Plain::all() {
        for inner in [1, 2, 3, 4, 5, 8, 9, 16, 17, 35] {
            for len in [1, 2, 3, 5, 8, 16, 17, 70] {
                check(plain, &[1 + rng.below(9), len, inner], rng);
            }
        }
    }
}

#[test]
fn many_short_lines_of_every_type() {
    let rng = &mut Rng(3);
    for plain in Plain::all() {
        for len in 1..=9 {
            check(plain, &[BLOCK / len + 40 + rng.below(40), len, 1], rng);
        }
        for (len, inner) in [(15, 1), (16, 1), (33, 1), (256, 1), (257, 1), (3, 2), (11, 2), (5, 4), (7, 8)] {
            check(plain, &[33 + rng.below(16), len, inner], rng);
        }
    }
}

#[test]
fn sums_of_short_lines_round_alike_for_any_threads() {
    let (plain, rng) = (Plain { dtype: DType::F32, combine: Combine::Sum }, &mut Rng(3));
    for (len, inner) in [(7, 1), (13, 1), (100, 1), (255, 1), (601, 1), (11, 2), (9, 4), (50, 3)] {
        let shape = [5 * BLOCK / (len * inner) + 3, len, inner];
        let thirds =
            (0..shape.iter().product()).map(|_| float_bits(plain.dtype, rng.below(1000) as f64 / 3.0));
        let (op, src) = (task(plain, &shape, false), Bytes::pack(4, &Vec::from_iter(thirds)));
        for arch in Arch::all() {
            let [one, many] = [ONE, MANY].map(|threads| results(arch, threads, &op, None, &src));
            assert_same(&one, &many, &(arch, shape));
        }
    }
}

#[test]
fn each_strategy_beside_its_thresholds() {
    // Whether 32-bit elements take short lines, several strips, several parts, and lines left to the end.
    let cases: [(&[usize], _); 14] = [
        (&[17, BLOCK, 1], None),
        (&[PART_WORDS / 3 + 9, 3, 1], None),
        (&[17, BLOCK + 1, 1], Some((false, false, false))),
        (&[2, 5, STRIP], Some((false, false, false))),
        (&[2, 19, STRIP + 1], Some((true, false, false))),
        (&[2 * PART_WORDS - 1, 1], Some((false, false, false))),
        (&[2 * PART_WORDS + 1, 1], Some((false, true, false))),
        (&[2, PART_WORDS, 3], Some((false, true, false))),
        (&[261, STRIP + 3], Some((true, true, false))),
        (&[3, 5, STRIP / 2, 1], Some((true, false, true))),
        (&[40, 2, BLOCK + 1, 1], Some((false, true, false))),
        (&[40_000, 2, 2, 1], Some((false, true, true))),
        (&[7, 90, 7, 3], Some((true, false, true))),
        (&[2, 3, 2, 5, 3, 4, 2], Some((false, false, true))),
    ];
    let (rng, all) = (&mut Rng(2), Plain::all());
    for (shape, strategy) in cases {
        let plain = Plain { dtype: DType::F32, combine: Combine::Sum };
        let op = task(plain, shape, false);
        let strips = (!has_short_lines(&op)).then(|| Strips::new(&op));
        assert_eq!(
            strips.map(|s| (s.per_group() > 1, s.parts > 1, s.lines.is_some())),
            strategy,
            "{shape:?}"
        );
        assert!(
            plan(Arch::best(), MANY, &op).scratch_bytes() <= 4 * shape.iter().product::<usize>() / 32,
            "{shape:?}"
        );
        check(plain, shape, rng);
        for dtype in [DType::I8, DType::BF16, DType::U64] {
            check(Plain { dtype, ..rng.pick(&all) }, shape, rng);
        }
        check(rng.pick(&all), shape, rng);
    }
}

#[test]
fn longer_lines_between_reduced_axes_take_two_passes() {
    let (rng, all) = (&mut Rng(4), Plain::all());
    let shapes: [&[usize]; 5] = [
        &[300, 2, STRIP / 2 + 1, 1],
        &[3, 19, BLOCK, 1],
        &[2, 3, 2, 5, 200, 3],
        &[2, 2, 3, PART_ROWS, 17],
        &[2, STRIP + 3, 600, 1],
    ];
    for shape in shapes {
        let plain = Plain { dtype: DType::F32, combine: Combine::Sum };
        assert!(has_two_passes(&task(plain, shape, false)), "{shape:?}");
        check(plain, shape, rng);
        for dtype in [DType::BF16, DType::I32, DType::U64, DType::F64] {
            check(Plain { dtype, ..rng.pick(&all) }, shape, rng);
        }
    }
}

#[test]
fn long_sums_keep_their_precision_and_their_infinities() {
    let plain = Plain { dtype: DType::F32, combine: Combine::Sum };
    for shape in [[1 << 20, 1], [1 << 16, 16]] {
        let mut data = vec![float_bits(plain.dtype, 0.1); 1 << 20];
        let sum = |data: &[u64]| {
            float_value(
                plain.dtype,
                results(Arch::best(), MANY, &task(plain, &shape, false), None, &Bytes::pack(4, data))[0],
            )
        };
        assert!((sum(&data) / (0.1 * shape[0] as f64) - 1.0).abs() < 3e-6);
        data[0] = float_bits(plain.dtype, f64::INFINITY);
        assert_eq!(sum(&data), f64::INFINITY);
    }
}
