//! `sequence_bounds`.

use wootz::DType::{self, F32, I32, I64};
use wootz::{Array, Combine, ErrorKind, Operation, op};

use crate::harness::*;

const TYPES: [DType; 3] = [I32, F32, I64];

pub fn case(dtype: DType, out: DType, shape: &[usize], ids: Values) -> Case {
    Case::new(Call::Bounds { out }, [operand(dtype, shape, ids)])
}

#[test]
fn p20_padding_is_written_too() {
    check([
        case(I32, I32, &[5], Values::Cycle(vec![4., 4., 0., 7., 0.]))
            .gives([0., 0., 5., 3., 5., 2., 2., -1., 4., -1.]),
        case(F32, I32, &[1, 4], Values::Cycle(vec![-0.0, 0.0, 3., 3.]))
            .gives([4., 4., 2., 2., -1., -1., 4., 4.]),
    ]);
}

#[test]
fn every_type_pair() {
    check(TYPES.into_iter().flat_map(|dtype| {
        TYPES.into_iter().flat_map(move |out| {
            [[5, 100], [2, 20_001]].map(|shape| case(dtype, out, &shape, Values::Runs(30)))
        })
    }));
}

#[test]
fn rows() {
    check(
        shapes::rows()
            .enumerate()
            .map(|(i, (shape, _))| case(I32, I32, &shape, Values::Runs(turn(&[2, 200, 9000], i)))),
    );
}

#[test]
fn runs_that_span_tiles_but_not_rows() {
    let ids = [
        Values::all(1.0),
        Values::all(0.0),
        Values::Ramp(1.0, 1.0),
        Values::Runs(40_000),
        Values::all(2.0).with([(4096, 0.0)]),
    ];
    check(
        ids.into_iter()
            .flat_map(|ids| [[3, 100_001], [900, 7]].map(|shape| case(I32, I32, &shape, ids.clone()))),
    );
}

#[test]
fn ids_are_compared_in_full() {
    // These differ only in their high words, and the low word of each is 0.
    let high = Values::Cycle([1., 1., 2., 3., 3.].map(|id| id * 4_294_967_296.0).into());
    check([
        case(I64, I32, &[5, 100], high),
        case(F32, I32, &[5, 100], Values::Cycle(vec![1e10, 2e10, 2e10, 3e38])),
    ]);
}

#[test]
fn layouts() {
    check(
        [[7, 64], [2, 10_000]]
            .into_iter()
            .flat_map(|shape| case(I32, I32, &shape, Values::Runs(20)).in_awkward_layouts()),
    );
}

#[test]
fn empty() {
    check([&[0][..], &[0, 5], &[5, 0]].map(|shape| case(I32, F32, shape, Values::Runs(2))));
}

#[test]
fn a_bad_id_is_a_data_error() {
    let bad = [
        (I32, -1.0),
        (I64, -4_294_967_296.0),
        (F32, -2.0),
        (F32, 1.5),
        (F32, f64::NAN),
        (F32, f64::INFINITY),
    ];
    check_data_errors(bad.into_iter().enumerate().flat_map(|(i, (dtype, id))| {
        [([5, 100], turn(&[0, 499], i)), ([2, 20_001], turn(&[40_001, 12_345], i))]
            .map(|(shape, at)| case(dtype, dtype, &shape, Values::Runs(30).with([(at, id)])))
    }));
}

#[test]
fn a_data_error_spoils_only_its_own_results() {
    on_each(|device| {
        let (good, bad) =
            (Array::from_slice(device, &[2], &[1, 1])?, Array::from_slice(device, &[2], &[1, -1])?);
        let before = op::sequence_bounds(&good).run()?;
        let spoiled = op::sequence_bounds(&bad).run()?;
        let derived = op::reduce(Combine::Sum, &spoiled).run()?;
        let after = op::sequence_bounds(&good).run()?;

        for array in [&spoiled, &derived, &spoiled] {
            assert_eq!(
                array.to_bytes().err().map(|error| error.kind()),
                Some(ErrorKind::InvalidData),
                "{device}"
            );
        }
        spoiled.assign(op::sequence_bounds(&good))?;
        for array in [&before, &after, &spoiled] {
            assert_eq!(array.to_vec::<i32>()?, [0, 0, 2, 2], "{device}");
        }
        Ok(())
    });
}
