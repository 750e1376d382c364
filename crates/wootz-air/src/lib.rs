//! Internal to wootz: lowers AIR kernels, interprets them and emits CUDA source. It has no stable API.
//!
//! A [`Kernel`] is one entry point of a module. [`Kernel::lower`] fixes its function constants and gives a
//! [`Program`] in a small scalar IR, which [`Execution`] runs on the host and [`cuda::source`] translates.
//! The two agree on everything that Metal leaves open, such as division by zero and the order of simd sums.
//!
//! Imports run one way: `lower` uses `kernel` and `interpret`; that and `cuda` use `dispatch`; and all use `ir`.
#![forbid(unsafe_code)]

pub mod cuda;
mod dispatch;
mod error;
mod interpret;
mod ir;
mod kernel;
mod lower;

pub use dispatch::Dispatch;
pub use error::{Error, ErrorKind};
pub use interpret::{Binding, Checks, Execution};
pub use ir::{MAX_INDIRECT, Program};
pub use kernel::{Argument, ArgumentKind, Constant, Element, Hop, Kernel, Member};
