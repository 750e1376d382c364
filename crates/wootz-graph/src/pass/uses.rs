//! Who makes, reads and overwrites each value.

use smallvec::SmallVec;
use wootz_core::ir::{Graph, Value};

/// By value, with nodes as their positions in the graph.
pub struct Uses {
    pub maker: Vec<Option<usize>>,
    /// Each node that reads it or has it as a base, once and in order.
    pub readers: Vec<SmallVec<[usize; 2]>>,
    /// The node that writes over it, if that is done in place.
    pub overwriter: Vec<Option<usize>>,
    /// Whether it must exist at the end.
    pub is_root: Vec<bool>,
}

impl Uses {
    pub fn of(graph: &Graph) -> Self {
        let count = graph.values.len();
        let mut uses = Self {
            maker: vec![None; count],
            readers: vec![SmallVec::new(); count],
            overwriter: vec![None; count],
            is_root: vec![false; count],
        };
        let mut held: Vec<Value> = graph.variables.iter().map(|variable| variable.first).collect();
        for (position, node) in graph.nodes.iter().enumerate() {
            for value in node.reads() {
                if uses.readers[value].last() != Some(&position) {
                    uses.readers[value].push(position);
                }
            }
            for output in &node.outputs {
                let value = output.view.value;
                uses.maker[value] = Some(position);
                let replaced = graph.values[value]
                    .variable
                    .map(|variable| std::mem::replace(&mut held[variable], value));
                for old in output.base.into_iter().chain(replaced).filter(|&old| old != value) {
                    uses.overwriter[old].get_or_insert(position);
                }
            }
        }
        graph.roots().for_each(|value| uses.is_root[value] = true);
        uses
    }

    /// Whether the node at `position` can read `value` without a copy having to be kept for it.
    pub fn lasts_until(&self, value: Value, position: usize) -> bool {
        self.overwriter[value].is_none_or(|overwriter| overwriter >= position)
    }
}
