//! Batched matrix products of operands that are described by WGSL, which serves both matmul and convolution.
//!
//! The caller's kernel declares, for `a` and likewise for `b`:
//! - `a_line(batch, row) -> Line` and `a_step(k)`, each worked out once and used for many elements;
//! - `a_fetch(line, step) -> f32`;
//!
//! and for the result `c_row(batch, row)` and `c_column(column)`, which add up to the `at` of `c_put(at, sum, counts)`.
//! That is a `vec4u`: the offset in the output, and then the position along the three axes of an [epilogue](Destination).
//! A sum that does not count is for a position that exists, so that loads need no branch, but it must not be stored.
//!
//! Most products are tiled: a workgroup stages slices of both operands in workgroup memory as f32, while each thread
//! keeps up to 8 × 8 sums in registers. Operands are fetched by single elements, which costs little beside the
//! arithmetic, and makes every type, stride and alignment equally fast. A product with a side too short for tiles is
//! bound by memory, and reads its operands straight into registers. Where there are too few results to occupy the GPU,
//! the depth is cut into parts, and a second dispatch adds them up in a fixed order. A long part is summed in blocks.

mod destination;

use wootz_backend::DType;

pub(crate) use self::destination::Destination;
use crate::recipe::{BUSY_GROUPS, Builder, Kernel, MAX_STEPS, MAX_THREADS, team_for, work_of};

/// The most terms that one thread adds in a row, which keeps rounding errors small.
const MAX_SERIAL: usize = 4096;
/// The terms in a block of a longer sum.
const BLOCK: usize = 512;

/// The sizes of `batch` products of `m × k` by `k × n`.
#[derive(Clone, Copy)]
pub(crate) struct GemmShape {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// For `a` and `b`, whether neighbours along `k` are neighbours in memory, rather than those along `m` or `n`.
    pub deep: [bool; 2],
}

/// A kernel for a product, before its depth is cut.
struct Strategy {
    kernel: Kernel,
    /// The teams or workgroups that one part of the depth takes, and how many of them share a workgroup.
    jobs: usize,
    jobs_per_group: usize,
    /// The depth that a job takes at a time, and the threads that share it.
    round: usize,
    abreast: usize,
    /// The workgroups that occupy the GPU.
    busy: usize,
}

/// Plans `product`. `operands` gives a kernel the WGSL, the parameters and the views that describe its operands.
pub(crate) fn plan(product: GemmShape, operands: impl Fn(Kernel) -> Kernel, b: &mut Builder) {
    let GemmShape { batch, m, n, k, .. } = product;
    let Strategy { kernel, jobs, jobs_per_group, round, abreast, busy } =
        if m.min(n) <= 4 || m * n <= 128 { thin(product) } else { tiled(product) };

    let rounds = k.div_ceil(round);
    // Rounding down keeps a last few workgroups from running on their own. A short part is not worth its traffic.
    let wanted = (busy / jobs.div_ceil(jobs_per_group)).min(rounds / 8).max(1);
    let results = batch * m * n;
    let span = rounds.div_ceil(wanted).min(MAX_STEPS) * round;
    let parts = k.div_ceil(span);

    let declare =
        |kernel: Kernel| operands(kernel).param("batch", batch).param("m", m).param("n", n).param("k", k);
    let kernel = declare(kernel)
        .with(include_str!("result.wgsl"))
        .flag("PARTIAL", parts > 1)
        .flag("BLOCKED", span > MAX_SERIAL * abreast)
        .number("BLOCK", BLOCK * abreast)
        .param("span", span)
        .work(work_of(&[results, k]));
    let groups = (jobs * parts).div_ceil(jobs_per_group);
    if parts == 1 {
        return b.dispatch(kernel, groups);
    }
    let partial = b.scratch(DType::F32, parts * results);
    b.dispatch(kernel.output("partial", partial, DType::F32, 1), groups);
    let team = team_for(parts.div_ceil(16));
    let kernel =
        declare(Kernel::new("product_finish", include_str!("finish.wgsl")).team(team)).param("parts", parts);
    b.dispatch(kernel.input("partial", partial, DType::F32, 1), results.div_ceil(MAX_THREADS / team));
}

