//! The passes, on a device that only says what it accepts.

use std::sync::{Arc, LazyLock};

use wootz_backend::task::Task;
use wootz_backend::{Backend, Plan};
use wootz_core::DType::{self, BF16, F32, I64};
use wootz_core::trace::Trace;
use wootz_core::{Array, Device, DeviceKind, Expr, Operation, Result, concatenate, op, raw, stop_gradient};
use wootz_queue::{Driver, Fault, Limits, Memory, Stream};

use crate::arrays::flatten;
use crate::schedule::Schedule;
use crate::{Arrays, Explanation, grad, value_and_grad, vjp};

struct Paper;

impl Driver for Paper {
    fn limits(&self) -> Limits {
        Limits { launches_in_flight: 1, backlog_bytes: 0, pool_bytes: 0 }
    }

    fn alloc(&self, _: usize) -> Result<Box<dyn Memory>, Fault> {
        unreachable!("nothing runs")
    }

    fn stream(&self) -> Result<Box<dyn Stream>, Fault> {
        Ok(Box::new(Paper))
    }
}

impl Stream for Paper {
    fn after(&mut self, _: &Arc<dyn wootz_queue::Fence>) {}

    fn commit(&mut self, _: bool) -> Arc<dyn wootz_queue::Fence> {
        unreachable!("nothing runs")
    }
}

impl Backend for Paper {
    fn declines(&self, _: &Task) -> Option<String> {
        None
    }

    fn max_operands(&self) -> usize {
        16
    }

    fn plan(&self, _: &Task) -> Result<Arc<dyn Plan>, Fault> {
        unreachable!("nothing runs")
    }
}

/// What `function` becomes, on arguments of these types and shapes.
fn explain<R: Arrays>(
    arguments: &[(DType, &[usize])],
    function: impl FnOnce(&[Array]) -> Result<R>,
) -> Explanation {
    static DEVICE: LazyLock<Device> =
        LazyLock::new(|| raw::open(DeviceKind::Cpu, 0, "paper".into(), Arc::new(Paper)));
    let trace = Trace::begin(true).unwrap();
    let argument = |&(dtype, shape): &(DType, &[usize])| {
        trace.argument(&DEVICE, dtype, shape.iter().product())?.reshape(shape)
    };
    let result = function(&arguments.iter().map(argument).collect::<Result<Vec<_>>>().unwrap()).unwrap();
    Explanation::of(&Schedule::new(trace.finish(&flatten(&result).unwrap()).unwrap()), &[]).unwrap()
}

#[track_caller]
fn assert_kernels(found: &Explanation, names: &[&str]) {
    assert_eq!(found.kernels.iter().map(|kernel| kernel.name).collect::<Vec<_>>(), names, "\n{found}");
}

fn layer_norm(x: &Array, weight: &Array, bias: &Array) -> Result<Array> {
    let wide = x.cast(F32)?;
    let centred = (&wide - wide.mean(-1)?).run()?;
    let scale = ((&centred * &centred).run()?.mean(-1)? + 1e-5).rsqrt().run()?;
    ((&centred * &scale).run()? * weight + bias).cast(x.dtype()).run()
}

fn rms_norm(x: &Array, weight: &Array) -> Result<Array> {
    (x / (x.expr().pow(2).mean(-1)? + 1e-5).sqrt() * weight).run()
}

fn cross_entropy(logits: &Array, labels: &Array) -> Result<Array> {
    let wide = logits.cast(F32)?;
    let shifted = (&wide - wide.amax(-1)?).run()?;
    let picked = Expr::index(1).eq(labels).select(&shifted, 0).sum(-1)?;
    (shifted.expr().exp().sum(-1)?.expr().ln() - picked).run()
}

const MATRIX: (DType, &[usize]) = (BF16, &[4096, 1000]);
const ROW: (DType, &[usize]) = (BF16, &[1000]);
const LABELS: (DType, &[usize]) = (I64, &[4096, 1]);

