//! Results that a careless order of operations would spoil, each held against its exact value.

use wootz::Combine::Product;
use wootz::DType::{BF16, F32, F64};
use wootz::{Array, ConvOptions, DType, Device, Expr, Operation, PoolOptions, Result, op};

use crate::harness::numbers::values;
use crate::harness::{on_each, on_each_able};

#[track_caller]
fn assert_near(result: &Array, want: impl Fn(usize) -> f64, tolerance: f64) -> Result<()> {
    for (at, got) in values(result)?.into_iter().enumerate() {
        let want = want(at);
        assert!(
            (got - want).abs() <= tolerance * want.abs(),
            "element {at} of {result:?} is {got}, not {want}"
        );
    }
    Ok(())
}

fn all(device: &Device, shape: &[usize], value: f32) -> Result<Array> {
    Array::full(device, F32, shape, value)
}

/// A plain chain of this many tenths is wrong by more than this fraction, even in steps of 16.
const LONG: usize = 1_000_000;
const DRIFT: f64 = 5e-5;

#[test]
fn long_sums_in_products_do_not_drift() {
    on_each(|device| {
        let tenths = |len: usize| move |_| 0.1 * len as f64;
        let (tall, ones) = (all(device, &[6 * LONG, 2], 0.1)?, all(device, &[6 * LONG], 1.0)?);
        assert_near(&op::matvecmul(&tall.transpose()?, &ones).run()?, tenths(6 * LONG), DRIFT)?;
        assert_near(&op::matvecmul(&tall.reshape(&[2, 6 * LONG])?, &ones).run()?, tenths(6 * LONG), DRIFT)?;
        for (m, n) in [(1, 8), (5, 3), (13, 2)] {
            let (a, b) = (all(device, &[m, LONG], 0.1)?, all(device, &[LONG, n], 1.0)?);
            assert_near(&op::matmul(&a, &b).run()?, tenths(LONG), DRIFT)?;
            let (a, b) = (a.reshape(&[LONG, m])?.transpose()?, b.reshape(&[n, LONG])?.transpose()?);
            assert_near(&op::matmul(&a, &b).run()?, tenths(LONG), DRIFT)?;
        }
        Ok(())
    });
}

#[test]
fn long_sums_in_convolutions_and_means_do_not_drift() {
    on_each(|device| {
        let (options, sum) = (ConvOptions::cross_correlation(), |_| 0.1 * LONG as f64);
        // Over the positions, for dense and depthwise filters, in many small images or few large ones.
        for ([images, side], channels, groups) in
            [([4, 500], 1, 1), ([100, 100], 5, 1), ([LONG / 4, 2], 8, 8)]
        {
            let x = all(device, &[images, groups, side, side], 0.1)?;
            let dy = all(device, &[images, channels, side, side], 1.0)?;
            let dw = op::conv_filter_grad(&x, &dy, &[channels, 1, 1, 1], options.groups(groups)).run()?;
            assert_near(&dw, sum, DRIFT)?;
        }
        // Over the channels, and over the taps.
        for shape in [[1, LONG, 1, 1], [1, LONG / 4, 2, 2], [1, 16, 250, 250]] {
            let (x, w) = (all(device, &shape, 0.1)?, all(device, &shape, 1.0)?);
            assert_near(&op::conv(&x, &w, options).run()?, sum, DRIFT)?;
        }
        let (dy, w) = (all(device, &[1, LONG, 1, 1], 0.1)?, all(device, &[LONG, 1, 1, 1], 1.0)?);
        assert_near(&op::conv_data_grad(&dy, &w, &[1, 1, 1, 1], options).run()?, sum, DRIFT)?;

        for (planes, window) in [(1, [1000, 1000]), (16, [1000, 16])] {
            let x = all(device, &[1, planes, window[0], window[1]], 0.1)?;
            assert_near(&op::meanpool(&x, PoolOptions::new(window)).run()?, |_| 0.1, DRIFT)?;
        }
        Ok(())
    });
}

/// Lines whose products stay in range when taken in order, though most stretches of them do not.
fn wandering(dtype: DType) -> Vec<Vec<f64>> {
    let far = if dtype == F64 { 1000 } else { 120 };
    let powers =
        |len: usize, exponent: &dyn Fn(usize) -> i32| (0..len).map(|i| 2f64.powi(exponent(i))).collect();
    vec![
        (0..1000).map(f64::from).collect(),
        powers(1001, &|i| if i % 2 == 0 { far } else { -far }),
        powers(4099, &|i| if i % 4 == 0 || i % 4 == 3 { -far } else { far }),
        // Down by `far` in small steps, up by twice that, and back.
        powers(40_003, &|i| match i as i32 % 10_000 {
            step if step >= far => 0,
            _ if i / 10_000 % 3 == 0 => -1,
            _ => 1,
        }),
    ]
}

#[test]
fn a_product_stays_in_range_wherever_the_one_in_order_does() {
    for dtype in [F32, BF16, F64] {
        on_each_able(&[dtype], 0, |device| {
            let cpu = wootz::device("cpu")?;
            for line in wandering(dtype) {
                let multiply = |product: &mut f64, x: &f64| {
                    *product *= x;
                    Some(*product)
                };
                let running: Vec<f64> = line.iter().scan(1.0, multiply).collect();
                let (len, host) = (line.len(), Array::from_slice(&cpu, &[line.len(), 1], &line)?);
                for (shape, axis) in [([len, 1], 0), ([len, 3], 0), ([len, 40], 0), ([3, len], 1)] {
                    let source = if axis == 0 { host.clone() } else { host.transpose()? };
                    let x = Array::full(&cpu, dtype, &shape, Expr::from(&source).cast(dtype))?
                        .to_device(device)?;
                    let along = |at: usize| if axis == 0 { at / shape[1] } else { at % len };
                    assert_near(&op::reduce(Product, &x).axes(&[axis]).run()?, |_| running[len - 1], 0.0)?;
                    assert_near(
                        &op::accumulate(Product, &x).axis(axis).run()?,
                        |at| running[along(at)],
                        0.0,
                    )?;
                }
            }
            Ok(())
        });
    }
}

