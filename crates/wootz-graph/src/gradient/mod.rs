//! Reverse-mode differentiation, which adds each node's gradient rule to the trace that the node is in.

mod cotangent;

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use wootz_core::ir::{Backward, Identity, Node, Value, View, no_rule};
use wootz_core::trace::{self, with_graph};
use wootz_core::{Array, Result};

use self::cotangent::Cotangent;
use crate::pass::starts_collective;

/// The gradients for `inputs`, which are whole values, through the `nodes` of this thread's trace, from `seeds`: some
/// views with the gradient for each. An input that no seed depends on has none.
pub fn reverse(nodes: Range<usize>, inputs: &[View], seeds: &[(View, Array)]) -> Result<Vec<Option<Array>>> {
    let active = dependents(nodes.clone(), inputs);
    let mut cotangents = FxHashMap::<Value, Cotangent>::default();
    for (view, seed) in seeds.iter().filter(|(view, _)| active.contains(&view.value)) {
        cotangents.entry(view.value).or_default().add(&view.layout, seed)?;
    }
    let joint = joint_values(nodes.clone(), &active);
    joint.into_iter().for_each(|value| _ = cotangents.entry(value).or_default());
    for position in nodes.rev() {
        let node = with_graph(|graph| {
            let node = &graph.nodes[position];
            node.outputs
                .iter()
                .any(|output| cotangents.contains_key(&output.view.value))
                .then(|| node.clone())
        });
        if let Some(node) = node {
            let line = node.sources[0].line;
            trace::located_at(line, || {
                step(&node, &active, &mut cotangents)
                    .map_err(|error| error.within(&format!("the gradient of {}", node.primitive.name())))
            })?;
        }
    }
    let gradient = |view: &View| {
        Ok(cotangents.remove(&view.value).map(|sum| sum.take(view, false)).transpose()?.map(|(dy, _)| dy))
    };
    inputs.iter().map(gradient).collect()
}

/// The values that a gradient can reach `inputs` from.
fn dependents(nodes: Range<usize>, inputs: &[View]) -> FxHashSet<Value> {
    let mut active: FxHashSet<_> = inputs.iter().map(|view| view.value).collect();
    with_graph(|graph| {
        for node in graph.nodes[nodes]
            .iter()
            .filter(|node| !node.as_a::<Identity>().is_some_and(Identity::stops_gradients))
        {
            if node.reads().any(|value| active.contains(&value)) {
                let is_continuous = |value: &Value| {
                    graph.values[*value].dtype.is_float() || graph.values[*value].dtype.is_complex()
                };
                active.extend(node.outputs.iter().map(|output| output.view.value).filter(is_continuous));
            }
        }
    });
    active
}

/// The results of the collectives whose rules run even with no gradient here, since other processes may have one. Those
/// that lead to a `stop_gradient`, or are inside a `custom_vjp`, are not among them.
fn joint_values(nodes: Range<usize>, active: &FxHashSet<Value>) -> Vec<Value> {
    with_graph(|graph| {
        let nodes = &graph.nodes[nodes];
        let first = nodes.iter().position(starts_collective).unwrap_or(nodes.len());
        let (mut ended, mut found) = (FxHashSet::default(), Vec::new());
        for node in nodes[first..].iter().rev() {
            if node.as_a::<Identity>().is_some() {
                ended.extend(node.inputs[..node.outputs.len()].iter().map(|input| input.value));
            } else if node.outputs.iter().any(|output| ended.contains(&output.view.value)) {
                ended.extend(node.reads());
            } else if starts_collective(node) {
                found.extend(Some(node.outputs[0].view.value).filter(|value| active.contains(value)));
            }
        }
        found
    })
}

/// Passes the gradients for a node's outputs on to what it read.
fn step(node: &Node, active: &FxHashSet<Value>, cotangents: &mut FxHashMap<Value, Cotangent>) -> Result<()> {
    let mut gradients = Vec::new();
    for output in &node.outputs {
        let base = output.base.filter(|base| active.contains(base));
        let taken = cotangents
            .remove(&output.view.value)
            .map(|sum| sum.take(&output.view, base.is_some()))
            .transpose()?;
        let (dy, rest) = taken.unzip();
        if let Some((base, rest)) = base.zip(rest.flatten()) {
            cotangents.entry(base).or_default().inherit(rest);
        }
        gradients.push(dy);
    }
    let replaced = node.outputs.iter().filter(|_| node.reads_base);
    let replaced: Vec<_> =
        replaced.filter_map(|output| Some(View { value: output.base?, ..output.view.clone() })).collect();
    let read: Vec<_> = node.inputs.iter().chain(&replaced).collect();
    let wanted: Vec<_> =
        read.iter().map(|view| active.contains(&view.value) && view.layout.count > 0).collect();
    if !wanted.contains(&true) {
        return Ok(());
    }
    let inputs: Vec<_> = read.iter().map(|view| trace::array_of(view)).collect();
    let outputs: Vec<_> = node.outputs.iter().map(|output| trace::array_of(&output.view)).collect();
    if outputs.iter().any(|output| output.dtype().is_complex()) {
        return Err(no_rule("a complex result"));
    }
    let found = node.primitive.vjp(&Backward {
        inputs: &inputs,
        outputs: &outputs,
        gradients: &gradients,
        wanted: &wanted,
    })?;
    for ((view, gradient), _) in read.iter().zip(found).zip(wanted).filter(|(_, wanted)| *wanted) {
        if let Some(gradient) = gradient {
            cotangents.entry(view.value).or_default().add(&view.layout, &gradient)?;
        }
    }
    Ok(())
}
