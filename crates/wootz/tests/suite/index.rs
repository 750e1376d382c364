//! `gather` and `scatter_add`.

use wootz::DType::{self, BF16, C64, F16, F32, I32, I64, U8};
use wootz::{Array, Operation, op};

use crate::harness::*;

/// An array, the shape of indices into it, and the axis that they count along.
pub type Picking<'a> = (&'a [usize], &'a [usize], Option<usize>);

fn in_range((whole, _, axis): Picking<'_>) -> Values {
    Values::Below(axis.map_or(whole.iter().product(), |axis| whole.get(axis).copied().unwrap_or(1)))
}

fn gather_by(dtype: DType, index_type: DType, (whole, indices, axis): Picking<'_>, values: Values) -> Case {
    Case::new(
        Call::Gather { axis },
        [operand(dtype, whole, Values::Bits), operand(index_type, indices, values)],
    )
}

pub fn gather(dtype: DType, index_type: DType, picking: Picking<'_>) -> Case {
    gather_by(dtype, index_type, picking, in_range(picking))
}

fn scatter_by(
    dtype: DType,
    index_type: DType,
    picking: Picking<'_>,
    from_zero: bool,
    values: Values,
) -> Case {
    let Case { inputs, output: picked, .. } = gather_by(dtype, index_type, picking, values);
    let terms = if dtype.is_integer() { Values::Bits } else { Values::Whole };
    let call = Call::ScatterAdd { axis: picking.2, shape: picking.0.to_vec(), from_zero };
    let mut case = Case::new(call, [operand(dtype, &picked.shape, terms.clone()), inputs[1].clone()]);
    if !from_zero {
        case.output.values = terms;
    }
    case
}

pub fn scatter(dtype: DType, index_type: DType, picking: Picking<'_>, from_zero: bool) -> Case {
    scatter_by(dtype, index_type, picking, from_zero, in_range(picking))
}

const FORMS: [Picking<'static>; 14] = [
    (&[7, 9], &[4, 5, 6], None),
    (&[5], &[], None),
    (&[100_003], &[70_001], Some(0)),
    (&[300, 64], &[1001], Some(0)),
    (&[50, 1027], &[9], Some(0)),
    (&[1000, 3], &[70_001], Some(0)),
    (&[66_000, 5], &[2], Some(1)),
    (&[6, 40, 7], &[33], Some(1)),
    (&[130, 257], &[130, 300], Some(1)),
    (&[257, 33], &[100, 33], Some(0)),
    (&[3, 20_000], &[3, 1], Some(1)),
    (&[4, 9, 5], &[4, 11, 1], Some(1)),
    (&[4, 9, 5], &[1, 11, 5], Some(1)),
    (&[2, 3, 9, 2, 5], &[2, 1, 4, 1, 5], Some(2)),
];

#[test]
fn gather_in_every_form() {
    check(FORMS.into_iter().enumerate().flat_map(|(i, form)| {
        [
            gather(F32, turn(&[I32, I64], i), form),
            gather(turn(&[U8, F16, I64], i), turn(&[I64, I32], i), form),
        ]
    }));
    check([gather(C64, I32, FORMS[3])]);
}

#[test]
fn scatter_in_every_form() {
    check(
        FORMS.into_iter().enumerate().map(|(i, form)| scatter(F32, turn(&[I32, I64], i), form, i % 3 == 0)),
    );
}

#[test]
fn scatter_of_every_type() {
    check(
        reals()
            .into_iter()
            .enumerate()
            .map(|(i, dtype)| scatter(dtype, I32, turn(&FORMS[7..10], i), i % 2 == 0)),
    );
}

#[test]
fn long_scattered_sums_are_accurate_and_repeatable() {
    let sums: [(DType, Picking<'_>, Values); 4] = [
        (F32, (&[1], &[1_000_000], None), Values::all(0.1)),
        (F32, (&[3, 8], &[100_000], Some(0)), Values::Around(1.0, 1.0)),
        (F16, (&[2], &[20_000], None), Values::all(1.0)),
        (BF16, (&[1, 40], &[3000], Some(0)), Values::all(1.0)),
    ];
    check(sums.map(|(dtype, picking, terms)| {
        let mut case = scatter(dtype, I32, picking, true);
        case.inputs[0].values = terms;
        case
    }));
}

#[test]
fn layouts() {
    check(
        [gather(F32, I32, FORMS[3]), gather(U8, I64, FORMS[8]), scatter(F32, I32, FORMS[3], false)]
            .into_iter()
            .flat_map(Case::in_awkward_layouts),
    );
}

#[test]
fn an_index_out_of_range_is_a_data_error() {
    // The last would be in range if it were cut to 32 bits.
    let bad = [(I32, -1.0), (I32, 2e9), (I64, -9e18), (I64, 4_294_967_296.0)];
    check_data_errors([0, 3, 8, 9].into_iter().map(|form| FORMS[form]).enumerate().flat_map(|(i, form)| {
        let Values::Below(len) = in_range(form) else { unreachable!() };
        let last = form.1.iter().product::<usize>() - 1;
        [(last, (I32, len as f64)), (last / 2, bad[i])].into_iter().flat_map(
            move |(at, (index_type, index))| {
                let values = in_range(form).with([(at, index)]);
                [
                    gather_by(F32, index_type, form, values.clone()),
                    scatter_by(F32, index_type, form, i % 2 == 0, values),
                ]
            },
        )
    }));
}

#[test]
fn gather_applies_the_result_of_sortperm() {
    on_each(|device| {
        let a = Array::from_slice(device, &[2, 3], &[5, 1, 3, 2, 6, 0])?;
        let flat = op::sortperm(&a).axis(1).run()?;
        assert_eq!(op::gather(&a, &flat).run()?.to_vec::<i32>()?, [1, 3, 5, 0, 2, 6], "{device}");
        let along = op::sortperm(&a).axis(0).along_axis(true).run()?;
        assert_eq!(op::gather(&a, &along).axis(-2).run()?.to_vec::<i32>()?, [2, 1, 0, 5, 6, 3], "{device}");
        Ok(())
    });
}

#[test]
fn empty() {
    let forms: [Picking<'_>; 3] = [(&[4], &[0], None), (&[4, 3], &[0], Some(0)), (&[4, 0], &[2], Some(0))];
    check(forms.into_iter().flat_map(|form| {
        [gather(F32, I32, form), scatter(F32, I32, form, true), scatter(F32, I32, form, false)]
    }));
    check_refused([
        gather(F32, I32, (&[0], &[2], None)),
        gather(F32, U8, FORMS[0]),
        gather(F32, I32, (&[4, 3], &[2, 2], Some(0))),
    ]);
}
