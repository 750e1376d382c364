//! Timing candidate recipes for a task, so that a planner can choose by measurement.

use std::time::Duration;

use cudarc::driver::sys;
use wootz_queue::{Fault, FaultKind, Stream};

use super::{Allocation, Builder, Call, Lane};

impl Builder<'_> {
    /// The device time of one launch of the recipe that `write` gives for this task, on stand-in operands.
    /// It gives up early on one that is clearly slower than `rival`. This builder is left as it was.
    pub fn time(
        &self,
        rival: Duration,
        write: impl FnOnce(&mut Builder<'_>) -> Result<(), Fault>,
    ) -> Result<Duration, Fault> {
        const ROUNDS: usize = 3;
        const LAUNCHES: u32 = 3;
        /// What a launch may lose by having none before it to hide behind.
        const LONE_LAUNCH: Duration = Duration::from_micros(50);

        let gpu =
            self.gpu().ok_or_else(|| Fault::new(FaultKind::Unsupported, "there is no card to time on"))?;
        let mut candidate = Builder::new(self.card(), Some(gpu), self.operands);
        write(&mut candidate)?;
        let plan = candidate.load(gpu)?;

        // Room for the stand-ins to be no better aligned than the operands, and for a status word.
        let sizes = self.operands.iter().map(|operand| operand.bytes + 16).chain([plan.scratch_bytes, 4]);
        let memory = sizes.map(|bytes| Allocation::new(gpu, bytes)).collect::<Result<Vec<_>, _>>()?;
        let mut lane = Lane::new(gpu)?;
        let mut operands = Vec::new();
        for (operand, memory) in self.operands.iter().zip(&memory) {
            // These bytes are an ordinary number in every type; zeros can run faster than real data.
            // SAFETY: the context is current, and the range is inside the allocation.
            gpu.check(unsafe { sys::cuMemsetD8Async(memory.address, 0x3c, operand.bytes + 16, lane.raw()) })?;
            operands.push(memory.address + u64::from(operand.align % 16));
        }
        let (scratch, status) = (memory[operands.len()].address, memory[operands.len() + 1].address);
        let mut measure = |launches| {
            let start = lane.commit(true);
            let call = &mut Call { lane: &mut lane, operands: &operands, scratch, status, scalars: &[] };
            let launched = (0..launches).try_for_each(|_| plan.run(call));
            let end = lane.commit(true);
            end.wait()?;
            launched.and_then(|()| end.since(&*start)).map(|time| time / launches)
        };
        measure(1)?;
        let once = measure(1)?;
        let rounds = if once.saturating_sub(LONE_LAUNCH) / 2 > rival { 0 } else { ROUNDS };
        (0..rounds).try_fold(once, |best, _| Ok(best.min(measure(LAUNCHES)?)))
    }
}
