//! Batched matrix products of operands that are described by WGSL, which serves both matmul and convolution.
//!
//! The caller's kernel declares, for `a` and likewise for `b`:
//! - `a_line(batch, row) -> Line` and `a_step(k)`, each worked out once and used for many elements;
//! - `a_fetch(line, step) -> Element`, which is an `f32`, or a chunk of f16 for [matrix units](matrix_tiles);
//!
//! and for the result `c_row(batch, row)` and `c_column(column)`, which add up to the `at` of `c_put(at, sum, counts)`.
//! That is a `vec4u`: the offset in the output, and then the position along the three axes of an [epilogue](Destination).
//! A sum that does not count is for a position that exists, so that loads need no branch, but it must not be stored.
//! Where results are stored in [runs](Destination::run), `c_value(sum)` is what `c_put` would store.
//!
//! Most products are tiled: a workgroup stages slices of both operands in workgroup memory as f32, while each thread
//! keeps up to 8 × 8 sums in registers. Operands are fetched by single elements, which costs little beside the
//! arithmetic, and makes every type, stride and alignment equally fast. A product with a side too short for tiles is
//! bound by memory, and reads its operands straight into registers. Where there are too few results to occupy the GPU,
//! the depth is cut into parts, and a second dispatch adds them up in a fixed order. A long part is summed in blocks.

mod destination;
mod matrix_tiles;
mod pack;

use wootz_backend::DType;

pub(crate) use self::destination::Destination;
pub(crate) use self::matrix_tiles::ChunkedProduct;
pub(crate) use self::pack::{PANEL, Scales, Source};
use crate::recipe::{Access, BUSY_GROUPS, Builder, Kernel, MAX_STEPS, MAX_THREADS, Ptr, team_for, work_of};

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

/// The arrays that a product's kernel reads.
#[derive(Clone, Copy)]
pub(crate) struct Factors {
    ptrs: [Ptr; 2],
    dtype: DType,
    /// The numbers in what the kernel fetches, and so counts as one element.
    pub width: usize,
}

impl Factors {
    pub fn elements(ptrs: [Ptr; 2], dtype: DType) -> Self {
        Self { ptrs, dtype, width: 1 }
    }

    pub fn chunks(ptrs: [Ptr; 2], width: usize) -> Self {
        Self { ptrs, dtype: DType::F16, width }
    }

    /// Gives a kernel a view of each, and the type `Element`.
    pub fn declare(self, kernel: Kernel, names: [&'static str; 2]) -> Kernel {
        let (element, access) = match self.width {
            1 => ("f32", Access::Elements(1)),
            width => (chunk_type(width), Access::Bits(width)),
        };
        let views = names.into_iter().zip(self.ptrs);
        views.fold(kernel.alias("Element", element), |kernel, (name, ptr)| {
            kernel.input(name, ptr, self.dtype, access)
        })
    }
}

/// The WGSL type of the bits of so many f16.
fn chunk_type(width: usize) -> &'static str {
    if width == 4 { "vec2u" } else { "vec4u" }
}

/// Gives a kernel the WGSL, the parameters and the views that describe a product's operands.
type Operands<'a> = &'a dyn Fn(Kernel) -> Kernel;

/// A kernel for a product, before its depth is cut.
struct Strategy {
    kernel: Kernel,
    /// The teams or workgroups that one part of the depth takes, and how many of them share a workgroup.
    jobs: usize,
    jobs_per_group: usize,
    /// The depth that a job takes at a time, the threads that share it, and the most that it takes in all.
    round: usize,
    abreast: usize,
    max_span: usize,
    /// The workgroups that occupy the GPU.
    busy: usize,
    /// Its multiply-adds in the time of a plain one.
    speed: usize,
}

/// Plans `product` in plain arithmetic.
pub(crate) fn plan(product: GemmShape, operands: Operands, b: &mut Builder) {
    let strategy = if is_thin(product) { thin(product) } else { tiled(product, false) };
    dispatch(product, [(strategy, operands)], b);
}

fn is_thin(GemmShape { m, n, .. }: GemmShape) -> bool {
    m.min(n) <= 4 || m * n <= 128
}

