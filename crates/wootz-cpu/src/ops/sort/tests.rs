use std::cmp::Ordering;

use wootz_backend::DType;
use wootz_backend::task::{Indices, TopK};

use super::*;
use crate::kernel::Input;
use crate::testing::{
    Bytes, MANY, ONE, Rng, assert_same, float_bits, float_value, integer_value, launch, real_types,
};

#[derive(Clone, Copy, Debug)]
enum Data {
    /// Any bits; for floats, with many NaNs, infinities and zeros.
    Any,
    /// The extremes of the type and a few other values.
    Repeats,
    Constant,
    Ramp,
    /// Close together but for two outliers, so that a 64-bit key's leading bits say little.
    Clustered,
}

const DATA: [Data; 5] = [Data::Any, Data::Repeats, Data::Constant, Data::Ramp, Data::Clustered];

fn elements(dtype: DType, data: Data, count: usize, rng: &mut Rng) -> Vec<u64> {
    let ones = u64::MAX >> (64 - 8 * dtype.size());
    let extremes = [0, 1, ones, ones >> 1, !(ones >> 1), 77];
    let (constant, infinity) = (rng.pick(&extremes), float_bits(dtype, f64::INFINITY));
    let mut element = |i: usize| match data {
        Data::Any if dtype.is_float() && rng.below(8) == 0 => {
            rng.pick(&[0, infinity, infinity + 1, infinity + 9, ones >> 1]) | rng.pick(&[0, !(ones >> 1)])
        }
        Data::Any => rng.bits(),
        Data::Repeats => rng.pick(&extremes),
        Data::Constant => constant,
        Data::Ramp => (count - i) as u64,
        Data::Clustered => [ones >> 1, !(ones >> 1)].get(i).copied().unwrap_or_else(|| rng.bits() % 999),
    };
    (0..count).map(|i| element(i) & ones).collect()
}

/// A number whose order is the elements'.
fn rank(dtype: DType, bits: u64) -> i128 {
    if dtype.is_integer() {
        return integer_value(dtype, bits);
    }
    let value = float_value(dtype, bits);
    let magnitude = i128::from(value.abs().to_bits());
    match value.total_cmp(&0.0) {
        _ if value.is_nan() => i128::MAX,
        Ordering::Less => -1 - magnitude,
        _ => magnitude,
    }
}

fn task(dtype: DType, [outer, len, inner]: [usize; 3], indices: Option<DType>, rng: &mut Rng) -> Sort {
    let indices = indices.map(|dtype| Indices { dtype, flat: rng.below(2) == 0 });
    Sort { dtype, lines: Lines { outer, len, inner }, descending: rng.below(2) == 0, indices }
}

fn planned(arch: Arch, op: &Sort, count: usize) -> SortKernel {
    SortKernel::new(arch, Threads { count, grain: 1 }, op)
}

fn check(op: &Sort, threads: usize, data: Data, rng: &mut Rng) {
    let Lines { outer, len, inner } = op.lines;
    let elements = elements(op.dtype, data, op.lines.count(), rng);
    let mut want = elements.clone();
    for line in 0..outer * inner {
        let at = |i: usize| (line / inner * len + i) * inner + line % inner;
        let sign = if op.descending { -1 } else { 1 };
        let mut order: Vec<_> = (0..len).map(|i| (sign * rank(op.dtype, elements[at(i)]), i)).collect();
        order.sort_unstable();
        for (place, (_, i)) in order.into_iter().enumerate() {
            want[at(place)] =
                op.indices.map_or(elements[at(i)], |indices| if indices.flat { at(i) } else { i } as u64);
        }
    }
    let src = Bytes::pack(op.dtype.size(), &elements);
    for arch in Arch::all() {
        let plan = planned(arch, op, threads);
        let [out] =
            launch(&plan, [Bytes::junk(op.lines.count() * plan.out_size)], &[Input::Apart(&src)], &[])
                .unwrap();
        assert_same(&out.unpack(plan.out_size), &want, &(arch, data, threads, op));
    }
}

const OUTPUTS: [Option<DType>; 3] = [None, Some(DType::I32), Some(DType::I64)];

#[test]
fn every_length_of_the_networks_and_the_first_partitions() {
    let rng = &mut Rng(1);
    for len in 1..=400 {
        for dtype in [DType::I32, DType::I64] {
            check(
                &task(dtype, [2, len, 1], None, rng),
                1,
                rng.pick(&[Data::Any, Data::Any, Data::Repeats]),
                rng,
            );
        }
    }
}

#[test]
fn another_sort_finishes_what_the_pivots_have_not() {
    let rng = &mut Rng(6);
    for arch in Arch::all() {
        let mut keys: Vec<i32> = (0..5000).map(|_| rng.bits() as i32).collect();
        let mut want = keys.clone();
        want.sort();
        quick::sort_lines_within(arch, &mut keys, 5000, 2);
        assert!(keys == want, "{arch:?}");
    }
}

