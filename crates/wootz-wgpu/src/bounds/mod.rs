//! Sequence bounds.
//!
//! An element's start is the last edge between runs at or before it, and its end is the first edge after it. So a team
//! scans a tile's edges forwards for a maximum and backwards for a minimum. For rows of several tiles, a first dispatch
//! finds each tile's outermost edges, and scans of those tell each tile the nearest edges outside it.

use wootz_backend::task::{Bounds, Lines, Scan};
use wootz_backend::{Combine, DType};

use crate::recipe::{Builder, Kernel, MAX_THREADS, team_for, value_type};
use crate::scan::scan;

/// Neighbouring ids that a thread takes.
const ITEMS: usize = 4;

pub(crate) fn plan(op: &Bounds, b: &mut Builder) {
    let (y, x) = (b.output(), b.input(0));
    let width = if op.len.is_multiple_of(ITEMS) && y.align().min(x.align()) >= 16 { ITEMS } else { 1 };
    let team = team_for(op.len.div_ceil(ITEMS));
    let tiles = op.len.div_ceil(team * ITEMS);
    let groups = (op.rows * tiles).div_ceil(MAX_THREADS / team);
    let kernel = Kernel::new("bounds", include_str!("bounds.wgsl"))
        .team(team)
        .number("ITEMS", ITEMS)
        .flag("CHUNKED", width > 1)
        .flag("TILED", tiles > 1)
        .alias("Id", value_type(op.input))
        .flag("FLOAT_IDS", op.input == DType::F32)
        .flag("WIDE_IDS", op.input == DType::I64)
        .alias("Bound", value_type(op.output))
        .flag("WIDE_BOUNDS", op.output == DType::I64)
        .param("len", op.len)
        .param("tiles", tiles)
        .param("jobs", op.rows * tiles)
        .input("chunks", x, op.input, width)
        .input("ids", x, op.input, 1);

    let mut last = kernel.clone().flag("SURVEYS", false).output("y", y, op.output, width).output(
        "status",
        b.status(),
        DType::U32,
        1,
    );
    if tiles > 1 {
        let lines = Lines { outer: op.rows, len: tiles, inner: 1 };
        let [starts, ends] = [(); 2].map(|()| b.scratch(DType::U32, lines.count()));
        b.dispatch(
            kernel.flag("SURVEYS", true).output("starts", starts, DType::U32, 1).output(
                "ends",
                ends,
                DType::U32,
                1,
            ),
            groups,
        );
        for (edges, combine, reverse) in [(starts, Combine::Max, false), (ends, Combine::Min, true)] {
            scan(
                &Scan { dtype: DType::U32, combine, has_init: false, lines, exclusive: true, reverse },
                edges,
                edges,
                b,
            );
        }
        last = last.input("starts", starts, DType::U32, 1).input("ends", ends, DType::U32, 1);
    }
    b.dispatch(last, groups);
}