#[test]
fn norms_and_losses_are_one_kernel_with_no_temporaries() {
    let all = [
        explain(&[MATRIX, ROW, ROW], |a| layer_norm(&a[0], &a[1], &a[2])),
        explain(&[MATRIX, ROW, ROW, MATRIX], |a| {
            vjp(&a[..3].to_vec(), &a[3], |p| layer_norm(&p[0], &p[1], &p[2]))
        }),
        explain(&[MATRIX, ROW], |a| rms_norm(&a[0], &a[1])),
        explain(&[MATRIX, ROW, MATRIX], |a| Ok(vjp(&a[0], &a[2], |x| rms_norm(x, &a[1]))?.1)),
        explain(&[MATRIX, LABELS], |a| cross_entropy(&a[0], &a[1])),
        explain(&[MATRIX, LABELS], |a| grad(&a[0], |x| cross_entropy(x, &a[1])?.mean(..))),
        explain(&[MATRIX, LABELS], |a| {
            grad(&a[0], |x| Expr::index(1).eq(&a[1]).select(-x.logsoftmax(-1)?, 0).sum(-1)?.mean(..))
        }),
        explain(&[MATRIX], |a| (&a[0] * 2).run()?.argmax(-1)),
    ];
    for found in all {
        assert_kernels(&found, &["rows"]);
        assert_eq!(found.arena_bytes, 0);
    }
}

#[test]
fn small_work_does_not_come_between_the_parts_of_a_large_kernel() {
    let found = explain(&[MATRIX, LABELS], |a| {
        value_and_grad(&a[0], |x| {
            let counted = a[1].expr().ge(0).cast(F32).sum(..)?;
            (cross_entropy(x, &a[1])?.sum(..)? / counted).run()
        })
    });
    let is_large = |arrays: &[String]| arrays.iter().any(|array| array.contains("[4096, 1000]"));
    assert_eq!(found.kernels.iter().filter(|kernel| is_large(&kernel.reads)).count(), 1, "{found}");
}

#[test]
fn a_row_program_runs_through_reshapes() {
    let found = explain(&[(F32, &[64, 32, 10, 10]), (F32, &[32, 1, 1])], |a| {
        let groups = a[0].reshape(&[64, 8, 400])?;
        let normal = ((&groups - groups.mean(-1)?) / groups.var(-1)?.expr().sqrt()).run()?;
        (normal.reshape(a[0].shape())? * &a[1]).run()
    });
    assert_kernels(&found, &["rows"]);
}

#[test]
fn reductions_across_rows_take_a_prologue_and_no_more() {
    let found = explain(&[(F32, &[64, 32, 28, 28])], |a| {
        ((&a[0] - a[0].mean([0, 2, 3])?) / a[0].var([0, 2, 3])?).run()
    });
    assert!(found.kernels.len() <= 4 && found.arena_bytes < 4096, "{found}");
}

#[test]
fn a_gradient_keeps_only_a_norms_input_and_statistics() {
    let found = explain(&[MATRIX, ROW, ROW, (BF16, &[1000, 8])], |a| {
        value_and_grad(&a[0], |x| layer_norm(x, &a[1], &a[2])?.matmul(&a[3])?.expr().pow(2).sum(..))
    });
    assert!(found.temporary_bytes < 2 * 4096 * 1000 * 2 + 500_000, "{found}");
}

#[test]
fn a_gradient_keeps_only_a_rectifiers_result() {
    let found = explain(&[(F32, &[64, 64]), (F32, &[64])], |a| {
        grad(&a[0], |x| {
            let y = (x.matmul(x)? + &a[1]).run()?;
            y.expr().le(0).select(0, &y).run()?.matmul(x)?.expr().pow(2).sum(..)
        })
    });
    assert_eq!((found.kernels[0].name, found.kernels[0].writes.len()), ("matmul", 1), "{found}");
    assert!(found.kernels[0].fused.len() > 1, "{found}");
}

#[test]
fn views_and_copies_fold_into_their_users() {
    let found = explain(&[(F32, &[8, 6]), (F32, &[6, 8])], |a| {
        let transposed = stop_gradient(&(&a[0] + 1).run()?.transpose()?.copy()?)?;
        (transposed.slice(0, 2..)? * a[1].slice(0, ..4)?).run()
    });
    assert_kernels(&found, &["map"]);
    assert_kernels(&explain(&[(F32, &[8, 6])], |a| a[0].transpose()?.copy()?.matmul(&a[0])), &["matmul"]);
    assert_kernels(
        &explain(&[(F32, &[8, 8])], |a| concatenate(&[&a[0].matmul(&a[0])?, &(&a[0] * 2).run()?], 0)),
        &["matmul", "map"],
    );
}

