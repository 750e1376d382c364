//! Finding `softmax(q kᵀ scale + bias) v` where an exporter wrote it out, so that the scores need not be stored.

use super::Makers;
use crate::graph::{Action, Graph, Id, Node};
use crate::op::{self, Scores};

pub fn fuse(graph: &mut Graph) {
    Makers::replace(graph, fused);
}

fn fused(makers: &Makers<'_>, last: &Node) -> Option<Node> {
    last.as_a("MatMul")?;
    // PyTorch turns the NaN of a row that is all masked into zeros, with `Where(IsNaN(p), 0, p)`.
    let (softmax, for_nan) = match makers.sole(last.inputs[0], "Where") {
        Some(choice) => {
            makers.sole(choice.inputs[0], "IsNaN").filter(|test| test.inputs[0] == choice.inputs[2])?;
            (makers.shared(choice.inputs[2], "Softmax", 2)?, choice.inputs[1])
        }
        None => (makers.sole(last.inputs[0], "Softmax")?, None),
    };
    let (scores, bias) = match makers.sole(softmax.inputs[0], "Add") {
        Some(sum) => {
            (0..2).find_map(|side| Some((scaled(makers, sum.inputs[side])?, sum.inputs[1 - side])))?
        }
        None => (scaled(makers, softmax.inputs[0])?, None),
    };
    let (product, factor, divisor) = scores;
    let [(q, q_factor), (k, k_factor)] = [0, 1].map(|side| match makers.sole(product.inputs[side], "Mul") {
        Some(scaling) => (scaling.inputs[0], scaling.inputs[1]),
        None => (product.inputs[side], None),
    });
    let inputs = Scores { q, k, v: last.inputs[1], q_factor, k_factor, factor, divisor, bias, for_nan };
    let mut attributes = softmax.as_a("Softmax")?;
    let action = Action::Operator(op::written_attention(&mut attributes).ok()?, attributes.into());
    Some(Node { action, inputs: inputs.into_list(), ..last.clone() })
}

/// The product that `value` comes from, with its factor and its divisor.
fn scaled<'a>(makers: &Makers<'a>, value: Option<Id>) -> Option<(&'a Node, Option<Id>, Option<Id>)> {
    if let Some(scaling) = makers.sole(value, "Mul") {
        let product = |side: usize| makers.sole(scaling.inputs[side], "MatMul");
        return (0..2).find_map(|side| Some((product(side)?, scaling.inputs[1 - side], None)));
    }
    match makers.sole(value, "Div") {
        Some(scaling) => Some((makers.sole(scaling.inputs[0], "MatMul")?, None, scaling.inputs[1])),
        None => Some((makers.sole(value, "MatMul")?, None, None)),
    }
}
