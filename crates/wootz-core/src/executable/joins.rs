//! Joining runs of an executable's steps into single plans, such as CUDA graphs.
//!
//! A joined plan has its addresses and numbers built in. So a step is left out once one of its slots has been seen
//! to move, as arguments and results do, and the runs between such steps are joined.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use wootz_queue::Fault;

use super::{Frame, Step};
use crate::Device;
use crate::backend::{Args, Plan};

/// Launching a joined plan costs about as much as this many steps.
const SHORTEST_RUN: usize = 3;
/// How many scratch buffers, and so queues, are served without joining again.
const SCRATCH_BUFFERS: usize = 4;

/// Runs of steps in order, each with the plan that stands for it.
pub(super) type Runs = [(Range<usize>, Arc<dyn Plan>)];
type Joined = Arc<Runs>;

#[derive(Default)]
pub struct Joins(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each slot's allocation and offset, unless they have changed.
    places: Vec<Option<(u64, usize)>>,
    /// By scratch allocation, the latest last. One that has been seen only once has no plans.
    by_scratch: Vec<(Option<u64>, Option<Joined>)>,
}

impl Joins {
    /// The joined plans that suit `frame`, which are made the second time that they would.
    pub(super) fn find(
        &self,
        device: &Device,
        steps: &[Step],
        frame: &Frame<'_>,
    ) -> Result<Option<Joined>, Fault> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let State { places, by_scratch } = &mut *state;
        let now = frame.slots.iter().map(|&(buffer, offset)| (buffer.allocation_id(), offset));
        if places.is_empty() {
            places.extend(now.clone().map(Some));
        }
        for (place, now) in places.iter_mut().zip(now) {
            if place.take_if(|place| *place != now).is_some() {
                by_scratch.iter_mut().for_each(|(_, joined)| *joined = None);
            }
        }
        let scratch = frame.scratch.map(|buffer| buffer.allocation_id());
        let joined = match by_scratch.iter().position(|(known, _)| *known == scratch) {
            Some(position) => match by_scratch.remove(position).1 {
                None => Some(join(device, steps, frame, places)?),
                joined => joined,
            },
            None => None,
        };
        if by_scratch.len() == SCRATCH_BUFFERS {
            by_scratch.remove(0);
        }
        by_scratch.push((scratch, joined.clone()));
        Ok(joined)
    }
}

fn join(
    device: &Device,
    steps: &[Step],
    frame: &Frame<'_>,
    places: &[Option<(u64, usize)>],
) -> Result<Joined, Fault> {
    let is_fixed = |step: &Step| {
        let stays = step.operands.iter().filter_map(|extent| extent.slot).all(|slot| places[slot].is_some());
        stays && step.late.is_empty() && step.plan.joins()
    };
    let (mut joined, mut start) = (Vec::new(), 0);
    for run in steps.split(|step| !is_fixed(step)) {
        if run.len() >= SHORTEST_RUN {
            let operands: Vec<_> = run.iter().map(|step| frame.operands(step)).collect();
            let launches: Vec<_> = (run.iter().zip(&operands))
                .map(|(step, operands)| {
                    let args =
                        Args { operands, scratch: frame.scratch_of(step), scalars: &step.scalars, slot: 0 };
                    (Arc::clone(&step.plan), args)
                })
                .collect();
            joined.extend(device.0.backend.join(&launches)?.map(|plan| (start..start + run.len(), plan)));
        }
        start += run.len() + 1;
    }
    Ok(joined.into())
}
