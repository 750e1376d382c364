//! The operations.
//!
//! Each function here describes work and does nothing yet. Set options by name, then either call
//! [`run`](crate::Operation::run) for a new array, or pass it to [`assign`](crate::Array::assign) on an existing
//! one. Both return once the work is queued; reading the result waits for it.
//!
//! ```
//! # use wootz::{Array, Combine, Operation, Result, op};
//! # fn main() -> Result<()> {
//! # let device = wootz::cpu();
//! let a = Array::from_slice(&device, &[2, 2], &[3, 1, 2, 4])?;
//! let sorted = op::sort(&a).axis(-1).run()?;
//! sorted.assign(op::accumulate(Combine::Sum, &sorted).axis(0))?;
//! assert_eq!(sorted.to_vec::<i32>()?, [1, 3, 3, 7]);
//! # Ok(()) }
//! ```
//!
//! Elementwise work is written with Rust's operators, as an [`Expr`](crate::Expr).
//!
//! These hold for all of them:
//! - Any input may be a strided or broadcast view, and the destination may be strided.
//! - The destination must not overlap an input, unless the operation says that it can run in place. Two views
//!   overlap when the ranges of memory that they span do.
//! - `f16` and `bf16` accumulate in `f32`.
//! - The same inputs on the same device give the same bits throughout a process.

mod arg_reduce;
mod attention;
mod bounds;
mod collective;
pub(crate) mod conv;
pub(crate) mod copy;
pub(crate) mod fused;
mod gather;
pub(crate) mod identity;
mod map;
pub(crate) mod matmul;
pub(crate) mod pool;
pub(crate) mod reduce;
pub(crate) mod rules;
mod scan;
mod scatter;
mod segments;
mod softmax;
mod sort;
mod top_k;
mod window;

pub use arg_reduce::{ArgReduce, argmax, argmin};
pub use attention::{Attention, AttentionGrad, attention, attention_grad};
pub use bounds::{SequenceBounds, sequence_bounds};
pub use conv::{Conv, conv, conv_data_grad, conv_filter_grad};
pub use gather::{Gather, gather};
pub use matmul::{Matmul, matmul, matvecmul};
pub use pool::{Pool, maxpool, maxpool_grad, meanpool, meanpool_grad};
pub use reduce::{Reduce, reduce};
pub use scan::{Accumulate, accumulate};
pub use scatter::{Scatter, ScatterAdd, scatter, scatter_add};
pub use segments::{SegmentSoftmax, segment_softmax, segment_softmax_grad};
pub use softmax::{Softmax, logsoftmax, logsoftmax_grad, softmax, softmax_grad};
pub use sort::{Sort, Sortperm, sort, sortperm};
pub use top_k::{TopK, top_k};