#[test]
fn attention_on_heads_from_one_product_needs_no_copy() {
    let found =
        explain(&[(BF16, &[100, 64]), (BF16, &[64, 192]), (BF16, &[64, 64]), (BF16, &[100, 64])], |a| {
            vjp(&a[..3].to_vec(), &a[3], |p| {
                let [q, k, v] = p[0].matmul(&p[1])?.reshape(&[100, 12, 16])?.permute(&[1, 0, 2])?.split(0)?;
                op::attention(&q, &k, &v).run()?.permute(&[1, 0, 2])?.reshaped(&[100, 64])?.matmul(&p[2])
            })
        });
    assert!(
        found.kernels.iter().all(|kernel| kernel.name == "matmul" || kernel.name.starts_with("attention")),
        "{found}"
    );
}

#[test]
fn a_product_takes_its_bias_and_activation() {
    let found = explain(&[(F32, &[4, 10, 8]), (F32, &[8, 6]), (F32, &[6])], |a| {
        (a[0].matmul(&a[1])? + &a[2]).run()?.expr().max(0).run()
    });
    assert_kernels(&found, &["matmul"]);
}

#[test]
fn small_updates_are_one_launch_in_place() {
    let shapes: Vec<_> = (2..42).map(|len| [len / 2 + 1, 3]).collect();
    let found = explain(&shapes.iter().map(|shape| (F32, &shape[..])).collect::<Vec<_>>(), |a| {
        a.chunks(2).try_for_each(|pair| {
            pair[1].assign(&pair[1] * 0.9 + &pair[0])?;
            pair[0].assign(&pair[0] - &pair[1] * 0.1)
        })
    });
    assert_kernels(&found, &["map batch"]);
    assert_eq!(found.arena_bytes, 0);
}

#[test]
fn a_table_that_each_layer_works_out_is_made_once() {
    let found = explain(&[(F32, &[64, 64]), (F32, &[64])], |a| {
        (0..5).try_fold(a[0].clone(), |x, _| (x.matmul(&a[0])? * a[1].expr().cos().run()?).run())
    });
    assert_kernels(&found, &["map", "matmul", "matmul", "matmul", "matmul", "matmul"]);
}

#[test]
fn temporaries_share_the_arena_and_dead_work_goes() {
    let found = explain(&[(F32, &[64, 64])], |a| {
        op::sort(&a[0]).axis(0).run()?;
        (0..20).try_fold(a[0].clone(), |x, _| x.matmul(&a[0]))
    });
    assert_kernels(&found, &["matmul"; 20]);
    assert_eq!(found.arena_bytes, 2 * 64 * 64 * 4);
    assert!(found.to_graphviz().contains("18 -> 19;"));
}

#[test]
fn a_loop_that_writes_slices_and_its_gradient_copy_no_whole_array() {
    let found = explain(&[(F32, &[100, 50])], |a| {
        grad(&a[0], |x| {
            let states = x.copy()?;
            (1..100).try_for_each(|t| {
                states
                    .slice(0, t..=t)?
                    .assign((states.slice(0, t - 1..t)? + x.slice(0, t..=t)?).run()?.expr().tanh())
            })?;
            states.sum(..)
        })
    });
    let whole = found
        .kernels
        .iter()
        .filter(|kernel| kernel.writes.iter().any(|array| array.contains("[5000]")))
        .count();
    assert!(whole < 8, "{found}");
}

#[test]
fn a_long_chain_and_its_gradient_need_no_deep_recursion() {
    let found = explain(&[(F32, &[16])], |a| {
        grad(&a[0], |x| (0..3000).try_fold(x.clone(), |y, _| (y * 0.5 + x).sin().run())?.sum(..))
    });
    assert!(found.kernels.len() < 2000, "{}", found.kernels.len());
}

#[test]
fn a_product_takes_the_residual_before_a_norm() {
    let found = explain(&[(F32, &[100, 64]), (F32, &[64, 64]), (F32, &[64])], |a| {
        let x = (a[0].matmul(&a[1])? + &a[0]).run()?;
        Ok((layer_norm(&x, &a[2], &a[2])?, x))
    });
    assert_kernels(&found, &["matmul", "rows"]);
    assert_eq!(found.kernels[1].writes.len(), 1, "{found}");
}

#[test]
fn a_large_temporary_takes_the_place_of_the_one_that_it_is_made_from() {
    let arena = |is_transposed: bool| {
        let found = explain(&[(F32, &[512, 8]), (F32, &[8, 512])], |a| {
            let x = a[0].matmul(&a[1])?;
            let y = if is_transposed { x.transpose()? } else { x.clone() };
            (y / x.amax(-1)?).run()?.matmul(&a[0])
        });
        found.arena_bytes >> 20
    };
    assert_eq!([false, true].map(arena), [1, 2]);
}
