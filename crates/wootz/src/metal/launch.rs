//! Binding a kernel's arguments, and checking them alike for every device.

use std::fmt;

use wootz_air::{Argument, ArgumentKind, Checks, Dispatch, Program};

use super::binding::{Bindings, Bound, Checked};
use super::element::dtype_of;
use super::error::{air_error, invalid, within};
use super::kernel::Kernel;
use super::slot::Slot;
use crate::{Array, Device, DeviceKind, Error, ErrorKind, Queue, Result};

/// One launch of a [`Kernel`], which can be run any number of times.
///
/// An argument that the kernel does not use, or that its function constants switch off, may stay unbound.
/// Binding a slot again replaces what it had. Arrays may overlap.
///
/// An array or a number must have the type that its argument declares: that of the scalars, for a vector or a struct
/// of one type. Bytes (`u8`) bind to anything, and anything binds to `void` or to a struct of several types.
///
/// An argument buffer is bound member by member, with [slots](Slot) such as `"args.weights[3]"`: an array or a value
/// for a pointer, and a value for anything else. Members that are not bound are zero, or null.
#[derive(Clone)]
#[must_use = "a launch does nothing until it is run"]
pub struct Launch<'a> {
    kernel: &'a Kernel,
    grid: [usize; 3],
    group: [usize; 3],
    bindings: Vec<(Slot<'a>, Bound<'a>)>,
    checks: Checks,
}

impl Kernel {
    /// Starts describing a launch. Both sizes are in threads, as (x, y, z). As with Metal's `dispatchThreads`,
    /// the threadgroups at the far edges of the grid are cut to fit it.
    pub fn launch<'a>(&'a self, grid: [usize; 3], group: [usize; 3]) -> Launch<'a> {
        Launch { kernel: self, grid, group, bindings: Vec::new(), checks: Checks::default() }
    }
}

impl<'a> Launch<'a> {
    fn bind(mut self, slot: Slot<'a>, bound: Bound<'a>) -> Self {
        self.bindings.push((slot, bound));
        self
    }

    /// Binds a [packed](Array::is_packed) array. The kernel may write it unless the argument is `constant` or `const`.
    pub fn buffer(self, slot: impl Into<Slot<'a>>, array: &'a Array) -> Self {
        self.bind(slot.into(), Bound::Array { array, writable: true, typed: true })
    }

    /// As [`buffer`](Self::buffer), for an array that the kernel is meant to see as another type, as when it moves
    /// floats as `int` or finds them by offsets from a `char*`.
    pub fn bytes(self, slot: impl Into<Slot<'a>>, array: &'a Array) -> Self {
        self.bind(slot.into(), Bound::Array { array, writable: true, typed: false })
    }

    /// Binds an array that the kernel must not write, whatever it declares. Other readers then need not wait for it.
    pub fn read_only(self, slot: impl Into<Slot<'a>>, array: &'a Array) -> Self {
        self.bind(slot.into(), Bound::Array { array, writable: false, typed: true })
    }

    /// Binds a read-only copy of a value, like Metal's `setBytes`: a number, an array of them, or a `#[repr(C)]`
    /// struct that derives `bytemuck::NoUninit`. Three numbers fill a vector of three, such as `uint3`.
    pub fn value<T: bytemuck::NoUninit>(self, slot: impl Into<Slot<'a>>, value: &T) -> Self {
        self.values(slot, std::slice::from_ref(value))
    }

    /// As [`value`](Self::value), for a slice.
    pub fn values<T: bytemuck::NoUninit>(self, slot: impl Into<Slot<'a>>, values: &[T]) -> Self {
        self.bind(
            slot.into(),
            Bound::Value { bytes: bytemuck::cast_slice(values).into(), dtype: dtype_of::<T>() },
        )
    }

    /// Gives a `threadgroup` argument its length. A threadgroup has 48 KiB in all.
    pub fn threadgroup_memory(self, slot: impl Into<Slot<'a>>, bytes: usize) -> Self {
        self.bind(slot.into(), Bound::Threadgroup(bytes))
    }

    /// On the CPU, fails the launch once the simdgroups of any one threadgroup have run this many instructions
    /// between them. The default, 200 million, stops an endless loop within seconds.
    pub fn step_limit(self, step_limit: u64) -> Self {
        Self { checks: Checks { step_limit, ..self.checks }, ..self }
    }