#[test]
fn a_result_of_a_convolution_depends_only_on_its_own_taps() {
    on_each(|device| {
        for (channels, side, large) in [(32, 18, 1e6), (64, 26, 1e4), (32, 34, 1e30)] {
            let options = ConvOptions::cross_correlation();
            let (images, results, filters) =
                ([1, channels, side, side], [1, channels, side - 2, side - 2], [channels, channels, 3, 3]);
            // `near` in the columns before `edge`, and `far` from there on.
            let stepped = |shape: &[usize], edge: i64, near: f32, far: f32| {
                Array::full(device, F32, shape, Expr::index(3).lt(edge).select(near, far))
            };
            let column = |result: Array, column: usize| result.slice(3, column..column + 1);
            let sum = |_| 6.0 * channels as f64;

            // The filter's last column masks the first large pixels, and the rest are next to the window.
            let (x, w) = (stepped(&images, 6, 1.0, large)?, stepped(&filters, 2, 1.0, 0.0)?);
            assert_near(&op::conv(&x, &w, options).run()?.slice(3, 0..5)?, sum, 1e-6)?;
            // Zero pixels mask large weights.
            let (sparse, heavy) = (stepped(&images, 6, 1.0, 0.0)?, stepped(&filters, 2, 1.0, large)?);
            assert_near(&column(op::conv(&sparse, &heavy, options).run()?, 4)?, sum, 1e-6)?;

            let (dy, w) = (stepped(&results, 6, 1.0, large)?, stepped(&filters, 1, 0.0, 1.0)?);
            let dx = op::conv_data_grad(&dy, &w, &images, options).run()?;
            assert_near(&column(dx.slice(2, 2..side - 2)?, 6)?, sum, 1e-6)?;

            // A gradient of zero masks the large pixels for the filter's first two columns.
            let dw = op::conv_filter_grad(&x, &stepped(&results, 5, 1.0, 0.0)?, &filters, options).run()?;
            assert_near(&dw.slice(3, 0..2)?, |_| 5.0 * (side - 2) as f64, 1e-6)?;
        }
        Ok(())
    });
}

#[test]
fn an_infinite_weight_reaches_only_its_own_results_and_their_border() {
    on_each(|device| {
        for (dtype, stride) in [(F32, 1), (F32, 2), (DType::F16, 1), (DType::F16, 2)] {
            let options = ConvOptions::cross_correlation().stride([stride; 2]).padding([1; 4]);
            let (images, filters, side) = ([2, 32, 16, 16], [32, 32, 3, 3], 16 / stride);
            let ones = |shape: &[usize]| Array::full(device, dtype, shape, 1);
            let (x, dy) = (ones(&images)?, ones(&[2, 32, side, side])?);
            for (backward, side) in [(false, side), (true, 16)] {
                // The first tap from channel 5 to channel 5 is `weight`.
                let results = |weight: f32, others: f32| {
                    let w = Array::full(device, dtype, &filters, others)?;
                    w.reshape(&[32 * 32 * 9])?.slice(0, 5 * 33 * 9..=5 * 33 * 9)?.fill(weight)?;
                    match backward {
                        false => values(&op::conv(&x, &w, options).run()?),
                        true => values(&op::conv_data_grad(&dy, &w, &images, options).run()?),
                    }
                };
                let (reached, rest) = (results(1.0, 0.0)?, results(0.0, 1.0)?);
                for (at, got) in results(f32::INFINITY, 1.0)?.into_iter().enumerate() {
                    let is_border = [at / side, at].iter().any(|at| [0, side - 1].contains(&(at % side)));
                    let may_be_nan = at / side / side % 32 == 5 && is_border;
                    let is_right = match reached[at] > 0.5 {
                        true => got == f64::INFINITY,
                        false => (got - rest[at]).abs() < 0.01 || (may_be_nan && got.is_nan()),
                    };
                    assert!(
                        is_right,
                        "{device}, {dtype}, stride {stride}, backward {backward}: {got} at {at}"
                    );
                }
            }
        }
        Ok(())
    });
}

#[test]
fn a_product_is_scaled_in_the_precision_of_its_sums() {
    on_each(|device| {
        for (dtype, factor, alpha, want) in
            [(DType::F16, 2000, 1e-8, 0.04), (BF16, 100, 0.3, 3000.0), (DType::I8, 100, 0.02, 200.0)]
        {
            for shape in [[1, 1], [64, 1]] {
                let a = Array::full(device, dtype, &shape, factor)?;
                assert_near(
                    &op::matmul(&a, &a.transpose()?).alpha(alpha).out_type(F32).run()?,
                    |_| want,
                    1e-6,
                )?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_zero_alpha_does_not_read_the_factors() {
    on_each(|device| {
        let (a, c) = (all(device, &[3, 3], f32::NAN)?, all(device, &[3, 3], 5.0)?);
        c.assign(op::matmul(&a, &a).alpha(0).beta(1))?;
        assert_near(&c, |_| 5.0, 0.0)
    });
}
