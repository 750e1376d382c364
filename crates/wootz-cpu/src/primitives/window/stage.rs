//! Copies tiles of images into their staged layout.

use std::ops::Range;

use smallvec::SmallVec;

use super::axis::Piece;
use super::{Axis, Channels, Layout, Tile};
use crate::kernel::Source;
use crate::simd::{Arch, MAX_LANES, Real, Simd, Span, prefetch_run, sweep, vectorize};
use crate::threads::chunks;

type Pieces = SmallVec<[Piece; 4]>;

/// The most 16-bit elements that are converted at a time.
const MOST_SPARE: usize = 16 << 10;

/// How far ahead, in elements, the source is fetched.
const AHEAD: usize = 1024;

/// One thread's staged channels.
pub(crate) struct Stage<'a, T> {
    arch: Arch,
    layout: &'a Layout,
    data: &'a mut [T],
    spare: &'a mut [T],
    padding: T,
    /// What the last tile covered. Padding is written only when that changes.
    images: usize,
    rows: Pieces,
    columns: Pieces,
}

impl Layout {
    /// The scratch that a [`Stage`] of this many channels needs.
    pub(crate) fn stage_len(&self, channels: usize) -> usize {
        channels * self.channel_len() + 4 * MAX_LANES + self.spare_len()
    }

    fn spare_len(&self) -> usize {
        (self.rows.source * self.columns.source).min(MOST_SPARE)
    }
}

impl<'a, T: Real> Stage<'a, T> {
    pub(crate) fn new(arch: Arch, layout: &'a Layout, scratch: &'a mut [T], padding: T) -> Self {
        let (data, spare) = scratch.split_at_mut(scratch.len() - layout.spare_len());
        Self { arch, layout, data, spare, padding, images: 0, rows: Pieces::new(), columns: Pieces::new() }
    }

    /// The staged channels. They go on for four vectors past the last.
    #[inline]
    pub(crate) fn data(&self) -> &[T] {
        self.data
    }

    /// Gets ready to [`load`](Self::load) channels of `tile`.
    pub(crate) fn prepare(&mut self, tile: &Tile) {
        let rows: Pieces = self.layout.rows.pieces(&tile.rows).collect();
        let columns: Pieces = self.layout.columns.pieces(&tile.columns).collect();
        let covers = |piece: &Piece| (piece.copy, piece.staged, piece.count);
        let same = |old: &Pieces, new: &Pieces| old.iter().map(covers).eq(new.iter().map(covers));
        if !(self.images == tile.images.len() && same(&self.rows, &rows) && same(&self.columns, &columns)) {
            // Where each copy is filled from its start with no gap, as for 1 × 1 filters, only the rest needs writing.
            let Layout { pitch, image_pitch, copy_len, .. } = *self.layout;
            let fills = |pieces: &Pieces, axis: &Axis, len: usize| {
                pieces.iter().filter(|piece| piece.count == len).count() == axis.copies.len()
            };
            let is_dense = fills(&rows, &self.layout.rows, image_pitch / pitch)
                && fills(&columns, &self.layout.columns, pitch);
            let (each, kept) =
                if is_dense { (copy_len, tile.images.len() * image_pitch) } else { (usize::MAX, 0) };
            vectorize!(self.arch, |v| for copy in self.data.chunks_mut(each) {
                let start = if copy.len() < each { 0 } else { kept };
                fill(v, &mut copy[start..], self.padding);
            });
        }
        (self.images, self.rows, self.columns) = (tile.images.len(), rows, columns);
    }

    /// Stages some channels of the prepared tile.
    pub(crate) fn load(&mut self, source: Source<'_, T>, tile: &Tile, channels: Channels) {
        vectorize!(self.arch, |v| load(v, self, source, tile, channels));
    }

    /// Calls `change` on each staged run of the first channel, with the source's row and first column.
    pub(crate) fn edit(&mut self, mut change: impl FnMut(&mut [T], usize, usize)) {
        for image in 0..self.images {
            for (rows, columns) in
                self.rows.iter().flat_map(|rows| self.columns.iter().map(move |columns| (rows, columns)))
            {
                for row in 0..rows.count {
                    let at = corner(self.layout, rows, columns)
                        + image * self.layout.image_pitch
                        + row * self.layout.pitch;
                    change(
                        &mut self.data[at..at + columns.count],
                        rows.source + row * self.layout.rows.step,
                        columns.source,
                    );
                }
            }
        }
    }
}

/// Where a pair of pieces starts in a staged image.
#[inline(always)]
fn corner(layout: &Layout, rows: &Piece, columns: &Piece) -> usize {
    (rows.copy * layout.columns.copies.len() + columns.copy) * layout.copy_len
        + rows.staged * layout.pitch
        + columns.staged
}

/// The source elements from the first that `pieces` read to the last.
fn bounds(axis: &Axis, pieces: &Pieces) -> Option<Range<usize>> {
    let end = pieces.iter().map(|piece| piece.source + (piece.count - 1) * axis.step + 1).max()?;
    Some(pieces.iter().map(|piece| piece.source).min()?..end)
}

#[inline(always)]
fn fill<T: Real, V: Simd<T>>(v: V, data: &mut [T], value: T) {
    sweep!(V, data.len(), |span| v.splat(value).store(data, span));
}

