//! Shares a map or a row program among the threads.
//!
//! Usually a thread takes a group through all of its passes, while it is in the cache. Few rows, or very long ones,
//! are split: all the threads make one pass over parts of them, and its totals are merged before the next.
//! The parts, and the bands of rows that column sums are first made over, depend on the shape alone.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::cast_slice_mut;
use wootz_backend::DType;
use wootz_backend::task::map::Map;

use super::blocks::{Blocks, CACHED, Scope};
use super::facts;
use super::machine::{Machine, Operands};
use super::order::Over;
use super::program::{LINE, Program};
use super::total::Nth;
use crate::kernel::{BadData, Buffers, Disjoint, Kernel};
use crate::simd::Arch;
use crate::threads::{Cut, Schedule, Threads};

/// The elements in a part of a group, unless that would make more parts in all than any machine needs.
const PART: usize = 1 << 15;
const PARTS: usize = 1024;
/// With fewer groups than this, a reduction is split.
const FEW_TO_REDUCE: usize = 64;
/// With fewer than this, so is a program with more passes, though it must then compute some values twice.
const FEW_TO_REVISIT: usize = 8;
/// The most bands, and the fewest rows in one.
const BANDS: usize = 64;
const BAND_ROWS: usize = 8;

pub(super) struct RowsKernel {
    program: Program,
    /// How the groups make bands, and the pieces parts. Only one of them does.
    bands: Cut,
    parts: Option<Cut>,
    /// The tasks that make totals, and those that merge them.
    schedules: [Schedule; 2],
    /// The bytes in one fold's partial totals from one task, and in all of them.
    partial: usize,
    partials: usize,
    outputs: Vec<DType>,
}

/// Runs a phase's tasks on one thread's machine, with the memory for the partial totals.
type Work<'a> = dyn Fn(&mut Machine<'_>, &mut Disjoint<'_, u8>, Range<usize>) + Sync + 'a;

impl RowsKernel {
    pub(super) fn new(
        arch: Arch,
        threads: Threads,
        map: &Map,
        blocks: Blocks,
        aliases: &[(usize, usize)],
    ) -> Self {
        let (groups, pieces, most) =
            (blocks.groups.count(), blocks.pieces.count(), blocks.most(Scope::Element));
        let has_column_sums = blocks.scopes.contains(&Scope::Column);
        let parts = Cut::into_parts(pieces, pieces.div_ceil(PART / most).min(PARTS / groups), 1);
        let splits = match facts::passes(map, &blocks.scopes) {
            0 => false,
            1 => groups < FEW_TO_REDUCE && parts.count() > 1,
            _ => groups < FEW_TO_REVISIT && parts.count() > 2 || pieces > CACHED / most * 2,
        };
        let parts = (splits && !has_column_sums).then_some(parts);
        let program = Program::new(arch, map, blocks, aliases, parts.is_none());
        let (blocks, cycles) = (&program.blocks, program.cycles(map.shape.iter().product()));

        let mut bands = Cut::at_most(groups, 1, 1);
        if has_column_sums {
            let most = BANDS.min(groups * blocks.groups.most() / BAND_ROWS);
            bands = Cut::into_parts(groups, threads.nominal().cut(groups, cycles, 1).count().min(most), 1);
        }
        let (tasks, merges, scope) = match parts {
            Some(parts) => (groups * parts.count(), groups, Scope::Row),
            None => (bands.count(), if has_column_sums { pieces } else { 0 }, Scope::Column),
        };
        let partial = (8 * blocks.most(scope)).next_multiple_of(LINE);
        let partials = parts.map_or(merges, |_| 1) * tasks * program.totals.len() * partial;
        let schedule = |tasks, cycles| threads.schedule(tasks, cycles, Machine::scratch(&program));
        let schedules = [schedule(tasks, cycles), schedule(merges.max(1), partials / 8)];
        let outputs = map.outputs().iter().map(|output| output.dtype).collect();
        Self { program, bands, parts, schedules, partial, partials, outputs }
    }

    /// Where a fold's partial totals are kept, for a band and a piece, or for a group and a part.
    fn partial(&self, [outer, inner]: [usize; 2], fold: usize) -> Range<usize> {
        let across = self.parts.map_or_else(|| self.program.blocks.pieces.count(), Cut::count);
        let start = ((outer * across + inner) * self.program.totals.len() + fold) * self.partial;
        start..start + self.partial
    }

    fn save(&self, machine: &Machine<'_>, partials: &mut Disjoint<'_, u8>, task: [usize; 2], fold: usize) {
        let totals = machine.totals(fold);
        partials.slice(self.partial(task, fold))[..totals.len()].copy_from_slice(totals);
    }

