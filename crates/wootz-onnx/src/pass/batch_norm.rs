//! Folding a batch normalisation into the weights of the convolution before it.

use super::Makers;
use crate::graph::{Action, Graph, Node};
use crate::op;

pub fn fold(graph: &mut Graph) {
    let (makers, is_constant) = (Makers::of(graph), graph.constants());
    let (mut nodes, mut values) = (Vec::with_capacity(graph.nodes.len()), graph.values);
    for norm in &graph.nodes {
        let replacement = || {
            let mut attributes = norm.as_a("BatchNormalization")?;
            let operator = op::fold_batch_norm(&mut attributes).ok()??;
            let conv = makers.sole(norm.inputs[0], "Conv").filter(|conv| conv.guard == norm.guard)?;
            let bias = conv.inputs.get(2).copied().flatten();
            let inputs = [&conv.inputs[1..2], &norm.inputs[1..], &[bias]].concat();
            if norm.outputs.len() > 1 || !inputs.iter().flatten().all(|&value| is_constant[value]) {
                return None;
            }
            let (action, folded) =
                (Action::Operator(operator, attributes.into()), [values, values + 1].map(Some));
            Some([
                Node { action, inputs, outputs: folded.into(), ..norm.clone() },
                Node {
                    inputs: [&conv.inputs[..1], &folded].concat(),
                    outputs: norm.outputs.clone(),
                    ..conv.clone()
                },
            ])
        };
        match replacement() {
            Some(pair) => {
                nodes.extend(pair);
                values += 2;
            }
            None => nodes.push(norm.clone()),
        }
    }
    (graph.nodes, graph.values) = (nodes, values);
}
