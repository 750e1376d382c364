//! `Constant`, which is a stored tensor like any other.

use wootz_core::{DType, Result};

use crate::attributes::Attributes;
use crate::error::{damaged, declined};
use crate::graph::{Action, Node};
use crate::tensor::Tensor;

pub(super) fn constant(attributes: &mut Attributes, node: &Node) -> Result<Action> {
    let floats = |shape: &[usize], all: &[f32]| {
        Tensor::from_bytes(DType::F32, shape, all.iter().flat_map(|value| value.to_le_bytes()))
    };
    let ints = |shape: &[usize], all: &[i64]| {
        Tensor::from_bytes(DType::I64, shape, all.iter().flat_map(|value| value.to_le_bytes()))
    };
    let given = [
        attributes.tensor("value")?,
        attributes.float("value_float")?.map(|value| floats(&[], &[value as f32])),
        attributes.floats("value_floats")?.map(|all| floats(&[all.len()], &all)),
        attributes.int("value_int")?.map(|value| ints(&[], &[value])),
        attributes.ints("value_ints")?.map(|all| ints(&[all.len()], &all)),
    ];
    let mut given = given.into_iter().flatten();
    match (given.next(), given.next(), &*node.inputs, &*node.outputs) {
        (Some(tensor), None, [], [_]) => Ok(Action::Constant(tensor)),
        (None, ..) if !attributes.values.is_empty() => Err(declined!("a string or a sparse tensor")),
        _ => Err(damaged!("it needs one value, one output and no input")),
    }
}
