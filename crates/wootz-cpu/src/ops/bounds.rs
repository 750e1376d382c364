//! Sequence bounds, a cached piece at a time.
//!
//! A piece with few runs is filled in run by run. In any other, no branch depends on the ids: each id that starts a run
//! is marked with its position, and a running maximum spreads the marks; the ends are the mirror image. Short rows
//! share a piece and are scanned as one, after which a run is cut off at its row. Where a row has several pieces, a
//! first pass looks inwards from both ends of each for the nearest edge between runs, which makes the pieces independent.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use wootz_backend::task::Bounds;
use wootz_backend::{Combine, DType};

use crate::kernel::{BadData, Buffers, Disjoint, Kernel};
use crate::primitives::fold::{Ahead, BLOCK, Block, Direction, Folder, Ladder, Workspace};
use crate::simd::{Arch, vectorize};
use crate::threads::{Schedule, Threads};

/// The most ids in a piece: its starts and its ends share a block.
const PIECE: usize = BLOCK / 2;

/// The mean length from which runs are filled in one by one. An estimate: on Zen 3 a run costs about as much as 32 ids.
const LONG_RUN: usize = 48;

/// Bounds that are written at once.
const BATCH: usize = 8;

/// Where the run at a piece's first id starts, and where the run at its last id ends.
type Outside = [usize; 2];

pub(crate) fn plan(arch: Arch, threads: Threads, op: &Bounds) -> Box<dyn Kernel> {
    let pieces = op.rows.div_ceil((PIECE / op.len).max(1)) * op.len.div_ceil(PIECE);
    let (sides, schedule) =
        ([Side::new(arch, false), Side::new(arch, true)], threads.schedule(pieces, 2 * op.rows * op.len, 0));
    Box::new(BoundsKernel { arch, threads, op: *op, sides, schedule })
}

struct BoundsKernel {
    arch: Arch,
    threads: Threads,
    op: Bounds,
    sides: [Side; 2],
    /// Of the pieces.
    schedule: Schedule,
}

impl Kernel for BoundsKernel {
    fn scratch_bytes(&self) -> usize {
        let Bounds { rows, len, .. } = self.op;
        if len <= PIECE { 0 } else { rows * len.div_ceil(PIECE) * size_of::<Outside>() }
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        let ([out], ids) = (buffers.outputs.slices(), buffers.inputs[0].bytes());
        let outside = cast_slice_mut(&mut buffers.scratch[..self.scratch_bytes()]);
        match self.op.input {
            DType::I32 => bounds::<u32>(self, cast_slice(ids), out, outside, all_whole::<i32>),
            DType::F32 => bounds::<u32>(self, cast_slice(ids), out, outside, all_whole::<f32>),
            _ => bounds::<u64>(self, cast_slice(ids), out, outside, all_whole::<i64>),
        }
    }
}

/// An id's bits. Valid ids are equal when their bits are, apart from the two zeros, which are both padding.
trait Id: Pod + Eq + Sync {
    fn is_padding(self) -> bool;
}

impl Id for u32 {
    #[inline(always)]
    fn is_padding(self) -> bool {
        self << 1 == 0
    }
}

impl Id for u64 {
    #[inline(always)]
    fn is_padding(self) -> bool {
        self == 0
    }
}

/// A type that ids and bounds may have.
trait Number: Pod {
    fn is_whole(self) -> bool;
    fn from_position(position: i64) -> Self;
}

macro_rules! number {
    ($type:ty, |$id:ident| $is_whole:expr, |$position:ident| $from_position:expr) => {
        impl Number for $type {
            #[inline(always)]
            fn is_whole(self) -> bool {
                let $id = self;
                $is_whole
            }

            #[inline(always)]
            fn from_position($position: i64) -> Self {
                $from_position
            }
        }
    };
}

/// From here up every `f32` is whole, and adding it to a smaller one rounds away the fraction.
const WHOLE: f32 = 8_388_608.0;

