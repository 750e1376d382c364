//! A traced function after its passes, and launching it.

use std::sync::{Arc, Mutex, PoisonError};

use wootz_core::ir::{
    self, Address, Effect, Executable, Graph, Launchable, Layout, MAX_ALIGN, Slot, Variable, View,
};
use wootz_core::{Array, Queue, Result, raw};

use crate::memory::{self, Home, Memory, copy_node};
use crate::pass;

/// For how many different alignments of its arguments a function keeps its plans.
const ALIGNMENTS: usize = 16;

pub struct Schedule {
    pub graph: Graph,
    pub memory: Memory,
    /// By the alignment of each variable, the latest last.
    executables: Mutex<Vec<(Vec<usize>, Arc<Executable>)>>,
}

impl Schedule {
    pub fn new(mut graph: Graph) -> Self {
        copy_returned_variables(&mut graph);
        let mut graph = pass::optimise(graph);
        let memory = memory::plan(&mut graph);
        Self { graph, memory, executables: Mutex::default() }
    }

    /// Its nodes as tasks. The slots are the variables, then the returned buffers.
    pub fn lower(&self, alignments: &[usize]) -> Result<Vec<Launchable>> {
        let address = |value: usize| match self.memory.homes[value].expect("a value that is used has a home")
        {
            Home::Variable(slot) => Address {
                slot: Some(slot),
                offset: 0,
                align: alignments.get(slot).copied().unwrap_or(MAX_ALIGN),
            },
            Home::Returned(index) => {
                Address { slot: Some(self.graph.variables.len() + index), offset: 0, align: MAX_ALIGN }
            }
            Home::Arena(offset) => Address { slot: None, offset, align: MAX_ALIGN },
        };
        self.graph
            .nodes
            .iter()
            .map(|node| ir::lower(&self.graph, node, address).map_err(|error| node.blame(error)))
            .collect()
    }

    fn effects(&self) -> Vec<Effect> {
        let mut is_read = vec![false; self.graph.values.len()];
        self.graph.nodes.iter().flat_map(|node| node.reads()).for_each(|value| is_read[value] = true);
        let written =
            |value| Effect { reads: false, writes: true, overwritten_bytes: self.graph.bytes(value) };
        // A variable that is written in part is read too, as the base of that write.
        let variables = self.graph.variables.iter().map(|variable| Effect {
            reads: is_read[variable.first],
            ..if variable.last == variable.first { Effect::default() } else { written(variable.last) }
        });
        variables.chain(self.memory.returned.iter().map(|&value| written(value))).collect()
    }

    /// The memory of each variable.
    fn variables<'a>(&'a self, arguments: &'a [Array]) -> impl Iterator<Item = &'a Array> + Clone {
        arguments.iter().chain(self.graph.variables.iter().filter_map(|variable| variable.captured.as_ref()))
    }

    /// Whether it writes a variable that is in truth a part of another, as imports of one tensor are.
    pub fn clashes(&self, arguments: &[Array]) -> bool {
        raw::clash(self.variables(arguments).zip(self.graph.variables.iter().map(Variable::is_written)))
    }

    pub fn alignments(&self, arguments: &[Array]) -> Vec<usize> {
        self.variables(arguments).map(raw::alignment).collect()
    }

    fn executable(&self, arguments: &[Array]) -> Result<Option<Arc<Executable>>> {
        let Some(device) = &self.graph.device else { return Ok(None) };
        let alignments = self.alignments(arguments);
        let known = || self.executables.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, executable)) = known().iter().find(|(key, _)| *key == alignments) {
            return Ok(Some(Arc::clone(executable)));
        }
        let executable = Arc::new(Executable::new(
            device,
            &self.lower(&alignments)?,
            &self.effects(),
            self.memory.arena_bytes,
        )?);
        let mut known = known();
        if known.len() == ALIGNMENTS {
            known.remove(0);
        }
        known.push((alignments, Arc::clone(&executable)));
        Ok(Some(executable))
    }

    /// Has `launch` queue it, with a vector for each of its arguments' variables, and gives its results.
    pub fn run(
        &self,
        arguments: &[Array],
        launch: impl FnOnce(&Executable, &Queue, &[Slot<'_>]) -> Result<()>,
    ) -> Result<Vec<Array>> {
        let (Some(executable), Some(device)) = (self.executable(arguments)?, &self.graph.device) else {
            return Ok(Vec::new());
        };
        let allocate = |&value: &usize| {
            raw::alloc(device, self.graph.values[value].dtype, &[self.graph.values[value].count])
        };
        let returned = self.memory.returned.iter().map(allocate).collect::<Result<Vec<_>>>()?;
        let slots: Vec<_> = self.variables(arguments).chain(&returned).map(Slot::starting_at).collect();
        launch(&executable, &device.default_queue()?, &slots)?;
        let result = |View { value, layout }: &View| {
            let whole = match (self.graph.values[*value].variable, self.memory.homes[*value]) {
                (Some(variable), _) => &arguments[variable],
                (_, Some(Home::Returned(index))) => &returned[index],
                _ => unreachable!("a result is an argument or has a buffer of its own"),
            };
            raw::view(
                whole,
                Layout::new(
                    layout.shape.clone(),
                    layout.strides.clone(),
                    raw::layout(whole).offset + layout.offset,
                ),
            )
        };
        Ok(self.graph.results.iter().map(result).collect())
    }
}

/// Makes each result that is a captured array a copy of it, which later calls will leave alone. A result that is a
/// view of an argument stays one, as it does when the function is called directly.
fn copy_returned_variables(graph: &mut Graph) {
    for index in 0..graph.results.len() {
        let view = graph.results[index].clone();
        let variable = graph.values[view.value].variable.map(|variable| &graph.variables[variable]);
        if variable.is_some_and(|variable| variable.captured.is_some() || variable.last != view.value) {
            let layout = Layout::packed(view.layout.shape.clone());
            let copy =
                View { value: graph.add_value(graph.values[view.value].dtype, layout.count, None), layout };
            graph.nodes.extend((view.layout.count > 0).then(|| copy_node(view, copy.clone(), &[])));
            graph.results[index] = copy;
        }
    }
}
