//! WGSL source as a kernel.

use std::sync::Arc;

use wootz_core::raw::{self, Use};
use wootz_core::trace;
use wootz_wgpu::{UserArgument, UserKernel, WgpuBackend};

use super::{Arg, Given, check_arrays, check_overlaps, check_queue, invalid, uses, values};
use crate::{Array, Device, Queue, Result};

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
    #[track_caller]
    pub fn launch(&self, queue: &Queue, workgroups: [usize; 3], args: &[Arg<'_>]) -> Result<()> {
        check_queue(queue, &self.name, &self.device)?;
        check_arrays(queue, &self.name, args)?;
        check_overlaps(&self.name, args)?;
        if workgroups.contains(&0) {
            return Ok(());
        }
        // In a graph an array may lie anywhere, even beside the other arguments, so each is copied. Fusion hides that.
        let mut copies = self.stand_ins(args, |_| trace::is_tracing())?;
        let given = arguments(&replaced(args, &copies))?;
        if let Some(reason) = self.kernel.misfit(workgroups, &given) {
            return Err(invalid(&self.name, reason));
        }
        if copies.is_empty() {
            copies = self.stand_ins(args, |index| self.kernel.needs_copy(&given, index))?;
        }
        for StandIn { used, copy, .. } in copies.iter().filter(|stand_in| stand_in.used.reads) {
            queue.assign(copy, used.array)?;
        }
        let (kernel, values, uses) = (Arc::clone(&self.kernel), values(args), uses(&replaced(args, &copies)));
        let are_written: Vec<_> = uses.iter().map(|used| used.writes).collect();
        raw::launch(queue, &self.name, &uses, move |stream, regions| {
            let mut arrays = regions
                .iter()
                .zip(&are_written)
                .map(|(&region, &written)| UserArgument::Array { region, written });
            let arguments = values
                .iter()
                .filter_map(|value| value.as_deref().map(UserArgument::Value).or_else(|| arrays.next()));
            kernel.encode(stream, workgroups, &arguments.collect::<Vec<_>>());
            Ok(())
        })?;
        for StandIn { used, copy, .. } in copies.iter().filter(|stand_in| stand_in.used.writes) {
            queue.assign(used.array, copy)?;
        }
        Ok(())
    }

    fn stand_ins<'a>(&self, args: &[Arg<'a>], is_needed: impl Fn(usize) -> bool) -> Result<Vec<StandIn<'a>>> {
        let arrays = args.iter().enumerate().filter_map(|(index, arg)| Some((index, arg.as_use()?)));
        let stand_in = |(index, used): (usize, Use<'a>)| {
            Ok(StandIn {
                index,
                used,
                copy: raw::alloc_apart(&self.device, used.array.dtype(), used.array.shape())?,
            })
        };
        arrays.filter(|&(index, _)| is_needed(index)).map(stand_in).collect()
    }
}

/// An array that is bound in the place of argument `index`.
struct StandIn<'a> {
    index: usize,
    used: Use<'a>,
    copy: Array,
}

fn replaced<'a>(args: &[Arg<'a>], stand_ins: &'a [StandIn<'_>]) -> Vec<Arg<'a>> {
    let mut args = args.to_vec();
    for StandIn { index, used, copy } in stand_ins {
        args[*index] = Arg(Given::Array(Use { array: copy, reads: used.reads, writes: used.writes }));
    }
    args
}

fn arguments<'a>(args: &[Arg<'a>]) -> Result<Vec<UserArgument<'a>>> {
    let argument = |arg: &Arg<'a>| match arg.0 {
        Given::Array(used) => {
            Ok(UserArgument::Array { region: raw::region(used.array)?, written: used.writes })
        }
        Given::Value(bytes) => Ok(UserArgument::Value(bytes)),
    };
    args.iter().map(argument).collect()
}

impl std::fmt::Debug for WgslKernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "WgslKernel({} on {})", self.name, self.device)
    }
}
