//! What is remembered of an access.

use crate::ir::{LANES, Line, MAX_GROUP_THREADS};

/// Who made an access, where and when. It is packed, as there are up to three for each word that a kernel touches.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamp {
    /// By the clock of the host thread that ran the threadgroup.
    pub(super) time: u64,
    /// The low half of the threadgroup's index.
    pub group: u32,
    pub line: Line,
    /// The thread's index in its threadgroup, and above that its [`Effect`].
    bits: u16,
}

/// What an access did, as flags. A stamp with none stands for no access.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Effect(u16);

impl Effect {
    const LOADS: u16 = MAX_GROUP_THREADS as u16;
    const STORES: u16 = Self::LOADS << 1;
    const CHANGES: u16 = Self::LOADS << 2;
    const ATOMIC: u16 = Self::LOADS << 3;

    pub const READ: Self = Self(Self::LOADS);
    pub const WRITE: Self = Self(Self::STORES | Self::CHANGES);
    /// A write of the value that is already there.
    pub const REWRITE: Self = Self(Self::STORES);
    /// An atomic operation that leaves the value as it is.
    pub const ATOMIC_READ: Self = Self(Self::ATOMIC | Self::LOADS);
    pub const ATOMIC_WRITE: Self = Self(Self::ATOMIC | Self::STORES | Self::CHANGES);

    pub fn changes(self) -> bool {
        self.0 & Self::CHANGES != 0
    }

    /// Whether it matters which of the two came first.
    #[inline]
    pub fn conflicts_with(self, later: Self) -> bool {
        (later.changes() || self.changes() && later != Self::REWRITE) && self.0 & later.0 & Self::ATOMIC == 0
    }
}

impl Stamp {
    const THREAD: u16 = MAX_GROUP_THREADS as u16 - 1;

    #[inline]
    pub(super) fn new(time: u64, group: u32, thread: usize, line: Line, effect: Effect) -> Self {
        Self { time, group, line, bits: thread as u16 | effect.0 }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.bits == 0
    }

    pub(super) fn effect(&self) -> Effect {
        Effect(self.bits & !Self::THREAD)
    }

    pub fn writes(&self) -> bool {
        self.bits & Effect::STORES != 0
    }

    pub fn thread(&self) -> usize {
        (self.bits & Self::THREAD).into()
    }

    pub(super) fn simdgroup(&self) -> usize {
        self.thread() / LANES
    }

    /// Ranks what it takes to order two threads: a simdgroup's barrier, a threadgroup's, or an atomic.
    pub(super) fn distance_to(&self, other: &Self) -> u8 {
        if self.group == other.group { (self.simdgroup() != other.simdgroup()).into() } else { 2 }
    }
}
