//! Binding a kernel's arguments, and checking them alike for every device.

use std::fmt;
use std::sync::Arc;

use wootz_air::{Argument, ArgumentKind, DEFAULT_STEP_LIMIT, Dispatch, Program};
use wootz_core::raw;

use super::{Kernel, Slot, air_error, invalid, within};
use crate::{Array, Device, DeviceKind, Error, ErrorKind, Queue, Result};

/// One launch of a [`Kernel`], which can be run any number of times.
///
/// An argument that the kernel does not use, or that its function constants switch off, may stay unbound.
/// Binding a slot again replaces what it had. Arrays may overlap, and their element types are not looked at.
#[derive(Clone)]
#[must_use = "a launch does nothing until it is run"]
pub struct Launch<'a> {
    kernel: &'a Kernel,
    grid: [usize; 3],
    group: [usize; 3],
    bindings: Vec<(Slot<'a>, Bound<'a>)>,
    step_limit: u64,
}

#[derive(Clone, Debug)]
pub(super) enum Bound<'a> {
    Array { array: &'a Array, writable: bool },
    Value(Arc<[u8]>),
    Threadgroup(usize),
}

/// A launch that has passed its checks.
pub(super) struct Checked<'a> {
    pub kernel: &'a Kernel,
    pub program: Arc<Program>,
    pub dispatch: Dispatch,
    /// For each of the kernel's arguments, what is bound to it, if the program uses it.
    pub bound: Vec<Option<Bound<'a>>>,
}

impl<'a> Launch<'a> {
    pub(super) fn new(kernel: &'a Kernel, grid: [usize; 3], group: [usize; 3]) -> Self {
        Self { kernel, grid, group, bindings: Vec::new(), step_limit: DEFAULT_STEP_LIMIT }
    }

    fn bind(mut self, slot: Slot<'a>, bound: Bound<'a>) -> Self {
        self.bindings.push((slot, bound));
        self
    }

    /// Binds a [packed](Array::is_packed) array. The kernel may write it unless the argument is `constant` or `const`.
    pub fn buffer(self, slot: impl Into<Slot<'a>>, array: &'a Array) -> Self {
        self.bind(slot.into(), Bound::Array { array, writable: true })
    }

    /// Binds an array that the kernel must not write, whatever it declares. Other readers then need not wait for it.
    pub fn read_only(self, slot: impl Into<Slot<'a>>, array: &'a Array) -> Self {
        self.bind(slot.into(), Bound::Array { array, writable: false })
    }

    /// Binds a read-only copy of a value, like Metal's `setBytes`: a number, an array of them, or a `#[repr(C)]`
    /// struct that derives `bytemuck::NoUninit`.
    pub fn value<T: bytemuck::NoUninit>(self, slot: impl Into<Slot<'a>>, value: &T) -> Self {
        self.values(slot, std::slice::from_ref(value))
    }

    /// As [`value`](Self::value), for a slice.
    pub fn values<T: bytemuck::NoUninit>(self, slot: impl Into<Slot<'a>>, values: &[T]) -> Self {
        self.bind(slot.into(), Bound::Value(bytemuck::cast_slice(values).into()))
    }

    /// Gives a `threadgroup` argument its length. A threadgroup has 48 KiB in all.
    pub fn threadgroup_memory(self, slot: impl Into<Slot<'a>>, bytes: usize) -> Self {
        self.bind(slot.into(), Bound::Threadgroup(bytes))
    }

    /// On the CPU, fails the launch once the simdgroups of any one threadgroup have run this many instructions
    /// between them. The default, 200 million, stops an endless loop within seconds.
    pub fn step_limit(self, step_limit: u64) -> Self {
        Self { step_limit, ..self }
    }

    /// Whether [`check`](Self::check) passes.
    pub fn supports(&self, device: &Device) -> bool {
        self.check(device).is_ok()
    }

    /// Says why `device` would refuse this launch, if it would. It runs no kernel and does not call NVRTC.
    ///
    /// # Errors
    /// - [`Unsupported`](ErrorKind::Unsupported), naming the device or the feature of the kernel.
    /// - [`InvalidArgument`](ErrorKind::InvalidArgument): a required constant or a binding is missing, a slot does not
    ///   exist, a size is out of range, or an array is too short, misaligned, strided or on another device.
    /// - [`BadFile`](ErrorKind::BadFile): the kernel's code is malformed.
    pub fn check(&self, device: &Device) -> Result<()> {
        self.checked(device).map(drop)
    }

    /// Queues the launch on the CPU.
    ///
    /// An access that is out of bounds or misaligned, a write to a read-only binding, threads waiting at different
    /// barriers or the [step limit](Self::step_limit) fails the launch's batch. The next wait then gives a
    /// [`LaunchFailed`](ErrorKind::LaunchFailed) that names the kernel, the thread, the argument and the offset.
    ///
    /// # Errors
    /// Those of [`check`](Self::check), or the queue is on CUDA, which needs [`run_unchecked`](Self::run_unchecked).
    pub fn run(&self, queue: &Queue) -> Result<()> {
        let checked = self.checked(queue.device())?;
        if queue.device().kind() != DeviceKind::Cpu {
            let reason = format_args!(
                "{} cannot check a kernel's accesses, so it needs `run_unchecked`",
                queue.device()
            );
            return Err(invalid(&self.kernel.name, reason));
        }
        super::cpu::launch(queue, checked, self.step_limit)
    }

