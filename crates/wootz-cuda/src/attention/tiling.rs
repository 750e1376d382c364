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
        if has_tensor_cores && card.major == 9 && can_copy_boxes && !is_small {
            return Self::hopper(op, pass, card);
        }
        Self { ordered: tiled.ordered || (!is_small && (op.causal || op.bounds.is_some())), ..tiled }
    }

    /// The largest tiles that the registers hold, from a sweep on an H200.
    pub fn hopper(op: &Attention, pass: Pass, card: &Card) -> Self {
        let (rows, columns, overlap) = match (pass, op.width) {
            (Pass::Y | Pass::Dq, ..=64) => (192, 64, true),
            (_, ..=64) => (192, 64, false),
            (Pass::Y, ..=128) => (128, 128, true),
            (Pass::Dq, ..=128) | (Pass::Y | Pass::Dv, _) => (128, 64, true),
            (_, ..=128) => (128, 64, false),
            _ => (128, 32, true),
        };
        let tiling = Self { engine: Engine::Wgmma, rows, columns, overlap, ordered: true, ..Self::LEAST };
        let with = |row_stages, stages| Self { row_stages, stages, ..tiling };
        let deep = (4..=8).rev().map(|stages| with(2, stages));
        let mut choices = deep.chain((2..=8).rev().map(|stages| with(1, stages)));
        choices
            .find(|tiling| tiling.shared_bytes(op, pass) <= card.shared_bytes)
            .expect("Hopper has the room")
    }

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
        let columns = if engine == Engine::Mma { 64 } else { 32 } / if sum_bytes > 512 { 2 } else { 1 };
        let mut tiling =
            Self { engine, rows, columns, stages: 2, pack, ordered: pass.rows_are_keys(), ..Self::LEAST };
        while tiling.shared_bytes(op, pass) > card.shared_bytes {
            match tiling {
                Self { columns: 32.., .. } => tiling.columns /= 2,
                Self { stages: 2, .. } => tiling.stages = 1,
                Self { rows: ..=16, columns: 16, .. } => tiling.columns = 8,
                _ => tiling.rows /= 2,
            }
        }
        tiling
    }

    /// Shares out the keys until the card is full.
    fn split(self, op: &Attention, card: &Card) -> Self {
        let resident = card.multiprocessors * (card.shared_bytes / self.shared_bytes(op, Pass::Y)).min(8);
        // The partial results should be small beside the keys.
        let least_keys = self.columns.max(4 * self.rows.min(op.queries * self.pack));
        let seen = op.window.map_or(op.keys, |window| op.keys.min(window + op.queries));
        Self {
            splits: (resident / self.items(op, Pass::Y)).min(seen / least_keys).clamp(1, MOST_SPLITS),
            ..self
        }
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
        let records = if pass.rows_are_keys() { self.stages * self.columns * 16 } else { 0 };
        tiles + if self.engine == Engine::Wgmma { records + 512 } else { 0 }
    }
}
