//! Cooperative matrices: the host's side of `matrices.wgsl`, which products and attention share.

use crate::recipe::{Kernel, MatrixUnits};

/// How subgroups share a tile. Each pair counts down and across.
#[derive(Clone, Copy)]
pub(crate) struct Fragments {
    pub subgroups: [usize; 2],
    /// The fragments that a subgroup holds, and how many of a row leave at a time.
    pub held: [usize; 2],
    pub spilled: usize,
}

impl Fragments {
    /// Gives a kernel `matrices.wgsl`, and what `halves.wgsl`, `multiply.wgsl` and `spill.wgsl` need.
    pub fn declare(self, kernel: Kernel, units: MatrixUnits) -> Kernel {
        let [left, right, sums] = match units.side {
            8 => ["coop_mat8x8<f16, A>", "coop_mat8x8<f16, B>", "coop_mat8x8<f32, C>"],
            _ => ["coop_mat16x16<f16, A>", "coop_mat16x16<f16, B>", "coop_mat16x16<f32, C>"],
        };
        kernel
            .matrices()
            .with(include_str!("wgsl/matrices.wgsl"))
            .alias("LeftMatrix", left)
            .alias("RightMatrix", right)
            .alias("SumMatrix", sums)
            .number("SIDE", units.side)
            .flag("QUAD_CELLS", units.loads_quads)
            .number("DOWN_SUBGROUPS", self.subgroups[0])
            .number("ACROSS_SUBGROUPS", self.subgroups[1])
            .number("FRAGMENTS_DOWN", self.held[0])
            .number("FRAGMENTS_ACROSS", self.held[1])
            .number("SPILLED_FRAGMENTS", self.spilled)
    }
}
