//! Each way of selecting: compiled for cards that are not here, and run if there is one.

use wootz_backend::DType::{self, BF16, F32, F64, I8, I64};
use wootz_backend::task::{Lines, Op, TopK};

use crate::runtime::offline::{H100, T4, compile};
use crate::runtime::on_card::{Trial, bytes, gpu, value};

fn top_k(dtype: DType, [outer, len, inner]: [usize; 3], k: usize) -> TopK {
    TopK { dtype, lines: Lines { outer, len, inner }, k, descending: k.is_multiple_of(2) }
}

#[test]
fn each_strategy_compiles() {
    let (tiles, short) = ("top_k_tiles", "top_k_short");
    assert_eq!(compile(&H100, &Op::TopK(top_k(F32, [128, 128_256, 1], 50)), 16).kernels, [tiles; 2]);
    assert_eq!(compile(&T4, &Op::TopK(top_k(F64, [1, 2000, 64], 1024)), 8).kernels, ["copy_tiles", tiles]);
    assert_eq!(compile(&T4, &Op::TopK(top_k(I8, [1 << 20, 64, 1], 3)), 1).kernels, [short]);
}

#[test]
fn selections_are_the_start_of_a_stable_sort() {
    let Some(gpu) = gpu() else { return };
    let cases = [
        top_k(F32, [3, 128_256, 1], 50),
        top_k(BF16, [2, 8193, 3], 7),
        top_k(F64, [1, 70_001, 1], 1024),
        top_k(F32, [2, 1025, 1], 1023),
        top_k(I64, [5, 40, 2], 33),
        top_k(F32, [70, 5, 3], 4),
        top_k(F64, [33, 500, 1], 15),
    ];
    // Scattered, rising, nearly all tied, and with the best in one part of each warp or of each block.
    let patterns: [fn(usize) -> f64; 5] = [
        |at| (at.wrapping_mul(0x9e37_79b9) >> 7 & 0xf_ffff) as f64 - 5e5,
        |at| at as f64,
        |at| if at % 5003 == 11 { f64::NAN } else { f64::NEG_INFINITY },
        |at| (at % 32 * 3 + at % 3) as f64,
        |at| (at % 256 / 32) as f64,
    ];
    for (op, pattern) in cases.iter().flat_map(|op| patterns.map(|pattern| (op, pattern))) {
        let (Lines { outer, len, inner }, size) = (op.lines, op.dtype.size());
        let input = bytes(op.dtype, &Vec::from_iter((0..op.lines.count()).map(pattern)));
        let contents = [vec![0; outer * op.k * inner * size], vec![0; outer * op.k * inner * 8], input];
        let found = Trial { outputs: 2, ..Trial::new(&contents, 0) }.run(gpu, &gpu.card, |b| {
            super::plan(op, b);
            Ok(())
        });
        let found = found.unwrap();
        for (o, i) in (0..outer).flat_map(|o| (0..inner).map(move |i| (o, i))) {
            let element = |position: usize| &contents[2][((o * len + position) * inner + i) * size..][..size];
            let line = Vec::from_iter((0..len).map(|position| value(op.dtype, element(position))));
            let mut order = Vec::from_iter(0..len);
            order.sort_by(|&a, &b| {
                if op.descending { line[b].total_cmp(&line[a]) } else { line[a].total_cmp(&line[b]) }
            });
            for (rank, &position) in order[..op.k].iter().enumerate() {
                let at = (o * op.k + rank) * inner + i;
                assert_eq!(value(I64, &found[1][8 * at..][..8]), position as f64, "{op:?}, rank {rank}");
                assert_eq!(&found[0][size * at..][..size], element(position), "{op:?}, rank {rank}");
            }
        }
    }
}
