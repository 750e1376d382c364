//! The wgpu back end of wootz: every operation as WGSL kernels, for Metal, Vulkan and DX12.
//!
//! This crate is internal. Use [`wootz`](https://docs.rs/wootz) instead.
//!
//! A family of operations is a module whose `plan` turns a task into a *recipe*: a list of dispatches, as plain data
//! that needs no adapter. The runtime compiles a recipe's shaders and records its dispatches into command buffers.
//!
//! The kernels keep to rules that hold on every GPU:
//! - No workgroup waits for another, and no result depends on timing. Whatever spans workgroups takes several dispatches.
//! - The subgroup width is never assumed, and shared memory stands in where there are no subgroups.
//! - A workgroup has at most 256 threads and 32 KiB of memory.
//! - NaN is recognised by its bits, and arithmetic whose order matters is `pinned`, because Metal compiles with fast maths.
//! - A thread that reads an array in workgroup memory after a barrier has itself stored to it, on every path, or else
//!   the array is atomic. Apple's compiler may move a load above a barrier on a path with no store (wgpu's issue 4500).
//! - Cooperative matrices are used only once they have passed a probe, and every kernel with them has one without.
//! - Only 32-bit arithmetic is needed, except by expressions. Narrower types are widened as they are loaded, and 64-bit integers are pairs of words.

mod attention;
mod backend;
mod bounds;
mod conv;
mod copy;
mod fill;
mod fold;
mod index;
mod lines;
mod map;
mod matmul;
mod matrices;
mod patch;
mod pool;
mod product;
mod program;
mod recipe;
mod reduce;
mod rows;
mod runtime;
mod scan;
mod softmax;
mod sort;
#[cfg(test)]
mod tests;

pub use backend::WgpuBackend;
pub use runtime::{Adapter, UserArgument, UserKernel, adapters};
