//! A model is an ordinary function on arrays.

use wootz_core::{ErrorKind, Operation};

use super::*;

/// `relu(x w)`, for `x` of `f32[batch, 2]`.
fn layer() -> Result<Model> {
    let mut graph = graph("x", "y", [node("p = MatMul x w"), node("y = Relu p")]);
    let dim = [(None, "batch"), (Some(2), "")]
        .map(|(dim_value, name)| proto::Dimension { dim_value, dim_param: name.into() });
    let tensor = proto::TensorType { elem_type: 1, shape: Some(proto::Shape { dim: dim.into() }) };
    graph.input[0].r#type = Some(proto::Type { tensor_type: Some(tensor) });
    graph.storing("w", &array(&[2, 2], &[1f32, -1.0, 2.0, -2.0])).load()
}

#[test]
fn inputs_are_checked_against_what_is_declared() -> Result<()> {
    let (model, x) = (layer()?, random(&[3, 2], 0));
    assert_eq!(model.summary().inputs[0].to_string(), "x: f32[batch, 2]");
    for batch in [0, 1, 5] {
        assert_eq!(model.run([("x", &random(&[batch, 2], 0))])?["y"].shape(), [batch, 2]);
    }
    assert_fails(output(&model, &[&random(&[1, 3], 0)]), ErrorKind::ShapeMismatch, &["`x`", "[batch, 2]"]);
    assert_fails(output(&model, &[&x.cast(DType::F64)?]), ErrorKind::InvalidArgument, &["f64, expected f32"]);
    assert_fails(model.run([("z", &x)]), ErrorKind::InvalidArgument, &["no input `z`"]);
    assert_fails(model.run([("x", &x), ("x", &x)]), ErrorKind::InvalidArgument, &["twice"]);
    assert_fails(model.run([]), ErrorKind::InvalidArgument, &["`x` is missing"]);
    Ok(())
}

#[test]
fn it_compiles_and_has_gradients_for_inputs_and_weights() -> Result<()> {
    let (model, x) = (layer()?, array(&[1, 2], &[3f32, 4.0]));
    let doubled = wootz::compile(|x: &Array| (output(&model, &[x])? * 2).run());
    assert_eq!(doubled.call(&x)?.to_vec::<f32>()?, [22.0, 0.0]);
    assert_eq!(wootz::grad(&x, |x| output(&model, &[x])?.sum(..))?.to_vec::<f32>()?, [1.0, 2.0]);

    let step = wootz::compile(|x: &Array| {
        let gradients = wootz::grad(&model, |model| output(model, &[x])?.sum(..))?;
        Ok(gradients)
    });
    // The gradients are a model too, whose weights are [[3, 0], [4, 0]].
    assert_eq!(output(&step.call(&x)?, &[&x])?.to_vec::<f32>()?, [25.0, 0.0]);
    Ok(())
}

#[test]
fn shape_arithmetic_launches_nothing() -> Result<()> {
    let nodes = ["s = Shape x", "n = Gather s first", "t = Concat n rest", "r = Reshape x t", "y = Neg r"];
    let mut nodes = nodes.map(node);
    nodes[2] = nodes[2].clone().int("axis", 0);
    let model = graph("x", "y", nodes)
        .storing("first", &array(&[1], &[0i64]))
        .storing("rest", &array(&[1], &[-1i64]));
    let (model, x) = (model.load()?, random(&[2, 3, 4], 0));
    assert_eq!(output(&model, &[&x])?.shape(), [2, 12]);
    assert_eq!(model.explain(&[x])?.kernels.len(), 1);
    Ok(())
}

#[test]
fn an_input_that_decides_a_shape_is_read_at_each_call() -> Result<()> {
    let (model, x) = (graph("x s", "y", [node("y = Reshape x s")]).load()?, random(&[6], 0));
    let shape = array(&[2], &[2i64, 3]);
    assert_eq!(output(&model, &[&x, &shape])?.shape(), [2, 3]);
    shape.write(&[6i64, 1])?;
    assert_eq!(output(&model, &[&x, &shape])?.shape(), [6, 1]);
    let traced = wootz::compile(|shape: &Array| output(&model, &[&x, shape])).call(&shape);
    assert_fails(traced, ErrorKind::InvalidArgument, &["`s` decides a shape"]);
    Ok(())
}

#[test]
fn a_shape_may_depend_on_a_result() -> Result<()> {
    let nodes = [node("keep = Greater x floor"), node("y = Compress x keep")];
    let model = graph("x", "y", nodes).storing("floor", &array(&[3], &[1f32, 2.0, 3.0])).load()?;
    assert_eq!(output(&model, &[&array(&[3], &[2f32, 2.0, 4.0])])?.to_vec::<f32>()?, [2.0, 4.0]);
    assert_eq!(output(&model, &[&array(&[3], &[0f32, 5.0, 0.0])])?.to_vec::<f32>()?, [5.0]);
    Ok(())
}

#[test]
fn outputs_belong_to_the_caller() -> Result<()> {
    let graph = graph("x", "a b w", [node("a = Identity x"), node("b = Identity x")]);
    let (model, x) = (graph.storing("w", &array(&[2], &[1f32, 2.0])).load()?, array(&[2], &[3f32, 4.0]));
    let first = model.call(std::slice::from_ref(&x))?;
    [&first[0], &first[2]].into_iter().try_for_each(|output| output.write(&[0f32, 0.0]))?;
    assert_eq!([x.to_vec::<f32>()?, first[1].to_vec()?], [[3.0, 4.0]; 2]);
    assert_eq!(model.call(&[x])?[2].to_vec::<f32>()?, [1.0, 2.0]);
    Ok(())
}

#[test]
fn an_index_outside_its_table_is_an_error() -> Result<()> {
    let model = graph("i", "y", [node("y = Gather w i")]).storing("w", &array(&[2], &[1f32, 2.0])).load()?;
    assert_eq!(output(&model, &[&array(&[2], &[-2i64, 1])])?.to_vec::<f32>()?, [1.0, 2.0]);
    for index in [2i64, -3] {
        let read = output(&model, &[&array(&[1], &[index])]).and_then(|y| y.to_vec::<f32>());
        assert_fails(read, ErrorKind::InvalidData, &[]);
    }
    Ok(())
}
