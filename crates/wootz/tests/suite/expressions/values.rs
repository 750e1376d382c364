//! Expressions whose obvious implementation gives a wrong value.

use wootz::Combine::Sum;
use wootz::DType::{self, BF16, Bool, F16, F32, F64, I8, I32, I64, U8, U32};
use wootz::ErrorKind::{InvalidArgument, InvalidData};
use wootz::{Array, Expr, Operation, Result, op};

use crate::errors::refused;
use crate::harness::numbers::{values, vector};
use crate::harness::{on_each, on_each_able};

fn of(operation: impl Operation) -> Result<Vec<f64>> {
    values(&operation.run()?)
}

fn stored(like: &Array, dtype: DType, expr: Expr) -> Result<Vec<f64>> {
    values(&Array::full(like.device(), dtype, like.shape(), expr)?)
}

#[test]
fn truth_values_are_counted_in_i64() {
    on_each(|device| {
        let mask = Array::full(device, F32, &[1000], 1)?.expr().gt(0).run()?;
        assert_eq!((mask.dtype(), op::reduce(Sum, &mask).run()?.item::<i64>()?), (Bool, 1000));
        assert_eq!(op::accumulate(Sum, &mask).run()?.to_vec::<i64>()?, Vec::from_iter(1..=1000));
        assert_eq!((mask.expr() & &mask).sum(..)?.item::<i64>()?, 1000);
        assert_eq!(mask.mean(..)?.item::<f32>()?, 1.0);
        Ok(())
    });
}

