//! Rust closures as kernels on the CPU.

use std::sync::{Arc, Mutex, PoisonError};

use wootz_core::raw;
use wootz_cpu::closure::{Bytes, with_slices};

use super::{Arg, check_arrays, check_overlaps, invalid, uses};
use crate::{DType, DeviceKind, Element, Queue, Result};

/// Queues `kernel` on a CPU queue. It runs later, on the queue's thread, with the arrays in `args`.
///
/// A panic in it fails the batch, and the error carries `name` and the panic's message. It may read the
/// results of earlier work that it has captured, but only `args` order it. A wait in it for its own launch, or for
/// work that is ordered after that, is an error.
///
/// ```
/// use wootz::kernel::{Arg, launch_closure};
/// use wootz::{Array, DType};
///
/// # fn main() -> wootz::Result<()> {
/// let cpu = wootz::cpu();
/// let x = Array::from_slice(&cpu, &[3], &[1u32, 3, 7])?;
/// let y = Array::zeros(&cpu, DType::U8, &[3])?;
/// launch_closure(&cpu.default_queue()?, "count_ones", &[Arg::read(&x), Arg::write(&y)], |args| {
///     for (x, y) in args.read::<u32>(0).iter().zip(args.write::<u8>(1)) {
///         *y = x.count_ones() as u8;
///     }
/// })?;
/// assert_eq!(y.to_vec::<u8>()?, [1, 2, 3]);
/// # Ok(()) }
/// ```
///
/// # Errors
/// As [`HostKernel::launch`], or this thread is recording or tracing.
pub fn launch_closure(
    queue: &Queue,
    name: &str,
    args: &[Arg<'_>],
    kernel: impl FnOnce(&mut HostArgs<'_>) + Send + 'static,
) -> Result<()> {
    if raw::is_capturing() {
        return Err(invalid(name, "this closure can run only once; record or trace a `HostKernel`"));
    }
    let kernel = Mutex::new(Some(kernel));
    let once = move |args: &mut HostArgs<'_>| {
        let kernel = kernel.lock().unwrap_or_else(PoisonError::into_inner).take();
        kernel.expect("it is launched once")(args);
    };
    HostKernel::new(name, once).launch(queue, args)
}

/// A closure that can be launched again and again, and so can be recorded and traced. Clones share it.
///
/// ```
/// use wootz::kernel::{Arg, HostKernel};
/// use wootz::{Array, DType, Operation};
///
/// # fn main() -> wootz::Result<()> {
/// let cube_root = HostKernel::new("cube_root", |args| {
///     args.read::<f32>(0).iter().zip(args.write::<f32>(1)).for_each(|(x, y)| *y = x.cbrt());
/// });
/// let forward = |x: &Array| {
///     let y = Array::zeros(x.device(), DType::F32, x.shape())?;
///     cube_root.launch(&x.device().default_queue()?, &[Arg::read(x), Arg::write(&y)]).map(|()| y)
/// };
/// let x = Array::from_slice(&wootz::cpu(), &[1], &[8f32])?;
/// let slope = wootz::grad(&x, |x| wootz::custom_vjp(x, forward, |x, y, dy| (dy * y / (x * 3)).run()))?;
/// assert_eq!(slope.item::<f32>()?, 1.0 / 12.0);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct HostKernel {
    name: Arc<str>,
    kernel: Arc<dyn Fn(&mut HostArgs<'_>) + Send + Sync>,
}

impl HostKernel {
    /// One that errors call `name`.
    pub fn new(name: &str, kernel: impl Fn(&mut HostArgs<'_>) + Send + Sync + 'static) -> Self {
        Self { name: name.into(), kernel: Arc::new(kernel) }
    }

    /// Queues it, as [`launch_closure`] does.
    ///
    /// # Errors
    /// The queue or an array is not the CPU's, an array is strided, a written array overlaps another argument,
    /// or an argument is a [value](Arg::value).
    #[track_caller]
    pub fn launch(&self, queue: &Queue, args: &[Arg<'_>]) -> Result<()> {
        let (Self { name, kernel }, device, uses) = (self.clone(), queue.device(), uses(args));
        if device.kind() != DeviceKind::Cpu {
            return Err(invalid(
                &name,
                format_args!("a closure runs on the CPU, but the queue is on {device}"),
            ));
        }
        check_arrays(queue, &name, args)?;
        if uses.len() != args.len() {
            return Err(invalid(&name, "a closure takes only arrays; let it capture its values"));
        }
        check_overlaps(&name, args)?;
        let (dtypes, are_written): (Arc<[_]>, Vec<_>) = (
            uses.iter().map(|used| used.array.dtype()).collect(),
            uses.iter().map(|used| used.writes).collect(),
        );
        // It may wait for an earlier result, which must then share no batch with it or with what follows it.
        raw::flush_all(device);
        raw::launch(queue, &name, &uses, move |stream, regions| {
            let regions: Vec<_> = regions.iter().copied().zip(are_written.iter().copied()).collect();
            let (kernel, dtypes) = (Arc::clone(&kernel), Arc::clone(&dtypes));
            with_slices(stream, &regions, move |slices| {
                kernel(&mut HostArgs(dtypes.iter().copied().zip(slices.into_iter().map(Some)).collect()));
            });
            Ok(())
        })
    }
}

impl std::fmt::Debug for HostKernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "HostKernel({})", self.name)
    }
}

/// The arrays of a running closure, by their positions among the launch's arguments.
pub struct HostArgs<'a>(Vec<(DType, Option<Bytes<'a>>)>);

impl<'a> HostArgs<'a> {
    /// The elements of an [`Arg::read`], in row-major order.
    ///
    /// # Panics
    /// If the argument is of another sort or does not hold `T`. That fails the launch.
    pub fn read<T: Element>(&self, index: usize) -> &'a [T] {
        self.expect::<T>(index);
        match self.0[index].1 {
            Some(Bytes::Shared(bytes)) => bytemuck::cast_slice(bytes),
            _ => panic!("argument {index} is written, so take it with `write`"),
        }
    }

    /// The elements of an [`Arg::write`] or [`Arg::read_write`], in row-major order. Each can be taken once.
    ///
    /// # Panics
    /// If the argument is of another sort, does not hold `T`, or has been taken. That fails the launch.
    pub fn write<T: Element>(&mut self, index: usize) -> &'a mut [T] {
        self.expect::<T>(index);
        match self.0[index].1.take_if(|bytes| matches!(bytes, Bytes::Exclusive(_))) {
            Some(Bytes::Exclusive(bytes)) => bytemuck::cast_slice_mut(bytes),
            _ => panic!("argument {index} is read-only, or has been taken already"),
        }
    }

    fn expect<T: Element>(&self, index: usize) {
        assert!(index < self.0.len(), "there is no argument {index}: the launch has {}", self.0.len());
        assert!(self.0[index].0 == T::DTYPE, "argument {index} holds {}, not {}", self.0[index].0, T::DTYPE);
    }
}

impl std::fmt::Debug for HostArgs<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(dtype, _)| dtype)).finish()
    }
}
