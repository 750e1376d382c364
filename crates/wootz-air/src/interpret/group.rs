//! Schedules the simdgroups of one threadgroup.

use std::array::from_fn;

use super::memory::Memory;
use super::simdgroup::Simdgroup;
use super::{Compact, Execution, Mask, simd};
use crate::ir::{End, Input, LANES};

/// How many steps a simdgroup runs before the others get a turn, in case it is waiting for them on an atomic.
const TURN: u64 = 1 << 16;

/// One host thread's storage, which it reuses for each threadgroup that it runs.
pub(super) struct Worker<'a> {
    launch: &'a Execution<'a>,
    code: &'a Compact,
    memory: Memory<'a>,
    simdgroups: Vec<Simdgroup>,
    group: Group,
    steps: u64,
    /// The block whose barrier threads are waiting at, and the first of those threads.
    barrier: Option<(usize, usize)>,
}

/// Where a threadgroup is in the grid, and its size once clipped to it.
#[derive(Clone, Copy, Default)]
struct Group {
    position: [u32; 3],
    size: [u32; 3],
}

impl Group {
    fn position_of(&self, thread: usize) -> [u32; 3] {
        let ([x, y, _], thread) = (self.size, thread as u32);
        [thread % x, thread / x % y, thread / (x * y)]
    }
}

impl<'a> Worker<'a> {
    pub fn new(launch: &'a Execution<'a>) -> Self {
        let code = launch.program.compact.get_or_init(|| Compact::new(launch.program));
        let first_threads = (0..launch.dispatch.group_threads() as usize).step_by(LANES);
        let simdgroups = first_threads.map(|first| Simdgroup::new(code, first)).collect();
        Self {
            launch,
            code,
            memory: Memory::new(launch),
            simdgroups,
            group: Group::default(),
            steps: 0,
            barrier: None,
        }
    }

    /// Runs the threadgroup with this index to its end.
    pub fn run(&mut self, index: u64) -> Result<(), String> {
        self.start(index);
        loop {
            for simdgroup in 0..self.simdgroups.len() {
                self.take_turn(simdgroup)?;
            }
            if self.simdgroups.iter().any(|simdgroup| !simdgroup.ready.is_empty()) {
                continue;
            }
            // Every thread has now finished or arrived.
            let Some((block, _)) = self.barrier.take() else { return Ok(()) };
            for simdgroup in &mut self.simdgroups {
                let mask = std::mem::take(&mut simdgroup.at_barrier);
                simdgroup.follow(&self.code.blocks[block].end.edges()[0], mask);
            }
        }
    }

    fn start(&mut self, index: u64) {
        let dispatch = self.launch.dispatch;
        let [x, y, _] = dispatch.groups().map(u64::from);
        let position = [index % x, index / x % y, index / (x * y)].map(|coordinate| coordinate as u32);
        let size = from_fn(|axis| {
            dispatch.group[axis].min(dispatch.grid[axis] - position[axis] * dispatch.group[axis])
        });
        let same_size = size == self.group.size;
        (self.group, self.steps, self.barrier) = (Group { position, size }, 0, None);
        self.memory.reset();
        let threads = size.iter().product::<u32>() as usize;
        for simdgroup in &mut self.simdgroups {
            let first = simdgroup.first_thread;
            let live = threads.saturating_sub(first).min(LANES);
            simdgroup.at_barrier = 0;
            simdgroup.ready.clear();
            simdgroup.ready.extend((live > 0).then(|| (0, Mask::MAX >> (LANES - live))));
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
        let (launch, group) = (self.launch, self.group);
        let name = |thread: usize| {
            let local = group.position_of(thread);
            let [x, y, z] = from_fn(|axis| group.position[axis] * launch.dispatch.group[axis] + local[axis]);
            format!("thread ({x}, {y}, {z})")
        };
        while self.steps < end_of_turn
            && let Some((index, mask)) = simdgroup.ready.pop()
        {
            let (block, leader) = (&self.code.blocks[index], first + mask.trailing_zeros() as usize);
            self.steps += block.instructions.len() as u64 + 1;
            if self.steps > launch.step_limit {
                let (thread, limit) = (name(leader), launch.step_limit);
                return Err(format!("{thread} is still running at its threadgroup's step limit of {limit}"));
            }
            for inst in &block.instructions {
                if let Err((lane, access)) = simdgroup.execute(inst, mask, &mut self.memory) {
                    return Err(format!(
                        "{} {}",
                        name(first + lane),
                        self.memory.describe(launch.program, &access)
                    ));
                }
            }
            match &block.end {
                End::Return => {}
                End::Trap => {
                    return Err(format!("{} reaches a trap or code marked unreachable", name(leader)));
                }
                End::Jump(edge) => simdgroup.follow(edge, mask),
                End::Branch(condition, [then, otherwise]) => {
                    let taken = simd::ballot(&simdgroup.registers[condition.index()], mask);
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
