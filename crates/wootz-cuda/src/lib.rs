//! Internal to wootz: the CUDA back end.
//!
//! Each family of operations is a planner with its kernels beside it. A planner only writes a recipe, which is
//! plain data, so it needs no GPU. The runtime compiles the recipe's kernels with NVRTC and launches them.
//! The driver and NVIDIA's libraries are loaded at run time.

mod attention;
mod backend;
mod bounds;
mod conv;
mod copy;
mod fill;
mod headers;
mod index;
mod libraries;
mod map;
mod matmul;
#[cfg(test)]
mod offset_tests;
#[cfg(test)]
mod planning_tests;
mod pool;
mod program;
mod reduce;
mod rows;
mod runtime;
mod scan;
mod segments;
mod softmax;
mod sort;
mod stencil;
mod top_k;

pub use backend::Cuda;
pub use runtime::{UserArgument, UserKernel, device_count};
