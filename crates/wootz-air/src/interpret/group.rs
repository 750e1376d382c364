//! Schedules the simdgroups of one threadgroup.

use std::array::from_fn;

use super::lanes::Mask;
use super::launch::{Context, Threadgroup};
use super::memory::Memory;
use super::simd;
use super::simdgroup::Simdgroup;
use crate::ir::{End, Input, LANES, Slots, Trap};

/// How many steps a simdgroup runs before the others get a turn, in case it is waiting for them on an atomic.
const TURN: u64 = 1 << 16;

/// One host thread's storage, which it reuses for each threadgroup that it runs.
pub(super) struct Interpreter<'a> {
    launch: &'a Context<'a>,
    code: &'a Slots,
    memory: Memory<'a>,
    simdgroups: Vec<Simdgroup>,
    group: Threadgroup,
    steps: u64,
    /// The block whose barrier threads are waiting at, and the first of those threads.
    barrier: Option<(usize, usize)>,
}

impl<'a> Interpreter<'a> {
    pub fn new(launch: &'a Context<'a>) -> Self {
        let code = launch.program.slots();
        let first_threads = (0..launch.dispatch.group_threads() as usize).step_by(LANES);
        let simdgroups = first_threads.map(|first| Simdgroup::new(code, first)).collect();
        Self {
            launch,
            code,
            memory: Memory::new(launch),
            simdgroups,
            group: Threadgroup::default(),
            steps: 0,
            barrier: None,
        }
    }

    /// Runs the threadgroup with this index to its end.
    pub fn run(&mut self, index: u64) -> Result<(), String> {
        self.start(index);
        loop {
            for simdgroup in 0..self.simdgroups.len() {
                if let Err(why) = self.take_turn(simdgroup) {
                    return Err(self.memory.cause_of(why));
                }
            }
            if self.simdgroups.iter().any(|simdgroup| !simdgroup.ready.is_empty()) {
                continue;
            }
            // Every thread has now finished or arrived.
            self.memory.barrier()?;
            let Some((block, _)) = self.barrier.take() else { return Ok(()) };
            for simdgroup in &mut self.simdgroups {
                let mask = std::mem::take(&mut simdgroup.at_barrier);
                simdgroup.follow(&self.code.blocks[block].end.edges()[0], mask);
            }
        }
    }

    fn start(&mut self, index: u64) {
        let dispatch = self.launch.dispatch;
        let group @ Threadgroup { position, size, .. } = Threadgroup::at(dispatch, index);
        let same_size = size == self.group.size;
        (self.group, self.steps, self.barrier) = (group, 0, None);
        self.memory.start_group(index);
        let threads = size.iter().product::<u32>() as usize;
        for simdgroup in &mut self.simdgroups {
            let first = simdgroup.first_thread;
            let live = threads.saturating_sub(first).min(LANES);
            let live = Mask::MAX.unbounded_shr((LANES - live) as u32);
            (simdgroup.running, simdgroup.at_barrier, simdgroup.taints) = (live, 0, None);
            simdgroup.ready.clear();
            simdgroup.ready.extend((live != 0).then_some((0, live)));
            for &(slot, input) in &self.code.inputs {
                let all = |value: u32| [value.into(); LANES];
                simdgroup.registers[slot.index()] = match input {
                    Input::GroupPosition(axis) => all(position[axis]),
                    _ if same_size => continue,
                    Input::Thread => from_fn(|lane| (first + lane) as u64),
                    Input::Simdgroup => all((first / LANES) as u32),
                    Input::Position(axis) => {
                        from_fn(|lane| self.group.position_of(first + lane)[axis].into())
                    }
                    Input::GroupSize(axis) => all(size[axis]),
                    Input::UnclippedGroupSize(axis) => all(dispatch.group[axis]),
                    Input::GridSize(axis) => all(dispatch.grid[axis]),
                };
            }
        }
    }

    /// Lanes at a barrier are set aside, so the rest run on until they reach one too, or finish.
    fn take_turn(&mut self, index: usize) -> Result<(), String> {
        let simdgroup = &mut self.simdgroups[index];
        let (first, end_of_turn) = (simdgroup.first_thread, self.steps + TURN);
        let (launch, group) = (self.launch, self.group.index);
        let name = |thread: usize| launch.thread_name(group, thread);
        while self.steps < end_of_turn
            && let Some((index, mask)) = simdgroup.ready.pop()
        {
            let (block, leader) = (&self.code.blocks[index], first + mask.trailing_zeros() as usize);
            self.steps += block.instructions.len() as u64 + 1;
            if self.steps > launch.checks.step_limit {
                let (thread, limit) = (name(leader), launch.checks.step_limit);
                return Err(format!("{thread} is still running at its threadgroup's step limit of {limit}"));
            }
            for inst in &block.instructions {
                simdgroup.execute(inst, mask, &mut self.memory).map_err(|bad| self.memory.describe(&bad))?;
            }
            match &block.end {
                End::Return => simdgroup.running &= !mask,
                End::Trap(Trap::TooDeep(limit)) => {
                    return Err(format!("{} recurses more than {limit} calls deep", name(leader)));
                }
                End::Trap(Trap::Unreachable) => {
                    return Err(format!("{} reaches a trap or code marked unreachable", name(leader)));
                }
                End::Jump(edge) => simdgroup.follow(edge, mask),
                End::Branch(condition, [then, otherwise]) => {
                    let taken = simd::ballot(&simdgroup.registers[condition.index()], mask);
                    if let Some(taints) = &mut simdgroup.taints {
                        taints.branch(launch.program, index, *condition, mask);
                    }
                    simdgroup.follow(then, taken);
                    simdgroup.follow(otherwise, mask & !taken);
                }
                End::Barrier(_) => {
                    let (awaited, waiter) = *self.barrier.get_or_insert((index, leader));
                    if awaited != index {
                        return Err(format!(
                            "{} and {} wait at different barriers",
                            name(waiter),
                            name(leader)
                        ));
                    }
                    simdgroup.at_barrier |= mask;
                }
            }
        }
        Ok(())
    }
}
