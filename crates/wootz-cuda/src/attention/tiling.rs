//! Which kernel takes a pass, and in what tiles.

use wootz_backend::task::Attention;

use super::Pass;
use crate::headers::accumulator_size;
use crate::runtime::Card;

/// What multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Engine {
    Fma,
    Mma,
    /// In `hopper.cu`. The others are in `tiled.cu`.
    Wgmma,
}

/// The fields are the kernels' macros of the same names.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub engine: Engine,
    pub rows: usize,
    pub columns: usize,
    pub stages: usize,
    pub row_stages: usize,
    pub overlap: bool,
    pub pack: usize,
    /// How many blocks share an item's keys.
    pub splits: usize,
    /// Whether the tiles are sorted by their work first.
    pub ordered: bool,
}

/// Up to this many queries, a group's heads share their tiles.
const FEW_QUERIES: usize = 32;
/// Below this many pairs times their width, the launches that make a schedule cost more than they save.
const SMALL: usize = 1 << 28;
const MOST_SPLITS: usize = 128;

impl Tiling {
    pub fn choose(op: &Attention, pass: Pass, card: &Card, can_copy_boxes: bool) -> Self {
        let is_small =
            [op.heads, op.queries, op.keys, op.width].into_iter().fold(op.batch, usize::saturating_mul)
                < SMALL;
        let has_tensor_cores = op.dtype.size() == 2 && card.major >= 8;
        let tiled = Self::tiled(op, pass, card, if has_tensor_cores { Engine::Mma } else { Engine::Fma });
        if pass == Pass::Y && (op.queries <= FEW_QUERIES || tiled.items(op, pass) < card.multiprocessors) {
            let split = tiled.split(op, card);
            if split.splits > 1 || op.queries <= FEW_QUERIES {
                return split;
            }
        }
        // With only 64 rows in a sequence, a multiprocessor would have one warpgroup at work.
        let fills_two_groups = tiled.tiles_in_sequence(op, pass) > 1;
        if has_tensor_cores && card.major == 9 && can_copy_boxes && fills_two_groups && !is_small {
            return Self::hopper(op, pass, card);
        }
        Self { ordered: tiled.ordered || (!is_small && (op.causal || op.bounds.is_some())), ..tiled }
    }

    /// From a sweep on an H200. Narrow heads are bound by the softmax's latency, which more warpgroups hide, and wide
    /// ones take the largest steps that the registers hold.
    pub fn hopper(op: &Attention, pass: Pass, card: &Card) -> Self {
        let is_plain = op.bias.is_none();
        // The rows, the columns, whether steps overlap, and the time that each row takes, relative to the others.
        let shapes: &[_] = match (pass, op.width) {
            (Pass::Y, ..=64) if is_plain && op.bounds.is_none() && op.keys >= 1024 => {
                &[(192, 128, true, 100), (256, 64, true, 105), (128, 128, true, 125)]
            }
            (Pass::Y, ..=64) if is_plain => {
                &[(256, 64, true, 100), (192, 64, true, 104), (128, 64, true, 121)]
            }
            (Pass::Y | Pass::Dq, ..=64) => &[(192, 64, true, 100), (128, 64, true, 113)],
            (_, ..=64) if is_plain => &[(192, 64, false, 100), (128, 64, true, 110)],
            (Pass::Y, ..=128) if is_plain && op.bounds.is_none() => {
                &[(128, 128, true, 100), (192, 64, true, 102)]
            }
            (Pass::Y, ..=128) if is_plain => &[(192, 64, true, 100), (128, 128, true, 105)],
            (Pass::Dq, ..=128) | (Pass::Y | Pass::Dv, _) => &[(128, 64, true, 100)],
            (_, ..=128) => &[(128, 64, false, 100)],
            _ => &[(128, 32, true, 100)],
        };
        let timed = |&(rows, columns, overlap, time): &(usize, usize, bool, usize)| {
            let tiling = Self { engine: Engine::Wgmma, rows, columns, overlap, ordered: true, ..Self::LEAST };
            (tiling.items(op, pass).div_ceil(card.multiprocessors) * rows * time, tiling)
        };
        let (_, tiling) = shapes.iter().map(timed).min_by_key(|&(time, _)| time).expect("there are shapes");
        let with = |row_stages, stages| Self { row_stages, stages, ..tiling };
        let deep = (3..=8).rev().map(|stages| with(2, stages));
        let mut choices = deep.chain((2..=8).rev().map(|stages| with(1, stages)));
        choices
            .find(|tiling| tiling.shared_bytes(op, pass) <= card.shared_bytes)
            .expect("Hopper has the room")
    }

