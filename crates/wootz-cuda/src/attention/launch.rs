//! The launches of a pass, and the host's side of `problem.cuh` and `schedule.cuh`.

use wootz_backend::DType;
use wootz_backend::task::{Attention, Heads};

use super::Pass;
use super::tiling::{Engine, Tiling};
use crate::fill::zeroed_scratch;
use crate::headers::{Wgmma, WideDivisor, accumulator_size, c_type, vector_width};
use crate::runtime::{Builder, Grid, Kernel, Param, Ptr, TensorMap, params};

/// Of the kernels before and after the loop.
const THREADS: usize = 256;
/// Items of less than this part of a multiprocessor's work are taken last, in any order.
const LIGHT: f32 = 1.0 / 32.0;
/// Room for a tile that starts at the last query.
const SPARE_RECORDS: usize = 256;

/// An array of tokens.
#[derive(Clone, Copy)]
struct Array {
    start: Ptr,
    strides: Heads,
    /// Its sequences, heads and tokens.
    extents: [usize; 3],
}

impl Array {
    /// Those of axes that are longer than 1. The others are never used, and may be anything.
    fn used_strides(&self) -> [usize; 3] {
        let Heads { batch, head, token } = self.strides;
        std::array::from_fn(|axis| if self.extents[axis] > 1 { [batch, head, token][axis] } else { 0 })
    }

    fn param(&self) -> Param {
        Param::Struct(params![self.start, self.used_strides().map(|stride| stride as u64)])
    }

    fn tensor_map(&self, width: usize, lines: usize) -> Param {
        let ([batch, heads, tokens], [by_batch, by_head, by_token]) = (self.extents, self.used_strides());
        let strides = [by_token, by_head, by_batch].map(|stride| stride * 2);
        Param::TensorMap(Box::new(TensorMap {
            start: self.start,
            extents: [width, tokens, heads, batch],
            strides,
            lines,
        }))
    }
}

/// A task's operands. The forward pass has y in the place of each array that only the gradient has.
pub(super) struct Arrays<'a> {
    op: &'a Attention,
    q: Array,
    k: Array,
    v: Array,
    y: Array,
    dy: Array,
    dq: Array,
    dk: Array,
    dv: Array,
    lse: Ptr,
    records: Ptr,
    bounds: Ptr,
    status: Ptr,
    bias: Ptr,
}

impl<'a> Arrays<'a> {
    /// For the gradient, this launches the kernel that writes the records.
    pub fn new(op: &'a Attention, b: &mut Builder<'_>) -> Self {
        let queries = |start, strides| Array { start, strides, extents: [op.batch, op.heads, op.queries] };
        let keys = |start, strides| Array { start, strides, extents: [op.batch, op.kv_heads, op.keys] };
        let (q, k, v) = (queries(b.input(0), op.q), keys(b.input(1), op.k), keys(b.input(2), op.v));
        let (y, lse, options) =
            if op.grad.is_some() { (b.input(3), b.input(4), 6) } else { (b.output(0), b.output(1), 3) };
        let y = queries(y, op.y);
        let (bounds, status) = if op.bounds.is_some() { (b.input(options), b.status()) } else { (lse, lse) };
        let bias = if op.bias.is_some() { b.input(options + usize::from(op.bounds.is_some())) } else { lse };
        let forward =
            Self { op, q, k, v, y, dy: y, dq: y, dk: y, dv: y, lse, records: lse, bounds, status, bias };
        let Some(grad) = op.grad else { return forward };

        let record_bytes = 4 * accumulator_size(op.dtype);
        let arrays = Self {
            dy: queries(b.input(5), grad.dy),
            dq: queries(b.output(0), grad.dq),
            dk: keys(b.output(1), grad.dk),
            dv: keys(b.output(2), grad.dv),
            records: b.scratch((op.batch * op.heads * op.queries + SPARE_RECORDS) * record_bytes),
            ..forward
        };
        arrays.launch_records(b);
        arrays
    }

    fn all(&self) -> [Array; 8] {
        [self.q, self.k, self.v, self.y, self.dy, self.dq, self.dk, self.dv]
    }

    /// How many elements one access can move.
    fn vector(&self) -> usize {
        let align = self.all().iter().map(|array| array.start.align()).fold(16, usize::min);
        let run =
            self.all().iter().flat_map(Array::used_strides).fold(self.op.width, |all, stride| all | stride);
        vector_width(self.op.dtype.size(), align, run)
    }

