//! The gradient transforms, over structures of arrays.

use std::collections::BTreeMap;

use wootz::DType::{F32, I32};
use wootz::ErrorKind::{InvalidArgument, ShapeMismatch, Unsupported};
use wootz::{Array, Arrays, Operation, custom_vjp, grad, op, stop_gradient, value_and_grad, vjp};

use super::assert_refused;
use crate::harness::numbers::{values, vector};
use crate::harness::on_each;

#[derive(Arrays)]
enum Scale {
    None,
    By(Array),
}

#[derive(Arrays)]
struct Model {
    layers: Vec<(Array, Option<Array>)>,
    #[arrays(rename = "extra")]
    named: BTreeMap<String, Scale>,
    #[arrays(frozen)]
    statistics: Array,
    steps: Array,
    power: i32,
}

#[test]
fn gradients_have_the_structure_of_the_model() {
    on_each(|device| {
        let one = |value| vector(device, F32, &[value]);
        let model = Model {
            layers: vec![(one(2.0)?, None), (one(3.0)?, Some(one(9.0)?))],
            named: [("a".into(), Scale::By(one(5.0)?)), ("b".into(), Scale::None)].into(),
            statistics: one(7.0)?,
            steps: Array::full(device, I32, &[1], 1)?,
            power: 2,
        };
        let ((loss, aside), gradients) = value_and_grad(&model, |model| {
            let Scale::By(scale) = &model.named["a"] else { unreachable!() };
            let product = model.layers[0].0.expr().pow(model.power) * &model.layers[1].0 * scale;
            Ok(((product * &model.statistics * &model.steps).run()?, (scale + 1).run()?))
        })?;
        assert_eq!((values(&loss)?, values(&aside)?), (vec![420.0], vec![6.0]));
        let found: Vec<_> = gradients
            .named_arrays()?
            .into_iter()
            .map(|(path, array)| (path, values(&array).unwrap()[0]))
            .collect();
        let expected = [
            ("layers.0.0", 420.0),
            ("layers.1.0", 140.0),
            ("layers.1.1", 0.0),
            ("extra.a.0", 84.0),
            ("statistics", 0.0),
            ("steps", 0.0),
        ];
        assert_eq!(found, expected.map(|(path, value)| (path.to_owned(), value)));
        Ok(())
    });
}

#[test]
fn each_array_is_a_variable_of_its_own_and_each_gradient_has_its_own_memory() {
    on_each(|device| {
        let x = vector(device, F32, &[3.0])?;
        assert_eq!(values(&grad(&x, |own| (own * &x).run())?)?, [3.0]);
        assert_eq!(values(&grad(&x, |x| (x * stop_gradient(&(x * x).run()?)?).run())?)?, [9.0]);
        let [first, second] = grad(&[x.clone(), x.clone()], |[a, b]| (a + b).run())?;
        first.fill(5)?;
        assert_eq!(values(&second)?, [1.0]);
        let third = grad(&x, |x| grad(x, |x| grad(x, |x| x.expr().pow(4).run())))?;
        assert_eq!(values(&third)?, [72.0]);
        Ok(())
    });
}

#[test]
fn a_gradient_is_never_dropped() {
    on_each(|device| {
        let (x, heads) = (vector(device, F32, &[1.0, 2.0])?, Array::zeros(device, F32, &[1, 2, 4])?);
        let biased = grad(&x, |bias| op::attention(&heads, &heads, &heads).bias(bias).run()?.sum(..));
        assert_refused(biased, Unsupported, &["attention", "`bias`", "transforms.rs"]);
        let through_host = grad(&x, |x| Array::from_slice(device, &[2], &x.to_vec::<f32>()?)?.sum(..));
        assert_refused(through_host, InvalidArgument, &["host"]);
        let captured = grad(&x, |x| custom_vjp(&heads, |_| x.sum(..), |heads, _, _| Ok(heads.clone())));
        assert_refused(captured, Unsupported, &["captures"]);
        assert_refused(
            grad(&x, |x| custom_vjp(x, |x| x.sum(..), |_, _, dy| Ok(dy.clone()))),
            ShapeMismatch,
            &["`backward`"],
        );
        assert_refused(grad(&x, |x| (x * 2).run()), InvalidArgument, &["one float", "`vjp`"]);
        assert_refused(grad(&x, |x| x.argmax(0)), InvalidArgument, &["one float"]);
        assert_refused(vjp(&x, &heads, Array::copy), ShapeMismatch, &["`cotangent`"]);
        Ok(())
    });
}
