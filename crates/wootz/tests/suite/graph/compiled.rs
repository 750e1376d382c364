//! What a compiled function promises beyond its values.

use std::sync::atomic::{AtomicUsize, Ordering};

use wootz::DType::{BF16, F16, F32, I32};
use wootz::ErrorKind::{InvalidArgument, InvalidData, ShapeMismatch};
use wootz::{Array, DeviceKind, Expr, Operation, Result, compile, op};

use super::assert_refused;
use crate::harness::numbers::{assert_same, normal, values, vector, widened};
use crate::harness::on_each;

#[test]
fn it_is_traced_once_for_each_shape_type_and_setting_and_never_for_a_number() {
    on_each(|device| {
        let traces = AtomicUsize::new(0);
        let scale = compile(|(x, by, is_negated): &(Array, Expr, bool)| {
            traces.fetch_add(1, Ordering::Relaxed);
            (x * (by + 1) * if *is_negated { -1 } else { 1 }).run()
        });
        let calls = [
            (F32, 2, 1.0, false, 1),
            (F32, 2, 2.0, false, 1),
            (F32, 3, 2.0, false, 2),
            (F16, 3, 2.0, false, 3),
            (F32, 2, 5.0, true, 4),
            (F32, 2, 7.0, false, 4),
        ];
        for (dtype, len, by, is_negated, traced) in calls {
            let y = scale.call(&(Array::full(device, dtype, &[len], 2)?, by.into(), is_negated))?;
            assert_eq!(values(&y)?, vec![(by + 1.0) * if is_negated { -2.0 } else { 2.0 }; len]);
            assert_eq!(traces.load(Ordering::Relaxed), traced);
        }
        Ok(())
    });
}

#[test]
fn a_data_error_outlasts_the_later_steps_of_its_call() {
    on_each(|device| {
        let (table, result) = (Array::zeros(device, F32, &[4])?, Array::zeros(device, F32, &[4])?);
        let (doubtful, good) = (Array::zeros(device, I32, &[4])?, Array::zeros(device, I32, &[4])?);
        let pick = |x: Array, indices| (0..4).try_fold(x, |x, _| x.gather(0, indices));
        // On CUDA the step with a number lies between two graphs.
        let step =
            compile(|by: &Expr| result.assign(pick((pick(table.clone(), &doubtful)? * by).run()?, &good)?));
        (0..4).try_for_each(|_| step.call(&2.0.into()))?;
        doubtful.fill(9)?;
        step.call(&2.0.into())?;
        assert_refused(result.to_bytes(), InvalidData, &["index"]);
        Ok(())
    });
}

#[test]
fn captured_arrays_are_read_afresh_and_results_are_never_overwritten() {
    on_each(|device| {
        let (total, step) = (Array::zeros(device, F32, &[2])?, vector(device, F32, &[1.0, 2.0])?);
        let advance = compile(|(): &()| {
            total.assign(&total + &step)?;
            Ok([total.clone(), (&total * 10).run()?])
        });
        let mut results = Vec::new();
        for round in 0..6 {
            results.push(advance.call(&())?);
            step.write(&[1f32, round as f32 + 3.0])?;
        }
        for ([kept, scaled], (first, second)) in
            results.iter().zip((1..).zip([2.0, 5.0, 9.0, 14.0, 20.0, 27.0]))
        {
            assert_eq!(
                (values(kept)?, values(scaled)?),
                (vec![f64::from(first), second], vec![f64::from(10 * first), 10.0 * second])
            );
        }
        Ok(())
    });
}

#[test]
fn arrays_made_inside_start_afresh_at_each_call() {
    on_each(|device| {
        let add = compile(|x: &Array| {
            let sum = Array::from_slice(device, &[2], &[10f32, 20.0])?;
            sum.assign(&sum + x).map(|()| sum)
        });
        for _ in 0..3 {
            assert_eq!(values(&add.call(&vector(device, F32, &[1.0, 2.0])?)?)?, [11.0, 22.0]);
        }
        Ok(())
    });
}

#[test]
fn a_mistake_names_the_operation_and_the_line() {
    on_each(|device| {
        let x = Array::zeros(device, F32, &[2, 3])?;
        let here = |line: u32| format!("compiled.rs:{line}:");
        let (line, misshapen) = (line!(), compile(|x: &Array| x.matmul(x)).call(&x));
        assert_refused(misshapen, ShapeMismatch, &["matmul", &here(line)]);
        let (line, read) = (line!(), compile(|x: &Array| x.sum(..)?.item::<f32>()).call(&x));
        assert_refused(read, InvalidArgument, &["host", &here(line)]);

        let leaked = std::sync::Mutex::new(None);
        compile(|x: &Array| (x + 1).run().inspect(|y| *leaked.lock().unwrap() = Some(y.clone()))).call(&x)?;
        let leaked = leaked.into_inner().unwrap().unwrap();
        assert_refused(leaked.to_vec::<f32>(), InvalidArgument, &["traced function"]);
        assert_refused(leaked.sum(..), InvalidArgument, &["traced function"]);
        assert_refused(compile(|(): &()| leaked.sum(..)).call(&()), InvalidArgument, &["traced function"]);

        let elsewhere = compile(|(): &()| {
            let y = std::thread::scope(|scope| scope.spawn(|| (&x + 1).run()).join().unwrap())?;
            (y * 2).run()
        });
        assert_refused(elsewhere.call(&()), InvalidArgument, &["thread"]);
        Ok(())
    });
}

