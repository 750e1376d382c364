//! Merging nodes that run over the same positions into kernels with several outputs.
//!
//! Each node tries to join the kernels that make its inputs, and those that read the same large arrays. Elementwise
//! work, folds along one set of axes, work on each row's values and sums down the columns can all share a kernel.
//!
//! One merge can rule out another, by putting work between two kernels. So the largest kernels merge first, in a round
//! for each power of two, and a few small arrays never cost a pass over a large one.

use std::collections::BTreeSet;

use smallvec::SmallVec;
use wootz_core::ir::{Graph, Node, Value};

use super::order::Order;
use super::{Uses, starts_collective};
use crate::kernel::{Assembly, Kernel, Written};
use crate::walk::Walk;

/// How many of the earlier readers of an array a node tries to join.
const SIBLINGS: usize = 4;

pub fn fuse(mut graph: Graph) -> Graph {
    let uses = Uses::of(&graph);
    let kernels: Vec<_> = graph.nodes.iter().map(|node| Kernel::of(&graph, node)).collect();
    let mut waiting: Vec<_> = (kernels.iter().enumerate())
        .filter_map(|(position, kernel)| Some((position, partners(&uses, kernel.as_ref()?, position))))
        .collect();
    let sizes: BTreeSet<_> = kernels
        .iter()
        .flatten()
        .map(|kernel| kernel.count.checked_ilog2().map_or(0, |log| 1 << log))
        .collect();
    let (order, is_merged) = (dependencies(&graph, &uses), vec![false; graph.nodes.len()]);
    let mut groups = Groups { graph: &graph, uses: &uses, order, kernels, is_merged };
    for &size in sizes.iter().rev() {
        waiting.retain_mut(|(position, partners)| {
            let is_due =
                |groups: &Groups<'_>, partner| groups.count(*position).max(groups.count(partner)) >= size;
            // A partner that could not join may be able to once another has.
            while partners
                .iter()
                .any(|&partner| is_due(&groups, partner) && groups.merge(*position, partner).is_some())
            {
            }
            partners.retain(|partner| !is_due(&groups, *partner));
            !partners.is_empty()
        });
    }
    graph.nodes = groups.nodes();
    graph
}

/// The nodes of a graph, as far as they have been merged.
struct Groups<'a> {
    graph: &'a Graph,
    uses: &'a Uses,
    order: Order,
    /// By group.
    kernels: Vec<Option<Kernel>>,
    is_merged: Vec<bool>,
}

impl Groups<'_> {
    /// The positions in the kernel that `node` is a part of.
    fn count(&self, node: usize) -> usize {
        self.kernels[self.order.group(node)].as_ref().map_or(0, |kernel| kernel.count)
    }

    /// Makes the groups of two nodes one, if they are two and can be.
    fn merge(&mut self, node: usize, partner: usize) -> Option<()> {
        let Self { graph, uses, order, kernels, is_merged } = self;
        let (own, other) = (order.group(node), order.group(partner));
        let rows = common_rows(kernels[own].as_ref()?, kernels[other].as_ref().filter(|_| own != other)?)?;
        let merge = order.plan(own, other)?;
        let is_outside = |&reader: &usize| ![own, other].contains(&order.group(reader));
        let is_wanted =
            |value: Value| uses.is_root[value] || uses.readers[value].iter().rev().any(is_outside);
        let parts = [kernels[merge.earlier].as_ref()?, kernels[merge.later].as_ref()?];
        let whole = merged(parts, rows, is_wanted)
            .filter(|whole| !needs_copy_back(graph, whole) && whole.is_viable(graph))?;
        (kernels[merge.earlier], kernels[merge.later], is_merged[merge.earlier]) = (Some(whole), None, true);
        order.merge(merge);
        Some(())
    }

    fn nodes(self) -> Vec<Node> {
        let node = |group: usize| match self.kernels[group].as_ref().filter(|_| self.is_merged[group]) {
            Some(kernel) => kernel.to_node().expect("it is viable"),
            None => self.graph.nodes[group].clone(),
        };
        self.order.groups().into_iter().map(node).collect()
    }
}

