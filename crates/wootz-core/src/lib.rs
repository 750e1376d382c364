//! Internal to wootz: element types, arrays, the operations and their checks.
//!
//! A call travels one way. An operation in [`op`] checks its arguments, the same on every device, and lowers
//! itself to [`task`]s. The device's [`backend`] accepts and plans each task. The queue binds the buffers, and
//! the plans encode. [`supports`] stops before the planning.
//!
//! The `wootz` crate re-exports everything here but [`backend`], [`task`] and [`raw`].
#![deny(unsafe_code)]

mod array;
pub mod backend;
mod call;
mod derived;
mod device;
mod dtype;
mod error;
mod exit;
mod expr;
mod host;
mod layout;
pub mod op;
mod operation;
mod program;
mod queue;
pub mod raw;
mod recording;
mod scalar;
pub mod task;

pub use array::Array;
pub use derived::{concatenate, cumulative_lengths, segment_ids};
pub use device::{Device, DeviceKind};
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use expr::Expr;
pub use half::{bf16, f16};
pub use layout::MAX_RANK;
pub use num_complex::Complex;
pub use op::combine::Combine;
pub use op::conv::ConvOptions;
pub use op::matmul::{MATMUL_TYPES, MATVECMUL_TYPES, Transpose};
pub use op::pool::PoolOptions;
pub use operation::{Operation, check, supports};
pub use queue::{Event, Queue};
pub use recording::Recording;
pub use scalar::Scalar;
pub use wootz_queue::Counters;
