//! Internal to wootz: element types, arrays, the operations and their checks.
//!
//! A call travels one way. An operation in [`op`] checks its arguments, the same on every device, and lowers
//! itself to [`task`]s. The device's [`backend`] accepts and plans each task. The queue binds the buffers, and
//! the plans encode. [`supports`] stops before the planning.
//!
//! The `wootz` crate re-exports everything here but [`raw`].
#![deny(unsafe_code)]

mod array;
mod call;
mod derived;
mod device;
mod dtype;
mod error;
mod expr;
mod host;
mod layout;
pub mod op;
mod operation;
mod process;
mod program;
mod queue;
pub mod raw;
mod recording;
mod scalar;

pub use array::Array;
pub use derived::{concatenate, cumulative_lengths, segment_ids};
pub use device::{Device, DeviceKind};
pub use dtype::Element;
pub use expr::Expr;
pub use half::{bf16, f16};
pub use num_complex::Complex;
pub use op::conv::ConvOptions;
pub use op::matmul::{MATVECMUL_TYPES, Transpose};
pub use op::pool::PoolOptions;
pub use operation::{Operation, check, supports};
pub use queue::{Event, Queue};
pub use recording::Recording;
pub use scalar::Scalar;
use wootz_backend::{self as backend, task};
pub use wootz_backend::{Combine, DType, Error, ErrorKind, MATMUL_TYPES, MAX_RANK, Result};
pub use wootz_queue::Counters;
