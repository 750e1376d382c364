//! Internal to wootz: the CUDA back end.
//!
//! Each family of operations is a planner with its kernels beside it. A planner only writes a recipe, which is
//! plain data, so it needs no GPU. The runtime compiles the recipe's kernels with NVRTC and launches them.
//! The driver and NVIDIA's libraries are loaded at run time.

mod backend;
mod conv;
mod headers;
mod libraries;
mod matmul;
mod pool;
mod runtime;
mod softmax;
mod stencil;

pub use backend::Cuda;
pub use runtime::{UserArgument, UserKernel, device_count};