    /// On the CPU, lets the launch have data races and use threadgroup memory that nothing wrote. That is for
    /// kernels which race by design, and saves the detector's time and memory.
    pub fn allow_races(self) -> Self {
        Self { checks: Checks { races: false, ..self.checks }, ..self }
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
    ///   exist, a size is out of range, or an array is of the wrong type, too short, misaligned, strided or on
    ///   another device.
    /// - [`BadFile`](ErrorKind::BadFile): the kernel's code is malformed.
    pub fn check(&self, device: &Device) -> Result<()> {
        self.checked(device).map(drop)
    }

    /// Queues the launch on the CPU.
    ///
    /// An access that is out of bounds or misaligned, a write to a read-only binding, a data race, a use of
    /// threadgroup memory that nothing wrote, threads waiting at different barriers, or the
    /// [step limit](Self::step_limit) fails the launch's batch. The next wait then gives a
    /// [`LaunchFailed`](ErrorKind::LaunchFailed) that names the kernel, the thread, the argument and the offset.
    ///
    /// # Errors
    /// Those of [`check`](Self::check), or the queue is on CUDA, which needs [`run_unchecked`](Self::run_unchecked).
    #[track_caller]
    pub fn run(&self, queue: &Queue) -> Result<()> {
        let checked = self.checked(queue.device())?;
        if queue.device().kind() != DeviceKind::Cpu {
            let reason = format_args!(
                "{} cannot check a kernel's accesses, so it needs `run_unchecked`",
                queue.device()
            );
            return Err(invalid(&self.kernel.name, reason));
        }
        super::cpu::launch(queue, checked, self.checks)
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
    #[track_caller]
    pub unsafe fn run_unchecked(&self, queue: &Queue) -> Result<()> {
        #[cfg(feature = "cuda")]
        if queue.device().kind() == DeviceKind::Cuda {
            // SAFETY: the caller's promise.
            return unsafe {
                super::cuda::launch(queue, &self.checked(queue.device())?, &self.kernel.translations.cuda)
            };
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
        let bindings = self.resolve(&program, device)?;
        if let Some(size) = grid.into_iter().chain(group).find(|&size| u32::try_from(size).is_err()) {
            return Err(invalid(name, format_args!("an axis of {size} threads does not fit in 32 bits")));
        }
        let length =
            |bound: &Option<Bound<'_>>| if let Some(Bound::Threadgroup(bytes)) = *bound { bytes } else { 0 };
        let [grid, group] = [grid, group].map(|sizes| sizes.map(|size| size as u32));
        let arguments = &kernel.source.arguments[..];
        let threadgroup_bytes = bindings.bound[..arguments.len()].iter().map(length).collect();
        let dispatch = Dispatch { grid, group, threadgroup_bytes };
        dispatch.check(&program).map_err(|error| air_error(name, &error))?;
        if device.kind() == DeviceKind::Cuda {
            wootz_air::cuda::Shape::new(&program, &dispatch).map_err(|error| air_error(name, &error))?;
        }
        Ok(Checked { name: &kernel.name, arguments, program, dispatch, bindings })
    }

    /// Finds what is bound to each argument that the program uses, and checks it.
    fn resolve(&self, program: &Program, device: &Device) -> Result<Bindings<'a>> {
        let Kernel { name, source, .. } = self.kernel;
        let key_of = |argument: &Argument| (argument.kind == ArgumentKind::Threadgroup, argument.index);
        let mut given = Vec::with_capacity(self.bindings.len());
        for (slot, bound) in &self.bindings {
            let (root, path) = slot.split();
            let position = self.kernel.position_of(root, matches!(bound, Bound::Threadgroup(_)))?;
            if !path.is_empty() {
                self.kernel.member(position, path)?;
            }
            given.push((key_of(&source.arguments[position]), path, bound));
        }

        let mut bindings = Bindings { bound: vec![None; source.arguments.len()], ..Bindings::default() };
        let mut missing = Vec::new();
        for position in program.used_arguments() {
            let argument @ Argument { kind, element, .. } = &source.arguments[position];
            let own = || given.iter().filter(|(key, ..)| *key == key_of(argument));
            if let Some(&(_, _, whole)) = own().rfind(|(_, path, _)| path.is_empty()) {
                let fitted =
                    whole.clone().fitted(&argument.to_string(), *kind, element, argument.min_bytes, device);
                bindings.bound[position] = Some(fitted.map_err(|error| within(name, &error))?);
            }
            for &(_, path, bound) in own().filter(|(_, path, _)| !path.is_empty()) {
                let member = self.kernel.member(position, path)?;
                let bound =
                    bindings.bind_member((position, argument), (path, &member), bound.clone(), device);
                bound.map_err(|error| within(name, &error))?;
            }
            missing.extend(bindings.bound[position].is_none().then(|| argument.to_string()));
        }
        match missing[..] {
            [] => Ok(bindings),
            _ => Err(invalid(
                name,
                format_args!("nothing is bound to {}", missing[..missing.len().min(64)].join(", ")),
            )),
        }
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
