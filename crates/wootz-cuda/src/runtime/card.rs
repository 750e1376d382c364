//! A card's properties.

/// What a planner may know about a card.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Card {
    /// The compute capability, with `minor`.
    pub major: usize,
    pub minor: usize,
    pub multiprocessors: usize,
    /// The most shared memory that one block can have.
    pub shared_bytes: usize,
    pub l2_bytes: usize,
    /// The most blocks in a cluster, whatever they need: a power of two up to 8, and 1 before Hopper.
    pub largest_cluster: usize,
}
