//! The numbers that tune row programs.

#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    pub register_bytes: usize,
    pub register_threads: usize,
    pub short_row_threads: usize,
    pub register_byte_cost: usize,
    pub shared_byte_cost: usize,
    pub shared_bytes: usize,
    pub shared_threads: usize,
    pub shared_items: usize,
    pub streamed_bytes: usize,
    pub streamed_blocks: usize,
    pub across_bytes: usize,
    pub column_bytes: usize,
    pub column_threads: usize,
    pub column_registers: usize,
    pub prefetch: usize,
    pub lone_vectors: usize,
}

pub(super) const POLICY: Policy = Policy {
    register_bytes: 128,
    register_threads: 256,
    short_row_threads: 128,
    register_byte_cost: 2,
    shared_byte_cost: 4,
    shared_bytes: 32 << 10,
    shared_threads: 256,
    shared_items: 2,
    streamed_bytes: 64,
    streamed_blocks: 16,
    across_bytes: 256,
    column_bytes: 256,
    column_threads: 256,
    column_registers: 56,
    prefetch: 1,
    lone_vectors: 1024,
};
