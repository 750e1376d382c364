//! The numbers that tune row programs. The figures are from an H200, in `bf16`: for layer norm and its gradients on
//! 2²⁶ elements, in rows of 1,024 unless they say otherwise, and for cross-entropy on 8,192 × 50,257.

/// The bytes of a row that a thread holds in registers. Half as many did the same, and a quarter was 3% slower.
pub(super) const REGISTER_BYTES: usize = 128;
/// The most threads in a block that holds its rows in registers. Rows of 16,384: 96 µs, and 113 in shared memory.
pub(super) const REGISTER_BLOCK: usize = 512;
/// The threads in a block whose rows each take a warp or less. 64 and 256 did the same.
pub(super) const SHORT_ROW_BLOCK: usize = 128;
/// The fewest bytes that a row's threads read side by side. Rows of 64: 93 µs, and 118 with half as many.
pub(super) const GROUP_BYTES: usize = 64;
/// The vectors for each block of a cluster, when rows are few. One argmax of 50,257: 2.5 µs, and 3.0 with twice as many.
pub(super) const LONE_VECTORS: usize = 1024;

/// The instructions that keeping a value must save, for each byte that it takes in registers. 1 and 8 were within 2%.
pub(super) const REGISTER_BYTE_COST: usize = 2;
/// The same in shared memory. Keeping cross-entropy's exponentials there made it a third slower.
pub(super) const SHARED_BYTE_COST: usize = 4;

/// The shared memory for a block's part of a long row. Cross-entropy: 515 µs, and 543 with half as much.
pub(super) const SHARED_BYTES: usize = 64 << 10;
/// How much of that goes to each thread. Half and twice as much were 10% slower.
pub(super) const SHARED_THREAD_BYTES: usize = 256;
/// The vectors that such a thread takes at a time. 1 and 4 were 4% slower.
pub(super) const SHARED_ITEMS: usize = 2;

/// The threads in a block that holds nothing, and the bytes that each loads at a time. Twice as many bytes did the same.
pub(super) const STREAMING_BLOCK: usize = 256;
pub(super) const STREAMING_BYTES: usize = 64;
/// How many such blocks a multiprocessor is taken to hold. 3,072 columns of 32,768: 51 µs in one wave, and 60 in four.
pub(super) const STREAMING_RESIDENT: usize = 4;
/// The bytes across a strip of rows that lie side by side. Twice as many did the same.
pub(super) const STRIP_BYTES: usize = 128;

/// The bytes of a row and of its column sums that a thread holds. With 512 it spilled, and took 227 µs against 180.
pub(super) const COLUMN_BYTES: usize = 384;
/// The registers that such a thread needs besides, and how many more for a ragged row. With 24 it spilled.
pub(super) const SPARE_REGISTERS: usize = 56;
pub(super) const RAGGED_REGISTERS: usize = 16;

/// The most terms that a thread adds one after another, which keeps long sums accurate.
pub(super) const LONGEST_RUN: usize = 256;
/// Roughly the most instructions in a kernel's unrolled passes, which bounds the time to compile it.
pub(super) const UNROLLED_INSTRUCTIONS: usize = 4096;