number!(i32, |id| id >= 0, |position| position as i32);
number!(i64, |id| id >= 0, |position| position);
number!(
    f32,
    |id| (0.0..=f32::MAX).contains(&id) & ((id >= WHOLE) | (id + WHOLE - WHOLE == id)),
    |position| position as i32 as f32
);

fn all_whole<N: Number>(arch: Arch, ids: &[u8]) -> bool {
    vectorize!(arch, |_| cast_slice::<_, N>(ids).iter().fold(true, |all, id| all & id.is_whole()))
}

fn bounds<I: Id>(
    &BoundsKernel { arch, threads, op, ref sides, schedule }: &BoundsKernel,
    ids: &[I],
    out: &mut [u8],
    outside: &mut [Outside],
    all_valid: fn(Arch, &[u8]) -> bool,
) -> Result<(), BadData> {
    let (len, per_row, piece_rows) = (op.len, op.len.div_ceil(PIECE), (PIECE / op.len).max(1));
    if per_row > 1 {
        find_outside(arch, threads, ids, len, outside);
    }
    let bound = match op.output {
        DType::I32 => bound::<I, i32>,
        DType::F32 => bound::<I, f32>,
        _ => bound::<I, i64>,
    };

    let (out, valid) = (Disjoint::new(out), AtomicBool::new(true));
    schedule.run::<u8>(&mut [], &|_, pieces| {
        // SAFETY: only one piece has these columns of these rows.
        let mut out = unsafe { out.share() };
        for index in pieces {
            let (row, start) = (index / per_row * piece_rows, index % per_row * PIECE);
            let (rows, columns) = (piece_rows.min(op.rows - row), start..len.min(start + PIECE));
            let ids = &ids[row * len + start..][..rows * columns.len()];
            if !all_valid(arch, cast_slice(ids)) {
                return valid.store(false, Ordering::Relaxed);
            }
            let piece = Piece { ids, row, columns, outside: outside.get(index).copied().unwrap_or([0, len]) };
            bound(arch, sides, len, &piece, &mut out);
        }
    });
    valid.into_inner().then_some(()).ok_or(BadData)
}

/// Writes the bounds of a piece of rows of `len`, in the way that suits its runs.
fn bound<I: Id, N: Number>(
    arch: Arch,
    sides: &[Side; 2],
    len: usize,
    piece: &Piece<'_, I>,
    out: &mut Disjoint<'_, u8>,
) {
    let (ids, width) = (piece.ids, piece.columns.len());
    let rows = ids.len() / width;
    if width >= LONG_RUN && (rows + count_edges(arch, ids)) * LONG_RUN <= ids.len() {
        return fill_runs::<I, N>(arch, len, piece, out);
    }
    let at = piece.offset(len);
    let places = [at, at + len * rows].map(|at| out.address(at * size_of::<N>()).addr());
    Workspace::with(|Workspace { input: marks, output, .. }| {
        let (starts, ends) = output.split_at_mut(PIECE);
        sides[0].spread(ids, places[0], marks, starts);
        sides[1].spread(ids, places[1], marks, ends);
        write::<I, N>(arch, len, piece, [starts, ends], out);
    });
}

/// Fills in what lies outside each piece of rows that have several.
fn find_outside<I: Id>(arch: Arch, threads: Threads, ids: &[I], len: usize, outside: &mut [Outside]) {
    let (per_row, part) = (len.div_ceil(PIECE), threads.cut(outside.len(), 300 * outside.len(), 1).size);
    // First each piece gets the last edge after its start, or 0, and the first edge before its end, or `len`.
    threads.for_each(outside.chunks_mut(part).enumerate(), |(item, edges)| {
        for (index, edges) in (item * part..).zip(edges) {
            let (row, start) = (&ids[index / per_row * len..][..len], index % per_row * PIECE);
            let (before, end) = (start.saturating_sub(1), len.min(start + PIECE));
            let last = last_edge(arch, &row[start..len.min(end + 1)]);
            let first = first_edge(arch, &row[before..end]);
            *edges = [last.map_or(0, |edge| start + edge), first.map_or(len, |edge| before + edge)];
        }
    });
    for row in outside.chunks_mut(per_row) {
        row.iter_mut().fold(0, |start, [edge, _]| start.max(std::mem::replace(edge, start)));
        row.iter_mut().rfold(len, |end, [_, edge]| end.min(std::mem::replace(edge, end)));
    }
}

