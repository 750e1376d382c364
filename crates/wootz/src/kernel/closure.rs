//! Rust closures as kernels on the CPU.

use wootz_core::raw::{self, Use};
use wootz_cpu::closure::{Bytes, with_slices};

use super::{Arg, check_arrays, check_overlaps, invalid};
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
/// The queue or an array is not the CPU's, an array is strided, a written array overlaps another argument,
/// or an argument is a [value](Arg::value).
pub fn launch_closure(
    queue: &Queue,
    name: &str,
    args: &[Arg<'_>],
    kernel: impl FnOnce(&mut HostArgs<'_>) + Send + 'static,
) -> Result<()> {
    if queue.device().kind() != DeviceKind::Cpu {
        return Err(invalid(
            name,
            format_args!("a closure runs on the CPU, but the queue is on {}", queue.device()),
        ));
    }
    check_arrays(queue, name, args)?;
    let uses: Option<Vec<Use<'_>>> = args.iter().map(Arg::as_use).collect();
    let uses = uses.ok_or_else(|| invalid(name, "a closure takes only arrays; let it capture its values"))?;
    check_overlaps(name, args)?;
    let regions: Vec<_> = uses.iter().map(|used| (raw::region(used.array), used.writes)).collect();
    let dtypes: Vec<_> = uses.iter().map(|used| used.array.dtype()).collect();
    // It may wait for an earlier result, which must then share no batch with it or with what follows it.
    raw::flush_all(queue.device());
    raw::launch(queue, &name.into(), uses, |stream| {
        with_slices(stream, &regions, move |slices| {
            kernel(&mut HostArgs(dtypes.into_iter().zip(slices.into_iter().map(Some)).collect()));
        });
        Ok(())
    })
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
