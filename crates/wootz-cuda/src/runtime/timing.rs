//! Timing recipes for a task against each other, so that a planner can choose by measurement.

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys;
use wootz_backend::task::Operand;
use wootz_backend::task::map::MAX_SCALARS;
use wootz_queue::{Buffer, Fault, FaultKind, Scheduler, Stream, concrete};

use super::plan::Loaded;
use super::{Allocation, CudaStream, Gpu, Invocation};

const ROUNDS: usize = 3;
const LAUNCHES: u32 = 3;
/// What a launch may lose by having none before it to hide behind.
const LONE_LAUNCH: Duration = Duration::from_micros(50);

/// A stream to run plans on, and stand-ins for their operands. The memory is borrowed from the device's pool,
/// so taking and returning it waits for no other work.
pub(super) struct Autotuner {
    stream: CudaStream,
    pool: Arc<Scheduler>,
    operands: Vec<u64>,
    memory: Vec<Buffer>,
    scratch: Option<Buffer>,
}

impl Autotuner {
    /// For `operands` of which the last are inputs, each of which repeats one of `patterns`. The card's context is
    /// current.
    pub fn new(gpu: &'static Gpu, operands: &[Operand], patterns: &[&[u8]]) -> Result<Self, Fault> {
        let pool = gpu.scheduler.get().and_then(|scheduler| scheduler.upgrade());
        let pool = pool.ok_or_else(|| Fault::new(FaultKind::Unsupported, "the card has no memory pool"))?;
        let stream = CudaStream::new(gpu)?;
        let mut tuner = Self { stream, pool, operands: Vec::new(), memory: Vec::new(), scratch: None };
        for (index, operand) in operands.iter().enumerate() {
            // There is room for the stand-ins to be no better aligned than the operands.
            tuner.memory.push(tuner.pool.alloc(operand.bytes + 16)?);
            tuner.operands.push(start(&tuner.memory[index]) + u64::from(operand.align % 16));
            if let Some(input) = index.checked_sub(operands.len() - patterns.len()) {
                fill(&tuner.stream, &tuner.memory[index], patterns[input])?;
            }
        }
        Ok(tuner)
    }

    /// The position of the fastest of `plans`, among those that run; or `None` if one ran out of memory.
    pub fn fastest(&mut self, plans: Vec<Result<Loaded, Fault>>) -> Option<usize> {
        let (mut runners, mut best) = (Vec::new(), Duration::MAX);
        for (position, plan) in plans.into_iter().enumerate() {
            match plan.and_then(|plan| Ok((self.time(&plan, 1).and_then(|_| self.time(&plan, 1))?, plan))) {
                Ok((once, plan)) => {
                    best = best.min(once);
                    runners.push((once, position, plan));
                    runners.retain(|(once, ..)| once.saturating_sub(LONE_LAUNCH) / 2 <= best);
                }
                Err(fault) if fault.kind == FaultKind::OutOfMemory => return None,
                Err(_) => {}
            }
        }
        // They take turns, because a busy card soon lowers its clock to stay within its power.
        for _ in 0..if runners.len() > 1 { ROUNDS } else { 0 } {
            for (least, _, plan) in &mut runners {
                *least = self.time(plan, LAUNCHES).ok()?.min(*least);
            }
        }
        runners.iter().map(|&(least, position, _)| (least, position)).min().map(|(_, position)| position)
    }

    /// Runs `plan`, and reads the start of its first output, which is aligned.
    pub fn sample(&mut self, plan: &Loaded, into: &mut [u8]) -> Result<(), Fault> {
        self.time(plan, 1)?;
        self.memory[0].memory().read(0, into)
    }

    /// The device time for each of `launches` launches.
    fn time(&mut self, plan: &Loaded, launches: u32) -> Result<Duration, Fault> {
        self.scratch.take_if(|scratch| scratch.len() < plan.scratch_bytes);
        if self.scratch.is_none() {
            self.scratch = Some(self.pool.alloc(plan.scratch_bytes)?);
        }
        let (scratch, scalars) = (self.scratch.as_ref().map_or(0, start), &[1f64.to_bits(); MAX_SCALARS + 4]);
        let begin = self.stream.commit(true);
        let status = self.stream.status_address(0)?;
        let call = &mut Invocation {
            stream: &mut self.stream,
            operands: &self.operands,
            scratch,
            status,
            scalars,
            constant: &[],
        };
        let launched = (0..launches).try_for_each(|_| plan.run(call));
        let end = self.stream.commit(true);
        end.wait()?;
        launched.and_then(|()| end.since(&*begin)).map(|time| time / launches)
    }
}

impl Drop for Autotuner {
    fn drop(&mut self) {
        // The pool knows nothing of this stream, so the memory goes back only once that is idle.
        _ = self.stream.commit(false).wait();
    }
}

fn start(buffer: &Buffer) -> u64 {
    concrete::<Allocation>(buffer.memory()).address
}

/// Ordinary numbers of every type, with random signs and fractions.
///
/// Constants draw less power, and rank kernels differently: on an H200, cuBLAS's fastest two for a large bf16
/// product of constants were 3% slower than its best on random numbers.
pub(super) fn noise() -> Vec<u8> {
    /// In words: a prime, so that no row starts like another.
    const PERIOD: u64 = 8191;
    let word = |index: u64| {
        let mixed = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        (mixed ^ mixed >> 32) & 0x83ff_83ff_83ff_83ff | 0x3c00_3c00_3c00_3c00
    };
    (0..PERIOD).flat_map(|index| word(index).to_le_bytes()).collect()
}

/// Makes `buffer` repeat `pattern`, once `stream` gets that far.
fn fill(stream: &CudaStream, buffer: &Buffer, pattern: &[u8]) -> Result<(), Fault> {
    let (from, bytes) = (start(buffer), buffer.len());
    let stretch = &pattern[..pattern.len().min(bytes)];
    buffer.memory().write(0, stretch)?;
    let mut filled = stretch.len();
    while filled < bytes {
        let more = filled.min(bytes - filled);
        // SAFETY: the context is current, and the two ranges lie apart inside the allocation.
        let status = unsafe { sys::cuMemcpyDtoDAsync_v2(from + filled as u64, from, more, stream.raw()) };
        stream.gpu.check(status)?;
        filled += more;
    }
    Ok(())
}