/// Dispatches kernels that between them compute each sum once. The depth is cut as suits the first.
fn dispatch<'a>(
    product: GemmShape,
    kernels: impl IntoIterator<Item = (Strategy, Operands<'a>)>,
    b: &mut Builder,
) {
    let GemmShape { batch, m, n, k, .. } = product;
    let mut kernels = kernels.into_iter().peekable();
    let &(Strategy { jobs, jobs_per_group, round, max_span, busy, .. }, first_operands) =
        kernels.peek().expect("there is a kernel");
    let rounds = k.div_ceil(round);
    // Rounding down keeps a last few workgroups from running on their own. A short part is not worth its traffic.
    let wanted = (busy / jobs.div_ceil(jobs_per_group)).min(rounds / 8).max(k.div_ceil(max_span));
    let results = batch * m * n;
    let span = rounds.div_ceil(wanted) * round;
    let parts = k.div_ceil(span);

    let partial = (parts > 1).then(|| b.scratch(DType::F32, parts * results));
    let sized = |kernel: Kernel| kernel.param("batch", batch).param("m", m).param("n", n).param("k", k);
    for (Strategy { kernel, jobs, jobs_per_group, abreast, speed, .. }, operands) in kernels {
        let mut kernel = sized(operands(kernel))
            .with(include_str!("result.wgsl"))
            .flag("PARTIAL", parts > 1)
            .flag("BLOCKED", span > MAX_SERIAL * abreast)
            .number("BLOCK", BLOCK * abreast)
            .param("span", span)
            .work(work_of(&[results, k]) / speed);
        if let Some(partial) = partial {
            kernel = kernel.output("partial", partial, DType::F32, 1);
        }
        b.dispatch(kernel, (jobs * parts).div_ceil(jobs_per_group));
    }
    if let Some(partial) = partial {
        let team = team_for(parts.div_ceil(16));
        let kernel =
            Kernel::new("product_finish", include_str!("finish.wgsl")).team(team).param("parts", parts);
        let kernel = sized(first_operands(kernel)).input("partial", partial, DType::F32, 1);
        b.dispatch(kernel, results.div_ceil(MAX_THREADS / team));
    }
}

/// The shape of a tile.
#[derive(Clone, Copy)]
struct Tiling {
    rows: usize,
    columns: usize,
    /// A thread's share, in fours of rows and of columns; or a subgroup's, in fragments.
    share: [usize; 2],
    /// Its speed on large products, in percent of the best.
    speed: usize,
}

impl Tiling {
    fn best(tilings: impl IntoIterator<Item = Self>, product: GemmShape) -> Self {
        // Fewer tiles than a large GPU has cores take as long as that many, unless the depth can be cut to make more.
        let cost = |tiling: &Self| {
            tiling.tiles(product).max(128 / product.k.div_ceil(256)) * tiling.rows * tiling.columns * 100
                / tiling.speed
        };
        tilings.into_iter().min_by_key(cost).expect("there are tilings")
    }

    fn tiles(self, GemmShape { batch, m, n, .. }: GemmShape) -> usize {
        batch * m.div_ceil(self.rows) * n.div_ceil(self.columns)
    }

    /// Gives each tile a workgroup of `kernel`, which takes slices of this `depth`. If it is `scaled`, it has [`Scales`].
    fn strategy(
        self,
        kernel: Kernel,
        product: GemmShape,
        depth: usize,
        busy: usize,
        scaled: bool,
    ) -> Strategy {
        let kernel = kernel
            .with(include_str!("tile.wgsl"))
            .number("ROWS", self.rows)
            .number("COLUMNS", self.columns)
            .number("DEPTH", depth)
            .flag("SCALED", scaled)
            .flag("A_DEEP", product.deep[0])
            .flag("B_DEEP", product.deep[1]);
        let (jobs, max_span) = (self.tiles(product), MAX_STEPS * depth);
        Strategy { kernel, jobs, jobs_per_group: 1, round: depth, abreast: 1, max_span, busy, speed: 1 }
    }
}

const TILINGS: [Tiling; 9] = [
    Tiling { rows: 128, columns: 128, share: [2, 2], speed: 80 },
    Tiling { rows: 64, columns: 128, share: [2, 2], speed: 100 },
    Tiling { rows: 128, columns: 64, share: [2, 2], speed: 98 },
    Tiling { rows: 64, columns: 64, share: [2, 1], speed: 70 },
    Tiling { rows: 32, columns: 128, share: [2, 1], speed: 60 },
    Tiling { rows: 128, columns: 32, share: [2, 1], speed: 60 },
    Tiling { rows: 32, columns: 32, share: [1, 1], speed: 40 },
    Tiling { rows: 16, columns: 64, share: [1, 1], speed: 35 },
    Tiling { rows: 64, columns: 16, share: [1, 1], speed: 35 },
];

fn tiled(product: GemmShape, scaled: bool) -> Strategy {
    let tiling = Tiling::best(TILINGS, product);
    let Tiling { rows, columns, share: [row_quads, column_quads], .. } = tiling;
    let threads = rows * columns / (16 * row_quads * column_quads);
    // Every thread stages at least one cell of each slice.
    let depth = (4 * threads / rows.min(columns)).max(8);
    let kernel = Kernel::new("product_tiles", include_str!("tiles.wgsl"))
        .threads(threads)
        .number("ROW_QUADS", row_quads)
        .number("COLUMN_QUADS", column_quads)
        .number("A_STAGED", rows / 4 * depth / threads)
        .number("B_STAGED", columns / 4 * depth / threads);
    tiling.strategy(kernel, product, depth, BUSY_GROUPS / 2 * MAX_THREADS / threads, scaled)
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
        max_span: MAX_STEPS * team * loads,
        busy: 2 * BUSY_GROUPS,
        speed: 1,
    }
}
