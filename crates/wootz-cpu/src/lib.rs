//! Internal to wootz: the CPU back end.
//!
//! Each queue has a worker thread, which runs its batches in order and spreads large launches over a shared pool.
//! Each folder imports only from those below it:
//!
//! | Folder | Holds |
//! |---|---|
//! | `backend` | The device: its memory, its streams, and which kernel runs each task |
//! | `ops` | One module for each family of operations |
//! | `primitives` | What several operations share: folds, register tiles, sliding windows, transposes and copies |
//! | `kernel` | What an operation implements, and how it reaches its operands |
//! | `simd`, `threads` | The one way to use vectors, and the one way to use threads |

mod backend;
mod kernel;
mod ops;
mod primitives;
mod simd;
#[cfg(test)]
mod testing;
mod threads;

pub use backend::{Cpu, closure};