    fn folds(&self, pass: usize) -> impl Iterator<Item = usize> {
        let totals = &self.program.totals;
        (0..totals.len()).filter(move |&fold| totals[fold].over == Over::Positions(pass))
    }

    /// Each column sum, with its output.
    fn column_sums(&self) -> impl Iterator<Item = (usize, usize)> {
        self.program.totals.iter().enumerate().filter_map(|(fold, total)| match total.over {
            Over::Rows(output) => Some((fold, output)),
            Over::Positions(_) => None,
        })
    }

    fn run_whole(&self, phase: &mut dyn FnMut(usize, &Work<'_>)) {
        let (passes, pieces) = (self.program.passes.len(), self.program.blocks.pieces.count());
        phase(0, &|machine, partials, bands| {
            machine.seek_group(self.bands.part(bands.start).start);
            for band in bands {
                let of = self.bands.part(band).len();
                for index in 0..of {
                    for pass in 0..passes {
                        machine.stage(pass);
                        machine.pass(pass, 0..pieces, Nth { index, of });
                    }
                    machine.stage(passes);
                    machine.next_group();
                }
                for (fold, _) in self.column_sums() {
                    for piece in 0..pieces {
                        machine.seek_piece(piece);
                        self.save(machine, partials, [band, piece], fold);
                    }
                }
            }
        });
        if self.column_sums().next().is_some() {
            phase(1, &|machine, partials, pieces| {
                for piece in pieces {
                    machine.seek_piece(piece);
                    for (fold, output) in self.column_sums() {
                        for band in 0..self.bands.count() {
                            machine.merge(
                                fold,
                                Nth { index: band, of: self.bands.count() },
                                partials.view(self.partial([band, piece], fold)),
                            );
                        }
                        machine.store_totals(fold, output, self.outputs[output]);
                    }
                }
            });
        }
    }

    fn run_split(&self, parts: Cut, phase: &mut dyn FnMut(usize, &Work<'_>)) {
        // Brings a machine to the start of a pass, from the merged totals of those before.
        let resume = |machine: &mut Machine<'_>, partials: &Disjoint<'_, u8>, group: usize, passes: usize| {
            for pass in 0..passes {
                machine.stage(pass);
                self.folds(pass).for_each(|fold| {
                    machine.merge(fold, Nth::ONLY, partials.view(self.partial([group, 0], fold)))
                });
            }
            machine.stage(passes);
        };
        let (passes, groups) = (self.program.passes.len(), self.program.blocks.groups.count());
        for pass in 0..passes {
            phase(0, &|machine, partials, tasks| {
                for task in tasks {
                    let (part, group) = (task / groups, task % groups);
                    machine.seek_group(group);
                    resume(machine, partials, group, pass);
                    machine.pass(pass, parts.part(part), Nth::ONLY);
                    self.folds(pass).for_each(|fold| self.save(machine, partials, [group, part], fold));
                }
            });
            phase(1, &|machine, partials, groups| {
                for group in groups {
                    machine.seek_group(group);
                    for fold in self.folds(pass) {
                        for part in 0..parts.count() {
                            machine.merge(
                                fold,
                                Nth { index: part, of: parts.count() },
                                partials.view(self.partial([group, part], fold)),
                            );
                        }
                        self.save(machine, partials, [group, 0], fold);
                    }
                    if pass + 1 == passes {
                        resume(machine, partials, group, passes);
                    }
                }
            });
        }
    }
}

impl Kernel for RowsKernel {
    fn scratch_bytes(&self) -> usize {
        self.partials + 8 * self.schedules[0].scratch().max(self.schedules[1].scratch())
    }

    fn run(&self, Buffers { outputs, inputs, scalars, scratch }: Buffers<'_>) -> Result<(), BadData> {
        let (outputs, (partials, scratch)) = (outputs.shared(), scratch.split_at_mut(self.partials));
        let (partials, is_valid) = (Disjoint::new(partials), AtomicBool::new(true));
        let mut phase = |phase: usize, work: &Work<'_>| {
            self.schedules[phase].run(cast_slice_mut(scratch), &|scratch, tasks| {
                // SAFETY: within a phase, a position belongs to one task, and so do the partial totals that change.
                let (operands, mut partials) =
                    unsafe { (Operands::share(outputs, inputs, scalars), partials.share()) };
                let mut machine = Machine::new(&self.program, operands, scratch);
                tasks.runs().for_each(|run| work(&mut machine, &mut partials, run));
                if !machine.is_valid {
                    is_valid.store(false, Ordering::Relaxed);
                }
            });
        };
        match self.parts {
            Some(parts) => self.run_split(parts, &mut phase),
            None => self.run_whole(&mut phase),
        }
        if is_valid.into_inner() { Ok(()) } else { Err(BadData) }
    }
}
