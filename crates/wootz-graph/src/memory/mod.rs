//! Giving each value a buffer, and each temporary buffer a place in one arena.
//!
//! A write goes in place when nothing needs what it replaces. Otherwise it goes to a new buffer, with a copy before it
//! or, for a variable, at the end. So any order of the nodes gives the right result, and a good one needs no copy.

mod arena;

use std::sync::Arc;

use smallvec::smallvec;
use wootz_backend::task::map::Opcode;
use wootz_core::ir::{Copy, Graph, Layout, Node, Output, Program, Source, Value, ValueType, View};

use self::arena::Lifetime;

/// The bytes from which a temporary takes the place of an input. Smaller ones would save next to nothing.
const LARGE: usize = 1 << 20;

/// Where a buffer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// In the memory of this variable.
    Variable(usize),
    /// In the new array with this number, which each call allocates and hands over.
    Returned(usize),
    /// At this offset in the arena.
    Arena(usize),
}

pub struct Memory {
    /// For each value that is used.
    pub homes: Vec<Option<Home>>,
    /// A value of each returned buffer.
    pub returned: Vec<Value>,
    pub arena_bytes: usize,
}

/// Adds the copies that `graph` needs, and places its values.
pub fn plan(graph: &mut Graph) -> Memory {
    let Buffers { of_value, held, .. } = assign(graph);
    let mut homes: Vec<_> = (0..held.len())
        .map(|buffer| (buffer < graph.variables.len()).then_some(Home::Variable(buffer)))
        .collect();
    let mut returned = Vec::new();
    for view in &graph.results {
        homes[of_value[view.value].expect("a result has a buffer")].get_or_insert_with(|| {
            returned.push(view.value);
            Home::Returned(returned.len() - 1)
        });
    }
    let mut lifetimes: Vec<Option<Lifetime>> = vec![None; held.len()];
    for (position, node) in graph.nodes.iter().enumerate() {
        for value in
            node.inputs.iter().chain(node.outputs.iter().map(|output| &output.view)).map(|view| view.value)
        {
            if let Some(buffer) = of_value[value].filter(|&buffer| homes[buffer].is_none()) {
                lifetimes[buffer]
                    .get_or_insert(Lifetime { first: position, last: position, bytes: graph.bytes(value) })
                    .last = position;
            }
        }
    }
    let (offsets, arena_bytes) = arena::place(&lifetimes);
    let home = |buffer: usize| homes[buffer].unwrap_or(Home::Arena(offsets[buffer]));
    Memory { homes: of_value.into_iter().map(|buffer| buffer.map(home)).collect(), returned, arena_bytes }
}

/// The buffers are numbered with the variables' first.
struct Buffers {
    of_value: Vec<Option<usize>>,
    /// The value that each holds now.
    held: Vec<Value>,
    /// The last node that reads each value, or more than any for one that must stay.
    last_read: Vec<usize>,
}

fn assign(graph: &mut Graph) -> Buffers {
    let mut buffers = Buffers {
        of_value: vec![None; graph.values.len()],
        held: Vec::new(),
        last_read: vec![0; graph.values.len()],
    };
    graph.variables.iter().for_each(|variable| _ = buffers.add(variable.first));
    // The versions that lead, by partial writes, to what a variable is left with.
    let mut is_final = vec![false; graph.values.len()];
    graph.variables.iter().for_each(|variable| is_final[variable.last] = true);
    for (position, node) in graph.nodes.iter().enumerate().rev() {
        node.reads().for_each(|value| buffers.last_read[value] = buffers.last_read[value].max(position));
        node.outputs.iter().for_each(|output| {
            output.base.iter().for_each(|&base| is_final[base] |= is_final[output.view.value])
        });
    }
    graph.roots().for_each(|value| buffers.last_read[value] = usize::MAX);

    for (position, node) in std::mem::take(&mut graph.nodes).into_iter().enumerate() {
        node.reads().for_each(|value| _ = buffers.of(value));
        for Output { view: View { value, .. }, base } in node.outputs.iter().cloned() {
            if buffers.of_value[value].is_some() {
                continue;
            }
            let variable = graph.values[value].variable;
            let wanted = base.map(|base| buffers.of(base)).or(variable.filter(|_| is_final[value]));
            let may_hold = |&buffer: &usize| buffer >= graph.variables.len() || Some(buffer) == variable;
            let wanted =
                wanted.filter(may_hold).filter(|&buffer| buffers.is_free(buffer, &node, position, value));
            if let Some(buffer) = wanted.or_else(|| buffers.of_dying_input(graph, &node, position, value)) {
                (buffers.of_value[value], buffers.held[buffer]) = (Some(buffer), value);
                continue;
            }
            let buffer = buffers.add(value);
            base.into_iter().for_each(|base| buffers.copy(graph, base, buffer, &node.sources));
        }
        graph.nodes.push(node);
    }
    for variable in 0..graph.variables.len() {
        let last = graph.variables[variable].last;
        if buffers.of(last) != variable {
            buffers.copy(graph, last, variable, &[]);
        }
    }
    graph.results.iter().for_each(|view| _ = buffers.of(view.value));
    buffers
}

