//! Loading a graph's tensors, and running once the nodes that depend on nothing else.

use wootz_core::{Array, DType, Result};

use super::deciding;
use crate::evaluate::Values;
use crate::graph::{Action, Graph, Id, Node};
use crate::value::{Devices, without_repeats};

/// A float tensor that goes into a shape, as the scales of `Resize` do, is no weight if it has at most this many elements.
const MAX_SETTING: usize = 64;

/// The constants that the other nodes read.
#[derive(Default)]
pub struct Constants {
    /// The arrays of floats, on the device. Nothing more is folded from them, so they may change and have gradients.
    pub weights: Vec<(Id, Array)>,
    /// Single numbers, shapes, indices and masks, on the host.
    pub known: Vec<(Id, Array)>,
}

/// Takes those nodes out of the graph. Each tensor is freed as soon as it has been folded or moved to the device.
pub fn fold(graph: &mut Graph, devices: &Devices) -> Result<Constants> {
    let (is_constant, decides) = (graph.constants(), deciding::values(graph, |_| false));
    let is_folded = |node: &Node| node.makes().any(|value| is_constant[value]);
    let (mut last_folded_use, mut is_kept) = (vec![None; graph.values], vec![false; graph.values]);
    for (position, node) in graph.nodes.iter().enumerate() {
        match is_folded(node) {
            true => node.reads().for_each(|value| last_folded_use[value] = Some(position)),
            false => node.reads().for_each(|value| is_kept[value] = true),
        }
    }
    graph.outputs.iter().for_each(|&value| is_kept[value] = true);
    let is_weight = |value: Id, dtype: DType, count: usize| {
        is_kept[value] && dtype.is_float() && count > if decides[value] { MAX_SETTING } else { 1 }
    };

    let (mut values, mut constants) = (Values::new(graph.values, devices), Constants::default());
    for (position, node) in graph.nodes.iter().enumerate().filter(|(_, node)| is_folded(node)) {
        if let (Action::Constant(tensor), &[Some(value)]) = (&node.action, &*node.outputs)
            && is_weight(value, tensor.dtype, tensor.count())
            && last_folded_use[value].is_none()
        {
            constants.weights.push((value, tensor.load(&devices.device).map_err(|error| node.blame(error))?));
            continue;
        }
        values.run(node)?;
        for value in node.makes().filter(|&value| is_kept[value]) {
            let array = &values.get(value)?.array;
            if is_weight(value, array.dtype(), without_repeats(array)?.len()) {
                constants.weights.push((value, array.to_device(&devices.device)?));
            } else {
                constants.known.push((value, array.clone()));
            }
        }
        // Until the host catches up, what it reads cannot be reused.
        devices.host.default_queue()?.synchronize()?;
        for value in
            node.reads().chain(node.makes()).filter(|&value| last_folded_use[value] <= Some(position))
        {
            values.forget(value);
        }
    }
    graph.nodes.retain(|node| !is_folded(node));
    Ok(constants)
}