    /// Queues the launch on CUDA, or on the CPU just as [`run`](Self::run) does. The first launch with each size of
    /// threadgroup compiles the kernel, and the result is cached, on disk too.
    ///
    /// # Safety
    /// On CUDA nothing checks the kernel, so it must do none of the things that fail a launch on the CPU.
    /// Run it there first. A fault on the device loses it for the rest of the process.
    ///
    /// # Errors
    /// Those of [`check`](Self::check), or the card has no room for the kernel's variables.
    pub unsafe fn run_unchecked(&self, queue: &Queue) -> Result<()> {
        #[cfg(feature = "cuda")]
        if queue.device().kind() == DeviceKind::Cuda {
            // SAFETY: the caller's promise.
            return unsafe { super::cuda::launch(queue, &self.checked(queue.device())?) };
        }
        self.run(queue)
    }

    fn checked(&self, device: &Device) -> Result<Checked<'a>> {
        let Self { kernel, grid, group, .. } = *self;
        let name = &*kernel.name;
        if !matches!(device.kind(), DeviceKind::Cpu | DeviceKind::Cuda) {
            let message = format!("{name}: {device} does not run Metal kernels; use the CPU or CUDA");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let program = kernel.program()?;
        let bound = self.resolve(&program)?;
        for (argument, bound) in kernel.source.arguments.iter().zip(&bound) {
            bound
                .as_ref()
                .map_or(Ok(()), |bound| bound.check(argument, device))
                .map_err(|error| within(name, &error))?;
        }
        if let Some(size) = grid.into_iter().chain(group).find(|&size| u32::try_from(size).is_err()) {
            return Err(invalid(name, format_args!("an axis of {size} threads does not fit in 32 bits")));
        }
        let length =
            |bound: &Option<Bound<'_>>| if let Some(Bound::Threadgroup(bytes)) = *bound { bytes } else { 0 };
        let [grid, group] = [grid, group].map(|sizes| sizes.map(|size| size as u32));
        let dispatch = Dispatch { grid, group, threadgroup_bytes: bound.iter().map(length).collect() };
        dispatch.check(&program).map_err(|error| air_error(name, &error))?;
        if device.kind() == DeviceKind::Cuda {
            wootz_air::cuda::Shape::new(&program, &dispatch).map_err(|error| air_error(name, &error))?;
        }
        Ok(Checked { kernel, program, dispatch, bound })
    }

    /// Finds what is bound to each argument that the program uses.
    fn resolve(&self, program: &Program) -> Result<Vec<Option<Bound<'a>>>> {
        let (name, arguments) = (&*self.kernel.name, &self.kernel.source.arguments);
        let key_of = |argument: &Argument| (argument.kind == ArgumentKind::Threadgroup, argument.index);
        let mut keys = Vec::with_capacity(self.bindings.len());
        for (slot, bound) in &self.bindings {
            let is_threadgroup = matches!(bound, Bound::Threadgroup(_));
            let table = arguments.iter().filter(|argument| key_of(argument).0 == is_threadgroup);
            let sort = if is_threadgroup { "threadgroup memory" } else { "buffer" };
            let index = slot.find(sort, table.map(|argument| (argument.index, &*argument.name)));
            keys.push((is_threadgroup, index.map_err(|why| invalid(name, why))?));
        }

        let (mut bound, mut missing) = (vec![None; arguments.len()], Vec::new());
        for position in program.used_arguments() {
            let argument = &arguments[position];
            bound[position] = keys
                .iter()
                .rposition(|&key| key == key_of(argument))
                .map(|last| self.bindings[last].1.clone());
            match &mut bound[position] {
                Some(Bound::Array { writable, .. }) => *writable &= argument.kind == ArgumentKind::Output,
                Some(_) => {}
                None => missing.push(argument.to_string()),
            }
        }
        match missing[..] {
            [] => Ok(bound),
            _ => Err(invalid(name, format_args!("nothing is bound to {}", missing.join(", ")))),
        }
    }
}

impl Bound<'_> {
    fn check(&self, argument: &Argument, device: &Device) -> Result<()> {
        let refuse = |reason: fmt::Arguments<'_>| {
            Err(Error::new(ErrorKind::InvalidArgument, format!("{argument} {reason}")))
        };
        let (offset, bytes) = match self {
            Self::Array { array, .. } => {
                raw::check_use(device, &argument.name, array)?;
                (raw::region(array).offset, raw::region(array).bytes)
            }
            Self::Value(bytes) => (0, bytes.len()),
            &Self::Threadgroup(bytes) => (0, bytes),
        };
        if bytes < argument.min_bytes {
            return refuse(format_args!("needs {} bytes, but is given {bytes}", argument.min_bytes));
        }
        if !offset.is_multiple_of(argument.align) {
            return refuse(format_args!(
                "must start at a multiple of {} bytes, not at {offset}",
                argument.align
            ));
        }
        Ok(())
    }
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Launch({}, grid {:?}, group {:?}, {:?})",
            self.kernel.name, self.grid, self.group, self.bindings
        )
    }
}
