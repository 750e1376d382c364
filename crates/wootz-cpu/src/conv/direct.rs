//! y or dx, as the product of the filter, where it lies, with a staged tile.
//!
//! A row of the product is a target channel, a column is a flat position, and a term is one tap of one source
//! channel. With few channels the tile is made large, and its taps share a copy.

use super::{Context, Method, Operands};
use crate::floats::{Real, lanes};
use crate::operand::{Block, half_of};
use crate::product::{Blend, Product, ROWS, Step, Steps, panel_width};
use crate::share::{Cut, Share, carve, coordinates, room};
use crate::window::{Channels, Layout, Results, Stage, Tiling};

// The sizes below were measured on Zen 5, with 48 KiB of L1 and 1 MiB of L2.

/// The positions in a tile, with many channels and with one.
const POSITIONS: (usize, usize) = (512, 4096);
/// The elements that are staged at a time.
const STAGED: usize = 64 << 10;
/// The most terms in one product.
const DEPTH: usize = 576;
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
    /// Whether products go straight to the output.
    in_place: bool,
    /// The lengths of a thread's stage, results and spare room.
    buffers: [usize; 3],
    share: Share,
}

impl Direct {
    pub(super) fn new<T: Real>(context: Context) -> Self {
        let Context { arch, crew, op } = context;
        let ([(sources, _), (targets, _)], lanes) = (context.channels(), lanes::<T>(arch));
        let (rows, columns) = context.axes();
        let (cycles, phases) = (context.cycles(lanes), (rows.phases.len() * columns.phases.len()).max(1));

        let all = op.batch * rows.positions * columns.positions;
        let positions = (POSITIONS.1 / sources.max(targets)).max(POSITIONS.0);
        let positions = positions
            .min((RESULTS / ROWS / phases).max(64))
            .min((op.groups * all / crew.useful(cycles)).max(256));
        let tiling = Tiling {
            images: op.batch,
            positions,
            lanes,
            cycles: context.taps() * (targets / 2).max(1),
            dense: false,
        };
        let layout = Layout::choose(rows, columns, tiling);

        let most = (STAGED / layout.channel_len().max(1)).min(DEPTH * phases / context.taps());
        let sources = Cut::at_most(sources, most, 1);
        let mut targets = Cut::at_most(targets, RESULTS / (phases * layout.results_len()), ROWS);
        // Small groups are taken a few at a time, which saves preparing the tile for each.
        let mut groups = Cut::at_most(op.groups, 16, 1);
        let tasks = |groups: Cut, targets: Cut| groups.count() * layout.tiles() * targets.count();
        while !crew.is_balanced(tasks(groups, targets), cycles) {
            match (groups.finer(1), targets.finer(2 * ROWS)) {
                (Some(finer), _) => groups = finer,
                (_, Some(finer)) => targets = finer,
                _ => break,
            }
        }

        let is_half = half_of(op.dtype).is_some();
        let in_place = !is_half && layout.matches_target() && layout.phases() == 1;
        let results = if in_place { 0 } else { phases * targets.size * layout.results_len() };
        let buffers =
            [layout.stage_len(sources.size), results, if is_half { layout.scatter_len() } else { 0 }];
        let share = crew.share(tasks(groups, targets), cycles, room(buffers));
        Self { context, layout, sources, targets, groups, in_place, buffers, share }
    }

    /// For each phase, how many taps it has, and the terms for a block of source channels.
    fn terms(&self) -> Vec<(usize, Steps)> {
        let ([(_, stride), _], channel_len) = (self.context.channels(), self.layout.channel_len());
        let phase = |taps: Vec<([usize; 2], usize)>| {
            let terms = (0..self.sources.size).flat_map(|channel| {
                taps.iter().map(move |&(tap, offset)| Step {
                    left: channel * stride + self.context.stored_tap(tap),
                    right: channel * channel_len + offset,
                })
            });
            (taps.len(), Steps::new(terms))
        };
        self.layout.taps().into_iter().map(phase).collect()
    }
}

impl<T: Real> Method<T> for Direct {
    fn scratch(&self) -> usize {
        self.share.scratch()
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn run(&self, operands: &Operands<'_, T>, scratch: &mut [T]) -> bool {
        let (Context { arch, op, .. }, layout) = (self.context, &self.layout);
        let [(sources, source_stride), (targets, target_stride)] = self.context.channels();
        let (terms, panel, each) = (self.terms(), panel_width::<T>(arch), layout.results_len());
        let (counts, phase_len) =
            ([self.groups.count(), layout.tiles(), self.targets.count()], self.targets.size * each);
        let group_len = op.inputs * op.outputs * self.context.taps();
        self.share.run(scratch, &|scratch, tasks| {
            let [stage, results, spare] = carve(scratch, self.buffers);
            let mut stage = Stage::new(arch, layout, stage, T::ZERO);
            for [groups, tile, block] in tasks.map(|task| coordinates(task, counts)) {
                let (tile, block) = (layout.tile(tile), self.targets.part(block));
                stage.prepare(&tile);
                for group in self.groups.part(groups) {
                    let to = Channels::of_group([op.groups, targets], group, block.clone());
                    for part in self.sources.parts() {
                        let from = Channels::of_group([op.groups, sources], group, part.clone());
                        stage.load(operands.inputs[0], &tile, from);
                        let left = &operands.weights()
                            [group * group_len + part.start * source_stride + block.start * target_stride..];
                        for (phase, (taps, steps)) in terms.iter().enumerate() {
                            let out = match self.in_place {
                                // SAFETY: a tile of a block of target channels belongs to one task.
                                true => unsafe { layout.in_target(&operands.out, &tile, to) },
                                false => Block::new(
                                    &mut results[phase * phase_len..],
                                    [block.len(), layout.flat(&tile)],
                                    each,
                                ),
                            };
                            let product = Product {
                                left,
                                right: stage.data(),
                                panel,
                                path: steps.first(part.len() * taps),
                            };
                            product.run(
                                arch,
                                |row| row * target_stride,
                                Blend::SET.part(part.start == 0),
                                out,
                            );
                        }
                    }
                    if !self.in_place {
                        let results = Results { data: results, channel: each, phase: phase_len };
                        // SAFETY: a tile of a block of target channels belongs to one task.
                        unsafe { layout.scatter(arch, results, (&operands.out, spare), &tile, to) };
                    }
                }
            }
        });
        true
    }
}