/// Ids that are compared at once in the search for an edge.
const GROUP: usize = 64;

#[inline(always)]
fn has_other<I: Id>(group: &[I], id: I) -> bool {
    group.iter().fold(false, |any, &other| any | (other != id))
}

fn first_edge<I: Id>(arch: Arch, ids: &[I]) -> Option<usize> {
    vectorize!(arch, |_| {
        let (groups, rest) = ids.as_chunks::<GROUP>();
        let Some(index) = groups.iter().position(|group| has_other(group, ids[0])) else {
            return rest.iter().position(|&id| id != ids[0]).map(|at| groups.len() * GROUP + at);
        };
        // This has no branch to mispredict.
        let mut first = u32::MAX;
        for (at, &id) in groups[index].iter().enumerate() {
            first = first.min(at as u32 | u32::from(id == ids[0]).wrapping_neg());
        }
        Some(index * GROUP + first as usize)
    })
}

fn last_edge<I: Id>(arch: Arch, ids: &[I]) -> Option<usize> {
    vectorize!(arch, |_| {
        let last = ids[ids.len() - 1];
        let skipped = GROUP * ids.rchunks_exact(GROUP).take_while(|group| !has_other(group, last)).count();
        ids[..ids.len() - skipped].iter().rposition(|&id| id != last).map(|at| at + 1)
    })
}

fn count_edges<I: Id>(arch: Arch, ids: &[I]) -> usize {
    vectorize!(arch, |_| ids
        .iter()
        .zip(&ids[1..])
        .fold(0u32, |count, (a, b)| count.wrapping_add((a != b).into()))) as usize
}

/// Writes the bounds of a piece of rows of `len`, a run at a time.
fn fill_runs<I: Id, N: Number>(arch: Arch, len: usize, piece: &Piece<'_, I>, out: &mut Disjoint<'_, u8>) {
    let (first_column, width) = (piece.columns.start, piece.columns.len());
    let mut out = out.from(piece.offset(len) * size_of::<N>()).cast::<N>();
    for (row, ids) in piece.ids.chunks(width).enumerate() {
        let mut start = 0;
        while start < width {
            let end = first_edge(arch, &ids[start..]).map_or(width, |edge| start + edge);
            let bounds = match ids[start].is_padding() {
                true => [len as i64, -1],
                false => [
                    if start == 0 { piece.outside[0] } else { first_column + start } as i64,
                    if end == width { piece.outside[1] } else { first_column + end } as i64,
                ],
            };
            for (side, bound) in bounds.into_iter().enumerate() {
                let at = (2 * row + side) * len;
                out.slice(at + start..at + end).fill(N::from_position(bound));
            }
            start = end;
        }
    }
}

/// Whole rows, or some columns of one.
struct Piece<'a, I> {
    ids: &'a [I],
    row: usize,
    columns: Range<usize>,
    outside: Outside,
}

impl<I> Piece<'_, I> {
    /// Where its first bound goes in the output, for rows of `len`.
    #[inline(always)]
    fn offset(&self, len: usize) -> usize {
        2 * self.row * len + self.columns.start
    }
}

/// Finds the starts, or the ends.
struct Side {
    ends: bool,
    folder: Folder,
    ladder: Option<Ladder>,
}

impl Side {
    fn new(arch: Arch, ends: bool) -> Self {
        let folder = Folder::new(arch, DType::U32, if ends { Combine::Min } else { Combine::Max });
        let ladder = folder.ladder(1, None, ends);
        Self { ends, folder, ladder }
    }

