//! How rows are dealt out among threads, and where they wait between passes.

use wootz_backend::task::Level;

use super::job::Job;
use super::policy;
use super::schedule::{Schedule, Storage};
use super::vectors::Vectors;
use crate::runtime::Card;

/// A block has `teams` teams of `side` × `group` threads. Each `group` of threads shares one row, or one vector of
/// rows, and `side` such groups are interleaved.
pub(super) struct ThreadLayout {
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
    /// Whether teams go on from row to row, as they do to add up columns.
    pub is_persistent: bool,
    pub blocks: usize,
}

impl ThreadLayout {
    /// `None` only for a program with column sums whose rows do not fit in registers.
    pub fn new(job: &Job, card: &Card) -> Option<Self> {
        let vectors = Vectors::new(job);
        let (units, len) = (job.rows.count() / vectors.rows(), vectors.in_row(job));
        // A small array is better cut into narrow strips, down to a sector of memory, than into parts.
        let narrowest = if units * len < 4096 * card.multiprocessors { 32 } else { policy::STRIP_BYTES };
        let strip = (units * vectors.bytes / card.multiprocessors).clamp(narrowest, policy::STRIP_BYTES);
        let side = if vectors.across { job.rows.map.shape[vectors.axis] / vectors.width } else { 1 };
        let side = side.min(strip / vectors.bytes);
        let has_clusters = !vectors.across && job.folds().next().is_some();
        let planner = Planner {
            job,
            card,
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
        let streaming =
            || Some(planner.streaming(policy::STREAMING_BLOCK, planner.largest_cluster)).filter(fits);
        Some(held.or_else(streaming).unwrap_or_else(|| planner.streaming(32, 1)))
    }

    /// The same threads for `job`, which is what is left of a streamed program without the work on each row's values.
    pub fn for_part_of(&self, job: &Job) -> Self {
        Self { schedule: Schedule::new(job, Storage::Memory), ..*self }
    }

    pub fn threads(&self) -> usize {
        self.teams * self.side * self.group
    }

    /// The most vectors of a row that one thread takes.
    pub fn steps(&self) -> usize {
        self.share.div_ceil(self.group)
    }

    /// How many of its vectors every thread is sure to have, if it has them all at once.
    pub fn certain_items(&self, job: &Job) -> usize {
        let fewest = self.vectors.in_row(job) - usize::from(self.vectors.ragged);
        let in_last_part = fewest.saturating_sub((self.parts - 1) * self.share);
        if self.schedule.storage == Storage::Registers { in_last_part / self.group } else { 0 }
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
        Schedule::new(self.job, storage)
    }

    /// How many vectors a thread can take at once, with `bytes` for each position and `budget` for them all.
    fn most_items(&self, schedule: &Schedule, bytes: usize, budget: usize) -> usize {
        let width = self.vectors.width;
        let unrolled = policy::UNROLLED_INSTRUCTIONS / (width * schedule.instructions.max(1));
        (budget / (width * bytes).max(4)).min(32 / width).min(16).min(unrolled).max(1)
    }

    /// The vectors for each thread that would just keep the card busy.
    fn thinnest(&self) -> usize {
        (self.units * self.len / (512 * self.card.multiprocessors)).max(1)
    }

    /// The threads in a group, for at least `sharers`.
    fn group(&self, sharers: usize) -> usize {
        // The tiniest rows share their sectors with the rows of neighbouring threads instead.
        let contiguous = (policy::GROUP_BYTES / (self.side * self.vectors.bytes)).clamp(1, 16);
        let team = self.side * sharers.max(if self.len >= contiguous { contiguous } else { self.len.min(2) });
        (if team < 32 { team.next_power_of_two() } else { team.next_multiple_of(32) }) / self.side
    }

    /// Cuts rows into `parts` for groups of about `sharers`, in blocks of `threads` if those are more.
    fn layout(&self, schedule: Schedule, sharers: usize, parts: usize, threads: usize) -> ThreadLayout {
        let group = self.group(sharers);
        let teams = (threads / (self.side * group)).max(1);
        let share = self.len.div_ceil(parts);
        // Parts start on a line of the cache.
        let share = if parts > 1 && !self.vectors.across { share.next_multiple_of(8) } else { share };
        ThreadLayout {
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
            is_persistent: false,
            blocks: self.units.div_ceil(teams * self.side) * parts,
        }
    }

    /// The threads in a block, at least, for groups of `sharers`. Teams of several warps get a block each.
    fn block_for(&self, sharers: usize, parts: usize) -> usize {
        if self.side * sharers <= 32 && parts == 1 { policy::SHORT_ROW_BLOCK } else { 0 }
    }

    fn in_registers(&self) -> Option<ThreadLayout> {
        let schedule = self.schedule(Storage::Registers);
        let most = self.most_items(&schedule, schedule.held_bytes, policy::REGISTER_BYTES);
        let is_small = self.thinnest() < most;
        let parts = match is_small {
            true => self.len.div_ceil(policy::LONE_VECTORS).next_power_of_two().min(self.largest_cluster),
            false => 1,
        };
        let share = self.len.div_ceil(parts);
        let items = self.thinnest().min(most).max(share.div_ceil(policy::REGISTER_BLOCK / self.side));
        let sharers = share.div_ceil(items);
        (items <= most).then(|| ThreadLayout {
            is_small,
            ..self.layout(schedule, sharers, parts, self.block_for(sharers, parts))
        })
    }

    /// One block for each multiprocessor, with as many teams as its registers hold.
    fn persistent(&self) -> Option<ThreadLayout> {
        let schedule = self.schedule(Storage::Registers);
        let (width, multiprocessors) = (self.vectors.width, self.card.multiprocessors);
        let bytes = schedule.held_bytes + column_sizes(self.job).sum::<usize>();
        let most = self.most_items(&schedule, bytes, policy::COLUMN_BYTES);
        // Each warp costs as much as a vector, in folds and in work on the row's values.
        let work = |&items: &usize| {
            let group = self.group(self.len.div_ceil(items));
            group * (self.len.div_ceil(group) + 1)
        };
        let fewest = self.len.div_ceil(policy::REGISTER_BLOCK);
        let items = (fewest..=self.thinnest().max(fewest).min(most))
            .min_by_key(work)
            .filter(|_| !self.vectors.across)?;
        let group = self.group(self.len.div_ceil(items));

        let spare = policy::SPARE_REGISTERS + if self.vectors.ragged { policy::RAGGED_REGISTERS } else { 0 };
        let registers =
            (spare + self.len.div_ceil(group) * width * bytes / 4).next_multiple_of(8).clamp(64, 256);
        let by_registers = (1 << 16) / registers / 128 * 128;
        let by_shared =
            self.card.shared_bytes * 3 / 4 / (self.job.rows.row_len() * column_sizes(self.job).max()?);
        // A team of several warps needs one of the 15 spare barriers.
        let by_barriers = if group > 32 { 15 } else { usize::MAX };
        let teams =
            (by_registers / group).min(by_shared).min(by_barriers).min(self.units.div_ceil(multiprocessors));
        let layout = self.layout(schedule, group, 1, (teams * group / 32 * 32).max(32));

        let most_blocks = layout.blocks.div_ceil(multiprocessors * policy::LONGEST_RUN) * multiprocessors;
        let blocks = layout.blocks.div_ceil(layout.blocks.div_ceil(most_blocks));
        // A team's rows must be misaligned alike, and so a multiple of the width apart.
        let multiple = if self.vectors.ragged { (width >> layout.teams.trailing_zeros()).max(1) } else { 1 };
        let blocks = blocks.div_ceil(multiple).min(most_blocks / multiple).max(1) * multiple;
        Some(ThreadLayout { is_persistent: true, blocks, ..layout })
    }

    fn in_shared(&self) -> Option<ThreadLayout> {
        let schedule = Some(self.schedule(Storage::Shared)).filter(|schedule| schedule.held_bytes > 0)?;
        let bytes = self.len * self.side * self.vectors.width * schedule.held_bytes;
        let to_fill = (2 * self.card.multiprocessors).div_ceil(self.units).min(self.len.div_ceil(256));
        // Several blocks must share a multiprocessor, so that one loads while another computes.
        let each = policy::SHARED_BYTES.min(self.card.shared_bytes / 3);
        let parts = bytes.div_ceil(each).max(to_fill).next_power_of_two().min(self.largest_cluster);
        let threads = (bytes / parts / policy::SHARED_THREAD_BYTES).next_power_of_two().clamp(128, 1024);
        let loaded = self.loaded_bytes(|operand| !schedule.holds(self.job, operand));
        let items = self.most_items(&schedule, loaded, policy::STREAMING_BYTES).min(policy::SHARED_ITEMS);
        Some(ThreadLayout { items, ..self.layout(schedule, threads / self.side, parts, 0) })
    }

    /// The bytes at each position of the inputs that it `counts`.
    fn loaded_bytes(&self, counts: impl Fn(usize) -> bool) -> usize {
        let map = &self.job.rows.map;
        let inputs =
            self.job.element_operands().filter(|&operand| operand >= map.results.len() && counts(operand));
        inputs.map(|operand| map.operands[operand].dtype.size()).sum()
    }

    fn streaming(&self, threads: usize, largest_cluster: usize) -> ThreadLayout {
        let schedule = self.schedule(Storage::Memory);
        let items = self.most_items(&schedule, self.loaded_bytes(|_| true), policy::STREAMING_BYTES);
        let group = (threads / self.side).min(self.len.div_ceil(items));
        // Wide strips do best in one wave of blocks, if they can fill it. Otherwise enough waves make the last short.
        let (wave, blocks) =
            (policy::STREAMING_RESIDENT * self.card.multiprocessors, self.units.div_ceil(self.side));
        let fills_a_wave =
            self.vectors.across && self.vectors.bytes == 16 && 4 * (wave / blocks) * blocks >= 3 * wave;
        let wanted = if fills_a_wave { wave / blocks } else { 4 * wave / blocks };
        // A second launch takes as long as several rounds of loads.
        let rounds = self.len.div_ceil(group * items);
        let wanted = if rounds <= 8 { 1 } else { wanted.clamp(1, rounds / 4) };
        let needed = self.len.div_ceil(group * policy::LONGEST_RUN);
        let cluster = (1 << wanted.ilog2()).max(needed.next_power_of_two()).min(largest_cluster);
        let is_whole = needed <= cluster && wanted <= 2 * cluster;
        let (parts, cluster) = if is_whole { (cluster, cluster) } else { (wanted.max(needed), 1) };
        ThreadLayout { items, cluster, ..self.layout(schedule, group, parts, 0) }
    }
}
