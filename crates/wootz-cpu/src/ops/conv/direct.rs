//! y or dx, as the product of the filter, where it lies, with a staged tile.
//!
//! A row of the product is a target channel, a column is a flat position, and a term is one tap of one source
//! channel. With few channels the tile is made large, and its taps share a copy.

use wootz_backend::task::ConvPass;

use super::{Context, Method, Operands};
use crate::kernel::{MatMut, Sink};
use crate::primitives::long_sum::add_chains;
use crate::primitives::product::{Blend, Product, ROWS, Term, TermTable, panel_width};
use crate::primitives::window::{Channels, Layout, Results, Stage, Tile, Tiling};
use crate::simd::{Half, MAX_LANES, Real};
use crate::threads::{Cut, Schedule, carve, chunks, coordinates, room};

// The sizes below were measured on Zen 5, with 48 KiB of L1 and 1 MiB of L2.

/// The positions in a tile, with many channels and with one.
const POSITIONS: (usize, usize) = (512, 4096);
/// The elements that are staged at a time.
const STAGED: usize = 64 << 10;
/// The most terms in one product, and with AVX-512. On Zen 3, a panel of the first stays in L1.
const DEPTH: (usize, usize) = (288, 576);
/// The most terms whose products are added up in one plain chain.
const CHAIN: usize = 64 << 10;
/// The tasks for each thread, where more cost no more staging.
const BLOCKS: usize = 8;
/// A row of this many vectors repays a product of its own, which saves a copy: a tenth of ResNet's stem, on Zen 3.
const LONG_ROW: usize = 7;
/// The most results in a task.
const RESULTS: usize = 128 << 10;

pub(super) struct Direct {
    context: Context,
    layout: Layout,
    /// Of a group's source channels, which a task takes in turn, and of its target channels, which tasks share.
    sources: Cut,
    targets: Cut,
    /// Of the groups.
    groups: Cut,
    /// If products go straight to the output, the rows of a tile that each makes.
    pub in_place: Option<usize>,
    /// Up to so many positions beyond a whole number of vectors are made by dot products, as the last of 7 × 7 is.
    tail: usize,
    /// For each phase, how many taps it has, and the terms for a block of source channels.
    phases: Vec<(usize, TermTable)>,
    /// The taps, and the blocks of source channels, in a chain.
    chain: [Cut; 2],
    /// The lengths of a thread's stage, its results, its room for chains of them and for rounding them, and its tail.
    buffers: [usize; 5],
    schedule: Schedule,
}

