//! Recording a run of operations, and replaying it as one launch.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;

use arrayvec::ArrayVec;
use wootz_queue::{Access, Binding, Buffer, Launch, Name};

use crate::backend::{Args, Plan, Region};
use crate::call::{Call, Home};
use crate::error::invalid;
use crate::program::{Program, region, scratch_region};
use crate::task::MAX_OPERANDS;
use crate::{Device, Error, Queue, Result};

thread_local! {
    /// What this thread is recording.
    static TAPE: RefCell<Option<Tape>> = const { RefCell::new(None) };
}

/// A run of operations that can be launched again, on new contents of the same arrays, for the price of one.
///
/// On CUDA it is a graph; elsewhere it holds the prepared plans. It keeps every array that the run used alive.
/// To the queue a replay is one launch that reads and writes those arrays, so it is ordered, and fails, like
/// any other. Clones share it.
///
/// ```
/// # use wootz::{Array, Combine, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::from_slice(&device, &[2], &[3f32, 4.0])?;
/// let (recording, norm) = device.record(|| {
///     let squares = (&x * &x).run()?;
///     op::reduce(Combine::Sum, &squares).run()?.expr().sqrt().run()
/// })?;
/// assert_eq!(norm.to_vec::<f32>()?, [5.0]);
/// x.write(&[5f32, 12.0])?;
/// recording.replay()?;
/// assert_eq!(norm.to_vec::<f32>()?, [13.0]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Recording(Arc<Finished>);

struct Finished {
    /// All the steps as one plan, where the back end has such a thing. Dropped before the memory that it names.
    joined: Option<Arc<dyn Plan>>,
    tape: Tape,
    scratch: Option<Buffer>,
    name: Arc<str>,
}

struct Tape {
    device: Device,
    steps: Vec<Step>,
    /// What the run as a whole does to each buffer.
    effects: Vec<Effect>,
    names: Vec<&'static str>,
    /// The distinct data errors that its operations can report.
    data_errors: Vec<&'static str>,
    scratch_bytes: usize,
}

struct Step {
    plan: Arc<dyn Plan>,
    /// The buffer (`None` for a temporary), offset and length of each operand.
    places: ArrayVec<(Option<Arc<Buffer>>, usize, usize), MAX_OPERANDS>,
    temporary_bytes: usize,
    scalars: Vec<u64>,
}

struct Effect {
    buffer: Arc<Buffer>,
    /// Whether its contents from before the run are read.
    reads: bool,
    write: Option<Access>,
}

impl Device {
    /// Runs `work`, and records the operations that it launches on this device from this thread.
    ///
    /// The operations run now as well, and whatever `work` returns is passed on: usually the arrays that replays
    /// will write again. Only operations are replayed, with the numbers that they were given; host reads and
    /// writes are not. Put a value that must change, such as a learning rate or a seed, in an array.
    ///
    /// # Errors
    /// What `work` returned, this thread is recording already, or the device could not prepare the replay.
    /// Inside `work`, launching your own kernels or using another device is refused.
    pub fn record<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(Recording, T)> {
        /// Ends the recording even if `work` fails or panics.
        struct Stop;
        impl Drop for Stop {
            fn drop(&mut self) {
                TAPE.take();
            }
        }

        if is_recording() {
            return Err(invalid!("record: this thread is recording already"));
        }
        let (steps, effects, names, data_errors) = Default::default();
        TAPE.set(Some(Tape { device: self.clone(), steps, effects, names, data_errors, scratch_bytes: 0 }));
        let _stop = Stop;
        let output = work()?;
        let tape = TAPE.take().expect("only this call ends the recording");
        Ok((
            Recording(Arc::new(tape.finish().map_err(|fault| Error::from_fault(fault).within("record"))?)),
            output,
        ))
    }
}

pub(crate) fn is_recording() -> bool {
    TAPE.try_with(|tape| tape.borrow().is_some()).unwrap_or(false)
}

/// Adds a call to what this thread is recording, if anything.
pub(crate) fn note(name: &'static str, call: &Call<'_>, program: &Program) -> Result<()> {
    let add = |tape: &RefCell<Option<Tape>>| {
        tape.borrow_mut().as_mut().map_or(Ok(()), |tape| tape.add(name, call, program))
    };
    TAPE.try_with(add).unwrap_or(Ok(()))
}

