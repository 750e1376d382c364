//! The steps that other processes take part in. Each starts in a launch of its own.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use wootz_queue::{Buffer, Fault, Launch, Stream};

use crate::backend::{Args, Plan};
use crate::{Array, Result};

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