impl Direct {
    pub(super) fn new<T: Real>(context: Context) -> Self {
        let Context { arch, threads, op } = context;
        let ([(sources, _), (targets, _)], lanes) = (context.channels(), arch.lanes::<T>());
        let (rows, columns) = context.axes();
        let (cycles, phases) = (context.cycles(lanes), (rows.phases.len() * columns.phases.len()).max(1));

        let all = op.batch * rows.positions * columns.positions;
        let positions = (POSITIONS.1 / sources.max(targets)).max(POSITIONS.0);
        let positions = positions
            .min((RESULTS / ROWS / phases).max(64))
            .min((op.groups * all / threads.nominal().useful(cycles)).max(256));
        let depth = if arch.lanes::<f32>() > 8 { DEPTH.1 } else { DEPTH.0 };
        let has_dots =
            op.pass == ConvPass::Forward && op.taps() <= depth && targets.min(sources * op.taps()) >= 64;
        let tail = if has_dots { lanes / 4 } else { 0 };
        let tiling = Tiling {
            images: op.batch,
            positions,
            lanes,
            cycles: context.op.taps() * (targets / 2).max(1),
            tail,
            dense: false,
        };
        let layout = Layout::choose(rows, columns, tiling);

        let most = (STAGED / layout.channel_len().max(1)).min(depth * phases / context.op.taps());
        let most = if context.op.taps() > CHAIN { 1 } else { most };
        let sources = Cut::at_most(sources, most, 1);
        let mut targets = Cut::at_most(targets, RESULTS / (phases * layout.results_len()), ROWS);
        // Small groups are taken a few at a time, which saves preparing the tile for each.
        let mut groups = Cut::at_most(op.groups, 16, 1);
        let tasks = |groups: Cut, targets: Cut| groups.count() * layout.tiles() * targets.count();
        while !threads.is_balanced(tasks(groups, targets), cycles) {
            match (groups.finer(1), targets.finer(2 * ROWS)) {
                (Some(finer), _) => groups = finer,
                (_, Some(finer)) => targets = finer,
                _ => break,
            }
        }

        // A tile that is staged in one go serves any number of blocks, and more of them even out the threads' speeds.
        if sources.count() == 1 && op.groups == 1 {
            let blocks =
                (BLOCKS * threads.useful(cycles)).div_ceil(layout.tiles()).min(targets.len / (4 * ROWS));
            targets.size = targets.size.min(Cut::into_parts(targets.len, blocks, ROWS).size);
        }

        let is_half = Half::of(op.dtype).is_some();
        let terms = terms(&context, &layout, sources.size);
        let taps = Cut::at_most(terms.iter().map(|&(taps, _)| taps).max().unwrap_or(1), CHAIN, 1);
        let chain = [taps, Cut::at_most(sources.count(), CHAIN / (sources.size * taps.size).max(depth), 1)];
        let is_long = chain.iter().any(|cut| cut.count() > 1);
        let [_, down, across] = layout.cuts.map(|cut| cut.size);
        // A row's last vector must waste no more than the gap between rows would.
        let has_long_rows = (LONG_ROW * lanes..=layout.pitch).contains(&across.next_multiple_of(lanes));
        let in_place = layout
            .matching_rows()
            .filter(|&rows| (rows == down || has_long_rows) && !is_half && !is_long && layout.phases() == 1);
        let results = if in_place.is_some() { 0 } else { phases * targets.size * layout.results_len() };
        let buffers = [
            layout.stage_len(sources.size),
            results,
            if is_long { 2 * results } else { 0 },
            if is_half { layout.scatter_len() } else { 0 },
            tail * depth.next_multiple_of(MAX_LANES),
        ];
        let schedule = threads.schedule(tasks(groups, targets), cycles, room(buffers));
        Self {
            context,
            layout,
            sources,
            targets,
            groups,
            in_place,
            tail,
            phases: terms,
            chain,
            buffers,
            schedule,
        }
    }

    fn multiply_in_place<T: Real>(
        &self,
        product: Product<'_, T>,
        blend: Blend<T>,
        (target, tile, channels): (&mut Sink<'_, T>, &Tile, Channels),
        spare: &mut [T],
    ) {
        for rows in chunks(tile.rows.clone(), self.in_place.unwrap_or(1)) {
            let right = &product.right[(rows.start - tile.rows.start) * self.layout.pitch..];
            let out = self.layout.in_target(target, &Tile { rows, ..tile.clone() }, channels);
            self.multiply(
                Product { right, ..product },
                blend,
                out.expect("the target needs no rounding"),
                spare,
            );
        }
    }

    fn multiply<T: Real>(
        &self,
        product: Product<'_, T>,
        blend: Blend<T>,
        mut out: MatMut<'_, T>,
        spare: &mut [T],
    ) {
        let (arch, [_, (_, stride)]) = (self.context.arch, self.context.channels());
        let (rows, columns) = (out.rows(), out.columns());
        let tail = Some(columns % arch.lanes::<T>()).filter(|&tail| tail <= self.tail && tail < columns);
        let whole = columns - tail.unwrap_or(0);
        product.run(arch, |row| row * stride, blend, out.part(0..rows, 0..whole));
        if whole < columns {
            let product = Product { right: &product.right[whole..], ..product };
            product.run_as_dots(arch, stride, blend, out.part(0..rows, whole..columns), spare);
        }
    }
}

/// For each phase, how many taps it has, and the terms for so many source channels.
fn terms(context: &Context, layout: &Layout, channels: usize) -> Vec<(usize, TermTable)> {
    let ([(_, stride), _], channel_len) = (context.channels(), layout.channel_len());
    let phase = |taps: Vec<([usize; 2], usize)>| {
        let terms = (0..channels).flat_map(|channel| {
            taps.iter().map(move |&(tap, offset)| Term {
                left: channel * stride + context.stored_tap(tap),
                right: channel * channel_len + offset,
            })
        });
        (taps.len(), TermTable::new(terms))
    };
    layout.taps().into_iter().map(phase).collect()
}

impl<T: Real> Method<T> for Direct {
    fn scratch(&self) -> usize {
        self.schedule.scratch()
    }

