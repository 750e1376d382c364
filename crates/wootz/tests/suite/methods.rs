//! The operations that models need beyond the reference's: selection, overwriting, products of any rank, and short forms.

use wootz::DType::{BF16, Bool, F16, F32, I32, I64, U8};
use wootz::ErrorKind::{InvalidArgument, InvalidData, ShapeMismatch};
use wootz::{Array, Combine, Expr, Operation, op, stack};

use crate::graph::assert_refused;
use crate::harness::numbers::{assert_same, normal, values, vector, widened};
use crate::harness::on_each;

#[test]
fn top_k_is_the_start_of_the_stable_sort() {
    on_each(|device| {
        let cases: [(_, &[usize], _, _); 7] = [
            (F32, &[3, 50_001], 1, 50),
            (BF16, &[70, 300], 1, 7),
            (I32, &[5, 2100, 3], 1, 1024),
            (F16, &[9], 0, 9),
            (U8, &[4000, 2], 0, 1),
            (I64, &[2, 3000], 1, 1500),
            (F32, &[2, 5], 1, 0),
        ];
        for (index, (dtype, shape, axis, k)) in cases.into_iter().enumerate() {
            let drawn = Expr::flat_index().eq(4).select(f64::NAN, Expr::normal(index) * 30).cast(dtype);
            let (x, least) = (Array::full(&wootz::cpu(), dtype, shape, drawn)?, index % 2 == 1);
            let order =
                op::sortperm(&x).axis(axis).along_axis(true).reverse(!least).run()?.slice(axis, ..k)?;
            let (best, positions) =
                op::top_k(&x.to_device(device)?, k).axis(axis).least(least).run_with_indices()?;
            assert_same(&positions, &order, 0.0, &format!("case {index}"))?;
            assert_same(&best, &x.gather(axis, &order)?, 0.0, &format!("case {index}"))?;
        }
        assert_refused(op::top_k(&vector(device, F32, &[1.0])?, 2).run(), InvalidArgument, &["top_k", "`k`"]);
        Ok(())
    });
}

#[test]
fn argmax_finds_the_first_winner_or_nan() {
    on_each(|device| {
        let x = vector(
            device,
            F32,
            &[
                1.0,
                7.0,
                7.0,
                3.0,
                f64::NAN,
                f64::NAN,
                f64::NEG_INFINITY,
                f64::NEG_INFINITY,
                f64::NEG_INFINITY,
            ],
        )?
        .reshape(&[3, 3])?;
        assert_eq!(
            (values(&x.argmax(1)?)?, values(&x.argmin(0)?)?),
            (vec![1.0, 1.0, 0.0], vec![2.0, 1.0, 1.0])
        );
        assert_eq!(op::argmax(&x.transpose()?).run()?.item::<i64>()?, 4);
        let long =
            Array::full(device, I32, &[2, 400_003], (Expr::index(1) % 300_001 - Expr::index(0)).cast(I32))?;
        assert_eq!(
            (long.argmax(1)?.to_vec::<i64>()?, op::argmin(&long).run()?.item::<i64>()?),
            (vec![300_000; 2], 400_003)
        );
        assert_refused(x.slice(1, ..0)?.argmax(1), InvalidArgument, &["argmax"]);
        Ok(())
    });
}

#[test]
fn of_repeated_indices_the_last_is_written() {
    on_each(|device| {
        for count in [1, 5, 30_000] {
            let src = Array::full(device, I32, &[2, count, 3], Expr::flat_index().cast(I32))?;
            let (cache, at) = (
                Array::full(device, I32, &[2, 9, 3], -1)?,
                Array::full(device, I64, &[count], Expr::index(0) * 2 % 6 + 1)?,
            );
            cache.assign(op::scatter(&src, &at).axis(1))?;
            let last = |flat: usize| {
                (0..count)
                    .rfind(|row| row * 2 % 6 + 1 == flat / 3 % 9)
                    .map_or(-1, |row| ((flat / 27 * count + row) * 3 + flat % 3) as i32)
            };
            assert_eq!(cache.to_vec::<i32>()?, Vec::from_iter((0..54).map(last)), "{count} rows");
            cache.assign(op::scatter(&src, &(&at + 8).run()?).axis(1))?;
            assert_refused(cache.to_bytes(), InvalidData, &["index"]);
        }
        Ok(())
    });
}

