//! The copies and fills under every operation: packing a strided view, and setting an array to one value.

use wootz::Array;
use wootz::DType::{self, C64, F16, F32, I64, U8};

use crate::harness::*;

const WIDTHS: [DType; 4] = [U8, F16, F32, I64];

fn case(dtype: DType, shape: &[usize]) -> Case {
    Case::new(Call::Copy, [operand(dtype, shape, Values::Bits)])
}

#[test]
fn every_width_and_layout() {
    check(WIDTHS.into_iter().flat_map(|dtype| case(dtype, &[3, 37, 70]).in_awkward_layouts()));
    check(WIDTHS.map(|dtype| case(dtype, &[50, 33]).layout(1, Layout::broadcast)));
    check([case(C64, &[5, 7]).layout(1, Layout::transposed), case(F32, &[]), case(F32, &[3, 0])]);
}

#[test]
fn packed_runs_at_any_alignment() {
    let runs = [(1, [1, 2]), (7, [3, 0]), (4096, [0, 0]), (4099, [1, 1]), (70_001, [2, 3])];
    check(
        [U8, F16, F32]
            .into_iter()
            .flat_map(|dtype| runs.map(|(len, offsets)| case(dtype, &[len]).offsets(&offsets))),
    );
}

#[test]
fn transposes() {
    let shapes: [&[usize]; 6] =
        [&[64, 128], &[257, 513], &[70_001, 3], &[2, 70_001], &[5, 33, 9, 31], &[2, 3, 2, 3, 2, 3, 2, 3]];
    check(
        shapes
            .into_iter()
            .enumerate()
            .map(|(i, shape)| case(turn(&WIDTHS, i + 2), shape).layout(1, Layout::transposed)),
    );
}

#[test]
fn a_full_array_has_its_value_throughout() {
    on_each(|device| {
        for (dtype, len) in WIDTHS.into_iter().flat_map(|dtype| [0, 1, 7, 70_001].map(|len| (dtype, len))) {
            let element = &data::encode(dtype, 77.0).to_le_bytes()[..dtype.size()];
            let filled = Array::full(device, dtype, &[len], 77)?.to_bytes()?;
            assert!(filled == element.repeat(len), "{device}: {len} of {dtype}");
            // It most likely gets the memory that was filled just now.
            let zeros = Array::zeros(device, dtype, &[len])?.to_bytes()?;
            assert!(zeros == vec![0; filled.len()], "{device}: {len} zeros of {dtype}");
        }
        Ok(())
    });
}

#[test]
fn a_permutation_names_each_axis_once_from_either_end() {
    let array = wootz::Array::from_slice(&wootz::cpu(), &[1, 2, 3], &[1, 2, 3, 4, 5, 6]).unwrap();
    let permuted = array.permute(&[-1, 0, -2]).unwrap();
    assert_eq!(
        (permuted.shape(), permuted.to_vec::<i32>().unwrap()),
        (&[3, 1, 2][..], vec![1, 4, 2, 5, 3, 6])
    );
    for order in [&[0, 1][..], &[0, 2, -1], &[0, 1, 3], &[0, 1, -4], &[0; 9]] {
        assert_eq!(array.permute(order).unwrap_err().kind(), wootz::ErrorKind::InvalidArgument, "{order:?}");
    }
}
