//! Copies between strided views.

use wootz_backend::task;

use crate::kernel::{BadData, Buffers, Kernel};
use crate::primitives::copy::Copier;
use crate::threads::Threads;

pub(crate) fn plan(threads: Threads, op: &task::Copy) -> Box<dyn Kernel> {
    Box::new(Copier::new(threads, op.size, &op.axes))
}

impl Kernel for Copier {
    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        if let (Some(src), [dst]) = (buffers.inputs[0].apart(), buffers.outputs.slices()) {
            self.copy(src, dst);
        }
        Ok(())
    }
}