    /// Whether Hopper's copy engine can read the inputs.
    pub fn can_copy_boxes(&self) -> bool {
        let mut strides = self.all().into_iter().flat_map(|array| array.used_strides());
        self.vector() == 8 && strides.all(|stride| stride * 2 < TensorMap::STRIDE_LIMIT)
    }

    /// The rows, the columns and the results.
    fn roles(&self, pass: Pass) -> [[Array; 2]; 3] {
        match pass {
            Pass::Y | Pass::Dq => [[self.q, self.dy], [self.k, self.v], [self.dq, self.y]],
            _ => [[self.k, self.v], [self.q, self.dy], [self.dk, self.dv]],
        }
    }

    fn problem(&self, roles: [[Array; 2]; 3], records: Ptr, partials: Ptr) -> Param {
        let op = self.op;
        let window = if op.causal { op.window.unwrap_or(op.keys) } else { 0 };
        let counts =
            [op.heads, op.heads / op.kv_heads, op.queries, op.keys, op.bounds.is_some().into(), window];
        Param::Struct(params![
            Param::Struct(roles.as_flattened().iter().map(Array::param).collect()),
            self.lse,
            records,
            partials,
            self.bounds,
            self.status,
            self.bias,
            op.bias.map_or([0; 4], |bias| bias.strides.map(|stride| stride as u64)),
            op.bounds.unwrap_or(0) as u64,
            counts.map(|count| count as u32),
            if op.dtype == DType::F64 { Param::Scalars(1) } else { Param::NarrowedScalar(0) },
        ])
    }

    /// With the macros of `problem.cuh`.
    fn kernel(&self, source: &'static str, entry: &'static str, pass: Pass, tiling: &Tiling) -> Kernel {
        let bias = self
            .op
            .bias
            .map_or("NO_BIAS", |bias| if bias.dtype == self.op.dtype { "ADDED" } else { "BOOLEAN" });
        Kernel::new(source, entry)
            .define("T", c_type(self.op.dtype))
            .define("WIDTH", self.op.width)
            .define("VECTOR", self.vector())
            .define("BIAS", bias)
            .define("PASS", ["Y", "DQ", "DK", "DV", "DK_DV"][pass as usize])
            .define("ENGINE", ["FMA", "MMA", "WGMMA"][tiling.engine as usize])
            .define("ROWS", tiling.rows)
            .define("COLUMNS", tiling.columns)
            .define("PACK", tiling.pack)
            .define("ORDERED", tiling.ordered)
    }

    /// With those that the loop has too.
    fn loop_kernel(&self, pass: Pass, tiling: &Tiling) -> Kernel {
        let op = self.op;
        let kernel = if tiling.engine == Engine::Wgmma {
            self.kernel(include_str!("hopper.cu"), "attention_hopper", pass, tiling)
                .define("ROW_STAGES", tiling.row_stages)
                .define("OVERLAP", tiling.overlap)
                .define("START_SCORES", Wgmma::Overwrite.statement(op.dtype, tiling.columns))
                .define("ADD_TO_SCORES", Wgmma::Keep.statement(op.dtype, tiling.columns))
                .define(
                    "ADD_TO_SUMS",
                    Wgmma::FromRegisters.statement(op.dtype, op.width.next_multiple_of(16)),
                )
        } else {
            self.kernel(include_str!("tiled.cu"), "attention_tiled", pass, tiling)
                .define("THREADS", threads(tiling))
        };
        let column_axis = if pass.rows_are_keys() { 2 } else { 3 };
        kernel
            .define("STAGES", tiling.stages)
            .define("SPLIT", tiling.splits > 1)
            .define("ADJACENT_BIAS", op.bias.is_some_and(|bias| bias.strides[column_axis] == 1))
    }

