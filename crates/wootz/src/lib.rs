//! Array operations with gradients, on an asynchronous queue, for the CPU, CUDA and wgpu.
//!
//! ```
//! use wootz::{Array, Combine, Operation, op};
//!
//! # fn main() -> wootz::Result<()> {
//! let device = wootz::default_device()?;
//! let a = Array::from_slice(&device, &[2, 3], &[3f32, 1.0, 2.0, 6.0, 5.0, 4.0])?;
//!
//! let sorted = op::sort(&a).axis(1).run()?; // a new array; the work is only queued
//! sorted.assign(op::accumulate(Combine::Sum, &sorted).axis(1))?; // into an existing one
//! assert_eq!(sorted.to_vec::<f32>()?, [1.0, 3.0, 6.0, 4.0, 9.0, 15.0]); // reading waits
//! # Ok(()) }
//! ```
//!
//! - An [`Array`] lives on a [`Device`]. It is row-major, with a run-time [`DType`].
//! - [`op`] has the operations. [`supports`] and [`check`] say whether a call would be accepted.
//! - Rust's operators on arrays build an [`Expr`], which runs as one fused elementwise operation.
//! - [`grad`] differentiates any function on arrays, and [`compile`] fuses one. [`nn`] and [`optim`] build models.
//! - A [`Queue`] orders the work. Each thread has a default one, so most programs never name it.
//! - [`kernel`] runs your own kernels on the same queue, and [`metal`] runs those of a `.metallib`.
//! - [`dlpack`] shares arrays with other libraries, and [`distributed`] with other processes.
//! - Bad input gives an [`Error`] and writes nothing.
//!
//! The features `cuda` and `wgpu`, both on by default, add those back ends. Neither needs anything installed
//! to build, and without a GPU everything runs on the CPU. The feature `onnx` adds the module that runs ONNX models,
//! and `ndarray-0-17` adds conversions to and from that version of `ndarray`. [`f16`](struct@f16) and [`bf16`] are
//! those of `half` 2, [`Complex`] is that of `num-complex` 0.4, and a kernel's values are plain data in the sense of
//! `bytemuck` 1.

mod discovery;
pub mod distributed;
pub mod dlpack;
pub mod io;
pub mod kernel;
pub mod metal;
#[cfg(feature = "ndarray-0-17")]
pub mod ndarray_0_17;
#[cfg(feature = "onnx")]
pub mod onnx;

pub use discovery::{Discovered, cpu, default_device, device, devices};
pub use wootz_core::{
    Array, Axes, Combine, Complex, ConvOptions, Counters, DType, Device, DeviceKind, Element, Error,
    ErrorKind, Event, Expr, Item, MATMUL_TYPES, MATVECMUL_TYPES, MAX_RANK, Operation, PoolOptions, Queue,
    Recording, Result, Scalar, Transpose, bf16, check, concatenate, cumulative_lengths, f16, op, segment_ids,
    stack, stop_gradient, supports,
};
pub use wootz_graph::{
    Arrays, Compiled, Explanation, KernelSummary, Profile, Visitor, compile, custom_vjp, fuse, grad,
    value_and_grad, vjp,
};
pub use wootz_macros::Arrays;
pub use wootz_nn::{nn, optim};

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
#[doc = include_str!("../../../docs/graph.md")]
#[doc = include_str!("../../../docs/tutorial.md")]
struct Manual;
