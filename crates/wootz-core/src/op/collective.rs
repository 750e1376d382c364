//! Operations that other processes take part in. Each is a node like any other, but for two things: the passes keep
//! all of them in their order, and each starts in a launch of its own.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use wootz_queue::{Buffer, Fault, Launch, Stream};

use crate::backend::{Args, Plan};
use crate::call::{Call, Place};
use crate::ir::{Backward, Gradients, Primitive, Strides};
use crate::layout::{Dims, checked_shape};
use crate::operation::{Application, Describe, Held, Inputs};
use crate::{Array, DType, Device, Operation, Result};

/// This process's side of one call that all the processes of a group make.
pub trait Collective: Debug + Send + Sync + 'static {
    /// What errors and failures call it.
    fn name(&self) -> &'static str;

    /// Starts it as `launch`, which binds the destination and the source, in that order in `operands`. It takes part
    /// even if the source is spoiled. No lock is held.
    ///
    /// # Errors
    /// The group or the device can no longer be used.
    fn start(
        &self,
        queue: &wootz_queue::Queue,
        launch: Launch<'_>,
        operands: [Span<'_>; 2],
    ) -> Result<(), Fault>;

    /// Makes what is encoded on `stream` from now on wait for all that the group has started.
    ///
    /// # Errors
    /// The device is lost.
    fn wait(&self, stream: &mut dyn Stream) -> Result<(), Fault>;

    /// The gradient for the source, from `dy` for the result.
    ///
    /// # Errors
    /// As any operation.
    fn vjp(&self, dy: &Array) -> Result<Array>;
}

/// Some bytes of a buffer.
pub type Span<'a> = (&'a Buffer, Range<usize>);

/// A collective, or one half of it.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub(crate) collective: Arc<dyn Collective>,
    /// Which.
    pub phase: Phase,
}

/// How much of a collective a node does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// All of it, from its input to its output.
    Whole,
    /// It starts in place, and later work runs beside it.
    Start,
    /// It waits for that, also in place. Nothing else may use the array in between.
    Wait,
}

impl Exchange {
    /// Queues `collective` from `src` into a new array of the same type.
    ///
    /// # Errors
    /// As [`Operation::run`].
    #[track_caller]
    pub fn run(collective: Arc<dyn Collective>, src: &Array, shape: &[usize]) -> Result<Array> {
        Applied { exchange: Self { collective, phase: Phase::Whole }, array: src, shape }.run()
    }

    /// Queues each collective in place on its array, which is packed and has its buffer to itself. In a traced function
    /// each starts as soon as its array is ready, and the work up to this call runs beside it.
    ///
    /// # Errors
    /// As [`Array::assign`].
    #[track_caller]
    pub fn overlapped(all: &[(Arc<dyn Collective>, Array)]) -> Result<()> {
        for phase in [Phase::Start, Phase::Wait] {
            for (collective, array) in all {
                let exchange = Self { collective: Arc::clone(collective), phase };
                array.assign(Applied { exchange, array, shape: array.shape() })?;
            }
        }
        Ok(())
    }
}

struct Applied<'a> {
    exchange: Exchange,
    array: &'a Array,
    shape: &'a [usize],
}

impl Describe for Applied<'_> {
    fn name(&self) -> &'static str {
        self.exchange.name()
    }

    fn home(&self) -> Option<&Device> {
        Some(self.array.device())
    }

    fn result(&self) -> Result<(DType, Dims)> {
        Ok((self.array.dtype(), checked_shape(self.shape, self.array.dtype())?))
    }

    fn apply(&self, _: &Array) -> Result<Application<'_>> {
        let inputs = Inputs::from_iter((self.exchange.phase == Phase::Whole).then_some(self.array));
        Ok(Application { primitive: Held::Borrowed(&self.exchange), inputs })
    }
}

impl Primitive for Exchange {
    fn name(&self) -> &'static str {
        if self.phase == Phase::Wait { "wait" } else { self.collective.name() }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let dst = Place::of(call.dst);
        let src = match inputs {
            [src] if src.is_empty() => Place::of(src),
            [src] => call.packed(src)?,
            _ => dst,
        };
        call.lowered.reads_dst |= inputs.is_empty();
        call.planned_step(Arc::new(self.clone()), &[dst, src]);
        Ok(())
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        node.each(|_| {
            if self.phase == Phase::Wait { Ok(node.dy().clone()) } else { self.collective.vjp(node.dy()) }
        })
    }

    fn strides(&self) -> Strides {
        if self.phase == Phase::Whole { Strides::Packed } else { Strides::AsTraced }
    }
}

/// What follows the start, which the executable sees to.
impl Plan for Exchange {
    fn scratch_bytes(&self) -> usize {
        0
    }

    fn joins(&self) -> bool {
        false
    }

    fn encode(self: Arc<Self>, stream: &mut dyn Stream, _: &Args<'_>) -> Result<(), Fault> {
        if self.phase == Phase::Start { Ok(()) } else { self.collective.wait(stream) }
    }
}
