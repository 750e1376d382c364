//! y or dx for a 1 × 1 filter, which multiplies each image as a matrix of channels by pixels.

use super::Context;
use crate::kernel::{BadData, Buffers, Finished, Kernel, Tiled};
use crate::ops::matmul;

/// From here on a product's blocks are a tenth quicker than staged tiles, which can span small images and waste no lanes.
const FEWEST_PIXELS: usize = 512;

pub(super) struct Pointwise(Box<dyn Tiled>);

impl Pointwise {
    /// `None` for other filters, for small images, and for 16-bit floats.
    pub(super) fn new(Context { arch, threads, op }: Context) -> Option<Self> {
        let product = op.as_matmul().filter(|product| product.n >= FEWEST_PIXELS && op.dtype.size() >= 4)?;
        Some(Self(matmul::plan(arch, threads, &product)))
    }
}

impl Kernel for Pointwise {
    fn scratch_bytes(&self) -> usize {
        self.0.scratch_bytes()
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        self.run_tiled(buffers, &|_| {});
        Ok(())
    }
}

impl Tiled for Pointwise {
    fn patch_width(&self) -> usize {
        self.0.patch_width()
    }

    fn run_tiled(&self, buffers: Buffers<'_>, finished: &Finished<'_>) {
        let (inputs, scalars) = (&[buffers.inputs[1], buffers.inputs[0]], &[1f64.to_bits(), 0, 0, 0]);
        self.0.run_tiled(Buffers { inputs, scalars, ..buffers }, finished);
    }
}
