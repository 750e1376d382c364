//! Scans.
//!
//! A packed line belongs to a team, and a strided one to a column of threads, which carry their total from one tile to
//! the next. Where that leaves the GPU idle, lines are cut into parts: one dispatch totals each part, the totals are
//! scanned in the same way, and a last dispatch scans each part from its carry. That reads the input twice. A single
//! pass would have workgroups wait for each other, which may never end on Apple's GPUs.

use wootz_backend::task::{Lines, Scan};

use crate::fold::Fold;
use crate::lines::{Chunking, threads_across};
use crate::recipe::{Access, BUSY_GROUPS, Builder, Kernel, MAX_THREADS, Ptr, chunk_width, team_for};

/// Loads that a thread has in flight.
const LOADS: usize = 4;
/// The most rounds of loads that a carry is passed through, which keeps rounding errors small.
const MAX_ROUNDS: usize = 128;
/// With this many workgroups, whole lines keep the GPU busy enough.
const ENOUGH_GROUPS: usize = BUSY_GROUPS / 4;

pub(crate) fn plan(op: &Scan, b: &mut Builder) {
    scan(op, b.output(), b.input(0), b);
}

/// Scans `x` into `y`, which may be the same range.
pub(crate) fn scan(op: &Scan, y: Ptr, x: Ptr, b: &mut Builder) {
    scan_from(op, Fold::new(op.dtype, op.combine, op.has_init), y, x, b);
}

fn scan_from(op: &Scan, fold: Fold, y: Ptr, x: Ptr, b: &mut Builder) {
    let Lines { outer, len, inner } = op.lines;
    let [dtype, _] = fold.types();
    // A line is `steps` loads long, and `abreast` threads share it. There are `jobs` lines, or chunks of neighbouring ones.
    let (kernel, width, [y_access, x_access], steps, abreast, loads, jobs) = if inner == 1 {
        let line = Chunking::for_fold(fold, &[y, x], outer, len);
        let loads = LOADS.min(line.chunks.next_power_of_two());
        let team = team_for(line.chunks.div_ceil(loads));
        let kernel = line.declare(Kernel::new("scan_rows", include_str!("rows.wgsl"))).team(team);
        let access = [y, x].map(|ptr| line.access(dtype, ptr));
        let kernel = kernel.flag("STRIPED", line.width > 1 && !access[0].is_chunked());
        (kernel, line.width, access, line.chunks, team, loads, outer)
    } else {
        // Wider chunks of narrow elements would take too many registers once widened.
        let width = chunk_width(dtype, &[], &[inner, 4]);
        let most_loads = if width == 1 { 4 * LOADS } else { 2 * LOADS };
        let (columns, loads) = (inner / width, most_loads.min(len.next_power_of_two()));
        // Narrower workgroups, down to one cache line, are better than parts.
        let narrow = (outer * columns / ENOUGH_GROUPS).max(128 / (width * dtype.size()));
        let across = threads_across(columns.min(1 << narrow.ilog2()), len, loads);
        let kernel = Kernel::new("scan_columns", include_str!("columns.wgsl"))
            .number("W", width)
            .number("ACROSS", across)
            .param("columns", columns);
        let access = [y, x].map(|ptr| Access::best(width, dtype, ptr, &[]));
        (kernel, width, access, len, MAX_THREADS / across, loads, outer * columns)
    };
    let side_by_side = jobs.div_ceil(MAX_THREADS / abreast);
    let (parts, span) = split(steps, abreast * loads, side_by_side);
    let groups = side_by_side * parts;
    let kernel = kernel
        .number("LOADS", loads)
        .flag("REVERSE", op.reverse)
        .flag("CARRIED", parts > 1)
        .param("jobs", jobs)
        .param("steps", steps)
        .param("parts", parts)
        .param("span", span);

    let mut last = fold
        .declare(kernel.clone())
        .flag("TOTALS", false)
        .flag("EXCLUSIVE", op.exclusive)
        .output("y", y, dtype, y_access);
    if parts > 1 {
        let lines = Lines { outer, len: parts, inner };
        let totals = b.scratch(fold.accumulator(), lines.count());
        let totals_width = if inner == 1 { 1 } else { width };
        let first = fold.into_partials().declare(kernel).flag("TOTALS", true).output(
            "totals",
            totals,
            fold.accumulator(),
            totals_width,
        );
        b.dispatch(first.input("x", x, dtype, x_access), groups);
        scan_from(
            &Scan { lines, exclusive: true, reverse: false, ..*op },
            fold.of_partials().into_partials(),
            totals,
            totals,
            b,
        );
        last = last.input("carries", totals, fold.accumulator(), totals_width);
    }
    b.dispatch(last.input("x", x, dtype, x_access), groups);
}

/// Cuts `steps`, which go `round` at a time, into parts, given that whole lines make `groups` workgroups.
/// Returns how many parts there are, and the steps in each.
fn split(steps: usize, round: usize, groups: usize) -> (usize, usize) {
    let rounds = steps.div_ceil(round);
    // Parts cost two more dispatches and half as much traffic again, so a GPU that is partly idle is still better.
    if rounds <= 8 || (groups >= ENOUGH_GROUPS && rounds <= MAX_ROUNDS) {
        return (1, steps);
    }
    let span = rounds.div_ceil((8 * BUSY_GROUPS).div_ceil(groups)).clamp(1, MAX_ROUNDS) * round;
    (steps.div_ceil(span), span)
}