    pub fn launch(&self, pass: Pass, tiling: &Tiling, b: &mut Builder<'_>) {
        let (op, roles, items) = (self.op, self.roles(pass), tiling.items(self.op, pass));
        let queries = op.batch * op.heads * op.queries;
        let partial_bytes = op.width.next_multiple_of(16) * accumulator_size(op.dtype) + 16;
        let partials =
            if tiling.splits > 1 { b.scratch(queries * tiling.splits * partial_bytes) } else { self.lse };
        let records = match (pass, tiling.engine) {
            (Pass::Y, Engine::Wgmma) => b.scratch(items / op.heads * tiling.rows * 16),
            _ => self.records,
        };
        let problem = self.problem(roles, records, partials);
        let schedule = self.schedule(pass, tiling, &problem, b);

        let tiled = |tiling: &Tiling, blocks, repair: bool, b: &mut Builder<'_>| {
            let grid =
                Grid::new([blocks, tiling.splits, 1], threads(tiling)).shared(tiling.shared_bytes(op, pass));
            b.launch(
                self.loop_kernel(pass, tiling).define("REPAIR", repair),
                grid,
                vec![problem.clone(), schedule.clone()],
            );
        };
        if tiling.engine == Engine::Wgmma {
            let blocks = items.min(b.card().multiprocessors);
            let rows = roles[0].map(|array| array.tensor_map(op.width, tiling.rows));
            let columns = roles[1].map(|array| array.tensor_map(op.width, tiling.columns));
            let grid = Grid::new(blocks, threads(tiling) + 128).shared(tiling.shared_bytes(op, pass));
            let params = vec![Param::Struct([rows, columns].concat()), problem.clone(), schedule.clone()];
            b.launch(self.loop_kernel(pass, tiling), grid, params);
            if op.causal || op.bounds.is_some() || op.bias.is_some() || op.grad.is_some() {
                // The same tiles give the same bits.
                tiled(&Tiling { engine: Engine::Mma, stages: 1, row_stages: 1, ..*tiling }, blocks, true, b);
            }
        } else {
            tiled(tiling, items, false, b);
        }
        if tiling.splits > 1 {
            let lanes = tiling.splits.next_power_of_two().min(32);
            let kernel = self.kernel(include_str!("merge.cu"), "attention_merge", pass, tiling);
            let grid = Grid::new((queries * op.width.div_ceil(4) * lanes).div_ceil(THREADS), THREADS);
            let params = params![problem, queries as u32, tiling.splits as u32];
            b.launch(kernel.define("THREADS", THREADS).define("LANES", lanes), grid, params);
        }
    }

    /// Launches the kernels that fill its tables, if it has any.
    fn schedule(&self, pass: Pass, tiling: &Tiling, problem: &Param, b: &mut Builder<'_>) -> Param {
        let op = self.op;
        let (in_sequence, heads) = (tiling.tiles_in_sequence(op, pass), tiling.heads(op, pass));
        let (tiles, spans) = (op.batch * in_sequence, tiling.rows.div_ceil(64));
        let counts = [in_sequence, tiles, heads, tiling.chunk(op).min(tiles)].map(|count| count as u32);
        let param = |[hulls, order, progress, spoiled]: [Ptr; 4]| {
            Param::Struct(params![hulls, order, progress, spoiled, counts])
        };
        if !tiling.ordered {
            return param([self.lse; 4]);
        }
        let (hulls, warps) = if pass.rows_are_keys() {
            (zeroed_scratch(tiles * spans * 8, b), op.queries.div_ceil(32))
        } else {
            (b.scratch(tiles * spans * 8), in_sequence * spans)
        };
        let schedule = param([hulls, b.scratch(tiles * 4), b.scratch(8), b.scratch(tiles * heads * 4)]);
        let kernel = |entry, threads| {
            self.kernel(include_str!("schedule.cu"), entry, pass, tiling).define("THREADS", threads)
        };
        let grid = Grid::new((op.batch * warps * 32).div_ceil(THREADS), THREADS);
        b.launch(
            kernel("attention_hulls", THREADS),
            grid,
            params![problem.clone(), schedule.clone(), warps as u32],
        );
        let light = LIGHT * heads as f32 / b.card().multiprocessors as f32;
        b.launch(kernel("attention_order", 512), Grid::new(1, 512), params![schedule.clone(), light]);
        schedule
    }

    fn launch_records(&self, b: &mut Builder<'_>) {
        let op = self.op;
        let (count, lanes) = (
            op.batch * op.heads * op.queries,
            (op.width / self.vector()).div_ceil(2).next_power_of_two().min(32),
        );
        let heads_are_inner = op.y.head < op.y.token;
        let [inner, outer] = if heads_are_inner { [op.heads, op.queries] } else { [op.queries, op.heads] }
            .map(WideDivisor::new);
        let kernel = self.kernel(include_str!("records.cu"), "attention_records", Pass::Dq, &Tiling::LEAST);
        let problem = self.problem([[self.y, self.dy]; 3], self.records, self.lse);
        b.launch(
            kernel.define("THREADS", THREADS).define("LANES", lanes).define("SPARE", SPARE_RECORDS),
            Grid::new(((count + SPARE_RECORDS) * lanes).div_ceil(THREADS), THREADS),
            params![problem, count as u64, inner, outer, u32::from(heads_are_inner)],
        );
    }
}

/// Those that hold rows: a warp for each 16.
fn threads(tiling: &Tiling) -> usize {
    32 * tiling.rows.div_ceil(16)
}
