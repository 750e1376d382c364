//! Picks elements, or whole rows.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use wootz_backend::task::{Gather, Indexing, Lines};

use super::{CYCLES, Indices, Piece, for_each_piece, index_line};
use crate::kernel::{BadData, Buffers, Kernel};
use crate::threads::Threads;

/// Rows of fewer elements than this are moved an element at a time. A guess.
const MIN_ROW: usize = 4;

pub(crate) fn plan(threads: Threads, op: &Gather) -> Box<dyn Kernel> {
    let count = Lines { len: op.indexing.count, ..op.indexing.lines }.count();
    Box::new(GatherKernel { threads, op: *op, part: threads.cut(count, CYCLES * count, 1).size })
}

struct GatherKernel {
    threads: Threads,
    op: Gather,
    /// Elements that a thread claims at a time.
    part: usize,
}

impl Kernel for GatherKernel {
    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        let (Gather { size, ref indexing }, [out]) = (self.op, buffers.outputs.slices());
        let (src, indices) =
            (buffers.inputs[0].bytes(), Indices::new(indexing.dtype, buffers.inputs[1].bytes()));
        let gather = match size {
            1 => gather::<u8>,
            2 => gather::<u16>,
            4 => gather::<u32>,
            _ => gather::<u64>,
        };
        let shape = [indexing.count, indexing.lines.inner];
        for_each_piece(self.threads, out, size, shape, self.part, &|piece, out| {
            gather(indexing, src, indices, piece, out)
        })
    }
}

fn gather<T: Pod>(
    indexing: &Indexing,
    src: &[u8],
    indices: Indices<'_>,
    Piece { outer, rows, columns }: Piece,
    out: &mut [u8],
) -> Result<(), BadData> {
    let Lines { len, inner, .. } = indexing.lines;
    let (src, out) =
        (&cast_slice::<_, T>(src)[outer * len * inner..][..len * inner], cast_slice_mut::<_, T>(out));
    let (first, stride) = index_line(indexing, outer, 0);
    if inner == 1 {
        for (slot, row) in out.iter_mut().zip(rows) {
            *slot = src[indices.checked(first + row, len)?];
        }
        return Ok(());
    }
    for (out, row) in out.chunks_mut(columns.len()).zip(rows) {
        let at = first + row * stride;
        if indexing.per_inner || inner < MIN_ROW {
            for (slot, column) in out.iter_mut().zip(columns.clone()) {
                let index = indices.checked(if indexing.per_inner { at + column } else { at }, len)?;
                *slot = src[index * inner + column];
            }
        } else {
            out.copy_from_slice(&src[indices.checked(at, len)? * inner..][columns.clone()]);
        }
    }
    Ok(())
}
