//! How rows are dealt out among threads, and where they wait between passes.

use wootz_backend::task::Level;

use super::job::Job;
use super::policy::Policy;
use super::schedule::{Schedule, Storage};
use super::vectors::Vectors;
use crate::runtime::Card;

/// The most terms that a thread adds one after another, which keeps long sums accurate.
const LONGEST_RUN: usize = 256;
/// Roughly the most instructions in a kernel's unrolled passes, which bounds the time to compile it.
const UNROLLED_INSTRUCTIONS: usize = 4096;
/// The most threads in a block that holds its rows in registers. Each can then have 128.
const REGISTER_BLOCK: usize = 512;
const STREAMING_BLOCK: usize = 256;

/// A block has `teams` teams of `side` × `group` threads. Each `group` of threads shares one row, or one vector of
/// rows, and `side` such groups are interleaved.
pub(super) struct Layout {
    pub vectors: Vectors,
    pub schedule: Schedule,
    pub side: usize,
    pub group: usize,
    pub teams: usize,
    /// The vectors that a thread takes at a time.
    pub items: usize,
    /// Into how many parts, each for another block, a row is cut.
    pub parts: usize,
    /// `parts` if those blocks run as a cluster, and so can share their folds; otherwise 1.
    pub cluster: usize,
    /// The vectors in a part.
    pub share: usize,
    /// Whether the card has threads to spare, so that only the latency counts.
    pub is_small: bool,
    /// If blocks go on from row to row, as they do to add up columns, how many a multiprocessor holds.
    pub resident: Option<usize>,
    pub blocks: usize,
}

impl Layout {
    /// `None` only for a program with column sums whose rows do not fit in registers.
    pub fn new(job: &Job, card: &Card, policy: &Policy) -> Option<Self> {
        let vectors = Vectors::new(job);
        let (units, len) = (job.rows.count() / vectors.rows(), vectors.in_row(job));
        // A small array is better cut into narrow strips, down to a sector of memory, than into parts.
        let narrowest = if units * len < 4096 * card.multiprocessors { 32 } else { policy.across_bytes };
        let strip = (units * vectors.bytes / card.multiprocessors).clamp(narrowest, policy.across_bytes);
        let side = if vectors.across { job.rows.map.shape[vectors.axis] / vectors.width } else { 1 };
        let side = side.min(strip / vectors.bytes);
        let has_clusters = !vectors.across && job.folds().next().is_some();
        let planner = Planner {
            job,
            card,
            policy,
            vectors,
            side: side.next_power_of_two().min(32),
            units,
            len,
            largest_cluster: if has_clusters { card.largest_cluster } else { 1 },
        };
        let fits = |layout: &Self| layout.shared_bytes(job) <= card.shared_bytes;
        if !job.outputs(Level::Column).is_empty() {
            return planner.persistent().filter(fits);
        }
        let held = planner.in_registers().filter(fits).or_else(|| planner.in_shared().filter(fits));
        // One warp needs no shared memory for its folds, however many they are.
        let streaming = || Some(planner.streaming(STREAMING_BLOCK, planner.largest_cluster)).filter(fits);
        Some(held.or_else(streaming).unwrap_or_else(|| planner.streaming(32, 1)))
    }

    /// The same threads for `job`, which is what is left of a streamed program without the work on each row's values.
    pub fn for_part_of(&self, job: &Job, policy: &Policy) -> Self {
        Self { schedule: Schedule::new(job, Storage::Memory, policy), ..*self }
    }

    pub fn threads(&self) -> usize {
        self.teams * self.side * self.group
    }

    /// The most vectors of a row that one thread takes.
    pub fn steps(&self) -> usize {
        self.share.div_ceil(self.group)
    }

    /// The shared memory through which the warps of a team combine one fold.
    pub fn fold_bytes(&self) -> usize {
        let warps = self.side * self.group / 32 * self.cluster;
        let values = self.teams * warps * self.side * self.vectors.rows();
        // A cluster's mailbox takes one word, and another keeps the areas aligned.
        if warps > 1 { (values + 2) * size_of::<u64>() } else { 0 }
    }

