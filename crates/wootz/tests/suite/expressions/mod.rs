//! The rules of expressions: their types, their numbers and their limits; and `concatenate`.

mod numbers;
mod property;
mod values;

use wootz::DType::{self, BF16, C64, F16, F32, F64, I8, I16, I32, I64, U8, U32, U64};
use wootz::ErrorKind::{InvalidArgument, ShapeMismatch};
use wootz::{Array, Expr, Operation, concatenate};

use crate::errors::{array, refused};
use crate::harness::on_each;

#[test]
fn types() {
    let of = |dtype: DType| array(&wootz::cpu(), dtype, &[1]).expr();
    let cases = [
        (of(F16) + of(F32), F32),
        (of(F16) + of(BF16), F32),
        (of(F64) * of(F32), F64),
        (of(I64) + of(F16), F16),
        (of(U8) + of(I8), I16),
        (of(U32) - of(I32), I64),
        (of(U8) + 1, U8),
        (of(F16) * 0.5, F16),
        (of(I32) * 0.5, F32),
        (of(I32) / 2, I32),
        (of(I8).sqrt(), F32),
        (of(F32).lt(0), DType::Bool),
        (of(F32).lt(0) * of(BF16), BF16),
        (of(F32).lt(0).select(1, 2), I64),
        (of(I32) + Expr::index(0), I64),
        (of(F32).cast(U64), U64),
    ];
    for (number, (expr, dtype)) in cases.into_iter().enumerate() {
        assert_eq!(expr.output(), Ok((dtype, vec![1])), "case {number}");
    }
}

#[test]
fn refusals() {
    on_each(|device| {
        let [floats, bytes, wide, complex] = [F32, U8, U64, C64].map(|dtype| array(device, dtype, &[4]));
        refused(&bytes, &bytes + 300, InvalidArgument, &["map", "300", "u8"]);
        refused(&bytes, &floats + 1, InvalidArgument, &["map", "`dst`", "`cast`"]);
        refused(&floats, &floats & 1, InvalidArgument, &["map", "integers"]);
        refused(&floats, &wide + bytes.expr().cast(I8), InvalidArgument, &["map", "u64", "i8"]);
        refused(&floats, &complex * 2, InvalidArgument, &["map", "c64"]);
        refused(&floats, Expr::uniform(0.5), InvalidArgument, &["map", "seed"]);
        refused(&floats, Expr::index(1), InvalidArgument, &["map", "`index`"]);
        refused(&floats, &floats + array(device, F32, &[3]), ShapeMismatch, &["map", "[3]"]);
        refused(&floats, &floats / floats.slice(0, ..1)?, InvalidArgument, &["map", "overlaps"]);
        assert_eq!(Expr::index(0).run().unwrap_err().kind(), InvalidArgument);
        Ok(())
    });
}

#[test]
fn shared_parts_and_many_numbers_work() {
    on_each(|device| {
        let arrays =
            (1..=7).map(|value| Array::full(device, I32, &[5], value)).collect::<wootz::Result<Vec<_>>>()?;
        let sum = arrays.iter().fold(Expr::from(1), |sum, array| sum + array);
        assert_eq!(
            (2..=64).fold(sum, |sum, number| sum + number).run()?.to_vec::<i32>()?,
            [28 + 64 * 65 / 2; 5],
            "{device}"
        );
        // As a tree this has 2³⁰ leaves.
        let doubled = (0..30).fold(arrays[0].expr(), |expr, _| &expr + &expr);
        assert_eq!(doubled.run()?.to_vec::<i32>()?, [1 << 30; 5], "{device}");
        Ok(())
    });
}

#[test]
fn each_queued_launch_keeps_its_own_numbers() {
    on_each(|device| {
        let total = Array::zeros(device, I64, &[3])?;
        (1..=300i64).try_for_each(|step| total.assign(&total * 3 + (step << 33)))?;
        let expected = (1..=300i64).fold(0i64, |total, step| total.wrapping_mul(3).wrapping_add(step << 33));
        assert_eq!(total.to_vec::<i64>()?, [expected; 3], "{device}");
        Ok(())
    });
}

#[test]
fn a_number_compares_as_an_element_would() {
    on_each(|device| {
        for dtype in [F16, BF16, F32] {
            assert_eq!(
                Array::full(device, dtype, &[1], 0.1)?.expr().eq(0.1).run()?.to_vec::<u8>()?,
                [1],
                "{device}, {dtype}"
            );
        }
        Ok(())
    });
}

#[test]
fn concatenation() {
    on_each(|device| {
        let a = Array::from_slice(device, &[2, 2], &[1u8, 2, 3, 4])?;
        let (transposed, none) = (a.transpose()?, a.slice(1, ..0)?);
        assert_eq!(concatenate(&[&a, &transposed], 0)?.to_vec::<u8>()?, [1, 2, 3, 4, 1, 3, 2, 4], "{device}");
        assert_eq!(
            concatenate(&[&a, &none, &transposed], -1)?.to_vec::<u8>()?,
            [1, 2, 1, 3, 3, 4, 2, 4],
            "{device}"
        );
        assert_eq!(concatenate(&[&a, &none], 0).unwrap_err().kind(), ShapeMismatch);
        for (parts, axis) in [(&[][..], 0), (&[&a], 2), (&[&a, &array(device, I8, &[2, 2])], 0)] {
            assert_eq!(concatenate(parts, axis).unwrap_err().kind(), InvalidArgument);
        }
        Ok(())
    });
}