    /// For each id, finds the edge of its run, counted from the start of the piece. If the piece has no such edge, that
    /// is 0 or `u32::MAX`. Prefetches from address `out`.
    fn spread<I: Id>(&self, ids: &[I], out: usize, marks: &mut [u32], edges: &mut [u32]) {
        let (rows, unmarked) = (ids.len(), self.folder.identity as u32);
        let (marks, edges) = (&mut marks[..rows], &mut edges[..rows]);
        let between = &mut marks[usize::from(!self.ends)..];
        vectorize!(self.folder.arch, move |_| {
            for (i, (mark, (left, right))) in between.iter_mut().zip(ids.iter().zip(&ids[1..])).enumerate() {
                *mark = if left == right { unmarked } else { i as u32 + 1 };
            }
        });
        marks[if self.ends { rows - 1 } else { 0 }] = unmarked;
        let ahead = Ahead { input: ids.as_ptr_range().end.addr(), output: out };
        let block = Block { words: marks, rows, width: 1, pitch: 1, ladder: self.ladder.as_ref(), ahead };
        let direction = Direction { exclusive: false, reverse: self.ends };
        self.folder.scan(block, direction, false, &[unmarked], edges, &mut [0]);
    }
}

/// Turns the edges of runs into the bounds on one side of a row.
#[derive(Clone, Copy)]
struct Rule<N> {
    /// The row's part of the piece.
    origin: u32,
    width: u32,
    first_column: i64,
    padding: N,
    /// For a run that reaches the end of that part.
    outside: N,
}

impl<N: Number> Rule<N> {
    #[inline(always)]
    fn apply<I: Id>(self, ids: &[I], edges: &[u32], out: &mut [N]) {
        for (bound, (id, edge)) in out.iter_mut().zip(ids.iter().zip(edges)) {
            let edge = edge.wrapping_sub(self.origin);
            let inside = N::from_position(self.first_column + i64::from(edge));
            let found = if edge.wrapping_sub(1) < self.width - 1 { inside } else { self.outside };
            *bound = if id.is_padding() { self.padding } else { found };
        }
    }
}

