//! What the threadgroups of one launch share.

use std::array::from_fn;
use std::sync::atomic::AtomicU8;

use super::race::SharedShadow;
use crate::dispatch::Dispatch;
use crate::ir::{Inst, Program, Space, Ty};

/// The memory bound to a buffer. Bindings may overlap.
#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    /// All that the kernel may reach through it.
    pub bytes: &'a [AtomicU8],
    /// Where those start in their allocation, which decides what is aligned.
    pub offset: usize,
    /// Whether it may write there.
    pub writable: bool,
}

/// The checks that a caller has a say in.
#[derive(Clone, Copy, Debug)]
pub struct Checks {
    /// How many instructions the simdgroups of one threadgroup may run between them. An endless loop reaches the
    /// default in a few seconds.
    pub step_limit: u64,
    /// Whether data races, and uses of threadgroup memory that nothing wrote, fail the launch.
    pub races: bool,
}

impl Default for Checks {
    fn default() -> Self {
        Self { step_limit: 200_000_000, races: true }
    }
}

pub(super) struct Context<'a> {
    pub program: &'a Program,
    pub dispatch: &'a Dispatch,
    pub bindings: &'a [Option<Binding<'a>>],
    pub indirect: &'a [(&'a str, Binding<'a>)],
    pub checks: Checks,
    /// Whether threadgroups must run one after another. That is what makes atomics atomic, and their results
    /// repeatable.
    pub is_serial: bool,
    pub device_shadow: SharedShadow,
}

impl<'a> Context<'a> {
    pub fn new(
        program: &'a Program,
        dispatch: &'a Dispatch,
        bindings: &'a [Option<Binding<'a>>],
        indirect: &'a [(&'a str, Binding<'a>)],
        checks: Checks,
    ) -> Self {
        let is_device_atomic = |inst: &Inst| match *inst {
            Inst::Atomic { pointer, .. } => program.register(pointer).ty != Ty::Pointer(Space::Threadgroup),
            _ => false,
        };
        let is_serial = program.instructions().any(is_device_atomic);
        Self {
            program,
            dispatch,
            bindings,
            indirect,
            checks,
            is_serial,
            device_shadow: SharedShadow::default(),
        }
    }

    /// Whether the kernel may write any of these bytes, through this binding or another.
    pub fn may_change(&self, binding: &Binding<'_>) -> bool {
        let range = binding.bytes.as_ptr_range();
        let all = self.bindings.iter().flatten().chain(self.indirect.iter().map(|(_, binding)| binding));
        let mut written = all.filter(|other| other.writable).map(|other| other.bytes.as_ptr_range());
        written.any(|other| other.start < range.end && range.start < other.end)
    }

    /// What an error calls a thread: its position in the grid.
    pub fn thread_name(&self, group: u64, thread: usize) -> String {
        let group = Threadgroup::at(self.dispatch, group);
        let local = group.position_of(thread);
        let [x, y, z] = from_fn(|axis| group.position[axis] * self.dispatch.group[axis] + local[axis]);
        format!("thread ({x}, {y}, {z})")
    }
}

/// Where a threadgroup is in the grid, and its size once clipped to it.
#[derive(Clone, Copy, Default)]
pub(super) struct Threadgroup {
    pub index: u64,
    pub position: [u32; 3],
    pub size: [u32; 3],
}

impl Threadgroup {
    pub fn at(dispatch: &Dispatch, index: u64) -> Self {
        let [x, y, _] = dispatch.groups().map(u64::from);
        let position = [index % x, index / x % y, index / (x * y)].map(|coordinate| coordinate as u32);
        let size = from_fn(|axis| {
            dispatch.group[axis].min(dispatch.grid[axis] - position[axis] * dispatch.group[axis])
        });
        Self { index, position, size }
    }

    pub fn position_of(&self, thread: usize) -> [u32; 3] {
        let ([x, y, _], thread) = (self.size, thread as u32);
        [thread % x, thread / x % y, thread / (x * y)]
    }
}