impl Tape {
    fn add(&mut self, name: &'static str, call: &Call<'_>, program: &Program) -> Result<()> {
        if *call.dst.device() != self.device {
            return Err(invalid!(
                "it is on {}, but this thread is recording on {}",
                call.dst.device(),
                self.device
            ));
        }
        if call.steps.is_empty() {
            return Ok(());
        }
        call.accesses().for_each(|(array, access)| self.add_access(&array.buffer, access));
        for (step, plan) in call.steps.iter().zip(&program.plans) {
            let places = (step.places.iter())
                .map(|place| match place.home {
                    Home::Array(array) => (Some(Arc::clone(&array.buffer)), place.offset, place.bytes),
                    Home::Temporary => (None, place.offset, place.bytes),
                })
                .collect();
            let (plan, scalars) = (Arc::clone(plan), call.scalars.clone());
            self.steps.push(Step { plan, places, temporary_bytes: call.temporary_bytes, scalars });
        }
        for (known, text) in [(&mut self.names, name), (&mut self.data_errors, call.data_error)] {
            if !text.is_empty() && !known.contains(&text) {
                known.push(text);
            }
        }
        self.scratch_bytes = self.scratch_bytes.max(program.scratch_bytes);
        Ok(())
    }

    fn add_access(&mut self, buffer: &Arc<Buffer>, access: Access) {
        let index =
            self.effects.iter().rposition(|effect| Arc::ptr_eq(&effect.buffer, buffer)).unwrap_or_else(
                || {
                    self.effects.push(Effect { buffer: Arc::clone(buffer), reads: false, write: None });
                    self.effects.len() - 1
                },
            );
        // Once the run has overwritten a buffer, what it reads there is its own.
        let effect = &mut self.effects[index];
        match access {
            _ if effect.write == Some(Access::Overwrite) => {}
            Access::Read => effect.reads = true,
            write => effect.write = Some(write),
        }
    }

    fn finish(self) -> Result<Finished, wootz_queue::Fault> {
        let shared = self.device.0;
        let scratch =
            (self.scratch_bytes > 0).then(|| shared.scheduler.alloc(self.scratch_bytes)).transpose()?;
        let operands: Vec<_> = self.steps.iter().map(|step| step.operands(scratch.as_ref())).collect();
        let launches: Vec<_> = (self.steps.iter().zip(&operands))
            .map(|(step, operands)| (Arc::clone(&step.plan), step.args(operands, scratch.as_ref(), 0)))
            .collect();
        let joined = if launches.is_empty() { None } else { shared.backend.join(&launches)? };
        drop(launches);
        drop(operands);
        let name = format!("replay of {}", self.names.join(", ")).into();
        Ok(Finished { joined, tape: self, scratch, name })
    }
}

impl Step {
    fn operands<'a>(&'a self, scratch: Option<&'a Buffer>) -> ArrayVec<Region<'a>, MAX_OPERANDS> {
        self.places
            .iter()
            .map(|(buffer, offset, bytes)| region(buffer.as_deref().or(scratch), *offset, *bytes))
            .collect()
    }

    fn args<'a>(&'a self, operands: &'a [Region<'a>], scratch: Option<&'a Buffer>, slot: usize) -> Args<'a> {
        let scratch = scratch_region(&*self.plan, scratch, self.temporary_bytes);
        Args { operands, scratch, scalars: &self.scalars, slot }
    }
}

impl Recording {
    /// Queues the run again, on this thread's default queue.
    ///
    /// # Errors
    /// As [`Queue::replay`].
    pub fn replay(&self) -> Result<()> {
        self.0.tape.device.with_default_queue(|queue| queue.replay(self))
    }
}

impl Queue {
    /// Queues a recorded run again.
    ///
    /// # Errors
    /// It was recorded on another device, this thread is recording, or the device is lost.
    pub fn replay(&self, recording: &Recording) -> Result<()> {
        let Finished { joined, tape, scratch, name } = &*recording.0;
        if *self.device() != tape.device {
            return Err(invalid!(
                "replay: it was recorded on {}, but the queue is on {}",
                tape.device,
                self.device()
            ));
        }
        if is_recording() {
            return Err(invalid!("replay: a replay cannot be recorded; call its operations instead"));
        }
        if tape.steps.is_empty() {
            return Ok(());
        }
        let mut bindings = Vec::with_capacity(2 * tape.effects.len() + 1);
        for Effect { buffer, reads, write } in &tape.effects {
            bindings.extend(
                reads
                    .then_some(Access::Read)
                    .into_iter()
                    .chain(*write)
                    .map(|access| Binding { buffer, access }),
            );
        }
        bindings.extend(scratch.as_ref().map(|buffer| Binding { buffer, access: Access::Overwrite }));
        let data_error = match *tape.data_errors {
            [only] => only,
            _ => "an index, a segment id or a bound is out of range",
        };
        let launch = Launch { name: Name::Shared(Arc::clone(name)), bindings: &bindings, data_error };
        let outcome = self.0.queue.launch(launch, |stream, slot| match joined {
            Some(plan) => {
                Arc::clone(plan).encode(stream, &Args { operands: &[], scratch: None, scalars: &[], slot })
            }
            None => tape.steps.iter().try_for_each(|step| {
                let operands = step.operands(scratch.as_ref());
                Arc::clone(&step.plan).encode(stream, &step.args(&operands, scratch.as_ref(), slot))
            }),
        });
        outcome.map_err(Error::from_fault)
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recording({} steps on {})", self.0.tape.steps.len(), self.0.tape.device)
    }
}
