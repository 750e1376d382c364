//! What a compiled function launches, for people to read.

use std::fmt;

use rustc_hash::FxHashMap;
use wootz_core::Result;
use wootz_core::ir::{Node, View};

use crate::memory::Home;
use crate::schedule::Schedule;

/// The kernels of a compiled function and the memory planned for them, from [`Compiled::explain`](crate::Compiled::explain).
/// It prints as a list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The kernels, in the order that they run. One may be several of the device's own, as a long sort is.
    pub kernels: Vec<KernelSummary>,
    /// The size of the arena that all the temporaries share.
    pub arena_bytes: usize,
    /// The size of those temporaries, had each its own memory.
    pub temporary_bytes: usize,
}

/// One kernel of a compiled function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelSummary {
    /// Its sort, such as `map`, `rows`, `matmul` or `copy`.
    pub name: &'static str,
    /// The operations that it does the work of, each with its line.
    pub fused: Vec<String>,
    /// The arrays that it reads: type, shape and place.
    pub reads: Vec<String>,
    /// Those that it writes.
    pub writes: Vec<String>,
    /// The earlier kernels whose results it uses.
    pub after: Vec<usize>,
}

impl Explanation {
    pub(crate) fn of(schedule: &Schedule, alignments: &[usize]) -> Result<Self> {
        let Schedule { graph, memory, .. } = schedule;
        let describe = |view: &View| {
            let place = match memory.homes[view.value].expect("a value that is used has a home") {
                Home::Variable(index) if graph.variables[index].captured.is_some() => {
                    format!("captured {index}")
                }
                Home::Variable(index) => format!("argument {index}"),
                Home::Returned(index) => format!("result {index}"),
                Home::Arena(offset) => format!("arena + {offset}"),
            };
            format!("{}{:?} in {place}", graph.values[view.value].dtype, view.layout.shape)
        };
        let (mut kernels, mut makers, mut temporary_bytes) = (Vec::new(), FxHashMap::default(), 0);
        for (node, lowered) in graph.nodes.iter().zip(schedule.lower(alignments)?) {
            let Node { inputs, outputs, sources, .. } = node;
            let mut after: Vec<usize> =
                node.reads().filter_map(|value| makers.get(&value).copied()).collect();
            after.sort_unstable();
            after.dedup();
            for name in lowered.step_names() {
                kernels.push(KernelSummary {
                    name,
                    fused: sources.iter().map(ToString::to_string).collect(),
                    reads: inputs.iter().map(describe).collect(),
                    writes: outputs.iter().map(|output| describe(&output.view)).collect(),
                    after: std::mem::replace(&mut after, vec![kernels.len()]),
                });
            }
            for output in outputs {
                let value = output.view.value;
                let is_new =
                    kernels.len().checked_sub(1).is_some_and(|last| makers.insert(value, last).is_none());
                if is_new && output.base.is_none() && matches!(memory.homes[value], Some(Home::Arena(_))) {
                    temporary_bytes += graph.bytes(value);
                }
            }
        }
        Ok(Self { kernels, arena_bytes: memory.arena_bytes, temporary_bytes })
    }

    /// The same in Graphviz's language, with an arrow from each kernel to those that use its results.
    pub fn to_graphviz(&self) -> String {
        let mut text = String::from("digraph {\n  node [shape=box];\n");
        for (index, kernel) in self.kernels.iter().enumerate() {
            let label =
                format!("{index}: {kernel}").replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\l");
            text += &format!("  {index} [label=\"{label}\\l\"];\n");
            text.extend(kernel.after.iter().map(|earlier| format!("  {earlier} -> {index};\n")));
        }
        text + "}\n"
    }
}

impl fmt::Display for KernelSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        let lists = [("does", &self.fused), ("reads", &self.reads), ("writes", &self.writes)];
        lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .try_for_each(|(verb, list)| write!(f, "\n    {verb:6} {}", list.join(", ")))
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kernels.iter().enumerate().try_for_each(|(index, kernel)| writeln!(f, "{index}: {kernel}"))?;
        write!(f, "{} bytes of temporaries share an arena of {}", self.temporary_bytes, self.arena_bytes)
    }
}