/// A node comes after the makers of what it reads, and stays after the earlier readers of what it overwrites.
/// Collectives keep their order.
fn dependencies(graph: &Graph, uses: &Uses) -> Order {
    let mut order = Order::new(graph.nodes.len());
    let collectives =
        Vec::from_iter((0..graph.nodes.len()).filter(|&node| starts_collective(&graph.nodes[node])));
    collectives.windows(2).for_each(|pair| order.keep(pair[0], pair[1]));
    for (value, readers) in uses.readers.iter().enumerate() {
        for &reader in readers {
            uses.maker[value].into_iter().for_each(|maker| order.keep(maker, reader));
            uses.overwriter[value]
                .filter(|&writer| writer > reader)
                .into_iter()
                .for_each(|writer| order.keep(reader, writer));
        }
    }
    order
}

fn partners(uses: &Uses, kernel: &Kernel, position: usize) -> SmallVec<[usize; 8]> {
    let mut partners: SmallVec<[usize; 8]> =
        kernel.inputs.iter().filter_map(|&(value, _)| uses.maker[value]).collect();
    partners.sort_unstable();
    partners.dedup();
    for (value, _) in
        kernel.inputs.iter().filter(|(_, walk)| walk.distinct() == kernel.count && kernel.count > 1)
    {
        let earlier =
            &uses.readers[*value][..uses.readers[*value].partition_point(|&reader| reader < position)];
        partners.extend(earlier.iter().rev().take(SIBLINGS).copied());
    }
    partners
}

/// The rows that two kernels would have together, if their positions suit each other at all.
fn common_rows(a: &Kernel, b: &Kernel) -> Option<Option<Walk>> {
    let (large, small) = if a.count >= b.count { (a, b) } else { (b, a) };
    match (&large.rows, &small.rows) {
        (Some(rows), None) if small.count == rows.distinct() => Some(Some(rows.clone())),
        _ if small.count != large.count => None,
        (Some(one), Some(other)) if one != other => (one.complement() == *other)
            .then(|| Some(if one.repeats_innermost() { one } else { other }.clone())),
        (one, other) => Some(one.clone().or(other.clone())),
    }
}

/// One kernel for both, if the later reads what the earlier writes at the very position where it is written.
fn merged(parts: [&Kernel; 2], rows: Option<Walk>, is_wanted: impl Fn(Value) -> bool) -> Option<Kernel> {
    let count = parts[0].count.max(parts[1].count);
    let (mut whole, mut made) = (Assembly::new(count, rows.clone()), Vec::<(Written, u16)>::new());
    for part in parts {
        let positions = rows.as_ref().filter(|_| part.count < count);
        let results = whole.add(part, positions, &mut |whole, kind, value, walk| match made
            .iter()
            .find(|(output, _)| output.value == value)
        {
            Some((output, result)) => (output.walk == walk).then_some(*result),
            None => Some(whole.load(kind, value, walk)),
        })?;
        if part
            .outputs
            .iter()
            .any(|output| made.iter().any(|(earlier, _)| output.base == Some(earlier.value)))
        {
            return None;
        }
        for (output, result) in part.outputs.iter().zip(results) {
            let walk = positions.map_or_else(|| Some(output.walk.clone()), |rows| output.walk.at(rows))?;
            made.push((Written { walk, ..*output }, result));
        }
    }
    made.into_iter()
        .filter(|(output, _)| is_wanted(output.value))
        .for_each(|(output, result)| whole.write(output, result));
    whole.finish()
}

/// Whether it folds and updates an array, which a row program cannot do in place.
fn needs_copy_back(graph: &Graph, kernel: &Kernel) -> bool {
    let updates = |output: &Written, input: Value| {
        output.base == Some(input)
            || graph.values[input]
                .variable
                .is_some_and(|variable| graph.values[output.value].variable == Some(variable))
    };
    kernel.rows.is_some()
        && kernel.outputs.iter().any(|output| kernel.inputs.iter().any(|&(input, _)| updates(output, input)))
}