#[test]
fn comparisons_tell_the_least_numbers_from_zero() {
    on_each(|device| {
        let least = f32::from_bits(1);
        let x = Array::from_slice(device, &[5], &[-least, -0.0, 0.0, least, f32::NAN])?;
        assert_eq!(of(x.expr().gt(0).select(1, 0))?, [0.0, 0.0, 0.0, 1.0, 0.0]);
        assert_eq!(of(x.expr().lt(0).select(1, 0))?, [1.0, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!(of(x.expr().eq(-&x).select(1, 0))?, [0.0, 1.0, 1.0, 0.0, 0.0]);
        Ok(())
    });
}

#[test]
fn stored_and_fused_masks_agree() {
    on_each(|device| {
        let x = vector(device, F32, &[-1.0, 2.0, 0.0])?;
        for mask in [x.expr().gt(0), x.expr().gt(0).run()?.expr()] {
            assert_eq!(of((!&mask).select(1, 0))?, [1.0, 0.0, 1.0]);
            assert_eq!(of(&x * !&mask)?, [-1.0, 0.0, 0.0]);
            assert_eq!(of(&mask + &mask)?, [0.0, 2.0, 0.0]);
        }
        Ok(())
    });
}

#[test]
fn neither_the_destination_nor_a_sibling_changes_a_part() {
    on_each(|device| {
        let x = vector(device, F32, &[-1.0, 2.0, 0.0])?;
        let sign = x.expr().gt(0) - x.expr().lt(0);
        assert_eq!(stored(&x, U8, sign.clone().max(0))?, [0.0, 1.0, 0.0]);
        assert_eq!(of(sign.lt(Array::full(device, U32, &[3], 5)?))?, [1.0; 3]);
        assert_eq!(stored(&x, U8, Expr::from(200) * 2 / 4)?, [100.0; 3]);
        Ok(())
    });
}

#[test]
fn integers_with_a_plain_float_take_the_precision_that_they_meet() {
    on_each_able(&[F64], 0, |device| {
        let zeros = Array::zeros(device, F64, &[2])?;
        assert_eq!(stored(&zeros, F64, Expr::flat_index() * 0.1)?, [0.0, 0.1]);
        assert_eq!(of(Expr::flat_index() * 0.1 + &zeros)?, [0.0, 0.1]);
        Ok(())
    });
}

#[test]
fn comparisons_with_numbers_and_whole_powers_are_exact() {
    on_each(|device| {
        let one = |dtype, value: f64| Ok::<_, wootz::Error>(vector(device, dtype, &[value])?.expr());
        assert_eq!(of(one(I64, 1_700_000_050.0)?.gt(1.7e9))?, [1.0]);
        assert_eq!(of(one(BF16, 256.0)?.lt(257))?, [1.0]);
        assert_eq!(of(one(F16, f64::INFINITY)?.eq(70000))?, [0.0]);
        assert_eq!(of(one(U8, 200.0)?.lt(300) & one(U8, 0.0)?.gt(-1) & one(I8, 2.0)?.lt(2.5))?, [1.0]);
        assert_eq!(of(one(I32, 4097.0)?.pow(2))?, [16_785_409.0]);
        assert_eq!(of(one(U8, 200.0)?.pow(2))?, [40_000.0]);
        assert_eq!(of(one(I32, 70_000.0)?.pow(2)).map_err(|error| error.kind()), Err(InvalidData));
        _ = device.default_queue()?.synchronize();
        Ok(())
    });
}

#[test]
fn a_number_beyond_a_half_type_may_only_scale_it() {
    on_each(|device| {
        let scores = vector(device, F16, &[0.001_953_125, -0.001_953_125])?;
        refused(&scores, scores.expr().gt(0).select(&scores, -1e9), InvalidArgument, &["map", "f16"]);
        refused(&scores, &scores + 1e6, InvalidArgument, &["map", "f16"]);
        refused(&scores, &scores + scores.expr().gt(0) * -1e9, InvalidArgument, &["map", "f16"]);
        assert_eq!(of(&scores * 1_048_576.0)?, [2048.0, -2048.0]);
        Ok(())
    });
}

#[test]
fn an_integer_quotient_becomes_a_float_only_through_a_cast() {
    on_each(|device| {
        let (pixels, floats) = (vector(device, U8, &[51.0, 255.0])?, vector(device, F32, &[0.0; 2])?);
        refused(&floats, &pixels / 255, InvalidArgument, &["map", "255.0", "`cast`"]);
        refused(
            &floats,
            Expr::from(10000).pow(-2 * Expr::index(0) / 64),
            InvalidArgument,
            &["map", "quotient"],
        );
        assert_eq!(of((&pixels / 255).cast(F32))?, [0.0, 1.0]);
        assert_eq!(of(&pixels / 4.0)?, [12.75, 63.75]);
        Ok(())
    });
}

#[test]
fn a_long_shift_shifts_everything_out() {
    on_each(|device| {
        assert_eq!(of(vector(device, U8, &[7.0])? << 8)?, [0.0]);
        assert_eq!(of(vector(device, U32, &[7.0])? >> 32)?, [0.0]);
        assert_eq!(of(vector(device, I32, &[7.0, -7.0])? >> vector(device, I32, &[40.0])?)?, [0.0, -1.0]);
        Ok(())
    });
}

#[test]
fn a_uniform_number_stays_below_one_in_half_precision() {
    on_each(|device| {
        for dtype in [F16, BF16] {
            let drawn = values(&Array::full(device, dtype, &[100_000], Expr::uniform(1))?)?;
            assert!((0.99..1.0).contains(&drawn.into_iter().fold(0.0, f64::max)), "{dtype}");
        }
        Ok(())
    });
}

#[test]
fn a_number_on_the_left_needs_no_annotation() {
    on_each(|device| {
        let u = vector(device, F32, &[0.0, 20.0])?;
        assert_eq!((0.5 * &u * (1.0 + (&u * 0.7).erf())).run()?.to_vec::<f32>()?, [0.0, 20.0]);
        Ok(())
    });
}

#[test]
fn there_is_no_limit_on_arrays_numbers_or_depth() {
    on_each(|device| {
        let arrays =
            (1..=90).map(|value| Array::full(device, I32, &[5], value)).collect::<Result<Vec<_>>>()?;
        let sum = arrays.iter().zip(1..).fold(Expr::from(0), |sum, (array, number)| sum + array + number);
        assert_eq!(of(&sum)?, [90.0 * 91.0; 5]);
        assert_eq!(sum.sum(..)?.item::<i32>()?, 5 * 90 * 91);
        Ok(())
    });
    let one = Array::full(&wootz::cpu(), I32, &[2], 1).unwrap();
    assert_eq!(of((0..20_000).fold(one.expr(), |sum, _| sum + &one)), Ok(vec![20_001.0; 2]));
}
