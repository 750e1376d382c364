//! From a call on a group to a transfer on the queue, with its gradient rule.

use std::fmt;
use std::sync::Arc;

use wootz_backend::link::Transfer;
use wootz_collective::{Call, Communicator, Route};
use wootz_core::ir::{Collective, Exchange, Span};
use wootz_core::raw;
use wootz_core::trace::{self, located};
use wootz_queue::{Fault, Launch, Stream};

use super::Group;
use crate::{Array, DType, DeviceKind, Error, ErrorKind, Result};

/// A user's call, which may take several transfers. The ranks compare it before each.
#[derive(Clone)]
pub(super) struct Step {
    pub group: Group,
    name: &'static str,
    /// Such as `all_reduce (Sum) of f32[8] on cpu`.
    what: String,
}

impl Group {
    /// Begins the call `name` on `array`. All ranks must have the same `details`.
    ///
    /// # Errors
    /// `check` gave one, or the group cannot carry the array. Outside a trace, the other ranks' call then fails too.
    #[track_caller]
    pub(super) fn step(
        &self,
        name: &'static str,
        details: fmt::Arguments<'_>,
        array: &Array,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<Step> {
        let device = array.device();
        let step = Step { group: self.clone(), name, what: format!("{name} {details} on {}", device.kind()) };
        let checked = check().and_then(|()| match (self.communicator, device.kind()) {
            (Some(_), DeviceKind::Cuda) if *device != self.device => {
                Err(invalid(format!("the array is on {device}, but this rank's device is {}", self.device)))
            }
            _ => Ok(()),
        });
        let checked = located(|| checked.map_err(|error| error.within(name)));
        if let (Err(error), Some(communicator), false) = (&checked, self.communicator, trace::is_tracing()) {
            communicator.refuse(&error.to_string());
        }
        checked.map(|()| step)
    }
}

pub(super) fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

/// The type in which every transport adds elements of `dtype`, if there is one.
pub(super) fn summed_as(dtype: DType) -> Option<DType> {
    match dtype {
        DType::C32 => Some(DType::F16),
        DType::C64 => Some(DType::F32),
        DType::I16 | DType::U16 | DType::Bool => None,
        dtype => Some(dtype),
    }
}

impl Step {
    /// Queues `transfer` from `src` into a new array of this shape.
    #[track_caller]
    pub fn send(&self, transfer: Transfer, src: &Array, shape: &[usize]) -> Result<Array> {
        match self.message(transfer, src, false) {
            Some(message) => Exchange::run(message, src, shape),
            None => src.copy()?.reshape(shape),
        }
    }

    /// The parts of `src` that are meant for this rank, when each has equal parts for all.
    #[track_caller]
    pub fn transpose(&self, src: &Array) -> Result<Array> {
        let parts = vec![src.len() * src.dtype().size() / self.group.size(); self.group.size()];
        self.send(Transfer::AllToAll { sent: parts.clone(), received: parts }, src, src.shape())
    }

    /// Every rank's `src`, along a new first axis.
    #[track_caller]
    pub fn stack(&self, src: &Array) -> Result<Array> {
        self.send(Transfer::AllGather, src, &[&[self.group.size()], src.shape()].concat())
    }

    /// The collective for `transfer` from `src`, unless this process is alone.
    pub fn message(&self, transfer: Transfer, src: &Array, overlaps: bool) -> Option<Arc<dyn Collective>> {
        let route = match src.device().kind() {
            DeviceKind::Cpu => Route::Host,
            DeviceKind::Cuda => Route::Link,
            _ => Route::Staged,
        };
        // Ranks that have fallen out of step within a call must not pair two of its transfers.
        let sort = match transfer {
            Transfer::AllReduce(_) => "sums",
            Transfer::ReduceScatter(_) => "parts of sums",
            Transfer::AllGather => "gathering",
            Transfer::Broadcast(_) => "copying",
            Transfer::AllToAll { .. } => "exchanging",
        };
        let statement = format!("called {} ({sort})", self.what);
        Some(Arc::new(Message {
            communicator: self.group.communicator?,
            call: Arc::new(Call { name: self.name, statement, transfer, route, overlaps }),
            step: self.clone(),
            shape: src.shape().into(),
        }))
    }
}

struct Message {
    communicator: &'static Communicator,
    call: Arc<Call>,
    step: Step,
    /// The source's.
    shape: Vec<usize>,
}

impl Collective for Message {
    fn name(&self) -> &'static str {
        self.call.name
    }

    fn start(
        &self,
        queue: &wootz_queue::Queue,
        launch: Launch<'_>,
        operands: [Span<'_>; 2],
    ) -> Result<(), Fault> {
        self.communicator.start(&self.call, queue, launch, operands)
    }

    fn wait(&self, stream: &mut dyn Stream) -> Result<(), Fault> {
        self.communicator.wait(self.call.route, stream)
    }

    /// Each transfer is linear in all the ranks' sources together, and this is its transpose.
    fn vjp(&self, dy: &Array) -> Result<Array> {
        let step = Step { what: format!("the gradient of {}", self.step.what), ..self.step.clone() };
        let send = |transfer| step.send(transfer, dy, &self.shape);
        match self.call.transfer.clone() {
            Transfer::AllReduce(dtype) => send(Transfer::AllReduce(dtype)),
            Transfer::ReduceScatter(_) => send(Transfer::AllGather),
            Transfer::AllGather => send(Transfer::ReduceScatter(dy.dtype())),
            Transfer::Broadcast(root) => {
                let sums = send(Transfer::AllReduce(dy.dtype()))?;
                if root == step.group.rank() {
                    Ok(sums)
                } else {
                    Array::zeros(dy.device(), dy.dtype(), dy.shape())
                }
            }
            Transfer::AllToAll { sent, received } => {
                send(Transfer::AllToAll { sent: received, received: sent })
            }
        }
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.step.what)
    }
}

/// Refuses a call that reads on the host what the ranks tell each other.
pub(super) fn expect_eager() -> Result<()> {
    if !raw::is_capturing() {
        return Ok(());
    }
    let message = "the lengths of its messages depend on the data, so it cannot be traced or recorded";
    Err(Error::new(ErrorKind::Unsupported, message))
}
