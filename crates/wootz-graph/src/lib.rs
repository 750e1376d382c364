//! Internal to wootz: gradients, fusion and planned memory for traced functions.
//!
//! A transform traces a function into a [`Graph`](wootz_core::ir::Graph). The gradient adds its reverse to the same
//! trace. The passes then rewrite the graph, each into another, and what is left is planned as one executable.
#![forbid(unsafe_code)]

mod arrays;
mod explain;
mod gradient;
mod kernel;
mod memory;
mod pass;
mod profile;
mod schedule;
#[cfg(test)]
mod tests;
mod transform;
mod walk;

pub use arrays::{Arrays, Visitor};
pub use explain::{Explanation, KernelSummary};
pub use profile::Profile;
pub use transform::{Compiled, compile, custom_vjp, fuse, grad, value_and_grad, vjp};

/// An [`ErrorKind::InvalidArgument`](wootz_core::ErrorKind::InvalidArgument) with a formatted message.
macro_rules! invalid {
    ($($text:tt)*) => { wootz_core::Error::new(wootz_core::ErrorKind::InvalidArgument, format!($($text)*)) };
}

use invalid;
