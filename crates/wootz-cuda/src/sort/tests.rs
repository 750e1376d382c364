//! Unit tests build the radix sorts with their atomic additions out of order, so these exercise the check
//! and the second attempt, which no card is known to need.

use wootz_backend::DType;
use wootz_backend::task::{Indices, Lines, Sort};

use crate::runtime::on_card;

/// Sorts two lines of `len` keys, with many ties in each digit, and compares with the standard library.
fn recovers(len: usize, indexed: bool) {
    let Some(gpu) = on_card::gpu() else { return };
    let keys = Vec::from_iter((0..2 * len as u32).map(|i| i.wrapping_mul(2_654_435_761) & 0x3f00_ff3f));
    let mut expected = Vec::new();
    for line in keys.chunks(len) {
        let mut order = Vec::from_iter(0..len as u32);
        order.sort_by_key(|&i| line[i as usize]);
        expected.extend(order.into_iter().map(|i| if indexed { i } else { line[i as usize] }));
    }

    let indices = indexed.then_some(Indices { dtype: DType::I32, flat: false });
    let op = Sort { dtype: DType::U32, lines: Lines { outer: 2, len, inner: 1 }, descending: false, indices };
    let contents = [vec![0xff; 4 * keys.len()], bytemuck::cast_slice(&keys).to_vec()];
    let sorted = on_card::Trial::new(&contents, 4).run(gpu, &gpu.card, |b| {
        super::plan(&op, b);
        Ok(())
    });
    assert!(sorted.unwrap()[0] == bytemuck::cast_slice::<u32, u8>(&expected), "{op:?}");
}

#[test]
fn a_block_recovers_from_unstable_ranks() {
    recovers(5001, false);
    recovers(5001, true);
}

#[test]
fn a_sweep_recovers_from_unstable_ranks() {
    recovers(70_001, false);
    recovers(70_001, true);
}
