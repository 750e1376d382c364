//! What is done to a graph once, when its model is loaded.

mod attention;
mod batch_norm;
pub mod deciding;
pub mod fold;
mod log_sum_exp;

use crate::graph::{Graph, Id, Node};

/// Replaces some runs of nodes with ones that do the same for less, and drops the nodes that no output needs.
pub fn rewrite(graph: &mut Graph) {
    for pass in [remove_dead, batch_norm::fold, attention::fuse, log_sum_exp::join, remove_dead] {
        pass(graph);
    }
}

fn remove_dead(graph: &mut Graph) {
    let mut is_needed = vec![false; graph.values];
    graph.outputs.iter().for_each(|&value| is_needed[value] = true);
    graph.nodes.reverse();
    graph.nodes.retain(|node| {
        let is_live = node.makes().any(|value| is_needed[value]);
        node.reads().filter(|_| is_live).for_each(|value| is_needed[value] = true);
        is_live
    });
    graph.nodes.reverse();
}

/// Follows values back to the nodes that make them.
struct Makers<'a> {
    graph: &'a Graph,
    positions: Vec<Option<usize>>,
    readers: Vec<usize>,
}

impl<'a> Makers<'a> {
    fn of(graph: &'a Graph) -> Self {
        let mut readers = vec![0; graph.values];
        let reads = graph.nodes.iter().flat_map(Node::reads).chain(graph.outputs.iter().copied());
        reads.for_each(|value| readers[value] += 1);
        Self { graph, positions: graph.makers(), readers }
    }

    /// Puts what `replacement` gives for a node in its place.
    fn replace(graph: &mut Graph, replacement: impl Fn(&Makers<'_>, &Node) -> Option<Node>) {
        let makers = Makers::of(graph);
        graph.nodes = graph
            .nodes
            .iter()
            .map(|node| replacement(&makers, node).unwrap_or_else(|| node.clone()))
            .collect();
    }

    /// The node that makes `value`, if it is the operator `name` and `value` is read just `readers` times.
    fn shared(&self, value: Option<Id>, name: &str, readers: usize) -> Option<&'a Node> {
        let node = &self.graph.nodes[self.positions[value?]?];
        (self.readers[value?] == readers && node.as_a(name).is_some()).then_some(node)
    }

    /// As [`Self::shared`], for a value with one reader.
    fn sole(&self, value: Option<Id>, name: &str) -> Option<&'a Node> {
        self.shared(value, name, 1)
    }
}
