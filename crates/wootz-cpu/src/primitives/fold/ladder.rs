//! The shuffles that scan or fold several narrow rows within one vector.

use crate::simd::{FILL, MAX_LANES, Table};

/// For one bit of a lane's number: all ones in the lanes that have it, and each lane's partner across it.
pub(super) type Butterfly = [Table; 2];

/// For each bit, from the lowest.
pub(super) static BUTTERFLIES: [Butterfly; MAX_LANES.ilog2() as usize] = {
    let (mut tables, mut index) = ([[[0; MAX_LANES]; 2]; MAX_LANES.ilog2() as usize], 0);
    while index < tables.len() * MAX_LANES {
        let (bit, lane) = (index / MAX_LANES, index % MAX_LANES);
        tables[bit][0][lane] = if lane >> bit & 1 == 1 { u32::MAX } else { 0 };
        tables[bit][1][lane] = lane as u32 ^ 1 << bit;
        index += 1;
    }
    tables
};

/// Shuffles for rows of one width. Each rung moves lanes twice as many rows as the last, so combining a
/// vector with each of its rungs in turn scans it (Hillis and Steele). Being data, they let one kernel
/// serve every width and both directions.
#[derive(Clone, Debug)]
pub(crate) struct Ladder {
    /// Words that one vector takes: whole rows, or whole lines if `packed`.
    pub(super) span: usize,
    /// Whether a vector holds whole lines, so that nothing carries over to the next.
    pub(super) packed: bool,
    pub(super) rungs: [Table; MAX_LANES.ilog2() as usize],
    /// Repeats one row across the vector.
    pub(super) repeat: Table,
    /// Gathers the totals from a scanned vector: a row for each line if `packed`, else its one row, repeated.
    pub(super) totals: Table,
}

impl Ladder {
    /// For vectors of `lanes` words and lines of `line` words; `None` unless two rows fit in a vector.
    pub(super) fn new(lanes: usize, width: usize, line: usize, reverse: bool) -> Option<Self> {
        if 2 * width > lanes {
            return None;
        }
        let packed = line <= lanes;
        let period = if packed { line } else { lanes / width * width };
        let span = lanes / period * period;
        let last_row = if reverse { 0 } else { period - width };
        let mut ladder = Self { span, packed, rungs: [[FILL; _]; _], repeat: [0; _], totals: [0; _] };
        for lane in 0..span {
            let (place, row, column) = (lane % period, lane / width, lane % width);
            for (step, rung) in ladder.rungs.iter_mut().enumerate() {
                let distance = width << step;
                if reverse && place + distance < period {
                    rung[lane] = (lane + distance) as u32;
                } else if !reverse && place >= distance {
                    rung[lane] = (lane - distance) as u32;
                }
            }
            ladder.repeat[lane] = column as u32;
            ladder.totals[lane] = ((row * period).min(span - period) + last_row + column) as u32;
        }
        Some(ladder)
    }
}
