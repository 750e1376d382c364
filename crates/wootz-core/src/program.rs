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
    pub plans: SmallVec<[Arc<dyn Plan>; 4]>,
    pub scratch_bytes: usize,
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

    pub fn encode(
        self,
        call: &Call<'_>,
        scratch: Option<&Buffer>,
        stream: &mut dyn Stream,
        slot: usize,
    ) -> Result<(), Fault> {
        for (step, plan) in call.steps.iter().zip(self.plans) {
            let mut operands = ArrayVec::<Region<'_>, MAX_OPERANDS>::new();
            operands.extend(step.places.iter().map(|place| match place.home {
                Home::Array(array) => region(Some(&array.buffer), place.offset, place.bytes),
                Home::Temporary => region(scratch, place.offset, place.bytes),
            }));
            let scratch = scratch_region(&*plan, scratch, call.temporary_bytes);
            plan.encode(stream, &Args { operands: &operands, scratch, scalars: &call.scalars, slot })?;
        }
        Ok(())
    }
}

/// A range of an array's buffer, or of the scratch memory.
pub fn region(buffer: Option<&Buffer>, offset: usize, bytes: usize) -> Region<'_> {
    Region {
        memory: buffer.expect("the scratch that a program asks for is provided").memory(),
        offset,
        bytes,
    }
}

/// The part of the scratch memory that `plan` gets, after a call's temporaries.
pub fn scratch_region<'a>(
    plan: &dyn Plan,
    scratch: Option<&'a Buffer>,
    temporary_bytes: usize,
) -> Option<Region<'a>> {
    Some(plan.scratch_bytes()).filter(|&bytes| bytes > 0).map(|bytes| region(scratch, temporary_bytes, bytes))
}