    /// Shared memory holds the folds, and then the rows or the teams' column sums.
    pub fn shared_bytes(&self, job: &Job) -> usize {
        let rows = match self.schedule.storage {
            Storage::Shared => self.steps() * self.threads() * self.vectors.width * self.schedule.held_bytes,
            _ => self.teams * job.rows.row_len() * column_sizes(job).max().unwrap_or(0),
        };
        (job.folds().count() * self.fold_bytes()).next_multiple_of(16) + rows
    }
}

/// The size of each column sum's terms.
fn column_sizes(job: &Job) -> impl Iterator<Item = usize> {
    let outputs = job.outputs(Level::Column).into_iter();
    outputs.map(|output| job.rows.map.code[usize::from(output.value)].kind.dtype().size())
}

struct Planner<'a> {
    job: &'a Job,
    card: &'a Card,
    policy: &'a Policy,
    vectors: Vectors,
    side: usize,
    /// The rows, or vectors of rows.
    units: usize,
    /// The vectors in each.
    len: usize,
    largest_cluster: usize,
}

impl Planner<'_> {
    fn schedule(&self, storage: Storage) -> Schedule {
        Schedule::new(self.job, storage, self.policy)
    }

    /// How many vectors a thread can take at once, with `bytes` for each position and `budget` for them all.
    fn most_items(&self, schedule: &Schedule, bytes: usize, budget: usize) -> usize {
        let width = self.vectors.width;
        let unrolled = UNROLLED_INSTRUCTIONS / (width * schedule.instructions.max(1));
        (budget / (width * bytes).max(4)).min(32 / width).min(16).min(unrolled).max(1)
    }

    /// The vectors for each thread that would just keep the card busy.
    fn thinnest(&self) -> usize {
        (self.units * self.len / (512 * self.card.multiprocessors)).max(1)
    }

    /// Cuts rows into `parts` for groups of about `sharers`, in blocks of `threads` if those are more.
    fn layout(&self, schedule: Schedule, sharers: usize, parts: usize, threads: usize) -> Layout {
        // Fewer than two threads would not use a whole sector of memory.
        let fewest = if self.vectors.ragged { 4 } else { (2 / self.side).clamp(1, self.len) };
        let team = self.side * sharers.max(fewest);
        let team = if team < 32 { team.next_power_of_two() } else { team.next_multiple_of(32) };
        let (group, teams) = (team / self.side, (threads / team).max(1));
        let share = self.len.div_ceil(parts);
        // Parts start on a line of the cache.
        let share = if parts > 1 && !self.vectors.across { share.next_multiple_of(8) } else { share };
        Layout {
            vectors: self.vectors,
            schedule,
            side: self.side,
            group,
            teams,
            items: share.div_ceil(group),
            parts,
            cluster: parts,
            share,
            is_small: false,
            resident: None,
            blocks: self.units.div_ceil(teams * self.side) * parts,
        }
    }

    /// The threads in a block, at least, for groups of `sharers`. Teams of several warps get a block each.
    fn block_for(&self, sharers: usize, parts: usize) -> usize {
        if self.side * sharers <= 32 && parts == 1 { self.policy.short_row_threads } else { 0 }
    }

    fn in_registers(&self) -> Option<Layout> {
        let schedule = self.schedule(Storage::Registers);
        let most = self.most_items(&schedule, schedule.held_bytes, self.policy.register_bytes);
        let is_small = self.thinnest() < most;
        let parts = match is_small {
            true => self.len.div_ceil(self.policy.lone_vectors).next_power_of_two().min(self.largest_cluster),
            false => 1,
        };
        let threads =
            if is_small || self.vectors.across { REGISTER_BLOCK } else { self.policy.register_threads };
        let share = self.len.div_ceil(parts);
        let items = self.thinnest().min(most).max(share.div_ceil(threads / self.side));
        let sharers = share.div_ceil(items);
        (items <= most).then(|| Layout {
            is_small,
            ..self.layout(schedule, sharers, parts, self.block_for(sharers, parts))
        })
    }

    fn persistent(&self) -> Option<Layout> {
        let schedule = self.schedule(Storage::Registers);
        let bytes = schedule.held_bytes + column_sizes(self.job).sum::<usize>();
        let most = self.most_items(&schedule, bytes, self.policy.column_bytes);
        let items = self.thinnest().min(most).max(self.len.div_ceil(REGISTER_BLOCK));
        if self.vectors.across || items > most {
            return None;
        }
        let mut layout = self.layout(schedule, self.len.div_ceil(items), 1, self.policy.column_threads);
        let registers = self.policy.column_registers + layout.items * self.vectors.width * bytes / 4;
        let by_shared = self.card.shared_bytes / (layout.shared_bytes(self.job) + 1024);
        let by_registers = (1 << 16) / (layout.threads() * registers.max(64).next_multiple_of(8));
        let resident = by_registers.min(by_shared).max(1);
        let wave = resident * self.card.multiprocessors;
        let waves = layout.blocks.div_ceil(wave * LONGEST_RUN);
        layout.blocks = layout.blocks.div_ceil(layout.blocks.div_ceil(waves * wave));
        // Each team's rows are then misaligned alike.
        if self.vectors.ragged {
            let multiple =
                self.vectors.width >> layout.teams.trailing_zeros().min(self.vectors.width.ilog2());
            layout.blocks =
                layout.blocks.next_multiple_of(multiple).min((waves * wave / multiple).max(1) * multiple);
        }
        Some(Layout { resident: Some(resident), ..layout })
    }

    fn in_shared(&self) -> Option<Layout> {
        let schedule = Some(self.schedule(Storage::Shared)).filter(|schedule| schedule.held_bytes > 0)?;
        let bytes = self.len * self.side * self.vectors.width * schedule.held_bytes;
        let to_fill = (2 * self.card.multiprocessors).div_ceil(self.units).min(self.len.div_ceil(256));
        let parts = bytes
            .div_ceil(self.policy.shared_bytes)
            .max(to_fill)
            .next_power_of_two()
            .min(self.largest_cluster);
        let threads =
            self.policy.shared_threads << (bytes / parts / self.policy.shared_bytes).clamp(1, 4).ilog2();
        let loaded = self.loaded_bytes(|operand| !schedule.holds(self.job, operand));
        let items =
            self.most_items(&schedule, loaded, self.policy.streamed_bytes).min(self.policy.shared_items);
        Some(Layout { items, ..self.layout(schedule, threads.min(1024) / self.side, parts, 0) })
    }

    /// The bytes at each position of the inputs that it `counts`.
    fn loaded_bytes(&self, counts: impl Fn(usize) -> bool) -> usize {
        let map = &self.job.rows.map;
        let inputs =
            self.job.element_operands().filter(|&operand| operand >= map.results.len() && counts(operand));
        inputs.map(|operand| map.operands[operand].dtype.size()).sum()
    }

    fn streaming(&self, threads: usize, largest_cluster: usize) -> Layout {
        let schedule = self.schedule(Storage::Memory);
        let items = self.most_items(&schedule, self.loaded_bytes(|_| true), self.policy.streamed_bytes);
        let group = (threads / self.side).min(self.len.div_ceil(items));
        let wanted = self.policy.streamed_blocks * self.card.multiprocessors / self.units.div_ceil(self.side);
        // A second launch takes as long as several rounds of loads.
        let rounds = self.len.div_ceil(group * items);
        let wanted = if rounds <= 8 { 1 } else { wanted.clamp(1, rounds / 4) };
        let needed = self.len.div_ceil(group * LONGEST_RUN);
        let cluster = (1 << wanted.ilog2()).max(needed.next_power_of_two()).min(largest_cluster);
        let is_whole = needed <= cluster && wanted <= 2 * cluster;
        let (parts, cluster) = if is_whole { (cluster, cluster) } else { (wanted.max(needed), 1) };
        Layout { items, cluster, ..self.layout(schedule, group, parts, 0) }
    }
}
