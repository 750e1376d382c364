//! Launching small independent kernels that have the same code, such as an optimiser's updates, together.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wootz_backend::task::MapBatch;
use wootz_core::DType;
use wootz_core::ir::{self, Dims, Graph, Node, Program, ProgramBatch};

use super::Uses;
use crate::kernel::Kernel;

/// A kernel with more positions than this hides its own launch. Holding it back would only keep its inputs alive.
const MAX_COUNT: usize = 1 << 22;

/// What the members of a batch have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Form {
    program: Program,
    are_single: Vec<bool>,
    types: Vec<DType>,
}

/// Kernels that wait for others of their form: each as it was, and over one axis.
struct Waiting {
    form: Form,
    members: Vec<(Node, Node)>,
}

pub fn batch(mut graph: Graph) -> Graph {
    let uses = Uses::of(&graph);
    let mut overwrites = vec![Vec::new(); graph.nodes.len()];
    uses.overwriter
        .iter()
        .enumerate()
        .for_each(|(value, writer)| writer.iter().for_each(|&writer| overwrites[writer].push(value)));
    let (mut batches, mut open) = (Vec::<Waiting>::new(), FxHashMap::<Form, usize>::default());
    let (mut batch_of, mut nodes) = (vec![None; graph.nodes.len()], Vec::new());
    for (position, node) in graph.nodes.iter().enumerate() {
        let makers = node.reads().filter_map(|value| uses.maker[value]);
        let readers = overwrites[position].iter().flat_map(|&value| uses.readers[value].iter().copied());
        for waiting in makers.chain(readers).filter_map(|earlier| batch_of[earlier]) {
            launch(&graph, &mut batches, waiting, &mut nodes);
        }
        let Some((form, flat)) = as_member(&graph, node) else {
            nodes.push(node.clone());
            continue;
        };
        let room = MapBatch::MAX_OPERANDS / form.types.len();
        let known =
            open.get(&form).copied().filter(|&known| (1..room).contains(&batches[known].members.len()));
        let index = known.unwrap_or_else(|| {
            open.insert(form.clone(), batches.len());
            batches.push(Waiting { form, members: Vec::new() });
            batches.len() - 1
        });
        batches[index].members.push((node.clone(), flat));
        batch_of[position] = Some(index);
    }
    (0..batches.len()).for_each(|waiting| launch(&graph, &mut batches, waiting, &mut nodes));
    graph.nodes = nodes;
    graph
}

fn as_member(graph: &Graph, node: &Node) -> Option<(Form, Node)> {
    let kernel = Kernel::of(graph, node)
        .filter(|kernel| kernel.rows.is_none() && kernel.ramps.is_empty() && kernel.count <= MAX_COUNT)?;
    let is_flat = kernel.outputs.iter().all(|output| output.walk.is_packed() && output.base.is_none())
        && kernel.inputs.iter().all(|(_, walk)| walk.is_packed() || walk.distinct() == 1);
    if !is_flat || !kernel.is_viable(graph) {
        return None;
    }
    let (_, inputs, outputs) = kernel.over(&Dims::from_iter([kernel.count]))?;
    let values = outputs.iter().map(|output| &output.view).chain(&inputs).map(|view| view.value);
    let form = Form {
        are_single: kernel.inputs.iter().map(|(_, walk)| walk.distinct() == 1).collect(),
        types: values.map(|value| graph.values[value].dtype).collect(),
        program: kernel.program,
    };
    Some((form, Node { inputs, outputs, ..node.clone() }))
}

/// Adds what waits in a batch to `nodes`: as one node, if it has several members and the device takes it.
fn launch(graph: &Graph, batches: &mut [Waiting], index: usize, nodes: &mut Vec<Node>) {
    let (members, form) = (std::mem::take(&mut batches[index].members), &batches[index].form);
    if members.len() > 1 {
        let flat = || members.iter().map(|(_, flat)| flat);
        let mut sources: Vec<_> = flat().flat_map(|node| node.sources.iter().copied()).collect();
        sources.sort_unstable();
        sources.dedup();
        let together = Node {
            primitive: Arc::new(ProgramBatch {
                program: form.program.clone(),
                are_single: form.are_single.clone(),
            }),
            inputs: flat().flat_map(|node| node.inputs.iter().cloned()).collect(),
            outputs: flat().flat_map(|node| node.outputs.iter().cloned()).collect(),
            reads_base: false,
            sources: sources.into(),
        };
        if ir::single_task(graph, &together).is_some() {
            return nodes.push(together);
        }
    }
    nodes.extend(members.into_iter().map(|(node, _)| node));
}