/// Writes the bounds of a piece of rows of `len`, from the edges on each side.
fn write<I: Id, N: Number>(
    arch: Arch,
    len: usize,
    piece: &Piece<'_, I>,
    edges: [&[u32]; 2],
    out: &mut Disjoint<'_, u8>,
) {
    let (ids, width) = (piece.ids, piece.columns.len());
    let (rows, batches) = (ids.len() / width, width.div_ceil(BATCH));
    let rules = [(len as i64, piece.outside[0]), (-1, piece.outside[1])].map(|(padding, outside)| Rule {
        origin: 0,
        width: width as u32,
        first_column: piece.columns.start as i64,
        padding: N::from_position(padding),
        outside: N::from_position(outside as i64),
    });
    let mut out = out.from(piece.offset(len) * size_of::<N>()).cast::<N>();
    // A row's last batch runs on into what is written next, so the last rows of a piece go an element at a time.
    let batched = rows.saturating_sub((batches * BATCH).div_ceil(width) - 1).min(rows - 1);
    vectorize!(arch, move |_| {
        if batched > 0 {
            let out = out.slice(0..2 * rows * len);
            for row in 0..batched {
                for side in 0..2 {
                    let (origin, reach) = (row * len, batches * BATCH);
                    let rule = Rule { origin: origin as u32, ..rules[side] };
                    let ids = ids[origin..][..reach].as_chunks::<BATCH>().0;
                    let edges = edges[side][origin..][..reach].as_chunks::<BATCH>().0;
                    let out = out[(2 * row + side) * len..][..reach].as_chunks_mut::<BATCH>().0;
                    for (out, (&ids, &edges)) in out.iter_mut().zip(ids.iter().zip(edges)) {
                        let mut bounds = [rule.padding; BATCH];
                        rule.apply(&ids, &edges, &mut bounds);
                        *out = bounds;
                    }
                }
            }
        }
        for row in batched..rows {
            for side in 0..2 {
                let (origin, at) = (row * width, (2 * row + side) * len);
                let out = out.slice(at..at + width);
                Rule { origin: origin as u32, ..rules[side] }.apply(
                    &ids[origin..],
                    &edges[side][origin..],
                    out,
                );
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::Input;
    use crate::testing::{Bytes, MANY, Rng, assert_same, launch};

    const TYPES: [DType; 3] = [DType::I32, DType::I64, DType::F32];

    fn pack(dtype: DType, values: &[i64]) -> Bytes {
        let bits = |&x: &i64| if dtype == DType::F32 { (x as f32).to_bits().into() } else { x as u64 };
        Bytes::pack(dtype.size(), &values.iter().map(bits).collect::<Vec<_>>())
    }

    fn results(arch: Arch, op: &Bounds, ids: &[u8]) -> Option<Vec<u64>> {
        let out = Bytes::junk(2 * op.rows * op.len * op.output.size());
        let [out] = launch(&*plan(arch, MANY, op), [out], &[Input::Apart(ids)], &[]).ok()?;
        Some(out.unpack(op.output.size()))
    }

    #[test]
    fn runs_of_any_length_cross_any_piece() {
        let rng = &mut Rng(1);
        for (rows, len) in [
            (5, 1),
            (9000, 3),
            (700, 8),
            (300, 17),
            (31, 200),
            (9, PIECE),
            (3, PIECE + 1),
            (2, 5 * PIECE),
            (1, 130 * PIECE + 9),
        ] {
            // With `grain`, runs can end only where pieces do.
            for (mean, grain) in [(1, 1), (200, 1), (3 * PIECE, 1), (2, PIECE)] {
                let mut id = 1;
                let mut next = |at: usize| {
                    id = if at.is_multiple_of(grain) && rng.below(mean) == 0 {
                        rng.below(4) as i64
                    } else {
                        id
                    };
                    id
                };
                let ids: Vec<i64> = (0..rows * len).map(&mut next).collect();
                let mut want = Vec::new();
                for row in ids.chunks(len) {
                    let (mut starts, mut ends) = (Vec::new(), Vec::new());
                    for run in row.chunk_by(|a, b| a == b) {
                        let (start, end) = (starts.len(), starts.len() + run.len());
                        starts.resize(end, if run[0] == 0 { len } else { start } as i64);
                        ends.resize(end, if run[0] == 0 { -1 } else { end as i64 });
                    }
                    want.extend(starts.into_iter().chain(ends));
                }
                let op = Bounds { input: rng.pick(&TYPES), output: rng.pick(&TYPES), rows, len };
                let (ids, want) = (pack(op.input, &ids), pack(op.output, &want).unpack(op.output.size()));
                for arch in Arch::all() {
                    assert_same(&results(arch, &op, &ids).unwrap(), &want, &(arch, op, mean));
                }
            }
        }
    }

    #[test]
    fn only_whole_ids_are_valid() {
        let floats =
            [(-0.0, true), (8_388_609.0, true), (f32::MAX, true), (8_388_607.5, false), (1e-40, false)];
        let floats = floats.into_iter().chain([-1.0, 0.5, f32::INFINITY, f32::NAN].map(|id| (id, false)));
        let integers =
            [(DType::I32, 1 << 31, false), (DType::I64, 1 << 31, true), (DType::I64, 1 << 63, false)];
        for (input, bits, valid) in
            floats.map(|(id, valid)| (DType::F32, id.to_bits().into(), valid)).chain(integers)
        {
            for (arch, at) in Arch::all().into_iter().flat_map(|arch| [(arch, 0), (arch, 98)]) {
                let mut ids = [0; 99];
                ids[at] = bits;
                let op = Bounds { input, output: DType::I32, rows: 1, len: 99 };
                assert_eq!(
                    results(arch, &op, &Bytes::pack(input.size(), &ids)).is_some(),
                    valid,
                    "{bits:#x}"
                );
            }
        }
    }
}
