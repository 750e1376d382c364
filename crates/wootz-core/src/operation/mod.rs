//! What can be done with any operation: running it, and asking about it.

mod cached;
mod submit;

use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;

pub use self::cached::{CallKey, run_cached};
use crate::call::{Call, Lowered};
use crate::error::invalid;
use crate::layout::Dims;
use crate::primitive::Primitive;
use crate::program::Unbound;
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
    #[track_caller]
    fn run(&self) -> Result<Array> {
        home(&self)?.default_queue()?.run(self)
    }

    /// The element type and shape of the array that [`run`](Self::run) gives.
    ///
    /// # Errors
    /// The inputs and options do not fit together.
    fn output(&self) -> Result<(DType, Vec<usize>)> {
        let (dtype, shape) = self.result().map_err(|error| error.within(self.name()))?;
        let dst = Array::placeholder(home(&self)?, dtype, &shape)?;
        lower(&self, &dst).map_err(|error| error.within(self.name()))?;
        Ok((dtype, shape.to_vec()))
    }
}

fn home(operation: &dyn Describe) -> Result<&Device> {
    let homeless = || invalid!("{}: it has no input to take a device from; use `assign`", operation.name());
    operation.home().ok_or_else(homeless)
}

fn lower(operation: &dyn Describe, dst: &Array) -> Result<Lowered> {
    let (application, mut lowered) = (operation.apply(dst, &Unbound::default())?, Lowered::default());
    lowered.add(&*application.primitive, &application.inputs, &[dst])?;
    Ok(lowered)
}

impl Call<'_> {
    /// Adds the steps of another operation, which writes to `dst`.
    pub(crate) fn lower_into(&mut self, operation: &dyn Describe, dst: &Array) -> Result<()> {
        let application = operation.apply(dst, &self.lowered.unbound)?;
        self.lowered.add(&*application.primitive, &application.inputs, &[dst])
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

    /// What it is when it writes to `dst`, with `unbound` left to each launch.
    #[doc(hidden)]
    fn apply(&self, dst: &Array, unbound: &Unbound) -> Result<Application<'_>>;

    /// Adds all that it depends on to `call`, if it can.
    #[doc(hidden)]
    fn identify<'a>(&'a self, _call: &mut CallKey<'a>) -> Option<()> {
        None
    }
}

/// The arrays that an operation reads.
pub type Inputs<'a> = SmallVec<[&'a Array; 5]>;

/// A primitive with its inputs.
pub struct Application<'a> {
    pub primitive: Held<'a>,
    pub inputs: Inputs<'a>,
}

/// A primitive that is borrowed from an operation's options, or was made for one call.
pub enum Held<'a> {
    Borrowed(&'a dyn Primitive),
    Owned(Arc<dyn Primitive>),
}

impl Deref for Held<'_> {
    type Target = dyn Primitive;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Borrowed(primitive) => *primitive,
            Self::Owned(primitive) => &**primitive,
        }
    }
}

/// Declares the public type of an operation: its inputs, and options that are a [`Primitive`] with a method `result`.
/// Those after `with` are numbers that it reads through [`Unbound`].
macro_rules! operation {
    ($(#[$doc:meta])* $name:ident($options:ty) $(with $($number:ident),+)?) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use = "an operation does nothing until it is run or assigned"]
        pub struct $name<'a> {
            options: $options,
            inputs: $crate::operation::Inputs<'a>,
        }

        impl<'a> $name<'a> {
            fn new(options: $options, inputs: &[&'a $crate::Array]) -> Self {
                Self { options, inputs: smallvec::SmallVec::from_slice(inputs) }
            }
        }

        impl $crate::operation::Describe for $name<'_> {
            fn name(&self) -> &'static str {
                $crate::primitive::Primitive::name(&self.options)
            }

            fn home(&self) -> Option<&$crate::Device> {
                Some(self.inputs[0].device())
            }

            fn result(&self) -> $crate::Result<($crate::DType, $crate::layout::Dims)> {
                self.options.result(&self.inputs)
            }

            fn identify<'a>(&'a self, call: &mut $crate::operation::CallKey<'a>) -> Option<()> {
                let options = &self.options;
                $(
                    let mut options = *options;
                    $(options.$number = 0.into();)+
                )?
                call.add((std::any::TypeId::of::<$options>(), options), &self.inputs);
                $($(call.add_number(&self.options.$number);)+)?
                Some(())
            }

            fn apply(&self, _: &$crate::Array, _: &$crate::program::Unbound) -> $crate::Result<$crate::operation::Application<'_>> {
                let primitive = $crate::operation::Held::Borrowed(&self.options);
                Ok($crate::operation::Application { primitive, inputs: smallvec::SmallVec::from_slice(&self.inputs) })
            }
        }
    };
}

pub(crate) use operation;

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

    fn apply(&self, dst: &Array, unbound: &Unbound) -> Result<Application<'_>> {
        T::apply(self, dst, unbound)
    }

    fn identify<'a>(&'a self, call: &mut CallKey<'a>) -> Option<()> {
        T::identify(self, call)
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
    (lower(&operation, dst).and_then(|lowered| dst.device().accepts_all(&lowered)))
        .map_err(|error| error.within(operation.name()))
}
