//! Small models that are built here. `.ci/onnx` runs the standard's own tests of the operators.

mod calling;
mod damaged;
mod passes;
mod structure;

use prost::Message;
use wootz_core::{Array, DType, Error, ErrorKind, Expr, Result};

use crate::proto::{self, attribute_type};
use crate::{Devices, Model};

fn cpu() -> Devices {
    Devices { device: wootz::cpu(), host: wootz::cpu() }
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(Into::into).collect()
}

/// From text such as `y = Add a b`.
fn node(text: &str) -> proto::Node {
    let (outputs, call) = text.split_once('=').unwrap();
    let mut input = words(call);
    proto::Node { op_type: input.remove(0), input, output: words(outputs), ..Default::default() }
}

impl proto::Node {
    fn with(mut self, name: &str, attribute: proto::Attribute) -> Self {
        self.attribute.push(proto::Attribute { name: name.into(), ..attribute });
        self
    }

    fn int(self, name: &str, i: i64) -> Self {
        self.with(name, proto::Attribute { i, r#type: attribute_type::INT, ..Default::default() })
    }

    fn ints(self, name: &str, ints: &[i64]) -> Self {
        self.with(
            name,
            proto::Attribute { ints: ints.into(), r#type: attribute_type::INTS, ..Default::default() },
        )
    }

    fn text(self, name: &str, text: &str) -> Self {
        self.with(
            name,
            proto::Attribute { s: text.into(), r#type: attribute_type::STRING, ..Default::default() },
        )
    }

    fn graph(self, name: &str, graph: proto::Graph) -> Self {
        self.with(name, proto::Attribute { g: Some(graph.into()), ..Default::default() })
    }
}

/// Its inputs and outputs may have any types and shapes.
fn graph(inputs: &str, outputs: &str, nodes: impl IntoIterator<Item = proto::Node>) -> proto::Graph {
    let ports =
        |names| words(names).into_iter().map(|name| proto::ValueInfo { name, r#type: None }).collect();
    proto::Graph {
        node: nodes.into_iter().collect(),
        input: ports(inputs),
        output: ports(outputs),
        ..Default::default()
    }
}

impl proto::Graph {
    fn storing(mut self, name: &str, array: &Array) -> Self {
        let data_type =
            (1..=16).find(|&code| crate::tensor::dtype(code).ok() == Some(array.dtype())).unwrap() as i32;
        let (dims, raw_data) =
            (array.shape().iter().map(|&extent| extent as i64).collect(), array.to_bytes().unwrap().into());
        self.initializer.push(proto::Tensor {
            name: name.into(),
            dims,
            data_type,
            raw_data,
            ..Default::default()
        });
        self
    }

    fn model(self) -> proto::Model {
        let opset_import = vec![proto::OperatorSet { domain: String::new(), version: 21 }];
        proto::Model { graph: Some(self), opset_import, functions: Vec::new() }
    }

    fn load(self) -> Result<Model> {
        self.model().load()
    }
}

impl proto::Model {
    fn load(&self) -> Result<Model> {
        crate::from_bytes(cpu(), &self.encode_to_vec())
    }
}

fn array<T: wootz_core::Item>(shape: &[usize], elements: &[T]) -> Array {
    Array::from_slice(&wootz::cpu(), shape, elements).unwrap()
}

fn random(shape: &[usize], seed: u64) -> Array {
    Array::full(&wootz::cpu(), DType::F32, shape, Expr::normal(seed)).unwrap()
}

/// The first output.
fn output(model: &Model, inputs: &[&Array]) -> Result<Array> {
    Ok(model.call(&inputs.iter().copied().cloned().collect::<Vec<_>>())?.remove(0))
}

#[track_caller]
fn assert_close(found: &Array, expected: &Array) {
    let [a, b] = [found, expected].map(|array| array.to_vec::<f32>().unwrap());
    let is_close = a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-4 || a.is_nan() && b.is_nan());
    assert!(found.shape() == expected.shape() && is_close, "{found}, expected {expected}");
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, kind: ErrorKind, parts: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "no {parts:?} in: {error}");
}
