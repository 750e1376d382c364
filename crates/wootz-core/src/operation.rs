//! What can be done with any operation: running it, and asking about it.

use crate::call::Call;
use crate::error::invalid;
use crate::layout::Dims;
use crate::{Array, DType, Device, Result};

/// A description of work, with its inputs and options but no destination. See [`op`](crate::op).
///
/// Making one does nothing. Give it to [`Array::assign`] or [`Queue::assign`](crate::Queue::assign) to write
/// into an existing array, or call [`run`](Self::run) for a new one. An [`Array`] is itself an operation: a copy.
pub trait Operation: Describe {
    /// Queues it on this thread's default queue, into a new array.
    ///
    /// # Errors
    /// As [`Array::assign`], or memory ran out.
    fn run(&self) -> Result<Array> {
        let homeless = || invalid!("{}: it has no input to take a device from; use `assign`", self.name());
        self.home().ok_or_else(homeless)?.with_default_queue(|queue| queue.run(self))
    }

    /// The element type and shape of the array that [`run`](Self::run) gives.
    ///
    /// # Errors
    /// The inputs and options do not fit together.
    fn output(&self) -> Result<(DType, Vec<usize>)> {
        let (dtype, shape) = self.result().map_err(|error| error.within(self.name()))?;
        Ok((dtype, shape.to_vec()))
    }
}

/// The half of [`Operation`] that other crates can neither name nor implement.
pub trait Describe {
    /// What errors and failures call it.
    #[doc(hidden)]
    fn name(&self) -> &'static str;

    /// The device of its first input.
    #[doc(hidden)]
    fn home(&self) -> Option<&Device>;

    /// The destination to allocate when none is given.
    #[doc(hidden)]
    fn result(&self) -> Result<(DType, Dims)>;

    /// Checks everything against the call's destination, and adds the steps.
    #[doc(hidden)]
    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()>;
}

impl<T: Describe + ?Sized> Operation for T {}

impl<T: Describe + ?Sized> Describe for &T {
    fn name(&self) -> &'static str {
        T::name(self)
    }

    fn home(&self) -> Option<&Device> {
        T::home(self)
    }

    fn result(&self) -> Result<(DType, Dims)> {
        T::result(self)
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        T::lower(self, call)
    }
}

/// Whether `dst.assign(operation)` would be accepted. It compiles, allocates and runs nothing.
///
/// ```
/// # use wootz::{Array, Combine, DType, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let a = Array::zeros(&device, DType::F32, &[4, 8])?;
/// let sums = Array::zeros(&device, DType::F32, &[4, 1])?;
/// assert!(wootz::supports(&sums, op::reduce(Combine::Sum, &a)));
/// assert!(!wootz::supports(&a, op::sort(&a).axis(1))); // a sort cannot run in place
/// # Ok(()) }
/// ```
pub fn supports(dst: &Array, operation: impl Operation) -> bool {
    check(dst, operation).is_ok()
}

/// As [`supports`], with the reason.
///
/// # Errors
/// The very error with which `dst.assign(operation)` would be refused.
pub fn check(dst: &Array, operation: impl Operation) -> Result<()> {
    let mut call = Call::new(dst, false);
    (call.lower(&operation))
        .and_then(|()| call.steps.iter().try_for_each(|step| dst.device().accepts(&step.task)))
        .map_err(|error| error.within(operation.name()))
}
