//! Computing an elementwise value where it is used, through any view, in place of storing it.
//!
//! A value with several users is computed again by each if that moves no more bytes than reading it would. That is
//! how a gradient comes to keep a norm's input and statistics, and none of what lies between them and its output.

use rustc_hash::FxHashMap;
use wootz_backend::task::map::{Compare, Opcode};
use wootz_core::ir::{Graph, Value};

use super::Uses;
use crate::kernel::{Assembly, Kernel};

/// The longest code that is moved into its only user, and that is repeated in several.
const MAX_MOVED: usize = 64;
const MAX_REPEATED: usize = 40;

pub fn inline(mut graph: Graph) -> Graph {
    let uses = Uses::of(&graph);
    let mut kernels: Vec<_> = graph.nodes.iter().map(|node| Kernel::of(&graph, node)).collect();
    let mut inlined = FxHashMap::<Value, Kernel>::default();
    for position in 0..graph.nodes.len() {
        let Some(mut kernel) = kernels[position].take() else { continue };
        let mut candidates: Vec<_> = kernel.inputs.iter().map(|&(value, _)| value).collect();
        candidates.dedup();
        let mut is_changed = false;
        for (value, producer) in
            candidates.into_iter().filter_map(|value| Some((value, inlined.get(&value)?)))
        {
            let is_still_there = producer.inputs.iter().all(|&(input, _)| uses.lasts_until(input, position));
            let substituted = is_still_there.then(|| substitute(&kernel, value, producer)).flatten();
            if let Some(larger) = substituted.filter(|larger| larger.is_viable(&graph)) {
                (kernel, is_changed) = (larger, true);
            }
        }
        if is_changed {
            graph.nodes[position] = kernel.to_node().expect("it is viable");
        }
        if is_worth_inlining(&graph, &uses, &kernels, &kernel) {
            inlined.insert(kernel.outputs[0].value, kernel);
        }
    }
    graph
}

/// Whether it only moves or converts elements, or makes constants.
fn is_free(kernel: &Kernel) -> bool {
    use Opcode::{Constant, Convert, Load, RoundTo, Scalar};
    kernel
        .opcodes()
        .all(|opcode| matches!(opcode, Load(_) | Scalar(_) | Constant(_) | Convert(_) | RoundTo(..)))
}

/// `later` has the kernel of each later node that has one.
fn is_worth_inlining(graph: &Graph, uses: &Uses, later: &[Option<Kernel>], kernel: &Kernel) -> bool {
    let [output] = &*kernel.outputs else { return false };
    let (value, steps) = (output.value, kernel.program.code.len());
    let is_whole = output.walk.is_packed() && kernel.count == graph.values[value].count;
    if !is_whole || kernel.rows.is_some() || !kernel.program.data_error.is_empty() {
        return false;
    }
    let is_stored_anyway =
        uses.is_root[value] || uses.readers[value].iter().any(|&reader| later[reader].is_none());
    if uses.readers[value].len() == 1 && !is_stored_anyway {
        return steps <= MAX_MOVED;
    }
    let large = kernel.inputs.iter().filter(|(_, walk)| walk.distinct() == kernel.count);
    let bytes: usize = large.map(|&(input, _)| graph.values[input].dtype.size()).sum();
    let is_cheap =
        steps <= MAX_REPEATED && !kernel.opcodes().any(|opcode| matches!(opcode, Opcode::Threefry { .. }));
    // Two kernels may round the same code differently, which a search for ties would notice.
    let is_tested =
        || uses.readers[value].iter().filter_map(|&reader| later[reader].as_ref()).any(tests_equality);
    let allowed = if is_stored_anyway { 0 } else { graph.values[value].dtype.size() };
    is_cheap && bytes <= allowed && (is_free(kernel) || !is_tested())
}

fn tests_equality(kernel: &Kernel) -> bool {
    let is_float = |register: u16| kernel.program.code[usize::from(register)].kind.dtype().is_float();
    kernel.opcodes().any(
        |opcode| matches!(opcode, Opcode::Compare(Compare::Equal | Compare::NotEqual, a, _) if is_float(a)),
    )
}

/// `user`, computing `value` by the code of `producer`. Arithmetic is not repeated along a broadcast.
fn substitute(user: &Kernel, value: Value, producer: &Kernel) -> Option<Kernel> {
    let mut whole = Assembly::new(user.count, user.rows.clone());
    let results = whole.add(user, None, &mut |whole, kind, input, walk| {
        if input != value {
            return Some(whole.load(kind, input, walk));
        }
        (walk.distinct() == user.count || is_free(producer)).then_some(())?;
        whole
            .add(producer, Some(&walk), &mut |whole, kind, input, walk| Some(whole.load(kind, input, walk)))?
            .pop()
    })?;
    user.outputs.iter().zip(results).for_each(|(output, result)| whole.write(output.clone(), result));
    whole.finish()
}
