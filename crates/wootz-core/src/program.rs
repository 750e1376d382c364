//! A checked call with a plan for each of its steps.

use std::sync::Arc;

use arrayvec::ArrayVec;
use smallvec::SmallVec;
use wootz_queue::{Buffer, Fault, Stream};

use crate::Result;
use crate::backend::{Args, Plan, Region};
use crate::call::{Call, Home};
use crate::task::MAX_OPERANDS;

/// The plans of a [`Call`]'s steps. Its scratch memory holds the call's temporaries, then what the plans need.
pub struct Program {
    plans: SmallVec<[Arc<dyn Plan>; 4]>,
    scratch_bytes: usize,
}

impl Program {
    pub fn plan(call: &Call<'_>) -> Result<Self> {
        let mut program = Self { plans: SmallVec::new(), scratch_bytes: call.temporary_bytes };
        for step in &call.steps {
            let plan = call.dst.device().plan(&step.task)?;
            let needed = call.temporary_bytes.saturating_add(plan.scratch_bytes());
            program.scratch_bytes = program.scratch_bytes.max(needed);
            program.plans.push(plan);
        }
        Ok(program)
    }

    pub fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    pub fn encode(
        self,
        call: &Call<'_>,
        scratch: Option<&Buffer>,
        stream: &mut dyn Stream,
        slot: usize,
    ) -> Result<(), Fault> {
        let scratch = || scratch.expect("the queue provides the scratch that a program asks for").memory();
        for (step, plan) in call.steps.iter().zip(self.plans) {
            let operands: ArrayVec<Region<'_>, MAX_OPERANDS> = (step.places.iter())
                .map(|place| {
                    let memory = match place.home {
                        Home::Array(array) => array.buffer.memory(),
                        Home::Temporary => scratch(),
                    };
                    Region { memory, offset: place.offset, bytes: place.bytes }
                })
                .collect();
            let bytes = plan.scratch_bytes();
            let scratch =
                (bytes > 0).then(|| Region { memory: scratch(), offset: call.temporary_bytes, bytes });
            plan.encode(stream, &Args { operands: &operands, scratch, slot })?;
        }
        Ok(())
    }
}
