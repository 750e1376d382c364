//! Plans a task for each strategy of fill, copy, reduce, scan, sort and bounds, and compiles its kernels.

use wootz_backend::task::{
    Axis, Bounds, Copy, CopyAxis, Fill, Indices, Lines, Op, Reduce, Scan, Softmax, Sort, Walk,
};
use wootz_backend::{Combine, DType};

use crate::runtime::Card;
use crate::runtime::offline::{H100, RTX_5090, T4, compile};

/// Checks the kernels that `op` launches on a new card, and that it also compiles for an old one when its
/// operands are aligned only to `align`. Gives its scratch bytes.
#[track_caller]
fn launches(op: Op, align: u8, kernels: &[&str]) -> usize {
    compile(&T4, &op, align);
    let summary = compile(&H100, &op, 16);
    assert_eq!(summary.kernels, kernels, "{op:?}");
    summary.scratch_bytes
}

fn lines([outer, len, inner]: [usize; 3]) -> Lines {
    Lines { outer, len, inner }
}

#[test]
fn fills_and_copies_compile() {
    launches(Op::Fill(Fill { size: 2, count: 1 << 33 }), 2, &["fill"]);
    let copy = |size, axes: &[[usize; 3]]| {
        let axes = axes.iter().map(|&[extent, dst, src]| CopyAxis { extent, dst, src }).collect();
        Op::Copy(Copy { size, axes })
    };
    launches(copy(1, &[[1 << 33, 1, 1]]), 1, &["copy_rows"]);
    launches(copy(2, &[[50, 999, 1001], [999, 1, 1]]), 2, &["copy_rows"]);
    launches(copy(4, &[[5, 700, 0], [7, 100, 1], [100, 1, 0]]), 4, &["copy_rows"]);
    launches(copy(8, &[[100, 3, 2]]), 8, &["copy_rows"]);
    launches(copy(4, &[[1000, 999, 1], [999, 1, 1000]]), 4, &["copy_tiles"]);
    launches(copy(1, &[[8, 3000, 3000], [3, 1000, 1], [1000, 1, 3]]), 1, &["copy_tiles"]);
}

#[test]
fn reductions_compile_and_need_little_scratch() {
    let reduce = |dtype, combine, [folds, outer, len, inner]: [usize; 4]| {
        let walk =
            |extent, stride| Walk((extent > 1).then_some(Axis { extent, stride }).into_iter().collect());
        let (kept, folded) = (walk(outer, len * inner), walk(folds, outer * len * inner));
        Op::Reduce(Reduce { dtype, combine, has_init: true, kept, folded, len, inner })
    };
    let (rows, columns) = ("reduce_rows", "reduce_columns");
    assert_eq!(launches(reduce(DType::F32, Combine::Sum, [1, 1, 10_000, 1]), 4, &[rows]), 0);
    assert_eq!(launches(reduce(DType::I8, Combine::Min, [1, 1 << 20, 3, 1]), 1, &["reduce_slabs"]), 0);
    assert_eq!(launches(reduce(DType::F64, Combine::Max, [1, 9, 5, 700]), 8, &[columns]), 0);
    launches(reduce(DType::I16, Combine::Max, [1, 1, 1 << 20, 3]), 2, &[columns; 2]);
    launches(reduce(DType::F16, Combine::Sum, [64, 512, 49, 1]), 2, &[columns, "reduce_slabs"]);
    assert!(launches(reduce(DType::U8, Combine::Sum, [1, 1, 1 << 33, 1]), 1, &[rows; 2]) < 1 << 20);
    assert!(
        launches(reduce(DType::F16, Combine::Sum, [64, 32, 3137, 1]), 2, &[rows, "reduce_slabs"]) < 1 << 20
    );
    assert!(launches(reduce(DType::BF16, Combine::Product, [2, 2, 4096, 8191]), 2, &[columns; 2]) < 16 << 20);
    launches(reduce(DType::F64, Combine::Product, [1, 1, 1_000_001, 1]), 8, &[rows; 2]);
}

