//! Removing the work that nothing needs.

use std::sync::Arc;

use wootz_core::ir::{Exchange, Graph, Node, Program};

pub fn remove(mut graph: Graph) -> Graph {
    let mut is_needed = vec![false; graph.values.len()];
    graph.roots().for_each(|value| is_needed[value] = true);
    let keep = |node: Node| {
        let needed = node.outputs.iter().filter(|output| is_needed[output.view.value]).count();
        // Other processes wait for a collective, whether or not this one needs its result.
        let node = (needed > 0 || node.as_a::<Exchange>().is_some())
            .then(|| if needed < node.outputs.len() { trim(node, &is_needed) } else { node })?;
        node.reads().for_each(|value| is_needed[value] = true);
        Some(node)
    };
    graph.nodes = graph.nodes.into_iter().rev().filter_map(keep).collect();
    graph.nodes.reverse();
    graph
}

/// A program without the outputs that are not needed. Any other node stays whole.
fn trim(node: Node, is_needed: &[bool]) -> Node {
    let Some(program) = node.as_a::<Program>() else { return node };
    let kept = program.results.iter().zip(&node.outputs).filter(|(_, output)| is_needed[output.view.value]);
    let (results, outputs): (Vec<_>, _) = kept.map(|(&result, output)| (result, output.clone())).unzip();
    let (program, used) = program.pruned(&results);
    let inputs = used.into_iter().map(|input| node.inputs[input].clone()).collect();
    Node { primitive: Arc::new(program), inputs, outputs, ..node }
}
