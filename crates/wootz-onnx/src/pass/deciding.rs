//! Finding the values that decide shapes and branches, which the host must know while it traces.

use crate::graph::{Graph, Id};

/// For each value, whether a deciding input of some node is made from it. Those that `is_left_out` are not followed.
pub fn values(graph: &Graph, is_left_out: impl Fn(Id) -> bool) -> Vec<bool> {
    let mut decides = vec![false; graph.values];
    for node in graph.nodes.iter().rev() {
        let is_needed = node.makes().any(|value| decides[value]);
        for value in node.deciding().chain(node.sources().filter(|_| is_needed)) {
            decides[value] = !is_left_out(value);
        }
    }
    decides
}

/// What a call has to read on the host.
pub struct Reads {
    /// For each input, whether its elements decide a shape.
    pub inputs: Vec<bool>,
    /// Whether something that is computed from the weights does. A call then waits for it, and cannot be traced.
    pub results: bool,
}

pub fn reads(graph: &Graph, weights: impl Iterator<Item = Id>) -> Reads {
    let mut is_computed = vec![false; graph.values];
    weights.for_each(|value| is_computed[value] = true);
    for node in &graph.nodes {
        if node.sources().chain(node.deciding()).any(|value| is_computed[value]) {
            node.makes().for_each(|value| is_computed[value] = true);
        }
    }
    let decides = values(graph, |value| is_computed[value]);
    Reads {
        inputs: graph.inputs.iter().map(|&value| decides[value]).collect(),
        results: graph.nodes.iter().flat_map(|node| node.deciding()).any(|value| is_computed[value]),
    }
}