    fn patch_width(&self) -> usize {
        self.layout.patch_width()
    }

    fn run(&self, operands: &Operands<'_, T>, scratch: &mut [T]) {
        let (Context { arch, op, .. }, layout) = (self.context, &self.layout);
        let [(sources, source_stride), (targets, target_stride)] = self.context.channels();
        let (panel, each, chains) =
            (panel_width::<T>(arch), layout.results_len(), self.chain.map(Cut::count));
        let (counts, phase_len) =
            ([self.groups.count(), layout.tiles(), self.targets.count()], self.targets.size * each);
        let group_len = op.inputs * op.outputs * self.context.op.taps();
        self.schedule.run(scratch, &|scratch, tasks| {
            let [stage, results, spare, unrounded, tail] = carve(scratch, self.buffers);
            // SAFETY: a tile of a block of target channels belongs to one task.
            let (mut stage, mut target) =
                (Stage::new(arch, layout, stage, T::ZERO), unsafe { operands.out.share() });
            let mut staged = None;
            for [groups, number, block] in tasks.map(|task| coordinates(task, counts)) {
                let (tile, block) = (layout.tile(number), self.targets.part(block));
                stage.prepare(&tile);
                for group in self.groups.part(groups) {
                    let to = Channels::of_group([op.groups, targets], group, block.clone());
                    let weights = &operands.weights()[group * group_len + block.start * target_stride..];
                    add_chains(arch, chains[0] * chains[1], results, spare, &mut |chain, results| {
                        let (taps, parts) =
                            (self.chain[0].part(chain % chains[0]), self.chain[1].part(chain / chains[0]));
                        for (index, part) in parts.map(|part| self.sources.part(part)).enumerate() {
                            let wanted = Some([number, group, part.start]);
                            if std::mem::replace(&mut staged, wanted) != wanted {
                                let from = Channels::of_group([op.groups, sources], group, part.clone());
                                stage.load(operands.inputs[0], &tile, from);
                            }
                            for (phase, (count, terms)) in self.phases.iter().enumerate() {
                                // Where the taps are cut, a block has one channel.
                                let terms =
                                    terms.range(taps.start.min(*count)..part.len() * taps.end.min(*count));
                                let (left, blend) =
                                    (&weights[part.start * source_stride..], Blend::SET.part(index == 0));
                                let product = Product { left, right: stage.data(), panel, terms };
                                if self.in_place.is_some() {
                                    self.multiply_in_place(product, blend, (&mut target, &tile, to), tail);
                                } else {
                                    let shape = [block.len(), layout.flat(&tile)];
                                    let out = MatMut::new(&mut results[phase * phase_len..], shape, each);
                                    self.multiply(product, blend, out, tail);
                                }
                            }
                        }
                    });
                    if self.in_place.is_none() {
                        let results = Results { data: results, channel: each, phase: phase_len };
                        layout.scatter(arch, results, (&mut target, unrounded), &tile, to);
                    }
                    layout.patches(&tile, to).for_each(operands.finished);
                }
            }
        });
    }
}