    /// Tiles that fit any card.
    pub const LEAST: Self = Self {
        engine: Engine::Fma,
        rows: 4,
        columns: 8,
        stages: 1,
        row_stages: 1,
        overlap: false,
        pack: 1,
        splits: 1,
        ordered: false,
    };

    pub fn tiled(op: &Attention, pass: Pass, card: &Card, engine: Engine) -> Self {
        let has_few_queries = pass == Pass::Y && op.queries <= FEW_QUERIES;
        let pack = if has_few_queries { op.heads / op.kv_heads } else { 1 };
        let rows = if has_few_queries { (op.queries * pack).next_power_of_two().clamp(16, 64) } else { 64 };
        let sum_bytes = op.width * accumulator_size(op.dtype) * if pass == Pass::DkDv { 2 } else { 1 };
        let columns =
            if engine == Engine::Mma { 64 } else { 32 } / sum_bytes.div_ceil(512).next_power_of_two();
        // A lone warp keeps the memory busy with more and smaller steps.
        let (columns, stages) = if rows == 16 {
            ((8192 / (op.width * op.dtype.size()).next_power_of_two()).max(16).min(columns), 3)
        } else {
            (columns, 2)
        };
        let mut tiling =
            Self { engine, rows, columns, stages, pack, ordered: pass.rows_are_keys(), ..Self::LEAST };
        while tiling.shared_bytes(op, pass) > card.shared_bytes {
            match tiling {
                Self { columns: 32.., .. } => tiling.columns /= 2,
                Self { stages: 2.., .. } => tiling.stages -= 1,
                Self { rows: ..=16, columns: 16, .. } => tiling.columns = 8,
                _ => tiling.rows /= 2,
            }
        }
        tiling
    }

    /// Shares out the keys until the card is full.
    fn split(self, op: &Attention, card: &Card) -> Self {
        let resident = card.multiprocessors * (card.shared_bytes / self.shared_bytes(op, Pass::Y)).min(8);
        let items = self.items(op, Pass::Y);
        let seen = op.window.map_or(op.keys, |window| op.keys.min(window + op.queries));
        // One wave of blocks is best if it fills the card and they are equally long: 127 against 135 µs for 32 caches
        // of 4,096 on an H200. Otherwise several waves even things out.
        let one_wave = resident / items;
        let is_even = 4 * one_wave * items >= 3 * resident && (op.bounds.is_none() || op.batch == 1);
        let wanted = if is_even { one_wave } else { one_wave.max((3 * resident / items).min(seen / 256)) };
        // The partial results should be small beside the keys.
        let least_keys = self.columns.max(4 * self.rows.min(op.queries * self.pack));
        Self { splits: wanted.min(seen / least_keys).clamp(1, MOST_SPLITS), ..self }
    }

    /// How many tiles a head takes in a row. Those share their columns in the L2 cache, but narrow heads gain more from
    /// running beside their neighbours in memory: 252 against 262 µs for short documents on an H200.
    pub fn chunk(&self, op: &Attention) -> usize {
        if self.engine == Engine::Wgmma && op.width <= 64 { 4 } else { 32 }
    }

    pub fn tiles_in_sequence(&self, op: &Attention, pass: Pass) -> usize {
        if pass.rows_are_keys() { op.keys } else { op.queries * self.pack }.div_ceil(self.rows)
    }

    pub fn heads(&self, op: &Attention, pass: Pass) -> usize {
        if pass.rows_are_keys() { op.kv_heads } else { op.heads / self.pack }
    }

    pub fn items(&self, op: &Attention, pass: Pass) -> usize {
        op.batch * self.tiles_in_sequence(op, pass) * self.heads(op, pass)
    }

    /// The size of the kernel's `Shared`, or a little more.
    pub fn shared_bytes(&self, op: &Attention, pass: Pass) -> usize {
        let token = (op.width.next_multiple_of(16) * op.dtype.size()).next_multiple_of(128);
        let row_arrays = if matches!(pass, Pass::Y | Pass::Dv) { 1 } else { 2 };
        let tiles = token * (self.row_stages * row_arrays * self.rows + self.stages * 2 * self.columns);
        let records =
            if pass.rows_are_keys() { self.stages * self.columns } else { self.row_stages * self.rows };
        tiles + if self.engine == Engine::Wgmma { 16 * records + 512 } else { 0 }
    }
}
