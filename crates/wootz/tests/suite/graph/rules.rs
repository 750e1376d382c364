//! The gradient rule of each operation, view and function, alone.

use wootz::Combine::{Max, Min, Product, Sum};
use wootz::DType::{BF16, F16, F32, F64, I32};
use wootz::{
    Array, ConvOptions, ErrorKind, Expr, Operation, PoolOptions, Result, Transpose, concatenate, nn, op,
    stack,
};

use super::{assert_matches_differences, gradients, weighted_sum};
use crate::harness::numbers::{assert_same, normal, values, vector};
use crate::harness::on_each;

type Rule = (&'static str, &'static [&'static [usize]], fn(&[Array]) -> Result<Array>);

const ONE: &[&[usize]] = &[&[3, 5]];
const TWO: &[&[usize]] = &[&[3, 5], &[5]];
const CUBE: &[&[usize]] = &[&[2, 3, 4]];
const IMAGES: &[&[usize]] = &[&[2, 4, 7, 6]];
const CONV: ConvOptions = ConvOptions::convolution().stride([2, 1]).padding([1, 0, 2, 1]).groups(2);
const POOL: PoolOptions = PoolOptions::new([3, 2]).stride([2, 1]).padding([1, 1, 0, 1]);

fn indices(like: &Array, shape: &[usize], list: &[i32]) -> Result<Array> {
    Array::from_slice(like.device(), shape, list)
}

/// Within (0.1, 0.9), where each function is smooth.
fn inside(x: &Array) -> Expr {
    x.expr().sin() * 0.4 + 0.5
}

fn each_of(x: &Array, functions: &[fn(Expr) -> Expr]) -> Result<Array> {
    let results = functions.iter().map(|function| function(inside(x)).run()).collect::<Result<Vec<_>>>()?;
    stack(&results.iter().collect::<Vec<_>>(), 0)
}

fn written(x: &Array, operation: impl Operation) -> Result<Array> {
    let copy = x.copy()?;
    copy.assign(operation).map(|()| copy)
}

fn bounds(like: &Array) -> Result<Array> {
    op::sequence_bounds(&indices(like, &[5], &[1, 1, 0, 2, 2])?).run()
}

const RULES: &[Rule] = &[
    ("powers", ONE, |a| {
        each_of(
            &a[0],
            &[Expr::sqrt, Expr::rsqrt, Expr::exp, Expr::exp2, Expr::exp_m1, |x| x.pow(3), |x| x.pow(-1.5)],
        )
    }),
    ("logarithms", ONE, |a| each_of(&a[0], &[Expr::ln, Expr::ln_1p, Expr::log2, Expr::log10])),
    ("circular", ONE, |a| {
        each_of(&a[0], &[Expr::sin, Expr::cos, Expr::tan, Expr::asin, Expr::acos, Expr::atan])
    }),
    ("hyperbolic", ONE, |a| {
        each_of(&a[0], &[Expr::sinh, Expr::cosh, Expr::tanh, Expr::asinh, Expr::atanh, |x| (x + 1.0).acosh()])
    }),
    ("activations", ONE, |a| {
        each_of(
            &a[0],
            &[Expr::erf, Expr::sigmoid, Expr::gelu_tanh, nn::gelu, nn::silu, |x| nn::relu(x - 0.5)],
        )
    }),
    ("steps", ONE, |a| {
        ((&a[0] * 3.0).floor()
            + a[0].expr().ceil()
            + a[0].expr().round()
            + a[0].expr().trunc()
            + a[0].expr().sign() * &a[0])
            .run()
    }),
    ("abs and clamp", ONE, |a| (a[0].expr().abs() + (-&a[0]).clamp(-0.5, 0.7)).run()),
    ("arithmetic", TWO, |a| ((&a[0] + &a[1]) * (&a[0] - &a[1]) / inside(&a[1])).run()),
    ("remainder", TWO, |a| (&a[0] % inside(&a[1])).run()),
    ("pow", TWO, |a| inside(&a[0]).pow(&a[1]).run()),
    ("atan2", TWO, |a| a[0].expr().atan2(&a[1]).run()),
    ("min, max and select", TWO, |a| {
        a[0].expr().gt(0).select(a[0].expr().min(&a[1]), a[0].expr().max(&a[1])).run()
    }),
    ("views", CUBE, |a| {
        a[0].permute(&[2, 0, 1])?.slice(0, 1..)?.step(2, 2)?.unsqueeze(1)?.broadcast(&[3, 4, 2, 2])?.copy()
    }),
    ("reshapes", CUBE, |a| a[0].reshape(&[6, 1, 4])?.squeeze(1)?.transpose()?.reshaped(&[8, 3])),
    ("pad and flip", ONE, |a| a[0].pad(1, 2, 1, 9)?.flip(-1)),
    ("split and concatenate", CUBE, |a| {
        a[0].split(2).and_then(|[left, right]| concatenate(&[&right, &left, &right], 1))
    }),
    ("a write in part", TWO, |a| {
        a[0].copy().and_then(|x| x.slice(0, 1..2)?.assign(&a[1] * x.slice(0, ..1)?).map(|()| x))
    }),
    ("sum", CUBE, |a| op::reduce(Sum, &a[0]).axes(&[0, 2]).init(2).run()),
    ("product", CUBE, |a| op::reduce(Product, &a[0]).axes(&[0, 2]).init(2).run()),
    ("amax and amin", CUBE, |a| (a[0].amax(1)? * a[0].amin([0, 2])?).run()),
    ("reductions of expressions", TWO, |a| {
        ((&a[0] * &a[1]).amax(0)? + (&a[0] * &a[1]).mean(1)? + a[0].var(..)?).run()
    }),
    ("running sum", CUBE, |a| op::accumulate(Sum, &a[0]).axis(1).exclusive(true).init(1).run()),
    ("running sum backwards", CUBE, |a| op::accumulate(Sum, &a[0]).axis(2).reverse(true).run()),
    ("running product", CUBE, |a| op::accumulate(Product, &a[0]).axis(2).init(2).run()),
    ("running product backwards", CUBE, |a| {
        op::accumulate(Product, &a[0]).axis(1).exclusive(true).reverse(true).run()
    }),
    ("running max", CUBE, |a| op::accumulate(Max, &a[0]).axis(2).init(0.1).run()),
    ("running min backwards", CUBE, |a| {
        op::accumulate(Min, &a[0]).axis(1).exclusive(true).reverse(true).init(0.5).run()
    }),
    ("sort", CUBE, |a| op::sort(&a[0]).axis(1).reverse(true).run()),
    ("top-k", CUBE, |a| op::top_k(&a[0], 2).axis(1).least(true).run()),
    ("gather", ONE, |a| a[0].gather(1, &indices(&a[0], &[3, 2], &[4, 4, 0, 1, 2, 0])?)),
    ("flat gather", ONE, |a| op::gather(&a[0], &indices(&a[0], &[2, 2], &[14, 3, 3, 0])?).run()),
    ("scatter", &[&[4, 2], &[3, 2]], |a| {
        written(&a[0], op::scatter(&a[1], &indices(&a[0], &[3], &[2, 0, 2])?).axis(0))
    }),
    ("scatter-add", &[&[4, 2], &[3, 2]], |a| {
        written(&a[0], op::scatter_add(&a[1], &indices(&a[0], &[3], &[2, 0, 2])?).axis(0))
    }),
    ("matmul", &[&[2, 1, 3, 4], &[3, 4, 5]], |a| a[0].matmul(&a[1])),
    ("matmul by one matrix", &[&[2, 3, 4], &[5, 4]], |a| a[0].matmul(&a[1].transpose()?)),
    ("matmul of vectors", &[&[4], &[2, 4, 4]], |a| a[0].matmul(&a[1])?.matmul(&a[0])),
    ("matmul with options", &[&[4, 3], &[5, 4], &[3, 5]], |a| {
        written(&a[2], op::matmul(&a[0], &a[1]).ta(Transpose::Plain).tb(Transpose::Plain).alpha(0.5).beta(-2))
    }),
    ("matvecmul", TWO, |a| op::matvecmul(&a[0], &a[1]).run()),
    ("softmax", CUBE, |a| (a[0].softmax(1)? + a[0].logsoftmax(2)?).run()),
    ("softmax gradients", &[&[3, 5], &[3, 5]], |a| {
        (op::softmax_grad(&a[0], &a[1]).run()? + op::logsoftmax_grad(&a[0], &a[1]).run()?).run()
    }),
    ("segment softmax", &[&[2, 5, 5]], |a| {
        let bounds = bounds(&a[0])?;
        (op::segment_softmax(&a[0], &bounds).run()?
            + op::segment_softmax(&a[0], &bounds).causal(true).run()?)
        .run()
    }),
    ("segment softmax gradient", &[&[2, 5, 5], &[2, 5, 5]], |a| {
        op::segment_softmax_grad(&a[0], &a[1], &bounds(&a[0])?).causal(true).run()
    }),
    ("attention", &[&[4, 5, 3], &[2, 5, 3], &[2, 5, 3]], |a| {
        op::attention(&a[0], &a[1], &a[2]).bounds(&bounds(&a[0])?).run()
    }),
    ("conv", &[&[2, 4, 7, 6], &[6, 2, 3, 2]], |a| op::conv(&a[0], &a[1], CONV).run()),
    ("conv, dilated and not flipped", &[&[2, 4, 7, 6], &[6, 4, 3, 2]], |a| {
        op::conv(&a[0], &a[1], ConvOptions::cross_correlation().dilation([1, 2])).run()
    }),
    ("conv data gradient", &[&[2, 6, 3, 8], &[6, 2, 3, 2]], |a| {
        op::conv_data_grad(&a[0], &a[1], &[2, 4, 7, 6], CONV).run()
    }),
    ("conv filter gradient", &[&[2, 4, 7, 6], &[2, 6, 3, 8]], |a| {
        op::conv_filter_grad(&a[0], &a[1], &[6, 2, 3, 2], CONV).run()
    }),
    ("maxpool", IMAGES, |a| op::maxpool(&a[0], POOL).run()),
    ("meanpool", IMAGES, |a| op::meanpool(&a[0], POOL.exclude_padding(true)).run()),
    ("pools, dilated", IMAGES, |a| {
        (op::maxpool(&a[0], POOL.dilation([1, 2])).run()?
            + op::meanpool(&a[0], POOL.dilation([1, 2])).run()?)
        .run()
    }),
    ("maxpool gradient", &[&[2, 4, 4, 6], &[2, 4, 7, 6]], |a| op::maxpool_grad(&a[0], &a[1], POOL).run()),
    ("meanpool gradient", &[&[2, 4, 4, 6], &[2, 4, 7, 6]], |a| op::meanpool_grad(&a[0], &a[1], POOL).run()),
];

fn inputs(device: &wootz::Device, dtype: wootz::DType, shapes: &[&[usize]]) -> Result<Vec<Array>> {
    shapes.iter().zip(1..).map(|(shape, seed)| normal(device, dtype, shape, seed)).collect()
}

#[test]
fn each_rule_equals_finite_differences() {
    for (name, shapes, function) in RULES {
        let at = inputs(&wootz::cpu(), F64, shapes).unwrap();
        assert_eq!(assert_matches_differences(function, &at, name), Ok(()), "{name}");
    }
}

#[test]
fn each_rule_gives_the_same_on_every_device() {
    on_each(|device| {
        for (name, shapes, function) in RULES {
            let want = gradients(function, &inputs(&wootz::cpu(), F64, shapes)?)?;
            let got = gradients(function, &inputs(device, F32, shapes)?)?;
            got.iter().zip(&want).try_for_each(|(got, want)| assert_same(got, want, 1e-4, name))?;
        }
        Ok(())
    });
}

#[test]
fn gradients_of_gradients_are_right_or_refused_by_name() {
    let mut refused = Vec::new();
    for (name, shapes, function) in RULES {
        // Squaring makes even a linear function's gradient depend on its inputs.
        let slopes = |at: &[Array]| {
            let found = gradients(&|at| function(at)?.expr().pow(2).run(), at)?;
            found.iter().try_fold(Expr::from(0), |sum, gradient| Ok(sum + weighted_sum(gradient)?))?.run()
        };
        if let Err(error) =
            assert_matches_differences(&slopes, &inputs(&wootz::cpu(), F64, shapes).unwrap(), name)
        {
            let is_named = error.to_string().contains(name.split(' ').next().unwrap());
            assert!(error.kind() == ErrorKind::Unsupported && is_named, "{name}: {error}");
            refused.push(*name);
        }
    }
    assert_eq!(refused, ["attention"]);
}

#[test]
fn rules_are_stable_at_the_extremes() {
    on_each(|device| {
        let slopes = |at: &[f64], function: fn(&Array) -> Result<Array>| {
            values(&wootz::grad(&vector(device, F32, at)?, |x| function(x)?.sum(..))?)
        };
        for function in [|x: &Array| x.expr().sigmoid().run(), |x: &Array| x.expr().tanh().run()] {
            assert!(slopes(&[-100.0, 100.0, -1e30], function)?.iter().all(|slope| slope.abs() < 1e-30));
        }
        assert_eq!(slopes(&[-1e15, 1e15], |x| x.expr().gelu_tanh().run())?, [0.0, 1.0]);
        assert_eq!(
            slopes(&[-1.0, 0.0, 4.0], |x| x.expr().gt(0).select(x.expr().sqrt(), x).run())?,
            [1.0, 1.0, 0.25]
        );
        assert_eq!(
            slopes(&[-1.0, 4.0], |x| x.expr().gt(0).select(x.expr().ln().run()?, 0).run())?,
            [0.0, 0.25]
        );
        assert_eq!(slopes(&[3.0, 1.0, 3.0], |x| x.amax(..))?, [0.5, 0.0, 0.5]);
        assert_eq!(slopes(&[3.0], |x| x.expr().max(x).run())?, [1.0]);
        assert_eq!(slopes(&[2.0, 0.0, 3.0], |x| x.product(..))?, [0.0, 6.0, 0.0]);
        assert_eq!(slopes(&[2.0, 0.0, 3.0], |x| op::accumulate(Product, x).run())?, [1.0, 8.0, 0.0]);
        assert_eq!(slopes(&[0.0], |x| (x.expr().pow(2.5) + x.expr().pow(0) + x.expr().abs()).run())?, [0.0]);
        assert_eq!(slopes(&[f64::NEG_INFINITY, 0.0], |x| x.logsoftmax(0)?.slice(0, 1..))?, [0.0, 0.0]);
        assert_eq!(slopes(&[1.5], |x| x.cast(I32)?.cast(F32))?, [0.0]);
        Ok(())
    });
}

#[test]
fn a_gradient_has_its_values_type_and_is_summed_widely() {
    on_each(|device| {
        for dtype in [F16, BF16] {
            let (bias, x) = (Array::zeros(device, dtype, &[2])?, Array::zeros(device, F32, &[4096, 2])?);
            let gradient = wootz::grad(&bias, |bias| (&x + bias).sum(..))?;
            assert_eq!((gradient.dtype(), values(&gradient)?), (dtype, vec![4096.0; 2]));
        }
        Ok(())
    });
}
