//! Giving a product the elementwise kernel that follows it, where the device takes the two as one.

use std::sync::Arc;

use wootz_backend::task::Product;
use wootz_backend::task::map::Opcode;
use wootz_core::ir::{self, Dims, Graph, Node, WithEpilogue};

use super::Uses;
use crate::kernel::{Assembly, Kernel, Written};
use crate::walk::Walk;

const SHORT_CODE: usize = 12;

pub fn attach(graph: Graph) -> Graph {
    attach_where(graph, |_, _, _| true)
}

/// Only short kernels whose results are folded, such as a residual before a norm. Merging would make them parts of row
/// programs, which no product takes. A longer one slows the product by more than the row program would gain.
pub fn attach_before_folds(graph: Graph) -> Graph {
    attach_where(graph, |graph, uses, user| {
        let mut readers = user.outputs.iter().flat_map(|output| &uses.readers[output.view.value]);
        graph.program(user).is_some_and(|program| program.code.len() <= SHORT_CODE)
            && readers
                .any(|&reader| graph.program(&graph.nodes[reader]).is_some_and(|program| program.folds()))
    })
}

fn attach_where(mut graph: Graph, is_wanted: fn(&Graph, &Uses, &Node) -> bool) -> Graph {
    let uses = Uses::of(&graph);
    let mut is_gone = vec![false; graph.nodes.len()];
    // From the end, so that of two products the later one gets the kernel that adds them.
    for position in (0..graph.nodes.len()).rev() {
        let is_free = |user: usize| !is_gone[user] && is_wanted(&graph, &uses, &graph.nodes[user]);
        if let Some((user, fused)) = with_first_user(&graph, &uses, position, is_free) {
            (graph.nodes[user], is_gone[position]) = (fused, true);
        }
    }
    let mut is_gone = is_gone.into_iter();
    graph.nodes.retain(|_| is_gone.next() == Some(false));
    graph
}

/// The position of the first user of the product at `position`, and the node that can stand there for both.
fn with_first_user(
    graph: &Graph,
    uses: &Uses,
    position: usize,
    is_free: impl Fn(usize) -> bool,
) -> Option<(usize, Node)> {
    let node = &graph.nodes[position];
    let ((product, scalars), sums) = (graph.product(node)?, &node.outputs[0].view);
    let user = uses.readers[sums.value].first().copied().filter(|&user| is_free(user))?;
    let kernel = Kernel::of(graph, &graph.nodes[user])?;
    let is_plain = |value: usize, walk: &Walk| {
        walk.is_packed()
            && graph.values[value].count == kernel.count
            && graph.values[value].variable.is_none()
    };
    let is_elementwise =
        kernel.rows.is_none() && kernel.program.data_error.is_empty() && sums.layout.count == kernel.count;
    let are_plain = is_plain(sums.value, &Walk::of(&sums.layout))
        && kernel.outputs.iter().all(|output| is_plain(output.value, &output.walk));
    if !is_elementwise
        || !are_plain
        || !node.inputs.iter().all(|input| uses.lasts_until(input.value, user + 1))
    {
        return None;
    }

    let (mut whole, mut accumulator) = (Assembly::new(kernel.count, None), None);
    let results = whole.add(&kernel, None, &mut |whole, kind, value, walk| match value == sums.value {
        true => walk.is_packed().then(|| *accumulator.insert(whole.push(kind, Opcode::Accumulator))),
        false => Some(whole.load(kind, value, walk)),
    })?;
    kernel.outputs.iter().zip(results).for_each(|(output, result)| whole.write(output.clone(), result));
    if uses.is_root[sums.value] || uses.readers[sums.value].len() > 1 {
        whole.write(Written { value: sums.value, base: None, walk: Walk::of(&sums.layout) }, accumulator?);
    }
    let (epilogue, mut inputs, outputs) = whole.finish()?.over(&axes(&product))?;
    inputs.extend(node.inputs.iter().cloned());
    let primitive = WithEpilogue { name: node.primitive.name(), product, scalars, epilogue };
    let sources = node.sources.iter().chain(&kernel.sources).copied().collect();
    let fused = Node { primitive: Arc::new(primitive), inputs, outputs, reads_base: false, sources };
    ir::single_task(graph, &fused).map(|_| (user, fused))
}

fn axes(product: &Product) -> Dims {
    Dims::from_iter(match product {
        Product::Matmul(op) => [op.batch * op.outer.map_or(1, |outer| outer.count), op.m, op.n],
        Product::Conv(op) => [op.batch, op.groups * op.outputs, op.rows.output * op.columns.output],
    })
}
