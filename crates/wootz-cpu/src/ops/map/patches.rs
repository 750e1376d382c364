//! A map over three axes that is run a patch at a time, as a product finishes them.

use wootz_backend::task::map::{Map, Strides};

use super::blocks::{Blocks, all_strides};
use super::machine::{Machine, Operands};
use super::program::Program;
use crate::kernel::Patch;
use crate::simd::Arch;
use crate::threads::chunks;

pub(crate) struct PatchMap {
    program: Program,
    /// The rows of each matrix.
    height: usize,
    /// The most rows and columns in a block.
    block: [usize; 2],
    /// For the operands, then the ramps.
    strides: Vec<Strides>,
}

impl PatchMap {
    /// Patches usually have `width` columns. `aliases` pairs each input that is an output with that output.
    pub(crate) fn new(arch: Arch, map: &Map, width: usize, aliases: &[(usize, usize)]) -> Self {
        let (blocks, block) = Blocks::of_patches(map, width);
        let strides = all_strides(map).cloned().collect();
        // Which block comes next is not known, so the program is made for one alone, and fetches nothing ahead.
        let one = Map { shape: [1, block[0], block[1]].into_iter().collect(), ..map.clone() };
        Self {
            program: Program::new(arch, &one, blocks, aliases, false),
            height: map.shape[1],
            block,
            strides,
        }
    }

    /// The 64-bit words of scratch memory that a thread needs.
    pub(crate) fn scratch(&self) -> usize {
        Machine::scratch(&self.program)
    }

    pub(crate) fn run<'a>(&'a self, operands: Operands<'a>, patch: Patch, scratch: &'a mut [u64]) {
        let Patch { mut rows, columns } = patch;
        let mut machine = Machine::new(&self.program, operands, scratch);
        while !rows.is_empty() {
            let (matrix, row) = (rows.start / self.height, rows.start % self.height);
            let count = self.block[0].min(rows.len()).min(self.height - row);
            for columns in chunks(columns.clone(), self.block[1]) {
                machine.run_block([count, columns.len()], |walk| {
                    let strides = &self.strides[walk];
                    matrix * strides[0] + row * strides[1] + columns.start * strides[2]
                });
            }
            rows.start += count;
        }
    }
}
