//! Timing recipes for a task against each other, so that a planner can choose by measurement.

use std::time::Duration;

use cudarc::driver::sys;
use wootz_backend::task::Operand;
use wootz_queue::{Fault, Memory, Stream};

use super::plan::Loaded;
use super::{Allocation, CudaStream, Gpu, Invocation};

const ROUNDS: usize = 3;
const LAUNCHES: u32 = 3;
/// What a launch may lose by having none before it to hide behind.
const LONE_LAUNCH: Duration = Duration::from_micros(50);

/// The position of the fastest of `plans` on stand-ins for `operands`, among those that run.
pub(super) fn fastest(
    gpu: &'static Gpu,
    operands: &[Operand],
    plans: impl Iterator<Item = Result<Loaded, Fault>>,
) -> Option<usize> {
    let mut tuner = Autotuner::new(gpu, operands).ok()?;
    let (mut runners, mut best) = (Vec::new(), Duration::MAX);
    for (position, plan) in plans.enumerate() {
        let Ok(plan) = plan else { continue };
        let Ok(once) = tuner.time(&plan, 1).and_then(|_| tuner.time(&plan, 1)) else { continue };
        best = best.min(once);
        runners.push((once, position, plan));
        runners.retain(|(once, ..)| once.saturating_sub(LONE_LAUNCH) / 2 <= best);
    }
    // They take turns, because a busy card soon lowers its clock to stay within its power.
    for _ in 0..if runners.len() > 1 { ROUNDS } else { 0 } {
        runners.retain_mut(|(least, _, plan)| {
            tuner.time(plan, LAUNCHES).map(|time| *least = time.min(*least)).is_ok()
        });
    }
    runners.iter().map(|&(least, position, _)| (least, position)).min().map(|(_, position)| position)
}

/// A stream and memory to run plans on.
struct Autotuner {
    stream: CudaStream,
    operands: Vec<u64>,
    _memory: Vec<Allocation>,
    status: Allocation,
    scratch: Option<(usize, Allocation)>,
}

impl Autotuner {
    fn new(gpu: &'static Gpu, operands: &[Operand]) -> Result<Self, Fault> {
        let stream = CudaStream::new(gpu)?;
        // There is room for the stand-ins to be no better aligned than the operands.
        let memory = operands.iter().map(|operand| noise(&stream, operand.bytes + 16));
        let memory = memory.collect::<Result<Vec<_>, _>>()?;
        let start =
            |(operand, memory): (&Operand, &Allocation)| memory.address + u64::from(operand.align % 16);
        let operands = operands.iter().zip(&memory).map(start).collect();
        Ok(Self { stream, operands, _memory: memory, status: Allocation::new(gpu, 4)?, scratch: None })
    }

    /// The device time for each of `launches` launches.
    fn time(&mut self, plan: &Loaded, launches: u32) -> Result<Duration, Fault> {
        self.scratch.take_if(|(bytes, _)| *bytes < plan.scratch_bytes);
        if self.scratch.is_none() {
            self.scratch = Some((plan.scratch_bytes, Allocation::new(self.stream.gpu, plan.scratch_bytes)?));
        }
        let scratch = self.scratch.as_ref().map_or(0, |(_, memory)| memory.address);
        let start = self.stream.commit(true);
        let (stream, operands, status) = (&mut self.stream, &self.operands, self.status.address);
        let call = &mut Invocation { stream, operands, scratch, status, scalars: &[] };
        let launched = (0..launches).try_for_each(|_| plan.run(call));
        let end = self.stream.commit(true);
        end.wait()?;
        launched.and_then(|()| end.since(&*start)).map(|time| time / launches)
    }
}

/// Memory that holds ordinary numbers of every type, with random signs and fractions, once `stream` gets that far.
///
/// Constants draw less power, and rank kernels differently: on an H200, cuBLAS's fastest two for a large bf16
/// product of constants were 3% slower than its best on random numbers.
fn noise(stream: &CudaStream, bytes: usize) -> Result<Allocation, Fault> {
    /// In words: a prime, so that no row starts like another.
    const PERIOD: u64 = 8191;
    let word = |index: u64| {
        let mixed = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        (mixed ^ mixed >> 32) & 0x83ff_83ff_83ff_83ff | 0x3c00_3c00_3c00_3c00
    };
    let stretch: Vec<u8> = (0..PERIOD).flat_map(|index| word(index).to_le_bytes()).take(bytes).collect();
    let memory = Allocation::new(stream.gpu, bytes)?;
    memory.write(0, &stretch)?;
    let mut filled = stretch.len();
    while filled < bytes {
        let (from, more) = (memory.address, filled.min(bytes - filled));
        // SAFETY: the context is current, and the two ranges lie apart inside the allocation.
        stream
            .gpu
            .check(unsafe { sys::cuMemcpyDtoDAsync_v2(from + filled as u64, from, more, stream.raw()) })?;
        filled += more;
    }
    Ok(memory)
}
