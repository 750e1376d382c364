//! What only some of this back end's strategies could get wrong.

use wootz_backend::DType::*;
use wootz_backend::task::*;
use wootz_core::{Array, Combine, DeviceKind, Operation, op, raw};
use wootz_queue::FaultKind;

use super::arena::{Arena, noise};
use super::translation::plain_card;
use super::{backend, samples};
use crate::backend::recipe;
use crate::recipe::SUBMISSION_WORK;

#[test]
fn an_offset_changes_no_bit_of_a_sum() {
    let Some(backend) = backend() else { return };
    let device = raw::open(DeviceKind::Wgpu, 0, "test".into(), std::sync::Arc::new(backend));
    for (shape, axis) in [([1, 5001], 1), ([3, 1000], 1), ([300, 8], 0)] {
        let count = shape[0] * shape[1];
        let [aligned, skewed] = [0, 1].map(|skew: usize| {
            let values: Vec<_> = (0..skew + count).map(|at| noise(at.saturating_sub(skew)) as f32).collect();
            let x = Array::from_slice(&device, &[values.len()], &values).unwrap();
            let x = x.slice(0, skew..).unwrap().reshape(&shape).unwrap();
            let results = [
                op::reduce(Combine::Sum, &x).axes(&[axis]).run(),
                op::accumulate(Combine::Sum, &x).axis(axis).run(),
                op::softmax(&x).axis(axis).run(),
            ];
            results.map(|result| result.unwrap().to_vec::<f32>().unwrap())
        });
        assert!(aligned == skewed, "{shape:?}");
    }
}

/// With so many results the depth is not cut into parts, so it takes a real GPU to reach the blocks.
#[test]
fn long_sums_in_a_product_with_many_results_stay_accurate() {
    let Some(backend) = backend() else { return };
    if backend.gpu.card.cuts_loops {
        return eprintln!("SKIPPED: this would take a software adapter minutes");
    }
    for (side, k) in [(1, 1 << 22), (64, 1 << 16)] {
        let (batch, mut arena) = (2049, Arena::default());
        let task = samples::task(Op::Matmul(samples::matmul([F32; 2], batch, [side, side, k], false)));
        assert_eq!(recipe(&task, &backend.gpu.card).unwrap().dispatches.len(), 1);
        let arrays = [(batch * side * side, 0.0), (side * k, 0.1), (side * k, 1.0)];
        let spans = arrays.map(|(len, value)| arena.push(F32, 0, len, |_| value));
        arena.run(&backend, task.op, &spans, &[1f64.to_bits(), 0, 0, 0]).unwrap();
        assert!(
            arena.values(spans[0]).iter().all(|sum| (sum / (0.1 * k as f64) - 1.0).abs() < 1e-5),
            "{side}"
        );
    }
}

#[test]
fn selection_in_each_way_and_in_the_worst_order() {
    let Some(backend) = backend() else { return };
    let rising = |at: usize| (at / 3) as f64;
    let few = |at: usize| (8.0 * noise(at)).round() + 0.0;
    let cases: [(_, _, &dyn Fn(usize) -> f64); 5] = [
        ((70, 9, 3), 2, &few),
        ((2, 2049, 2), 1, &noise),
        ((1, 9000, 1), 1024, &rising),
        ((2, 70001, 1), 50, &few),
        ((1, 99000, 1), 1000, &noise),
    ];
    for ((outer, len, inner), k, value) in cases {
        let (lines, mut arena) = (Lines { outer, len, inner }, Arena::default());
        let [y, indices] = [F32, I64].map(|dtype| arena.push(dtype, 0, outer * k * inner, |_| -1.0));
        let x = arena.push(F32, 1, lines.count(), value);
        arena
            .run(&backend, Op::TopK(TopK { dtype: F32, lines, k, descending: true }), &[y, indices, x], &[])
            .unwrap();
        for (outer, column) in (0..outer * inner).map(|line| (line / inner, line % inner)) {
            let mut line: Vec<_> =
                (0..len).map(|at| (arena.get(x, (outer * len + at) * inner + column), at as f64)).collect();
            line.sort_by(|a, b| b.0.total_cmp(&a.0));
            let found = (0..k)
                .map(|rank| (outer * k + rank) * inner + column)
                .map(|at| (arena.get(y, at), arena.get(indices, at)));
            assert_eq!(found.collect::<Vec<_>>(), line[..k], "{lines:?}");
        }
    }
}

/// The gradient for one query goes through all the keys in one workgroup.
#[test]
fn attention_that_outlasts_a_software_adapter_fails() {
    let Some(backend) = backend().filter(|backend| backend.gpu.card.cuts_loops) else { return };
    let (keys, mut arena) = (1 << 20, Arena::default());
    let op = samples::attention(F32, [1, keys], 1, true);
    let spans = [1, keys, keys, 1, keys, keys, 1, 1, 1].map(|len| arena.push(F32, 0, len, |_| 1.0));
    let outcome = arena.run(&backend, Op::Attention(op.into()), &spans, &[1f64.to_bits()]);
    assert_eq!(outcome.unwrap_err().kind, FaultKind::Launch);
}

#[test]
fn a_large_call_is_cut_into_slices_of_bounded_work() {
    let task = samples::task(Op::Matmul(samples::matmul([F32; 2], 3, [4000, 5000, 9000], false)));
    let dispatch = &recipe(&task, &plain_card()).unwrap().dispatches[0];
    let mut covered = 0;
    for slice in dispatch.slices() {
        let [first, end, across] = slice.params;
        assert!(first == covered && across == slice.grid[0] && across * slice.grid[1] >= end - first);
        assert!(slice.work <= SUBMISSION_WORK);
        covered = end;
    }
    assert_eq!((dispatch.slices().count(), covered as usize), (8, dispatch.groups));
}

/// Cutting it into windows first would take seconds and gigabytes.
#[test]
fn packing_an_enormous_broadcast_is_declined_before_it_is_planned() {
    let axes = [CopyAxis { extent: 1 << 60, dst: 1, src: 0 }].into_iter().collect();
    let mut task = samples::task(Op::Copy(Copy { size: 4, axes }));
    task.operands[0].bytes = 4 << 60;
    assert!(recipe(&task, &plain_card()).unwrap_err().contains("largest buffer"));
}
