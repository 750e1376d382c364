//! Moves a kernel's flat results to their places in the target.

use std::ops::Range;

use super::stage::copy;
use super::{Axis, Channels, Layout, Tile};
use crate::kernel::{MatMut, Patch, Sink};
use crate::simd::{Arch, Real, Simd, Span, prefetch_run, sweep, vectorize};
use crate::threads::chunks;

/// Flat results for some channels of a tile.
#[derive(Clone, Copy)]
pub(crate) struct Results<'a, T> {
    pub data: &'a [T],
    /// The distance between channels.
    pub channel: usize,
    /// The distance between phases.
    pub phase: usize,
}

impl Layout {
    /// The spare room that [`scatter`](Self::scatter) needs for a target of 16-bit floats.
    pub(crate) fn scatter_len(&self) -> usize {
        let tile = self.tile(0);
        let rows = if self.cuts[2].count() > 1 { 1 } else { self.rows.targets(&tile.rows).len() };
        rows * self.columns.targets(&tile.columns).len()
    }

    /// For how many of a tile's rows at a time, if any, a channel of flat results is laid out as the target is.
    pub(crate) fn matching_rows(&self) -> Option<usize> {
        let [images, rows, _] = self.cuts.map(|cut| cut.size);
        let unspread = self.rows.spread == 1 && self.columns.spread == 1;
        (unspread && images == 1).then_some(if self.pitch == self.columns.target { rows } else { 1 })
    }

    /// The flat results' own place in the target, with a row for each channel, for [`matching_rows`](Self::matching_rows).
    pub(crate) fn in_target<'a, T: Real>(
        &self,
        target: &'a mut Sink<'_, T>,
        tile: &Tile,
        channels: Channels,
    ) -> Option<MatMut<'a, T>> {
        let (width, area) = (self.columns.target, self.rows.target * self.columns.target);
        let at = channels.plane(tile.images.start, 0) * area + tile.rows.start * width + tile.columns.start;
        target.matrix(at, [channels.count, self.flat(tile)], area)
    }

    /// A tile's part of the target, as stretches of pixels in some planes.
    pub(crate) fn patches(&self, tile: &Tile, channels: Channels) -> impl Iterator<Item = Patch> + use<> {
        let (down, across) = (self.rows.targets(&tile.rows), self.columns.targets(&tile.columns));
        let (width, Range { start, end }) = (self.columns.target, across);
        tile.images.clone().flat_map(move |image| {
            chunks(down.clone(), if end - start == width { down.len() } else { 1 }).map(move |lines| Patch {
                rows: channels.plane(image, 0)..channels.plane(image, channels.count),
                columns: lines.start * width + start..(lines.end - 1) * width + end,
            })
        })
    }

    /// The pixels in the largest of the [`patches`](Self::patches).
    pub(crate) fn patch_width(&self) -> usize {
        self.patches(&self.tile(0), Channels::SINGLE).next().map_or(1, |patch| patch.columns.len())
    }

    /// Writes every target element of a tile.
    pub(crate) fn scatter<T: Real>(
        &self,
        arch: Arch,
        results: Results<'_, T>,
        (target, spare): (&mut Sink<'_, T>, &mut [T]),
        tile: &Tile,
        channels: Channels,
    ) {
        vectorize!(arch, |v| scatter(v, self, arch, results, (target, spare), tile, channels));
    }
}

#[inline(always)]
fn scatter<T: Real, V: Simd<T>>(
    v: V,
    layout: &Layout,
    arch: Arch,
    results: Results<'_, T>,
    (target, spare): (&mut Sink<'_, T>, &mut [T]),
    tile: &Tile,
    channels: Channels,
) {
    let Layout { rows, columns, pitch, .. } = layout;
    let (down, across) = (rows.targets(&tile.rows), columns.targets(&tile.columns));
    let (len, gaps) = (across.len(), rows.has_gaps() || columns.has_gaps());
    // What is written next is a later channel, or for single planes whatever follows.
    let (memory, size) = target.memory();
    let ahead = if channels.per_image > 1 { rows.target * columns.target } else { down.len() * len };
    let (phases, row_phase) = (&rows.phases[..], columns.phases.len() * results.phase);
    for (slot, image) in tile.images.clone().enumerate() {
        for channel in 0..channels.count {
            let from = channel * results.channel + slot * layout.image_pitch;
            for lines in chunks(down.clone(), if len == columns.target { down.len() } else { 1 }) {
                let at = (channels.plane(image, channel) * rows.target + lines.start) * columns.target
                    + across.start;
                let mut run = target.run(arch, at..at + lines.len() * len, spare);
                let to = run.elements();
                let next = memory.wrapping_add((at + ahead) * size);
                prefetch_run(next, to.len() * size);
                if rows.spread == 1 && columns.spread == 1 {
                    copy(v, &results.data[from..], [*pitch, 1], [lines.len(), len], to, len);
                    continue;
                }
                if gaps {
                    to.fill(T::ZERO);
                }
                for (index, phase) in phases.iter().enumerate() {
                    for row in 0..tile.rows.len() {
                        let line = down.start + row * rows.spread + phase;
                        if lines.contains(&line) && !columns.phases.is_empty() {
                            let from = &results.data[from + index * row_phase + row * pitch..];
                            merge(
                                v,
                                columns,
                                from,
                                results.phase,
                                &mut to[(line - lines.start) * len..][..len],
                            );
                        }
                    }
                }
            }
        }
    }
}

/// Fills one line of the target from the phases of its columns, which lie `apart`.
#[inline(always)]
fn merge<T: Real, V: Simd<T>>(v: V, columns: &Axis, from: &[T], apart: usize, to: &mut [T]) {
    if columns.spread == 1 {
        sweep!(V, to.len(), |span| v.load(from, span).store(to, span));
    } else if columns.spread == 2 && columns.phases.len() == 2 {
        sweep!(V, to.len() / 2, |span| {
            let [low, high] = v.load(from, span).zip(v.load(from, Span { at: apart + span.at, ..span }));
            low.store(to, Span { at: 2 * span.at, len: V::LANES.min(2 * span.len) });
            if 2 * span.len > V::LANES {
                high.store(to, Span { at: 2 * span.at + V::LANES, len: 2 * span.len - V::LANES });
            }
        });
        if !to.len().is_multiple_of(2) {
            to[to.len() - 1] = from[to.len() / 2];
        }
    } else {
        for (index, &phase) in columns.phases.iter().enumerate() {
            let to = to.iter_mut().skip(phase).step_by(columns.spread);
            to.zip(&from[index * apart..]).for_each(|(to, &from)| *to = from);
        }
    }
}
