//! CUDA C++ source as a kernel.

use std::sync::Arc;

use wootz_core::raw;
use wootz_cuda::{Cuda, UserArgument, UserKernel};

use super::{Arg, Given, check_arrays, check_queue, invalid, uses, values};
use crate::{Device, Queue, Result};

/// The shape of a CUDA launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    blocks: [usize; 3],
    threads: [usize; 3],
    shared_bytes: usize,
}

impl Grid {
    /// `blocks` blocks of `threads` threads, each as (x, y, z).
    pub const fn new(blocks: [usize; 3], threads: [usize; 3]) -> Self {
        Self { blocks, threads, shared_bytes: 0 }
    }

    /// Enough blocks of 256 threads, along x, for one thread for each of `count` elements.
    pub const fn covering(count: usize) -> Self {
        Self::new([count.div_ceil(256), 1, 1], [256, 1, 1])
    }

    /// Bytes of dynamic shared memory for each block, up to the card's limit.
    #[must_use]
    pub const fn shared_bytes(self, shared_bytes: usize) -> Self {
        Self { shared_bytes, ..self }
    }
}

/// A kernel that was compiled from CUDA C++ for one device. Clones share it.
///
/// ```no_run
/// use wootz::Array;
/// use wootz::kernel::{Arg, CudaKernel, Grid};
///
/// const SOURCE: &str = r#"
///     extern "C" __global__ void scale(float* x, float by, unsigned count) {
///         unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
///         if (i < count) x[i] *= by;
///     }"#;
///
/// # fn main() -> wootz::Result<()> {
/// let gpu = wootz::device("cuda")?;
/// let x = Array::from_slice(&gpu, &[2], &[1f32, 2.0])?;
/// let scale = CudaKernel::compile(&gpu, SOURCE, "scale")?;
/// let args = [Arg::read_write(&x), Arg::value(&10f32), Arg::value(&2u32)];
/// // SAFETY: the arguments match the parameters, and the kernel touches only `count` elements of `x`.
/// unsafe { scale.launch(&gpu.default_queue()?, Grid::covering(2), &args) }?;
/// assert_eq!(x.to_vec::<f32>()?, [10.0, 20.0]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct CudaKernel {
    pub(crate) name: Arc<str>,
    device: Device,
    kernel: Arc<UserKernel>,
}

impl CudaKernel {
    /// Compiles the `extern "C" __global__` function `entry` of `source` with NVRTC, as C++17 and with no
    /// headers. The result is cached, on disk too.
    ///
    /// # Errors
    /// `device` is not a CUDA device; or [`Compile`](crate::ErrorKind::Compile), with the compiler's log.
    pub fn compile(device: &Device, source: &str, entry: &str) -> Result<Self> {
        let cuda = raw::backend::<Cuda>(device)?;
        let cuda = cuda.ok_or_else(|| invalid(entry, format_args!("CUDA source cannot run on {device}")))?;
        let kernel = Arc::new(cuda.compile(source, entry).map_err(raw::error)?);
        Ok(Self { name: entry.into(), device: device.clone(), kernel })
    }

    /// Queues the kernel, with one argument for each parameter: an array for a pointer, and a value for anything
    /// else. A grid with no blocks does nothing.
    ///
    /// # Safety
    /// The arguments must match the kernel's parameters, and the kernel must stay inside their arrays and write
    /// only those that say so. A fault on the device loses it for the rest of the process.
    ///
    /// # Errors
    /// The queue or an array is on another device, an array is strided, or the grid is beyond the card or the
    /// kernel. With a driver for CUDA 12.4 or later, the number or sizes of the arguments are wrong.
    #[track_caller]
    pub unsafe fn launch(&self, queue: &Queue, grid: Grid, args: &[Arg<'_>]) -> Result<()> {
        check_queue(queue, &self.name, &self.device)?;
        check_arrays(queue, &self.name, args)?;
        if grid.blocks.contains(&0) {
            return Ok(());
        }
        let shape = [grid.blocks, grid.threads];
        let sizes = args
            .iter()
            .map(|arg| if let Given::Value(bytes) = arg.0 { bytes.len() } else { size_of::<u64>() });
        if let Some(reason) = self.kernel.misfit(shape, grid.shared_bytes, sizes) {
            return Err(invalid(&self.name, reason));
        }
        let (kernel, values) = (Arc::clone(&self.kernel), values(args));
        raw::launch(queue, &self.name, &uses(args), move |stream, regions| {
            let mut regions = regions.iter().copied().map(UserArgument::Pointer);
            let arguments = values
                .iter()
                .filter_map(|value| value.as_deref().map(UserArgument::Bytes).or_else(|| regions.next()));
            // SAFETY: the launch passed `misfit` and binds each array as declared; the caller promises the rest.
            unsafe { kernel.encode(stream, shape, grid.shared_bytes, &arguments.collect::<Vec<_>>()) }
        })
    }
}

impl std::fmt::Debug for CudaKernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "CudaKernel({} on {})", self.name, self.device)
    }
}
