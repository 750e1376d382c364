//! Your own kernels, on the same queue as the built-in operations.
//!
//! | Device | Kernel | Launch |
//! |---|---|---|
//! | CPU | a Rust closure | [`HostKernel`], or [`launch_closure`] for one call |
//! | CUDA | CUDA C++ source | `CudaKernel` |
//! | wgpu | WGSL source | `WgslKernel` |
//!
//! Each [`Arg`] says whether the kernel reads or writes its array. The queue orders the launch by that, and
//! follows failures through it. Arrays must be [packed](crate::Array::is_packed); slices along the first axis are.
//!
//! Kernels can be recorded, and used in [`compile`](crate::compile) and [`grad`](crate::grad). There a launch whose results
//! nothing uses is left out, and [`custom_vjp`](crate::custom_vjp) gives it a gradient.

mod closure;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "wgpu")]
mod wgsl;

pub use closure::{HostArgs, HostKernel, launch_closure};
#[cfg(feature = "cuda")]
pub use cuda::{CudaKernel, Grid};
#[cfg(feature = "wgpu")]
pub use wgsl::WgslKernel;
use wootz_core::raw::{self, Use};

use crate::{Array, Error, ErrorKind, Queue, Result};

/// One argument of a kernel.
#[derive(Clone, Copy)]
pub struct Arg<'a>(pub(crate) Given<'a>);

#[derive(Clone, Copy)]
pub(crate) enum Given<'a> {
    Array(Use<'a>),
    Value(&'a [u8]),
}

impl<'a> Arg<'a> {
    /// An array that the kernel only reads.
    pub fn read(array: &'a Array) -> Self {
        Self(Given::Array(Use { array, reads: true, writes: false }))
    }

    /// An array whose every element the kernel writes, without using the old contents.
    pub fn write(array: &'a Array) -> Self {
        Self(Given::Array(Use { array, reads: false, writes: true }))
    }

    /// An array that the kernel updates, or writes in part.
    pub fn read_write(array: &'a Array) -> Self {
        Self(Given::Array(Use { array, reads: true, writes: true }))
    }

    /// A value for a GPU kernel, copied at the launch: a number, an array of them, or a `#[repr(C)]` struct
    /// that derives `bytemuck::NoUninit`. A closure captures its values instead.
    pub fn value<T: bytemuck::NoUninit>(value: &'a T) -> Self {
        Self(Given::Value(bytemuck::bytes_of(value)))
    }

    /// As [`value`](Self::value), for a slice that is one argument.
    pub fn values<T: bytemuck::NoUninit>(values: &'a [T]) -> Self {
        Self(Given::Value(bytemuck::cast_slice(values)))
    }

    fn as_use(&self) -> Option<Use<'a>> {
        match self.0 {
            Given::Array(used) => Some(used),
            Given::Value(_) => None,
        }
    }
}

impl std::fmt::Debug for Arg<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            Given::Array(Use { array, writes: false, .. }) => write!(f, "read({array:?})"),
            Given::Array(Use { array, reads: false, .. }) => write!(f, "write({array:?})"),
            Given::Array(Use { array, .. }) => write!(f, "read_write({array:?})"),
            Given::Value(bytes) => write!(f, "value({bytes:?})"),
        }
    }
}

/// The values among a launch's arguments, kept for each time that it runs. An array leaves a gap.
#[cfg(any(feature = "cuda", feature = "wgpu"))]
fn values(args: &[Arg<'_>]) -> Vec<Option<Box<[u8]>>> {
    args.iter().map(|arg| if let Given::Value(bytes) = arg.0 { Some(bytes.into()) } else { None }).collect()
}

fn uses<'a>(args: &[Arg<'a>]) -> Vec<Use<'a>> {
    args.iter().filter_map(Arg::as_use).collect()
}

/// The error for a launch of the kernel `name` that cannot be right.
fn invalid(name: &str, reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("{name}: {reason}"))
}

/// Checks that each array is packed and on the queue's device.
fn check_arrays(queue: &Queue, name: &str, args: &[Arg<'_>]) -> Result<()> {
    for (index, used) in args.iter().enumerate().filter_map(|(index, arg)| Some((index, arg.as_use()?))) {
        raw::check_use(queue.device(), &format_args!("args[{index}]"), used.array)
            .map_err(|e| invalid(name, e))?;
    }
    Ok(())
}

/// Checks that no written array overlaps another argument.
fn check_overlaps(name: &str, args: &[Arg<'_>]) -> Result<()> {
    let uses = || args.iter().enumerate().filter_map(|(index, arg)| Some((index, arg.as_use()?)));
    for (index, used) in uses() {
        let clashes = |other: Use<'_>| (used.writes || other.writes) && raw::overlap(used.array, other.array);
        if let Some((other, _)) = uses().find(|&(at, other)| at < index && clashes(other)) {
            return Err(invalid(
                name,
                format_args!("`args[{index}]` overlaps `args[{other}]`, and one is written"),
            ));
        }
    }
    Ok(())
}

/// Checks that the queue is on the device that a kernel was compiled for.
#[cfg(any(feature = "cuda", feature = "wgpu"))]
fn check_queue(queue: &Queue, name: &str, ours: &crate::Device) -> Result<()> {
    let theirs = queue.device();
    if theirs == ours {
        return Ok(());
    }
    Err(invalid(name, format_args!("it was compiled for {ours}, but the queue is on {theirs}")))
}
