//! Common subexpressions: a program that runs again on the same values, as each layer's positions do, runs once.

use rustc_hash::FxHashMap;
use wootz_core::ir::{Graph, Output, Value};

use super::Uses;

/// The later nodes are left with no readers.
pub fn share(mut graph: Graph) -> Graph {
    let uses = Uses::of(&graph);
    let (mut first, mut same) = (FxHashMap::default(), Vec::<Value>::from_iter(0..graph.values.len()));
    for position in 0..graph.nodes.len() {
        graph.nodes[position].inputs.iter_mut().for_each(|input| input.value = same[input.value]);
        let node = &graph.nodes[position];
        let [Output { view, base: None }] = &*node.outputs else { continue };
        let (value, ty) = (view.value, graph.values[view.value]);
        if uses.is_root[value] || uses.overwriter[value].is_some() || ty.variable.is_some() {
            continue;
        }
        if let Some(program) = graph.program(node) {
            let work = (program, node.inputs.clone(), view.layout.clone(), ty.dtype, ty.count);
            same[value] = *first.entry(work).or_insert(value);
        }
    }
    graph
}