#[test]
fn scans_compile_and_need_little_scratch() {
    let scan = |dtype, combine, shape| {
        let exclusive = combine != Combine::Sum;
        Op::Scan(Scan { dtype, combine, has_init: false, lines: lines(shape), exclusive, reverse: exclusive })
    };
    assert_eq!(launches(scan(DType::F32, Combine::Sum, [999, 8191, 1]), 4, &["scan_tiles"]), 0);
    assert_eq!(launches(scan(DType::BF16, Combine::Max, [1, 3, 1 << 20]), 2, &["scan_flat"]), 0);
    assert!(launches(scan(DType::U8, Combine::Sum, [1, 1 << 33, 1]), 1, &["fill", "scan_tiles"]) < 4 << 20);
    launches(scan(DType::F32, Combine::Product, [1, 1 << 20, 1]), 4, &["fill", "scan_tiles"]);
    assert!(
        launches(scan(DType::I64, Combine::Product, [1, 8192, 8191]), 8, &["fill", "scan_tiles"]) < 32 << 20
    );
}

#[test]
fn bulk_copies_make_no_system_call_on_blackwell() {
    let (dtype, combine, lines) = (DType::F32, Combine::Sum, lines([999, 8191, 1]));
    let scan = Scan { dtype, combine, has_init: false, lines, exclusive: false, reverse: false };
    assert_eq!(compile(&RTX_5090, &Op::Scan(scan), 16).kernels, ["scan_tiles"]);
}

#[test]
fn clusters_fit_a_small_card() {
    let slice = Card { multiprocessors: 16, largest_cluster: 2, ..H100 };
    for shape in [[512, 128_256, 1], [4, 4096, 64]] {
        let softmax = Softmax { dtype: DType::F32, lines: lines(shape), log: false, grad: false };
        assert!(!compile(&slice, &Op::Softmax(softmax), 16).kernels.is_empty());
    }
}

#[test]
fn bounds_compile() {
    let bounds = |input, output, len| Op::Bounds(Bounds { input, output, rows: 3, len });
    launches(bounds(DType::F32, DType::F32, 100), 4, &["bounds_tiles"]);
    launches(bounds(DType::I32, DType::I64, 32_768), 4, &["bounds_tiles", "bounds_join"]);
    let scanned = ["bounds_tiles", "fill", "scan_tiles", "fill", "scan_tiles", "bounds_join"];
    launches(bounds(DType::I64, DType::I64, 1 << 32), 8, &scanned);
}

fn sort(dtype: DType, indices: Option<DType>, shape: [usize; 3]) -> Op {
    let indices = indices.map(|dtype| Indices { dtype, flat: true });
    Op::Sort(Sort { dtype, lines: lines(shape), descending: dtype.size() != 4, indices })
}

#[test]
fn sorts_within_a_block_compile() {
    assert_eq!(launches(sort(DType::F32, None, [999, 1000, 1]), 4, &["sort_network"]), 0);
    assert_eq!(launches(sort(DType::F16, Some(DType::I32), [999, 5, 999]), 2, &["sort_network"]), 0);
    assert_eq!(launches(sort(DType::I32, Some(DType::I64), [9, 33, 1]), 4, &["sort_network"]), 0);
    assert_eq!(launches(sort(DType::F64, Some(DType::I64), [1, 100, 1]), 8, &["sort_network"]), 0);
    assert_eq!(launches(sort(DType::BF16, None, [1, 3000, 3]), 2, &["sort_block"]), 0);
    launches(
        sort(DType::I64, Some(DType::I32), [1, 2000, 2000]),
        8,
        &["copy_tiles", "sort_block", "copy_tiles"],
    );
}

#[test]
fn long_sorts_compile_and_need_one_copy() {
    let count = 1 << 26;
    let sweep = |passes| [&["fill", "sort_count"][..], &vec!["sort_pass"; passes]].concat();
    let floats = [sweep(4), vec!["sort_restore_nans"]].concat();
    assert!(launches(sort(DType::F32, None, [1, count, 1]), 4, &floats) < count * 42 / 10);
    assert!(launches(sort(DType::F64, Some(DType::I64), [8, count / 8, 1]), 8, &sweep(8)) < count * 165 / 10);
    assert!(launches(sort(DType::U8, Some(DType::I64), [1, 1 << 33, 1]), 1, &sweep(1)) < 1 << 33);
    let columns = [vec!["copy_tiles"], sweep(2), vec!["copy_tiles"]].concat();
    assert!(launches(sort(DType::I16, None, [1, count / 4, 4]), 2, &columns) < count * 22 / 10);
}
