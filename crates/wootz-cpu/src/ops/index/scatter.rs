//! Stores elements, or whole rows, where their indices say. It touches nothing else of the output.

use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::{Pod, cast_slice};
use wootz_backend::task::{Indexing, Lines, Scatter};

use super::{CYCLES, Indices, index_line};
use crate::kernel::{BadData, Buffers, Disjoint, Kernel};
use crate::threads::{Cut, Schedule, Tasks, Threads, coordinates};

/// The most columns in a task.
const STRIP: usize = 16 << 10;

pub(crate) fn plan(threads: Threads, op: &Scatter) -> Box<dyn Kernel> {
    let Indexing { lines: Lines { outer, inner, .. }, count, .. } = op.indexing;
    let strips = Cut::at_most(inner, STRIP, 64);
    let schedule = threads.schedule(outer * count * strips.count(), CYCLES * outer * count * (inner + 8), 0);
    Box::new(ScatterKernel { op: *op, strips, schedule })
}

/// A task is one strip of columns, of one rank in the order of the indices.
struct ScatterKernel {
    op: Scatter,
    strips: Cut,
    schedule: Schedule,
}

impl Kernel for ScatterKernel {
    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        let (src, indices) =
            (buffers.inputs[0].bytes(), Indices::new(self.op.indexing.dtype, buffers.inputs[1].bytes()));
        let order = buffers.inputs.get(2).map(|order| cast_slice(order.bytes()));
        let store = match self.op.size {
            1 => Self::store::<u8>,
            2 => Self::store::<u16>,
            4 => Self::store::<u32>,
            _ => Self::store::<u64>,
        };
        let (out, failed) = (&buffers.outputs.shared()[0], AtomicBool::new(false));
        self.schedule.run::<u8>(&mut [], &|_, tasks| {
            // SAFETY: the ranks that name one element are neighbours, and only the last of them writes it.
            if store(self, src, indices, order, tasks, unsafe { out.share() }).is_err() {
                failed.store(true, Ordering::Relaxed);
            }
        });
        if failed.into_inner() { Err(BadData) } else { Ok(()) }
    }
}

impl ScatterKernel {
    fn store<T: Pod>(
        &self,
        src: &[u8],
        indices: Indices<'_>,
        order: Option<&[i32]>,
        tasks: Tasks<'_>,
        out: Disjoint<'_, u8>,
    ) -> Result<(), BadData> {
        let indexing @ &Indexing { lines: Lines { outer, len, inner }, count, per_inner, .. } =
            &self.op.indexing;
        let (src, mut out) = (cast_slice::<_, T>(src), out.cast::<T>());
        for [outer, rank, strip] in tasks.map(|task| coordinates(task, [outer, count, self.strips.count()])) {
            let columns = self.strips.part(strip);
            let run = if per_inner { 1 } else { columns.len() };
            for column in columns.step_by(run) {
                let (first, stride) = index_line(indexing, outer, column);
                let position = |rank: usize| order.map_or(0, |order| order[first + rank * stride] as usize);
                let index = indices.checked(first + position(rank) * stride, len)?;
                if rank + 1 < count && indices.get(first + position(rank + 1) * stride) == index as i64 {
                    continue;
                }
                let (from, to) = (
                    (outer * count + position(rank)) * inner + column,
                    (outer * len + index) * inner + column,
                );
                match out.slice(to..to + run) {
                    [element] => *element = src[from],
                    row => row.copy_from_slice(&src[from..from + run]),
                }
            }
        }
        Ok(())
    }
}
