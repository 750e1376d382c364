//! What a compiled function or a model says of its kernels, as plain values.

use wootz::{Explanation, KernelSummary};

/// A kernel's name, and what it does, reads and writes.
pub type Kernel = (&'static str, Vec<String>, Vec<String>, Vec<String>);

/// The kernels; the same as text and as Graphviz; and the arena's size.
pub type Explained = (Vec<Kernel>, String, String, usize);

pub fn fields(kernel: KernelSummary) -> Kernel {
    (kernel.name, kernel.fused, kernel.reads, kernel.writes)
}

pub fn explained(found: Explanation) -> Explained {
    let (text, graphviz) = (found.to_string(), found.to_graphviz());
    (found.kernels.into_iter().map(fields).collect(), text, graphviz, found.arena_bytes)
}
