//! The sizes of one launch.

use crate::error::{Error, Result};
use crate::ir::{Program, RegionKind, Space};

/// What every CUDA card gives a block without being asked. Apple's GPUs have 32 KiB, but MLX ships kernels
/// that declare 40.
const MAX_THREADGROUP_BYTES: usize = 48 << 10;

/// How many threads run, and how they are grouped. Groups at the grid's far edges are clipped to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dispatch {
    /// Threads along each axis. With a 0, nothing runs.
    pub grid: [u32; 3],
    /// Threads along each axis of a whole threadgroup.
    pub group: [u32; 3],
    /// For each of the kernel's arguments, the length of the threadgroup memory that it is given, or else 0.
    pub threadgroup_bytes: Vec<usize>,
}

impl Dispatch {
    /// Checks the sizes against the program's limits, which are the same on every device.
    pub fn check(&self, program: &Program) -> Result<()> {
        let [x, y, z] = self.group;
        let threads: u128 = self.group.map(u128::from).iter().product();
        if threads == 0 || threads > program.max_threads.into() {
            let limit = program.max_threads;
            return Err(Error::invalid(format!(
                "a threadgroup has 1 to {limit} threads, not {x} x {y} x {z}"
            )));
        }
        if self.groups().map(u128::from).iter().product::<u128>() > i64::MAX as u128 {
            return Err(Error::invalid("the grid has more than 2^63 threadgroups"));
        }
        let shared = program.regions.iter().filter_map(|region| self.threadgroup_size(&region.kind));
        let bytes = shared.fold(0, |total: usize, size| total.saturating_add(size.saturating_add(15) & !15));
        if bytes > MAX_THREADGROUP_BYTES {
            let message = format!(
                "threadgroup memory comes to {bytes} bytes, and the limit is {MAX_THREADGROUP_BYTES}"
            );
            return Err(Error::invalid(message));
        }
        Ok(())
    }

    /// Threadgroups along each axis.
    pub fn groups(&self) -> [u32; 3] {
        std::array::from_fn(|axis| self.grid[axis].div_ceil(self.group[axis]))
    }

    /// Threadgroups in all.
    pub fn group_count(&self) -> u64 {
        self.groups().map(u64::from).iter().product()
    }

    /// Threads in a whole threadgroup.
    pub fn group_threads(&self) -> u32 {
        self.group.iter().product()
    }

    /// The size of a region, if it is threadgroup memory.
    pub(crate) fn threadgroup_size(&self, region: &RegionKind) -> Option<usize> {
        match *region {
            RegionKind::ThreadgroupArgument(argument) => Some(self.threadgroup_bytes[argument]),
            RegionKind::Variable { space: Space::Threadgroup, size, .. } => Some(size),
            _ => None,
        }
    }
}