#[test]
fn a_data_error_spoils_one_call_and_not_the_next() {
    on_each(|device| {
        let table = vector(device, F32, &[10.0, 20.0])?;
        let lookup = compile(|at: &Array| (table.gather(0, at)? + 1).run());
        for (at, expected) in
            [(1, Ok(21.0)), (2, Err(InvalidData)), (0, Ok(11.0)), (-1, Err(InvalidData)), (0, Ok(11.0))]
        {
            let found = lookup.call(&Array::full(device, I32, &[1], at)?)?;
            assert_eq!(found.item::<f32>().map_err(|error| error.kind()), expected);
        }
        Ok(())
    });
}

#[test]
fn a_profile_is_a_call_with_a_time_for_each_kernel() {
    on_each(|device| {
        let (table, calls) = (normal(device, F32, &[4, 4], 1)?, Array::zeros(device, I32, &[])?);
        let function = compile(|at: &Array| {
            calls.assign(&calls + 1)?;
            op::sort(&table.gather(0, at)?.matmul(&table)?).axis(1).run()
        });
        let at = Array::full(device, I32, &[3], 2)?;
        let (y, profile) = function.profile(&at)?;
        assert_same(&y, &function.call(&at)?, 0.0, "the result")?;
        assert_eq!((profile.kernels.len(), calls.item::<i32>()?), (function.explain(&at)?.kernels.len(), 2));
        assert!(profile.to_string().contains("matmul f32[3, 4] f32[4, 4] -> f32[3, 4]"), "{profile}");
        let trace: serde_json::Value = serde_json::from_str(&profile.to_chrome_trace()).unwrap();
        assert!(
            trace["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == "sort"),
            "{trace}"
        );

        at.fill(4)?;
        assert_refused(function.profile(&at).and_then(|(y, _)| y.to_bytes()), InvalidData, &["index"]);
        Ok(())
    });
}

#[test]
fn threads_may_share_it_and_it_may_be_nested_and_recorded() {
    on_each(|device| {
        let count = Array::zeros(device, I32, &[1000])?;
        let add = compile(|step: &Expr| count.assign(&(&count + step).run()?));
        let add_twice = compile(|step: &Expr| add.call(step).and_then(|()| add.call(&(step * 2))));
        std::thread::scope(|scope| {
            let threads = [0; 4].map(|_| scope.spawn(|| (0..25).try_for_each(|_| add_twice.call(&1.into()))));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
        device.record(|| add.call(&1000.into()))?.0.replay()?;
        assert_eq!(count.to_vec::<i32>()?, [2300; 1000]);
        Ok(())
    });
}

#[test]
fn fused_halves_stay_in_f32_unless_the_program_casts() {
    on_each(|device| {
        let x = vector(device, F16, &[300.0, -300.0, 300.0, -300.0])?;
        let norm = compile(|x: &Array| (x / (x * x).run()?.mean(-1)?.expr().sqrt()).run());
        assert_eq!(values(&norm.call(&x)?)?, [1.0, -1.0, 1.0, -1.0]);
        let rounded = compile(|x: &Array| (x.cast(BF16)?.cast(F32)? - x).run());
        assert_eq!(values(&rounded.call(&vector(device, F32, &[257.0])?)?)?, [-1.0]);
        Ok(())
    });
}

type RowProgram = fn(&Array, &Array) -> Result<Array>;

const ROW_PROGRAMS: [RowProgram; 4] = [
    |x, weight| {
        let centred = (x - x.mean(-1)?).run()?;
        (&centred / (centred.expr().pow(2).mean(-1)? + 1e-5).sqrt() * weight).run()
    },
    |x, weight| (x * (x.expr().pow(2).mean(-1)? + 1e-5).rsqrt() * weight).run(),
    |x, _| {
        let shifted = (x - x.amax(-1)?).run()?;
        (shifted.expr().exp().sum(-1)?.expr().ln()
            - Expr::index(1).eq(Expr::index(0) % 7).select(&shifted, 0).sum(-1)?)
        .run()
    },
    |x, weight| ((x * weight).run()?.softmax(-1)? * (x - x.amin(-1)?)).sum(-1),
];

#[test]
fn row_programs_and_their_gradients_are_one_kernel() {
    on_each(|device| {
        for (index, program) in ROW_PROGRAMS.into_iter().enumerate() {
            let (dtype, tolerance, width) =
                [(F32, 1e-4, 777), (BF16, 2e-2, 64), (F32, 1e-4, 5001), (F16, 4e-3, 10)][index];
            let (x, weight) = (normal(device, dtype, &[67, width], 1)?, normal(device, dtype, &[width], 2)?);
            let dy = normal(device, dtype, program(&x, &weight)?.shape(), 3)?;
            let both = |[x, weight, dy]: &[Array; 3]| wootz::vjp(x, dy, |x| program(x, weight));
            let (compiled, arguments) = (compile(both), [x.clone(), weight.clone(), dy.clone()]);
            for explanation in
                [compile(|x: &Array| program(x, &weight)).explain(&x)?, compiled.explain(&arguments)?]
            {
                assert_eq!(explanation.kernels.len(), 1, "program {index}: {explanation}");
            }
            let ((y, dx), (want_y, want_dx)) =
                (compiled.call(&arguments)?, both(&[widened(&x)?, widened(&weight)?, widened(&dy)?])?);
            assert_same(&y, &want_y, tolerance, &format!("program {index}"))?;
            assert_same(&dx, &want_dx, tolerance, &format!("the gradient of program {index}"))?;
        }
        Ok(())
    });
}

/// Between products, so that what a row program reads and writes are temporaries, which then share their memory.
#[test]
fn row_programs_on_large_temporaries_equal_their_parts() {
    on_each(|device| {
        for (index, [rows, width]) in
            [[301, 1001], [6, 50_257], [2, 140_001], [9001, 33]].into_iter().enumerate()
        {
            let (a, b) = (normal(device, F32, &[rows, 2], 1)?, normal(device, F32, &[2, width], 2)?);
            let loss = |(a, b): &(Array, Array)| {
                let y = ROW_PROGRAMS[index](&a.matmul(b)?, &b.slice(0, ..1)?)?;
                y.transpose()?.matmul(a)?.expr().pow(2).sum(..)
            };
            let got = compile(|at: &(Array, Array)| wootz::grad(at, loss)).call(&(a.clone(), b.clone()))?;
            let want = wootz::grad(&(widened(&a)?, widened(&b)?), loss)?;
            assert_same(&got.0, &want.0, 1e-3, &format!("program {index}"))?;
            assert_same(&got.1, &want.1, 1e-3, &format!("program {index}"))?;
        }
        Ok(())
    });
}

/// CUDA has a kernel of its own for products of this size.
#[test]
fn a_large_block_and_its_gradients_equal_their_parts() {
    on_each(|device| {
        if device.kind() == DeviceKind::Wgpu {
            return Ok(());
        }
        let shapes: [&[usize]; 3] = [&[4099, 392], &[680, 392], &[680]];
        let arrays =
            shapes.iter().zip(1..).map(|(shape, seed)| (normal(device, BF16, shape, seed)? / 4).run());
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let block = |a: &Vec<Array>| {
            let wide = (a[0].matmul(&a[1].transpose()?)? + &a[2]).gelu_tanh().run()?;
            let x = (wide.matmul(&a[1])? + &a[0]).run()?;
            (&x - x.mean(-1)?).run()
        };
        let both = |a: &Vec<Array>| wootz::vjp(a, &a[0], block);
        let (got, want) =
            (compile(both).call(&arrays)?, both(&arrays.iter().map(widened).collect::<Result<_>>()?)?);
        assert_same(&got.0, &want.0, 2e-2, "the result")?;
        got.1.iter().zip(&want.1).try_for_each(|(got, want)| assert_same(got, want, 2e-2, "a gradient"))
    });
}

#[test]
fn products_and_convolutions_with_epilogues_equal_their_parts() {
    on_each(|device| {
        for (dtype, tolerance, rows) in [(F32, 1e-5, 1), (F32, 1e-5, 40), (BF16, 2e-2, 1), (BF16, 2e-2, 72)] {
            let shapes: [&[usize]; 6] =
                [&[rows, 48], &[64, 48], &[64], &[rows, 64], &[2, 16, 9, 8], &[64, 16, 3, 3]];
            let arrays = shapes
                .iter()
                .zip(1..)
                .map(|(shape, seed)| normal(device, dtype, shape, seed))
                .collect::<Result<Vec<_>>>()?;
            let layers = |a: &Vec<Array>| {
                let linear = || (a[0].matmul(&a[1].transpose()?)? + &a[2]).run();
                let conv =
                    op::conv(&a[4], &a[5], wootz::ConvOptions::cross_correlation().padding([1; 4])).run()?;
                Ok([
                    linear()?.expr().gelu_tanh().run()?,
                    (linear()? + &a[3]).run()?,
                    wootz::nn::relu(linear()?).run()?,
                    wootz::nn::relu(conv + a[2].reshape(&[64, 1, 1])?).run()?,
                ])
            };
            let want = layers(&arrays.iter().map(widened).collect::<Result<_>>()?)?;
            for (index, (got, want)) in compile(layers).call(&arrays)?.iter().zip(&want).enumerate() {
                assert_same(got, want, tolerance, &format!("layer {index} of {rows} rows of {dtype}"))?;
            }
        }
        Ok(())
    });
}