#[test]
fn products_broadcast_their_batches_and_take_strided_heads() {
    on_each(|device| {
        let shapes: [[&[usize]; 2]; 5] = [
            [&[2, 1, 3, 4], &[5, 4, 6]],
            [&[4], &[2, 3, 4, 2]],
            [&[2, 3, 4], &[4]],
            [&[2, 1, 2, 3, 4], &[3, 1, 4, 5]],
            [&[4], &[4]],
        ];
        let mut pairs =
            Vec::from_iter(shapes.map(|shapes| shapes.map(|shape| normal(device, F32, shape, 1).unwrap())));
        let [q, k] = normal(device, F32, &[2, 9, 6, 8], 2)?.permute(&[0, 2, 1, 3])?.split(1)?;
        pairs.push([q, k.transpose()?]);
        for [a, b] in &pairs {
            let (left, right) = (widened(a)?, widened(b)?);
            let terms = match (a.rank(), b.rank()) {
                (_, 1) => (left * right).sum(-1)?.squeeze(-1)?,
                (1, _) => (left.unsqueeze(-1)? * right).sum(-2)?.squeeze(-2)?,
                _ => (left.unsqueeze(-1)? * right.unsqueeze(-3)?).sum(-2)?.squeeze(-2)?,
            };
            assert_same(&a.matmul(b)?, &terms, 1e-5, &format!("{a:?} by {b:?}"))?;
        }
        let heads = wootz::compile(|[q, k]: &[Array; 2]| q.matmul(k)).explain(&pairs[5])?;
        assert_eq!(heads.kernels.len(), 1, "{heads}");
        Ok(())
    });
}

#[test]
fn reductions_may_widen_and_keep_their_axes() {
    on_each(|device| {
        let x = vector(device, F16, &[60_000.0, 60_000.0, 1.0, 3.0])?.reshape(&[2, 2])?;
        assert_eq!(values(&op::reduce(Combine::Sum, &x).axes(&[1]).out_type(F32).run()?)?, [120_000.0, 4.0]);
        assert_eq!(
            (values(&x.mean(-1)?)?, values(&x.var(-1)?)?, x.var(-1)?.shape()),
            (vec![60_000.0, 2.0], vec![0.0, 1.0], &[2, 1][..])
        );
        let is_small = x.expr().lt(2);
        assert_eq!(
            (is_small.any(1)?.to_vec::<bool>()?, (!&is_small).all(0)?.to_vec::<bool>()?),
            (vec![false, true], vec![false, true])
        );
        let none = Array::zeros(device, Bool, &[0])?;
        assert_eq!((none.any(..)?.item::<bool>()?, none.all(..)?.item::<bool>()?), (false, true));
        Ok(())
    });
}

#[test]
fn shapes_can_be_padded_flipped_split_and_stacked() {
    on_each(|device| {
        let x = Array::from_slice(device, &[2, 2], &[1, 2, 3, 4])?;
        assert_eq!(x.pad(1, 1, 2, 9)?.flip(0)?.to_vec::<i32>()?, [9, 3, 4, 9, 9, 9, 1, 2, 9, 9]);
        let [top, bottom] = x.split(0)?;
        let joined = stack(&[&bottom.squeeze(0)?, &top.squeeze(0)?], -1)?;
        assert_eq!(joined.to_string(), "[[3, 1],\n [4, 2]]");
        assert_refused(x.split::<3>(0), ShapeMismatch, &["split"]);
        assert_refused(x.squeeze(0), ShapeMismatch, &["squeeze"]);
        assert!(x.item::<i32>().is_err());
        Ok(())
    });
}
