//! Launching an executable in parts: between its collectives, or a step at a time.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wootz_queue::{Access, Binding, Launch};

use super::joins::Runs;
use super::{Collective, Exchange, Executable, Frame, Phase, Slot, Step};
use crate::backend::Args;
use crate::number::Arguments;
use crate::{Error, Queue, Result};

/// How far ahead of the device the host stays while it times steps.
const LEAST_LEAD: Duration = Duration::from_micros(200);
const MOST_LEAD: Duration = Duration::from_millis(1);

impl Step {
    /// The collective that starts just before it.
    pub(super) fn collective(&self) -> Option<&Arc<dyn Collective>> {
        let exchange = (&*self.plan as &dyn Any).downcast_ref::<Exchange>()?;
        (exchange.phase != Phase::Wait).then_some(&exchange.collective)
    }
}

impl Executable {
    /// As [`launch`](Self::launch), a step at a time. It waits, and gives the device's time for each.
    ///
    /// # Errors
    /// As that, or as [`Event::elapsed_since`](crate::Event::elapsed_since).
    pub fn time(
        &self,
        queue: &Queue,
        slots: &[Slot<'_>],
        arguments: Option<&Arguments>,
    ) -> Result<Vec<Duration>> {
        let delay = queue.device().0.backend.delay().map_err(Error::from_fault)?;
        let (mut events, mut outcome, mut last) = (Vec::new(), Ok(()), Instant::now());
        self.bound(queue, slots, &self.late_scalars(arguments)?, true, |frame, bindings| {
            let mut mark = || {
                let end = queue.record_event();
                // The device is held up until the host has surely queued the next step, and the events around it.
                let lead =
                    (2 * std::mem::replace(&mut last, Instant::now()).elapsed()).clamp(LEAST_LEAD, MOST_LEAD);
                if let Some(delay) = delay.clone() {
                    let (launch, scalars) = (
                        Launch { name: self.name.clone(), bindings: &[], data_error: "" },
                        &[lead.as_nanos() as u64],
                    );
                    let queued = queue.0.queue.launch(launch, |stream, slot| {
                        delay.encode(stream, &Args { operands: &[], scratch: None, scalars, slot })
                    });
                    outcome = outcome.clone().and(queued);
                }
                events.push((end, queue.record_event()));
            };
            mark();
            self.launch_parts(queue, frame, bindings, &[], |_| true, mark)
        })?;
        outcome.map_err(Error::from_fault)?;
        events.windows(2).map(|pair| pair[1].0.elapsed_since(&pair[0].1)).collect()
    }

    /// Queues the steps in parts, each of which begins at a step that `is_first` picks and is followed by `mark`. It
    /// must pick those with a collective.
    ///
    /// It goes on after an error, which has spoiled what is written: other processes wait for the collectives.
    pub(super) fn launch_parts(
        &self,
        queue: &Queue,
        frame: &Frame<'_>,
        bindings: &[Binding<'_>],
        joined: &Runs,
        is_first: impl Fn(&Step) -> bool,
        mut mark: impl FnMut(),
    ) -> Result<()> {
        // Later parts read all that is written, so that what spoils one part stays for the rest.
        let later: Vec<_> = (bindings.iter())
            .flat_map(|&Binding { buffer, access }| {
                let written = (access != Access::Read).then_some(Binding { buffer, access: Access::Write });
                [Binding { buffer, access: Access::Read }].into_iter().chain(written)
            })
            .collect();
        let (mut bindings, mut outcome, mut start) = (bindings, Ok(()), 0);
        for part in self.steps.chunk_by(|_, next| !is_first(next)) {
            if let Some(collective) = part[0].collective() {
                let launch = Launch { name: self.name.clone(), bindings, data_error: "" };
                let operands = [0, 1].map(|operand| frame.span(part[0].operands[operand]));
                outcome = outcome
                    .and(collective.start(&queue.0.queue, launch, operands).map_err(Error::from_fault));
                bindings = &later;
            }
            let steps: Range<usize> = start..start + part.len();
            outcome = outcome.and(self.submit(queue, frame, bindings, joined, steps));
            (bindings, start) = (&later, start + part.len());
            mark();
        }
        outcome
    }
}
