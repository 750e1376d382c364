//! The step that turns a checked call into a launch, or into a node of a trace.

use super::{Application, CallKey, Describe, Held, Operation};
use crate::call::Lowered;
use crate::error::invalid;
use crate::executable::{Executable, recorder};
use crate::layout::{Layout, checked_shape};
use crate::program::Unbound;
use crate::trace::{self, located};
use crate::{Array, DType, Device, Queue, Result};

impl Array {
    /// A packed array with arbitrary contents, which the caller overwrites before anyone can see them.
    pub(crate) fn alloc(device: &Device, dtype: DType, shape: &[usize]) -> Result<Self> {
        let layout = Layout::packed(checked_shape(shape, dtype)?);
        if trace::is_tracing() {
            return trace::alloc(device, dtype, layout);
        }
        Self::pooled(device, dtype, layout).inspect(recorder::note_new)
    }

    /// Queues `operation` on this thread's default queue, with this array as its destination.
    /// In the steady state this allocates nothing.
    ///
    /// # Errors
    /// What [`check`](crate::check) says, in which case nothing is written; or the device could not compile the
    /// kernel or find scratch memory. A failure while the work runs comes out of a later wait or read.
    #[track_caller]
    pub fn assign(&self, operation: impl Operation) -> Result<()> {
        self.device().default_queue()?.assign(self, &operation)
    }
}

impl Queue {
    /// Queues `operation` with `dst` as its destination.
    ///
    /// # Errors
    /// As [`Array::assign`], or `dst` is on another device.
    #[track_caller]
    pub fn assign(&self, dst: &Array, operation: impl Operation) -> Result<()> {
        self.assign_erased(dst, &operation)
    }

    /// Queues `operation` into a new array.
    ///
    /// # Errors
    /// As [`Operation::run`].
    #[track_caller]
    pub fn run(&self, operation: impl Operation) -> Result<Array> {
        self.run_erased(&operation)
    }

    // These two are compiled once, and not for each kind of operation in each crate that runs it.
    #[track_caller]
    fn assign_erased(&self, dst: &Array, operation: &dyn Describe) -> Result<()> {
        let mut call = CallKey::default();
        if operation.identify(&mut call).and_then(|()| call.finish(self, Some(dst))).is_some() {
            return call.assign(self, dst, || Ok(operation));
        }
        located(|| self.submit(operation, &[dst], false))
    }

    #[track_caller]
    fn run_erased(&self, operation: &dyn Describe) -> Result<Array> {
        let mut call = CallKey::default();
        if operation.identify(&mut call).and_then(|()| call.finish(self, None)).is_some() {
            return call.run(self, || Ok(operation));
        }
        located(|| {
            let dst = self.alloc_result(operation)?;
            self.submit(operation, &[&dst], true)?;
            Ok(dst)
        })
    }

    /// Queues an operation that has `N` outputs, into new arrays.
    #[track_caller]
    pub(crate) fn run_all<const N: usize>(&self, operation: &dyn Describe) -> Result<[Array; N]> {
        located(|| {
            let mut outputs = vec![self.alloc_result(operation)?];
            let Application { primitive, inputs } = operation.apply(&outputs[0], &Unbound::default())?;
            for (dtype, shape) in primitive.further_results(&inputs) {
                outputs.push(Array::alloc(self.device(), dtype, &shape)?);
            }
            self.submit(operation, &outputs.iter().collect::<Vec<_>>(), true)?;
            Ok(outputs.try_into().expect("the caller knows its outputs"))
        })
    }

    pub(crate) fn alloc_result(&self, operation: &dyn Describe) -> Result<Array> {
        (operation.result().and_then(|(dtype, shape)| Array::alloc(self.device(), dtype, &shape)))
            .map_err(|error| error.within(operation.name()))
    }

    /// Checks `operation`, and launches it or adds it to this thread's trace.
    pub(crate) fn submit(&self, operation: &dyn Describe, outputs: &[&Array], are_new: bool) -> Result<()> {
        let (name, mut lowered) = (operation.name(), Lowered::default());
        let application = self.check(operation, outputs, are_new, &mut lowered)?;
        if trace::is_tracing() {
            return self.trace(application, &lowered, outputs).map_err(|error| error.within(name));
        }
        Executable::run_once(self, name, &lowered, &application.inputs, outputs)
    }

    /// Checks `operation`, and adds its tasks to `lowered`.
    #[inline]
    pub(crate) fn check<'a>(
        &self,
        operation: &'a dyn Describe,
        outputs: &[&Array],
        are_new: bool,
        lowered: &mut Lowered,
    ) -> Result<Application<'a>> {
        let mut check = || {
            self.device().expect_holds("dst", outputs[0])?;
            let application = operation.apply(outputs[0], &lowered.unbound)?;
            lowered.add(&*application.primitive, &application.inputs, outputs)?;
            if are_new && lowered.reads_dst {
                return Err(invalid!(
                    "it uses the destination's contents, as with `beta`, so it needs `assign`, not `run`"
                ));
            }
            Ok(application)
        };
        check().map_err(|error| error.within(operation.name()))
    }

    fn trace(&self, application: Application<'_>, lowered: &Lowered, outputs: &[&Array]) -> Result<()> {
        self.device().accepts_all(lowered)?;
        if lowered.steps.is_empty() {
            return Ok(());
        }
        let Application { primitive, inputs } = application;
        let further = (primitive.further_results(&inputs).into_iter().skip(outputs.len() - 1))
            .map(|(dtype, shape)| Array::alloc(self.device(), dtype, &shape))
            .collect::<Result<Vec<_>>>()?;
        let primitive = match primitive {
            Held::Borrowed(primitive) => primitive.share(),
            Held::Owned(primitive) => primitive,
        };
        trace::add(
            primitive,
            &inputs,
            &outputs.iter().copied().chain(&further).collect::<Vec<_>>(),
            lowered.reads_dst,
        )
    }
}
