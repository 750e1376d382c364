use wootz_backend::DType;
use wootz_backend::task::Lines;

use super::*;
use crate::kernel::Input;
use crate::testing::folds::Plain;
use crate::testing::{Bytes, Rng, assert_same, float_bits, float_value, launch};

const F32_SUM: Plain = Plain { dtype: DType::F32, combine: Combine::Sum };

fn task(plain: Plain, [outer, len, inner]: [usize; 3]) -> Scan {
    let (Plain { dtype, combine }, lines) = (plain, Lines { outer, len, inner });
    Scan { dtype, combine, has_init: false, lines, exclusive: false, reverse: false }
}

/// Scans with the strategy for so many threads.
fn results(
    arch: Arch,
    op: &Scan,
    init: Option<u64>,
    threads: usize,
    src: &Bytes,
    in_place: bool,
) -> Vec<u64> {
    let kernel = plan(arch, Threads { count: threads, grain: 1 }, op);
    let (out, input) =
        if in_place { (src.clone(), Input::Output(0)) } else { (Bytes::junk(src.len()), Input::Apart(src)) };
    let [out] = launch(&*kernel, [out], &[input], init.as_slice()).unwrap();
    out.unpack(op.dtype.size())
}

fn check(plain: Plain, shape @ [outer, len, inner]: [usize; 3], threads: usize, rng: &mut Rng) {
    let init = (rng.below(2) == 0).then(|| plain.data(1, 50, rng)[0]);
    let op = Scan {
        has_init: init.is_some(),
        exclusive: rng.below(2) == 0,
        reverse: rng.below(2) == 0,
        ..task(plain, shape)
    };
    let data = plain.data(op.lines.count(), len, rng);
    let mut want = data.clone();
    for line in 0..outer * inner {
        let mut running = plain.start(init);
        for step in 0..len {
            let at =
                (line / inner * len + if op.reverse { len - 1 - step } else { step }) * inner + line % inner;
            let before = running;
            running = plain.step(running, data[at]);
            want[at] = plain.finish(if op.exclusive { before } else { running });
        }
    }
    let src = Bytes::pack(plain.dtype.size(), &data);
    for arch in Arch::all() {
        let in_place = rng.below(2) == 0;
        assert_same(&results(arch, &op, init, threads, &src, in_place), &want, &(arch, in_place, op));
    }
}

#[test]
fn short_lines_of_every_type_and_width() {
    let rng = &mut Rng(1);
    for plain in Plain::all() {
        for inner in [1, 2, 3, 4, 5, 8, 9, 16, 17, 35] {
            for len in [1, 2, 3, 5, 8, 16, 17, 40] {
                check(plain, [1 + rng.below(9), len, inner], 1, rng);
            }
        }
    }
}

#[test]
fn many_tiny_lines_of_every_type() {
    let rng = &mut Rng(5);
    for plain in Plain::all() {
        for len in [3, 5, 6, 7, 10, 16, 33, TINY, TINY + 1] {
            check(plain, [BLOCK / len + rng.below(40), len, 1], 1, rng);
        }
    }
}

#[test]
fn each_strategy_beside_its_thresholds() {
    let long = MIN_TILES * TILE;
    let cases = [
        ([9, BLOCK, 1], 2, Strategy::ShortLines),
        ([TILE / 3 + 9, 3, 1], 2, Strategy::ShortLines),
        ([2, 4, STRIP], 2, Strategy::ShortLines),
        ([9, BLOCK + 1, 1], 2, Strategy::Strips),
        ([2, 3, STRIP + 1], 2, Strategy::Strips),
        ([2, 1500, 3], 2, Strategy::Strips),
        ([1, long - 1, 1], 2, Strategy::Strips),
        ([1, long + 1, 1], 1, Strategy::Strips),
        ([1, long + 1, 1], 2, Strategy::Tiles),
        ([2, long / 3 + 1, 3], 3, Strategy::Tiles),
        ([1, long / 19 + 1, 19], 2, Strategy::Tiles),
        ([1, 260, STRIP + 3], 16, Strategy::Tiles),
        ([1, 260, 2 * STRIP + 3], 16, Strategy::Strips),
    ];
    let (rng, all) = (&mut Rng(2), Plain::all());
    for (shape, threads, strategy) in cases {
        let (op, planned) =
            (task(Plain { dtype: DType::I32, ..F32_SUM }, shape), Threads { count: threads, grain: 1 });
        assert_eq!(Shape::new(&op, planned).strategy, strategy, "{shape:?}");
        assert!(
            plan(Arch::best(), planned, &op).scratch_bytes() <= 4 * shape.iter().product::<usize>() / 32,
            "{shape:?}"
        );
        for dtype in [DType::I8, DType::F16, DType::U64] {
            check(Plain { dtype, ..rng.pick(&all) }, shape, threads, rng);
        }
        check(F32_SUM, shape, threads, rng);
        check(rng.pick(&all), shape, threads, rng);
    }
}

#[test]
fn small_terms_still_count_after_a_large_one() {
    // No block's total is large enough to move 2²⁴ alone.
    for (shape @ [_, len, inner], threads) in
        [([1, 1 << 18, 1], 1), ([1, 1 << 18, 1], 2), ([1, 128, 2048], 1)]
    {
        let op = Scan { has_init: true, ..task(F32_SUM, shape) };
        let init = Some(float_bits(DType::F32, 16_777_216.0));
        let src = Bytes::pack(4, &vec![float_bits(DType::F32, 32.0 / len as f64); len * inner]);
        let last = results(Arch::best(), &op, init, threads, &src, false)[len * inner - 1];
        assert_eq!(float_value(DType::F32, last), 16_777_248.0, "{shape:?}");
    }
}
