//! `segment_softmax` and its gradient, and the conversions between segment ids and cumulative lengths.

use wootz::DType::{self, F16, F32, I32};
use wootz::{Array, ErrorKind, cumulative_lengths, segment_ids};

use crate::harness::data::Data;
use crate::harness::random::Random;
use crate::harness::*;
use crate::reference;

/// Scores of shape `[lead…, len, len]` in segments of about `run` positions. The first axis has bounds of its own if
/// there are two. The bits of `form`, from the lowest, turn on `causal` and the gradient.
pub fn case(dtype: DType, lead: &[usize], len: usize, run: usize, form: usize) -> Case {
    let batch = &lead[..usize::from(lead.len() > 1)];
    let shape = [batch, &[len]].concat();
    let ids = Data {
        dtype: I32,
        bits: Values::Runs(run).draw(I32, shape.iter().product(), &mut Random::new(1)),
        shape,
    };
    let bounds = reference::bounds::of(&ids, I32)
        .expect("valid ids")
        .into_iter()
        .map(|bits| data::real(I32, bits))
        .collect();
    with_bounds(dtype, &[lead, &[len, len]].concat(), &[batch, &[2, len]].concat(), bounds, form)
}

fn with_bounds(dtype: DType, shape: &[usize], bounds_shape: &[usize], bounds: Vec<f64>, form: usize) -> Case {
    let (causal, grad) = (form & 1 != 0, form & 2 != 0);
    let values = if grad {
        vec![Values::Around(1.0, 1.0), Values::Around(0.1, 0.02)]
    } else {
        vec![Values::Around(100.0, 2.0)]
    };
    let mut inputs: Vec<_> = values.into_iter().map(|values| operand(dtype, shape, values)).collect();
    inputs.push(operand(I32, bounds_shape, Values::Cycle(bounds)));
    Case::new(Call::SegmentSoftmax { causal, grad }, inputs)
}

#[test]
fn every_type_and_form() {
    check(FLOATS.into_iter().flat_map(|dtype| (0..4).map(move |form| case(dtype, &[2, 3], 45, 9, form))));
}

#[test]
fn lengths() {
    let sizes: [(&[usize], usize, usize); 8] = [
        (&[], 1, 9),
        (&[35_000, 2], 2, 3),
        (&[5], 32, 5),
        (&[2, 1], 129, 500),
        (&[3], 256, 40),
        (&[], 515, 2),
        (&[], 1024, 300),
        (&[], 1100, 9000),
    ];
    check(sizes.into_iter().enumerate().flat_map(|(i, (lead, len, run))| {
        [case(F32, lead, len, run, i % 2), case(F32, lead, len, run, 3 - i % 2)]
    }));
}

#[test]
fn in_place_and_other_layouts() {
    check([
        case(F32, &[2], 130, 30, 1).in_place(0),
        case(F16, &[2], 130, 30, 2).in_place(0),
        case(F32, &[2], 130, 30, 3).in_place(1),
    ]);
    check(
        [case(F32, &[2, 2], 64, 20, 0), case(F16, &[3], 64, 20, 3)]
            .into_iter()
            .flat_map(Case::in_awkward_layouts),
    );
}

#[test]
fn p20_padding_gets_zeros_whatever_the_inputs_hold() {
    // The bounds of the ids 4, 4, 0, 7, 0, and scores that are NaN wherever they must not be looked at.
    let bounds = vec![0., 0., 5., 3., 5., 2., 2., -1., 4., -1.];
    let inside = |values: [f64; 5]| [0, 1, 5, 6, 18].into_iter().zip(values);
    let scores = |values| Values::all(f64::NAN).with(inside(values));
    let results = [
        [0.5, 0.5, 0.5, 0.5, 1.0],
        [1.0, 0.0, 0.5, 0.5, 1.0],
        [0.25, -0.25, 0.25, -0.25, 0.0],
        [0.25, 0.0, 0.25, -0.25, 0.0],
    ];
    check(results.into_iter().enumerate().map(|(form, result)| {
        let mut case = with_bounds(F32, &[5, 5], &[2, 5], bounds.clone(), form);
        case.inputs[form / 2].values = scores([0.5, 0.5, 0.5, 0.5, 1.0]);
        if form >= 2 {
            case.inputs[0].values = scores([1.0, 0.0, 1.0, 0.0, 3.0]);
        }
        let mut known = vec![0.0; 25];
        inside(result).for_each(|(at, value)| known[at] = value);
        case.gives(known)
    }));
}

#[test]
fn bounds_outside_the_row_are_a_data_error() {
    let bad = [[-1., 0., 2., 2.], [0., 0., 2., 3.], [0., 0., 2e9, 2.], [0., -2e9, 2., 2.]];
    check_data_errors(
        bad.into_iter()
            .enumerate()
            .map(|(form, bounds)| with_bounds(F32, &[2, 2], &[2, 2], bounds.into(), form)),
    );
    // A sliding window, and a segment that lies wholly in the future, are fine.
    check([0, 1].map(|form| with_bounds(F32, &[3, 3], &[2, 3], vec![1., 0., 1., 3., 2., 3.], form)));
}

#[test]
fn empty() {
    check([case(F32, &[2], 0, 1, 0), case(F32, &[0], 4, 2, 1), case(F32, &[0, 2], 4, 2, 2)]);
}

#[test]
fn ids_become_cumulative_lengths() {
    on_each(|device| {
        let ids =
            Array::from_slice(device, &[3, 6], &[4, 4, 9, 4, 4, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 1, 1])?;
        let lengths = [0, 2, 3, 5, 0, 0, 0, 0, 0, 1, 4, 4];
        assert_eq!(cumulative_lengths(&ids, 3)?.to_vec::<i32>()?, lengths, "{device}");
        let floats = Array::from_slice(device, &[3], &[2f32, 2., -0.0])?;
        assert_eq!(cumulative_lengths(&floats, 1)?.to_vec::<i32>()?, [0, 2], "{device}");
        assert_eq!(cumulative_lengths(&floats.slice(0, ..0)?, 1)?.to_vec::<i32>()?, [0, 0], "{device}");
        assert_eq!(
            cumulative_lengths(&ids, 2)?.to_bytes().unwrap_err().kind(),
            ErrorKind::InvalidData,
            "{device}"
        );
        Ok(())
    });
}

#[test]
fn cumulative_lengths_become_ids() {
    on_each(|device| {
        let lengths = Array::from_slice(device, &[2, 4], &[0i64, 2, 2, 5, 0, 1, 3, 3])?;
        assert_eq!(segment_ids(&lengths, 5)?.to_vec::<i32>()?, [1, 1, 3, 3, 3, 1, 2, 2, 0, 0], "{device}");
        assert_eq!(
            segment_ids(&Array::from_slice(device, &[1], &[0])?, 2)?.to_vec::<i32>()?,
            [0, 0],
            "{device}"
        );
        for bad in [[1, 2, 3], [0, 3, 2], [0, 2, 6], [0, -1, 2]] {
            let error = segment_ids(&Array::from_slice(device, &[3], &bad)?, 5)?.to_bytes().unwrap_err();
            assert!(
                error.kind() == ErrorKind::InvalidData && error.to_string().contains("rise"),
                "{device}, {bad:?}: {error}"
            );
        }
        Ok(())
    });
}