#[inline(always)]
fn load<T: Real, V: Simd<T>>(
    v: V,
    stage: &mut Stage<'_, T>,
    source: Source<'_, T>,
    tile: &Tile,
    channels: Channels,
) {
    let (arch, layout) = (stage.arch, stage.layout);
    let (Some(down), Some(across)) =
        (bounds(&layout.rows, &stage.rows), bounds(&layout.columns, &stage.columns))
    else {
        return;
    };
    let (width, step) = (layout.columns.source, layout.columns.step);
    let used = down.start * width + across.start..(down.end - 1) * width + across.end;
    let at_once = matches!(source, Source::Native(_)) || used.len() <= stage.spare.len();
    // What is wanted next is a later channel, or for single planes whatever follows.
    let (area, (memory, size)) = (layout.rows.source * width, source.memory());
    let ahead =
        if channels.per_image > 1 { area * AHEAD.div_ceil(used.len()) } else { used.len().max(AHEAD) };
    let (all_rows, all_columns) = (&stage.rows[..], &stage.columns[..]);
    for (slot, image) in tile.images.clone().enumerate() {
        // A plane of one row, as a 1 × 1 filter has, is too little work to loop over: the channels are the rows.
        if let (Source::Native(data), [rows @ Piece { count: 1, .. }], [columns]) =
            (source, all_rows, all_columns)
        {
            let from = &data[channels.plane(image, 0) * area + used.start..];
            let to = &mut stage.data[slot * layout.image_pitch + corner(layout, rows, columns)..];
            copy(v, from, [area, step], [channels.count, columns.count], to, layout.channel_len());
            continue;
        }
        for channel in 0..channels.count {
            let plane = channels.plane(image, channel) * area;
            if used.len() <= 4 * layout.image_pitch * step * layout.rows.step {
                let next = memory.wrapping_add((plane + used.start + ahead) * size);
                prefetch_run(next, used.len() * size);
            }
            let staged = &mut stage.data[channel * layout.channel_len() + slot * layout.image_pitch..];
            let view = if at_once {
                source.view(arch, plane + used.start..plane + used.end, stage.spare)
            } else {
                &[]
            };
            let mut spare = None;
            for rows in all_rows {
                for columns in all_columns {
                    let (from, to) =
                        (rows.source * width + columns.source, &mut staged[corner(layout, rows, columns)..]);
                    let (shape, strides) = ([rows.count, columns.count], [layout.rows.step * width, step]);
                    if at_once {
                        copy(v, &view[from - used.start..], strides, shape, to, layout.pitch);
                    } else {
                        let spare = spare.get_or_insert([T::ZERO; 256]);
                        convert(arch, (source, plane + from), strides, shape, (to, layout.pitch), spare);
                    }
                }
            }
        }
    }
}

/// Copies a strided matrix into rows that lie `pitch` apart.
#[inline(always)]
pub(super) fn copy<T: Real, V: Simd<T>>(
    v: V,
    from: &[T],
    [down, step]: [usize; 2],
    [rows, len]: [usize; 2],
    to: &mut [T],
    pitch: usize,
) {
    let reach = (len - 1) * step + 1;
    assert!((rows - 1) * down + reach <= from.len() && (rows - 1) * pitch + len <= to.len());
    let (from, to) = (from.as_ptr(), to.as_mut_ptr());
    // SAFETY: each row reads within `reach` of its start and writes within `len`, and the last row is in bounds.
    unsafe {
        match step {
            1 if len < V::LANES => {
                for row in 0..rows {
                    v.read(from.add(row * down), len).write(to.add(row * pitch), len);
                }
            }
            1 => {
                for row in 0..rows {
                    let (from, to) = (from.add(row * down), to.add(row * pitch));
                    sweep!(V, len, |span| v
                        .read(from.add(span.at), span.len)
                        .write(to.add(span.at), span.len));
                }
            }
            2 => {
                for row in 0..rows {
                    let (from, to) = (from.add(row * down), to.add(row * pitch));
                    let pairs = reach / (2 * V::LANES);
                    for at in (0..pairs).map(|pair| pair * V::LANES) {
                        let (low, high) = (
                            v.read(from.add(2 * at), V::LANES),
                            v.read(from.add(2 * at + V::LANES), V::LANES),
                        );
                        low.unzip(high)[0].write(to.add(at), V::LANES);
                    }
                    // The reach is odd, so something is always left.
                    let Span { at, len: left } = Span { at: pairs * V::LANES, len: reach % (2 * V::LANES) };
                    let low = v.read(from.add(2 * at), left.min(V::LANES));
                    let high = if left > V::LANES {
                        v.read(from.add(2 * at + V::LANES), left - V::LANES)
                    } else {
                        low
                    };
                    low.unzip(high)[0].write(to.add(at), len - at);
                }
            }
            _ => {
                for row in 0..rows {
                    (0..len).for_each(|i| *to.add(row * pitch + i) = *from.add(row * down + i * step));
                }
            }
        }
    }
}

/// As [`copy`], for a source that needs converting and whose elements lie too far apart to do that at once.
#[inline(never)]
fn convert<T: Real>(
    arch: Arch,
    (source, at): (Source<'_, T>, usize),
    [down, step]: [usize; 2],
    [rows, len]: [usize; 2],
    (to, pitch): (&mut [T], usize),
    spare: &mut [T],
) {
    for row in 0..rows {
        for run in chunks(0..len, spare.len().div_ceil(step)) {
            let start = at + row * down + run.start * step;
            let from = source.view(arch, start..start + (run.len() - 1) * step + 1, spare);
            to[row * pitch..][run]
                .iter_mut()
                .zip(from.iter().step_by(step))
                .for_each(|(to, &from)| *to = from);
        }
    }
}
