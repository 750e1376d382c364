//! WGSL source as a kernel.

use std::sync::Arc;

use wootz_core::raw::{self, Use};
use wootz_wgpu::{UserArgument, UserKernel, WgpuBackend};

use super::{Arg, Given, check_arrays, check_overlaps, check_queue, invalid};
use crate::{Device, Queue, Result};

/// A kernel that was compiled from WGSL for one wgpu device. Clones share it.
///
/// Argument `i` of a launch is `@group(0) @binding(i)`: an array for `var<storage>`, and a [value](Arg::value) for
/// `var<uniform>`. Launching is safe, because WGSL keeps every access inside its binding.
///
/// ```no_run
/// use wootz::Array;
/// use wootz::kernel::{Arg, WgslKernel};
///
/// const SOURCE: &str = "
///     @group(0) @binding(0) var<storage, read_write> x: array<f32>;
///     @group(0) @binding(1) var<uniform> by: f32;
///
///     @compute @workgroup_size(64)
///     fn scale(@builtin(global_invocation_id) id: vec3u) {
///         if id.x < arrayLength(&x) {
///             x[id.x] *= by;
///         }
///     }";
///
/// # fn main() -> wootz::Result<()> {
/// let gpu = wootz::device("wgpu")?;
/// let x = Array::from_slice(&gpu, &[2], &[1f32, 2.0])?;
/// let scale = WgslKernel::compile(&gpu, SOURCE, "scale")?;
/// scale.launch(&gpu.default_queue()?, [x.len().div_ceil(64), 1, 1], &[Arg::read_write(&x), Arg::value(&10f32)])?;
/// assert_eq!(x.to_vec::<f32>()?, [10.0, 20.0]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct WgslKernel {
    name: Arc<str>,
    device: Device,
    kernel: Arc<UserKernel>,
}

impl WgslKernel {
    /// Compiles the `@compute` function `entry` of `source`. It may use `f16`, 16- and 64-bit integers and
    /// subgroup operations where the adapter has them.
    ///
    /// # Errors
    /// `device` is not a wgpu device; or [`Compile`](crate::ErrorKind::Compile), with the compiler's log, which
    /// is also the error for a resource other than a storage or uniform buffer of group 0.
    pub fn compile(device: &Device, source: &str, entry: &str) -> Result<Self> {
        let backend = raw::backend::<WgpuBackend>(device)?;
        let backend = backend.ok_or_else(|| invalid(entry, format_args!("WGSL cannot run on {device}")))?;
        let kernel = Arc::new(backend.compile(source, entry).map_err(raw::error)?);
        Ok(Self { name: entry.into(), device: device.clone(), kernel })
    }

    /// Queues the kernel on `workgroups` workgroups, as (x, y, z). With none, it does nothing.
    ///
    /// A binding spans its array, rounded up to whole 4-byte words. An array that the adapter cannot bind where it
    /// lies is copied for the launch, and back if it is written. That is so for a slice that does not start at a
    /// multiple of the adapter's alignment (at most 256 bytes), for a written array that ends inside a word, and for
    /// a read-only binding whose array shares its allocation with a `read_write` one.
    ///
    /// # Errors
    /// The queue or an array is on another device; an array is strided, or is written and overlaps another; there
    /// are more workgroups along an axis than the adapter runs; or an argument does not suit its binding in kind, in
    /// size, or in whether the kernel writes it.
    pub fn launch(&self, queue: &Queue, workgroups: [usize; 3], args: &[Arg<'_>]) -> Result<()> {
        check_queue(queue, &self.name, &self.device)?;
        check_arrays(queue, &self.name, args)?;
        check_overlaps(&self.name, args)?;
        if workgroups.contains(&0) {
            return Ok(());
        }
        let given = arguments(args);
        if let Some(reason) = self.kernel.misfit(workgroups, &given) {
            return Err(invalid(&self.name, reason));
        }

        let mut copies = Vec::new();
        for (index, arg) in args.iter().enumerate() {
            if let Some(used) = arg.as_use().filter(|_| self.kernel.needs_copy(&given, index)) {
                let copy = raw::alloc(&self.device, used.array.dtype(), used.array.shape())?;
                if used.reads {
                    queue.assign(&copy, used.array)?;
                }
                copies.push((index, used, copy));
            }
        }
        let mut bound = args.to_vec();
        for (index, used, copy) in &copies {
            bound[*index] = Arg(Given::Array(Use { array: copy, ..*used }));
        }
        let given = arguments(&bound);
        raw::launch(queue, &self.name, bound.iter().filter_map(Arg::as_use), |stream| {
            self.kernel.encode(stream, workgroups, &given);
            Ok(())
        })?;
        copies
            .iter()
            .filter(|(_, used, _)| used.writes)
            .try_for_each(|(_, used, copy)| queue.assign(used.array, copy))
    }
}

fn arguments<'a>(args: &[Arg<'a>]) -> Vec<UserArgument<'a>> {
    let argument = |arg: &Arg<'a>| match arg.0 {
        Given::Array(used) => UserArgument::Array { region: raw::region(used.array), written: used.writes },
        Given::Value(bytes) => UserArgument::Value(bytes),
    };
    args.iter().map(argument).collect()
}

impl std::fmt::Debug for WgslKernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "WgslKernel({} on {})", self.name, self.device)
    }
}
