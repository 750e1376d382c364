//! Folding copies into the strides of the nodes that read or make their data.

use std::sync::Arc;

use smallvec::smallvec;
use wootz_core::ir::{self, Copy, Graph, Identity, Node, Output, Strides, View};

use super::Uses;
use crate::walk::{Walk, memory_order};

/// The nodes that only steer gradients become plain copies.
pub fn from_identities(mut graph: Graph) -> Graph {
    let mut nodes = Vec::with_capacity(graph.nodes.len());
    for node in graph.nodes {
        if node.as_a::<Identity>().is_none() {
            nodes.push(node);
            continue;
        }
        for (input, output) in
            node.inputs.iter().zip(&node.outputs).filter(|(input, _)| input.layout.count > 0)
        {
            let (inputs, outputs) = (smallvec![input.clone()], smallvec![output.clone()]);
            nodes.push(Node { primitive: Arc::new(Copy), inputs, outputs, ..node.clone() });
        }
    }
    graph.nodes = nodes;
    graph
}

/// For a copy that reads or writes the whole of a value in some order: where each element of that value, in turn,
/// is in `other`, the copy's other side.
fn correspondence(graph: &Graph, whole: &View, other: &View) -> Option<Walk> {
    let other = other.layout.broadcast(whole.layout.shape.clone()).ok()?;
    let is_whole = whole.layout.count == graph.values[whole.value].count && !whole.layout.is_broadcast();
    is_whole.then(|| Walk::of(&other.permute(&memory_order(&whole.layout))))
}

/// `view`, as the elements of `value` that `walk` puts in the place of its own.
fn moved(view: &View, value: usize, walk: &Walk) -> Option<View> {
    let layout = if view.layout.count == 0 {
        view.layout.clone()
    } else {
        walk.at(&Walk::of(&view.layout))?.layout(&view.layout.shape)?
    };
    Some(View { value, layout })
}

/// Whether `node` is as cheap with `view` as with a packed one.
fn takes(graph: &Graph, node: &Node, view: &View, needs: Strides) -> bool {
    let strides = node.primitive.strides();
    view.layout.is_packed && strides >= Strides::Packed
        || strides >= needs && ir::single_task(graph, node).is_some()
}

/// The readers of a copy read its source instead, where they can take that as it lies.
pub fn read_through(mut graph: Graph) -> Graph {
    let uses = Uses::of(&graph);
    for position in 0..graph.nodes.len() {
        for input in 0..graph.nodes[position].inputs.len() {
            while let Some(source) = source_of(&graph, &uses, position, input) {
                let old = std::mem::replace(&mut graph.nodes[position].inputs[input], source);
                let node = &graph.nodes[position];
                if !takes(&graph, node, &node.inputs[input], Strides::Inputs) {
                    graph.nodes[position].inputs[input] = old;
                    break;
                }
            }
        }
    }
    graph
}

/// What an input of the node at `position` is a copy of, if that is still there.
fn source_of(graph: &Graph, uses: &Uses, position: usize, input: usize) -> Option<View> {
    let view = &graph.nodes[position].inputs[input];
    let copy = Some(&graph.nodes[uses.maker[view.value]?]).filter(|node| node.as_a::<Copy>().is_some())?;
    let source = Some(&copy.inputs[0]).filter(|source| uses.lasts_until(source.value, position))?;
    moved(view, source.value, &correspondence(graph, &copy.outputs[0].view, source)?)
}

/// A node whose result is only wanted as a copy writes it straight to the copy's place. Inlining sees to maps.
pub fn write_through(mut graph: Graph) -> Graph {
    let mut uses = Uses::of(&graph);
    let mut is_gone = vec![false; graph.nodes.len()];
    for (position, is_gone) in is_gone.iter_mut().enumerate() {
        if let Some(changed) = redirected(&graph, &uses, position) {
            uses.maker[graph.nodes[position].outputs[0].view.value] = Some(changed[0].0);
            changed.into_iter().for_each(|(position, node)| graph.nodes[position] = node);
            *is_gone = true;
        }
    }
    let mut is_gone = is_gone.into_iter();
    graph.nodes.retain(|_| is_gone.next() == Some(false));
    graph
}

/// The maker, and then the other readers, of what the node at `position` copies, as they are without that copy.
fn redirected(graph: &Graph, uses: &Uses, position: usize) -> Option<Vec<(usize, Node)>> {
    let copy = Some(&graph.nodes[position]).filter(|node| node.as_a::<Copy>().is_some())?;
    let (source, Output { view: target, base }) = (&copy.inputs[0], &copy.outputs[0]);
    let (value, made_at) = (source.value, uses.maker[source.value]?);
    let others = uses.readers[value].iter().copied().filter(|&reader| reader != position);
    let is_temporary =
        !uses.is_root[value] && graph.values[value].variable.is_none() && uses.overwriter[value].is_none();
    let base_is_ready = base.is_none_or(|base| {
        uses.maker[base] <= Some(made_at) && *uses.readers[base] == [position] && !uses.is_root[base]
    });
    let can_be_shared = base.is_none()
        && uses.overwriter[target.value].is_none()
        && graph.values[target.value].variable.is_none();
    if !is_temporary
        || !base_is_ready
        || source.layout.count != target.layout.count
        || !can_be_shared && others.clone().next().is_some()
    {
        return None;
    }
    let (walk, mut maker) = (correspondence(graph, source, target)?, graph.nodes[made_at].clone());
    let mut made = (0..maker.outputs.len()).filter(|&output| maker.outputs[output].view.value == value);
    let (output, None) = (made.next()?, made.next()) else { return None };
    if maker.outputs[output].base.is_some()
        || maker.outputs[output].view.layout.count != graph.values[value].count
        || graph.program(&maker).is_some_and(|program| !program.folds())
    {
        return None;
    }
    // Where the maker writes the base too, both are parts of one value.
    let mut first_base = *base;
    for earlier in maker.outputs.iter_mut().filter(|earlier| Some(earlier.view.value) == *base) {
        (earlier.view.value, first_base) = (target.value, earlier.base);
    }
    maker.outputs[output] =
        Output { view: moved(&maker.outputs[output].view, target.value, &walk)?, base: first_base };
    takes(graph, &maker, &maker.outputs[output].view, Strides::All).then_some(())?;

    let mut changed = vec![(made_at, maker)];
    for reader in others {
        let mut node = graph.nodes[reader].clone();
        for input in (0..node.inputs.len()).filter(|&input| graph.nodes[reader].inputs[input].value == value)
        {
            node.inputs[input] = moved(&node.inputs[input], target.value, &walk)?;
            takes(graph, &node, &node.inputs[input], Strides::Inputs).then_some(())?;
        }
        changed.push((reader, node));
    }
    Some(changed)
}
