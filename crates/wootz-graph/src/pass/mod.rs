//! The passes. Each is a function from a graph to one that gives the same results, in time linear in its nodes.

mod batch;
mod copies;
mod cse;
mod dead_code;
mod epilogue;
mod fuse;
mod inline;
mod order;
mod overlap;
mod uses;

use wootz_core::ir::Graph;

pub use self::overlap::starts_collective;
pub use self::uses::Uses;

pub fn optimise(graph: Graph) -> Graph {
    let passes = [
        copies::from_identities,
        dead_code::remove,
        copies::read_through,
        cse::share,
        dead_code::remove,
        overlap::hoist,
        copies::write_through,
        inline::inline,
        dead_code::remove,
        epilogue::attach_before_folds,
        fuse::fuse,
        epilogue::attach,
        batch::batch,
    ];
    passes.into_iter().fold(graph, |graph, pass| pass(graph))
}
