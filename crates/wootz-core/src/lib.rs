//! Internal to wootz: element types, arrays, the operations and their checks.
//!
//! A call travels one way. An operation in [`op`] checks its arguments, the same on every device, and lowers
//! itself to [`task`]s. The device's [`backend`] accepts and plans each task. The queue binds the buffers, and
//! the plans encode. [`supports`] stops before the planning.
//!
//! The `wootz` crate re-exports everything here but [`ir`], [`trace`] and [`raw`].
#![deny(unsafe_code)]

mod array;
mod call;
mod derived;
mod device;
mod display;
mod dtype;
mod element;
mod error;
mod executable;
mod expr;
mod foreign;
mod graph;
mod host;
pub mod ir;
mod key;
mod layout;
mod line;
mod memo;
mod methods;
mod number;
pub mod op;
mod operation;
mod primitive;
mod program;
pub mod raw;
mod recording;
mod scalar;
mod storage;
pub mod trace;
mod user_kernel;
mod watch;

pub use array::Array;
pub use derived::{concatenate, cumulative_lengths, segment_ids, stack, stop_gradient};
pub use device::{Device, DeviceKind, Event, Queue};
pub use element::{Element, Item};
pub use expr::Expr;
pub use half::{bf16, f16};
pub use methods::Axes;
pub use num_complex::Complex;
pub use op::conv::ConvOptions;
pub use op::matmul::{MATVECMUL_TYPES, Transpose};
pub use op::pool::PoolOptions;
pub use operation::{Operation, check, supports};
pub use recording::Recording;
pub use scalar::Scalar;
use wootz_backend::{self as backend, task};
pub use wootz_backend::{Combine, DType, Error, ErrorKind, MATMUL_TYPES, MAX_RANK, Result};
pub use wootz_queue::Counters;