impl Buffers {
    fn add(&mut self, value: Value) -> usize {
        self.held.push(value);
        *self.of_value[value].insert(self.held.len() - 1)
    }

    /// The buffer of a value, which is a new one if nothing has written it.
    fn of(&mut self, value: Value) -> usize {
        self.of_value[value].unwrap_or_else(|| self.add(value))
    }

    /// Whether `node` may write `value` over what `buffer` holds.
    fn is_free(&self, buffer: usize, node: &Node, position: usize, value: Value) -> bool {
        let old = self.held[buffer];
        let spares = |input: &View, output: &View| {
            !input.layout.overlaps(&output.layout)
                || node.primitive.runs_in_place() && input.layout.is_same_view(&output.layout)
        };
        let is_harmless = |output: &Output| match output.view.value {
            written if written == value => {
                node.inputs.iter().all(|input| input.value != old || spares(input, &output.view))
            }
            written => written != old && output.base != Some(old),
        };
        self.last_read[old] <= position && node.outputs.iter().all(is_harmless)
    }

    /// The buffer of a temporary that a program is the last to read, and only where it writes the temporary `value`. So
    /// the gradient of the logits takes their place.
    fn of_dying_input(&self, graph: &Graph, node: &Node, position: usize, value: Value) -> Option<usize> {
        let (program, ValueType { dtype, count, .. }) = (node.as_a::<Program>()?, graph.values[value]);
        let (output, &result) =
            node.outputs.iter().zip(&program.results).find(|(output, _)| output.view.value == value)?;
        let is_column_sum = matches!(program.code[usize::from(result)].opcode, Opcode::ColumnSum(_));
        let is_elementwise =
            [program.shape.iter().product(), output.view.layout.count] == [count; 2] && !is_column_sum;
        let is_temporary =
            node.outputs.iter().all(|output| output.base.is_none()) && self.last_read[value] != usize::MAX;
        if !is_elementwise || !is_temporary || graph.bytes(value) < LARGE {
            return None;
        }
        let dies = |old: Value| {
            let mut views = node.inputs.iter().filter(|input| input.value == old);
            self.last_read[old] <= position
                && (graph.values[old].dtype, graph.values[old].count) == (dtype, count)
                && views.all(|input| input.layout.is_same_view(&output.view.layout))
        };
        let mut inputs =
            node.inputs.iter().filter_map(|input| Some((input.value, self.of_value[input.value]?)));
        let found = inputs
            .find(|&(old, buffer)| buffer >= graph.variables.len() && self.held[buffer] == old && dies(old));
        found.map(|(_, buffer)| buffer)
    }

    /// Adds a node that copies all of `value` to `buffer`.
    fn copy(&mut self, graph: &mut Graph, value: Value, buffer: usize, sources: &[Source]) {
        let layout = Layout::vector(graph.values[value].count);
        let copied = graph.add_value(graph.values[value].dtype, layout.count, None);
        self.of_value.push(Some(buffer));
        graph.nodes.push(copy_node(
            View { value, layout: layout.clone() },
            View { value: copied, layout },
            sources,
        ));
    }
}

pub fn copy_node(from: View, to: View, sources: &[Source]) -> Node {
    let (inputs, outputs) = (smallvec![from], smallvec![Output { view: to, base: None }]);
    Node { primitive: Arc::new(Copy), inputs, outputs, reads_base: false, sources: sources.into() }
}