/// The shape of a tile, and of a thread's share of it.
#[derive(Clone, Copy)]
struct Tiling {
    rows: usize,
    columns: usize,
    /// A thread's share, in fours of rows and of columns.
    quads: [usize; 2],
    /// Its speed on large products, in percent of the best.
    speed: usize,
}

const TILINGS: [Tiling; 9] = [
    Tiling { rows: 128, columns: 128, quads: [2, 2], speed: 80 },
    Tiling { rows: 64, columns: 128, quads: [2, 2], speed: 100 },
    Tiling { rows: 128, columns: 64, quads: [2, 2], speed: 98 },
    Tiling { rows: 64, columns: 64, quads: [2, 1], speed: 70 },
    Tiling { rows: 32, columns: 128, quads: [2, 1], speed: 60 },
    Tiling { rows: 128, columns: 32, quads: [2, 1], speed: 60 },
    Tiling { rows: 32, columns: 32, quads: [1, 1], speed: 40 },
    Tiling { rows: 16, columns: 64, quads: [1, 1], speed: 35 },
    Tiling { rows: 64, columns: 16, quads: [1, 1], speed: 35 },
];

fn tiled(GemmShape { batch, m, n, k, deep }: GemmShape) -> Strategy {
    let tiles = |tiling: &Tiling| batch * m.div_ceil(tiling.rows) * n.div_ceil(tiling.columns);
    // Fewer tiles than a large GPU has cores take as long as that many, unless the depth can be cut to make more.
    let cost = |tiling: &&Tiling| {
        tiles(tiling).max(128 / k.div_ceil(256)) * tiling.rows * tiling.columns * 100 / tiling.speed
    };
    let tiling = *TILINGS.iter().min_by_key(cost).expect("there are tilings");
    let Tiling { rows, columns, quads: [row_quads, column_quads], .. } = tiling;
    let threads = rows * columns / (16 * row_quads * column_quads);
    // Every thread stages at least one cell of each slice.
    let depth = (4 * threads / rows.min(columns)).max(8);
    let kernel = Kernel::new("product_tiles", include_str!("tiles.wgsl"))
        .threads(threads)
        .number("ROWS", rows)
        .number("COLUMNS", columns)
        .number("DEPTH", depth)
        .number("ROW_QUADS", row_quads)
        .number("COLUMN_QUADS", column_quads)
        .number("A_STAGED", rows / 4 * depth / threads)
        .number("B_STAGED", columns / 4 * depth / threads)
        .flag("A_DEEP", deep[0])
        .flag("B_DEEP", deep[1]);
    let busy = BUSY_GROUPS / 2 * MAX_THREADS / threads;
    Strategy { kernel, jobs: tiles(&tiling), jobs_per_group: 1, round: depth, abreast: 1, busy }
}

fn thin(GemmShape { batch, m, n, k, deep }: GemmShape) -> Strategy {
    // Threads lie along the depth if that is how the larger operand is stored, or if there is little else.
    let along_depth = deep[usize::from(n > m)] || m.max(n) < 32;
    let team = if along_depth { team_for(k.div_ceil(16)) } else { 1 };
    let rows = m.min(4);
    // A whole 3 × 3 filter is worth the registers, because its steps are costly to work out.
    let columns = if m == 1 && n <= 9 { n } else { n.min(4) };
    let loads = if rows * columns <= 4 { 4 } else { 2 };
    let kernel = Kernel::new("product_thin", include_str!("thin.wgsl"))
        .team(team)
        .number("ROWS", rows)
        .number("COLUMNS", columns)
        .number("LOADS", loads);
    let jobs = batch * m.div_ceil(rows) * n.div_ceil(columns);
    Strategy {
        kernel,
        jobs,
        jobs_per_group: MAX_THREADS / team,
        round: team * loads,
        abreast: team,
        busy: 2 * BUSY_GROUPS,
    }
}