#[test]
fn every_type_output_and_kind_of_data() {
    let rng = &mut Rng(2);
    for dtype in real_types() {
        for (indices, data) in OUTPUTS.into_iter().flat_map(|indices| DATA.map(|data| (indices, data))) {
            let shape = rng.pick(&[[1, 2500, 1], [900, 5, 1], [2, 300, 3], [3, 17, 19], [4, 1, 2]]);
            check(&task(dtype, shape, indices, rng), 2, data, rng);
        }
    }
}

#[test]
fn threads_sort_a_few_long_lines_together() {
    let rng = &mut Rng(3);
    for (lines, len, together) in
        [(1, MIN_TOGETHER - 1, false), (4, MIN_TOGETHER, false), (3, MIN_TOGETHER, true)]
    {
        assert_eq!(
            planned(Arch::best(), &task(DType::F32, [lines, len, 1], None, rng), 2).sorter.threads.count > 1,
            together
        );
    }
    for data in DATA {
        check(&task(DType::F32, [1, MIN_TOGETHER + 1, 1], None, rng), 2, data, rng);
        check(&task(DType::I64, [1, 6 * CHUNK + 3, 1], rng.pick(&OUTPUTS[1..]), rng), 5, data, rng);
    }
    check(&task(DType::F64, [1, MIN_TOGETHER, 2], Some(DType::I32), rng), 64, Data::Any, rng);
    check(&task(DType::F16, [2, MIN_TOGETHER, 1], None, rng), 64, Data::Any, rng);
}

#[test]
fn narrow_elements_are_counted_in_long_lines() {
    let rng = &mut Rng(4);
    for (dtype, len, counts, sorter) in [
        (DType::I8, MIN_PER_BIN * 256 - 1, false, 1),
        (DType::I8, MIN_PER_BIN * 256, true, 1),
        (DType::U8, 17 * CHUNK, true, 3),
        (DType::BF16, MIN_PER_BIN << 16, true, 1),
        (DType::U16, (MIN_PER_BIN << 17) + 1, true, 3),
    ] {
        let op = task(dtype, [1, len, 1], None, rng);
        let plan = planned(Arch::best(), &op, 3);
        assert_eq!((plan.counts, plan.sorter.threads.count), (counts, sorter), "{op:?}");
        check(&op, 3, Data::Any, rng);
    }
}

#[test]
fn scratch_is_about_one_copy_of_keys_and_indices() {
    let rng = &mut Rng(5);
    for (dtype, indices) in real_types().flat_map(|dtype| OUTPUTS.map(|indices| (dtype, indices))) {
        for shape in [[1, 1 << 26, 1], [1, 1 << 25, 2], [1, 1 << 13, 1 << 13], [1 << 22, 16, 1]] {
            let op = task(dtype, shape, indices, rng);
            // A permutation's entries take eight bytes however narrow their keys are.
            let copy = indices.map_or(dtype.size(), |indices| dtype.size().max(4) + indices.size());
            let limit = if shape[2] == 2 { 3 * copy / 2 } else { copy };
            assert!(planned(Arch::best(), &op, 16).scratch_bytes() <= (limit << 26) + (20 << 20), "{op:?}");
        }
    }
}

#[test]
fn top_k_is_the_start_of_a_stable_sort() {
    let rng = &mut Rng(7);
    for (dtype, data) in real_types().flat_map(|dtype| DATA.map(|data| (dtype, data))) {
        let cases = [
            ([40, 2, 1], 1),
            ([3, 33, 5], 32),
            ([2, 70, 1], 6),
            ([1, 5000, 1], 7),
            ([1, 1025, 2], 1),
            ([2, 3000, 1], 1024),
        ];
        for ([outer, len, inner], k) in cases {
            let op = TopK { dtype, lines: Lines { outer, len, inner }, k, descending: rng.below(2) == 0 };
            let elements = elements(dtype, data, op.lines.count(), rng);
            let [mut values, mut indices] = [(); 2].map(|()| vec![0; outer * k * inner]);
            for line in 0..outer * inner {
                let element = |i: usize| elements[(line / inner * len + i) * inner + line % inner];
                let mut order: Vec<_> = (0..len).collect();
                order.sort_by_cached_key(|&i| rank(dtype, element(i)) * if op.descending { -1 } else { 1 });
                for (place, &i) in order[..k].iter().enumerate() {
                    let at = (line / inner * k + place) * inner + line % inner;
                    (values[at], indices[at]) = (element(i), i as u64);
                }
            }
            let (src, arch) = (Bytes::pack(dtype.size(), &elements), rng.pick(&Arch::all()));
            for threads in [ONE, MANY] {
                let outputs = [dtype.size(), 8].map(|size| Bytes::junk(values.len() * size));
                let got =
                    launch(&*top_k::plan(arch, threads, &op), outputs, &[Input::Apart(&src)], &[]).unwrap();
                assert_same(&got[1].unpack(8), &indices, &(arch, threads, data, op));
                assert_same(&got[0].unpack(dtype.size()), &values, &(arch, threads, data, op));
            }
        }
    }
}
