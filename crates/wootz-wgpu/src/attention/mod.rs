//! Attention and its gradient, which never store the scores.
//!
//! The queries of all the heads that share one head of k and v are the rows of one sequence, so they share its loads.
//! A workgroup takes a tile of rows through just the keys that any of them sees, with a running softmax. A sequence of
//! very few rows, as in decoding, is bound by memory, and reads its keys straight into registers. Where there are too few
//! rows to occupy the GPU, the keys are cut into parts, and a second dispatch joins those in a fixed order.
//!
//! The gradient first summarises each row. Then one dispatch sums dq by tiles of rows, and another sums dk and dv by
//! tiles of keys. That works out each weight twice, and needs no atomics on floats.
//!
//! Matrix units take the tiles' products in f16. The weights are then rounded to its digits, as in FlashAttention.

use wootz_backend::DType;
use wootz_backend::task::{Attention, AttentionGrad, Heads};

use crate::matrices::Fragments;
use crate::recipe::{
    Access, BUSY_GROUPS, Builder, CUT_SHORT, Kernel, MAX_THREADS, MatrixUnits, Ptr, work_of,
};

/// The tokens along each side of a tile, and the threads that share one of its own tokens.
const TILE: usize = 64;
const TEAM: usize = TILE / 4;
/// The most rows in a sequence that is decoded.
const DECODED_ROWS: usize = 16;
/// The most keys that a team adds in a row when decoding, which keeps rounding errors small.
const MAX_SERIAL: usize = 4096;
/// The most parts that the keys are cut into to occupy the GPU. One thread joins them.
const MAX_PARTS: usize = 128;
/// The keys that a row with bounds is taken to see, in sizing submissions. Counting all the keys would cut a call on
/// packed documents into a number of submissions that grows with the square of the tokens.
const BOUNDED_KEYS: usize = 8192;

/// Which tokens an array has.
#[derive(Clone, Copy)]
enum Side {
    Rows,
    Keys,
}

/// An operand with heads.
#[derive(Clone, Copy)]
struct HeadArray {
    name: &'static str,
    ptr: Ptr,
    strides: Heads,
    side: Side,
}

struct Planner<'a> {
    op: &'a Attention,
    sequences: usize,
    rows: usize,
    /// The most keys that a tile of rows sees.
    span: usize,
    qkv: [HeadArray; 3],
    bounds: Option<Ptr>,
    bias: Option<Ptr>,
    status: Ptr,
    cuts_loops: bool,
    units: Option<MatrixUnits>,
}

pub(crate) fn plan(op: &Attention, b: &mut Builder) {
    let (q, bounds) = if op.grad.is_some() { (3, 9) } else { (2, 5) };
    let planner = Planner {
        op,
        sequences: op.batch * op.kv_heads,
        rows: op.queries * (op.heads / op.kv_heads),
        span: op.window.map_or(op.keys, |window| op.keys.min(window + TILE)),
        qkv: [
            HeadArray { name: "q", ptr: b.operand(q), strides: op.q, side: Side::Rows },
            HeadArray { name: "k", ptr: b.operand(q + 1), strides: op.k, side: Side::Keys },
            HeadArray { name: "v", ptr: b.operand(q + 2), strides: op.v, side: Side::Keys },
        ],
        bounds: op.bounds.map(|_| b.operand(bounds)),
        bias: op.bias.map(|_| b.operand(bounds + usize::from(op.bounds.is_some()))),
        status: b.status(),
        cuts_loops: b.card().cuts_loops,
        units: b.card().matrices.filter(|_| op.dtype == DType::F16),
    };
    match &op.grad {
        None => planner.forward(b),
        Some(grad) => planner.gradient(grad, b),
    }
}

impl Planner<'_> {
    fn forward(&self, b: &mut Builder) {
        let (op, quads) = (self.op, self.op.width.div_ceil(4));
        let (kernel, groups, parts) = if self.rows <= DECODED_ROWS {
            let (team, rows) = (quads.div_ceil(2).next_power_of_two(), self.rows.min(4));
            let (groups, teams) = (self.sequences * self.rows.div_ceil(rows), MAX_THREADS / team);
            let kernel = self
                .kernel("attention_decode", include_str!("decode.wgsl"), true, true)
                .team(team)
                .number("ROWS", rows)
                .number("LOADS", if rows <= 2 { 4 } else { 2 });
            let wanted = (BUSY_GROUPS / groups).min(self.span / (8 * teams)).min(MAX_PARTS);
            (kernel, groups, wanted.max(self.span.div_ceil(MAX_SERIAL * teams)))
        } else {
            let groups = self.sequences * self.rows.div_ceil(TILE);
            let kernel = self.kernel("attention", include_str!("forward.wgsl"), true, true);
            (
                self.tiled(kernel, 1),
                groups,
                (BUSY_GROUPS / 2 / groups).min(self.span / (4 * TILE)).clamp(1, MAX_PARTS),
            )
        };

        let declare = |kernel: Kernel, partial: bool| {
            kernel.with(include_str!("result.wgsl")).flag("PARTIAL", partial).param("parts", parts)
        };
        let (y, lse) =
            (HeadArray { name: "y", ptr: b.operand(0), strides: op.y, side: Side::Rows }, b.operand(1));
        let results = |kernel| self.output(declare(kernel, false), y).output("lse", lse, DType::F32, 1);
        if parts == 1 {
            return b.dispatch(results(kernel.work(self.work(2))), groups);
        }
        let partial = b.scratch(DType::F32, work_of(&[self.sequences, self.rows, parts, 4 * (quads + 1)]));
        let first = declare(kernel, true).output("partial", partial, DType::F32, Access::OnlyChunks(4));
        b.dispatch(first.work(self.work(2)), groups * parts);
        let jobs = self.sequences * self.rows * quads;
        let merge = results(self.kernel("attention_merge", include_str!("merge.wgsl"), false, false));
        b.dispatch(
            merge.param("jobs", jobs).input("partial", partial, DType::F32, 4),
            jobs.div_ceil(MAX_THREADS),
        );
    }

    fn gradient(&self, grad: &AttentionGrad, b: &mut Builder) {
        let array = |name, operand, strides, side| HeadArray { name, ptr: b.operand(operand), strides, side };
        let (y, dy) = (array("y", 6, self.op.y, Side::Rows), array("dy", 8, grad.dy, Side::Rows));
        let dq = [array("dq", 0, grad.dq, Side::Rows)];
        let dk_dv = [array("dk", 1, grad.dk, Side::Keys), array("dv", 2, grad.dv, Side::Keys)];

        let tiles = self.rows.div_ceil(TILE);
        let summaries = b.scratch(DType::U32, 4 * self.sequences * (self.rows + tiles));
        let prepare = self
            .kernel("attention_prepare", include_str!("prepare.wgsl"), true, false)
            .with(include_str!("summary.wgsl"))
            .team(TEAM)
            .output("summaries", summaries, DType::U32, Access::OnlyChunks(4))
            .input("lse", b.operand(7), DType::F32, 1);
        b.dispatch(self.input(self.input(prepare, y), dy), self.sequences * tiles);

        for (outputs, keys) in [(&dq[..], false), (&dk_dv[..], true)] {
            let kernel = self
                .tiled(
                    self.kernel("attention_grad", include_str!("grad.wgsl"), false, true),
                    outputs.len() + 1,
                )
                .with(include_str!("summary.wgsl"))
                .flag("KEYS", keys)
                .flag("SKIPS", keys && self.bounds.is_some())
                .input("summaries", summaries, DType::U32, 4)
                .work(self.work(2 + outputs.len()));
            let kernel =
                outputs.iter().fold(self.input(kernel, dy), |kernel, output| self.output(kernel, *output));
            b.dispatch(kernel, self.sequences * if keys { self.op.keys.div_ceil(TILE) } else { tiles });
        }
    }

    /// A kernel with what `attention.wgsl` needs, for one that finds the rows' `ranges` and one that works out `scores`.
    fn kernel(&self, name: &'static str, source: &'static str, ranges: bool, scores: bool) -> Kernel {
        let op = self.op;
        let (bounds, bias) =
            (op.bounds.zip(self.bounds).filter(|_| ranges), op.bias.zip(self.bias).filter(|_| scores));
        let watches_loops = self.cuts_loops && scores;
        let mut kernel = Kernel::new(name, source)
            .with(include_str!("attention.wgsl"))
            .number("TILE", TILE)
            .number("WIDTH", op.width)
            .number("GROUP", op.heads / op.kv_heads)
            .number("CUT_SHORT", CUT_SHORT as usize)
            .flag("RAGGED", !op.width.is_multiple_of(4))
            .flag("CAUSAL", op.causal && ranges)
            .flag("BOUNDS", bounds.is_some())
            .flag("BIAS", bias.is_some())
            .flag("CUTS_LOOPS", watches_loops)
            .coefficient("scale", 0)
            .param("kv_heads", op.kv_heads)
            .param("rows", self.rows)
            .param("keys", op.keys);
        if op.causal && ranges {
            kernel = kernel.param("window", op.window.unwrap_or(op.keys));
        }
        if let Some((stride, ptr)) = bounds {
            kernel = kernel.param("bounds_batch", stride).input("bounds", ptr, DType::I32, 1);
        }
        if let Some((bias, ptr)) = bias {
            let strides = ["bias_batch", "bias_head", "bias_query", "bias_key"].into_iter().zip(bias.strides);
            kernel = strides.fold(kernel, |kernel, (name, stride)| kernel.param(name, stride));
            kernel = kernel.flag("MASK", bias.dtype == DType::U8).input("bias", ptr, bias.dtype, 1);
        }
        if bounds.is_some() || watches_loops {
            kernel = kernel.output("status", self.status, DType::U32, 1);
        }
        if scores { self.qkv.iter().fold(kernel, |kernel, array| self.input(kernel, *array)) } else { kernel }
    }

    /// Declares `tile.wgsl` or `matrix_tile.wgsl`. A thread takes more tokens if it has the registers for their `load`: 1 for the
    /// forward pass, and one more for each of the gradient's sums.
    fn tiled(&self, kernel: Kernel, load: usize) -> Kernel {
        let blocks = self.op.width.div_ceil(4 * TEAM);
        let rows = if blocks * load <= 2 { 8 } else { 4 };
        let threads = TILE / rows * TEAM;
        let kernel = kernel
            .threads(threads)
            .team(TEAM)
            .number("ROWS", rows)
            .number("BLOCKS", blocks)
            .number("STAGED", rows / 2);
        let Some(units) = self.units else {
            return kernel.with(include_str!("tile.wgsl")).number("TABLED", rows / 4);
        };
        let fragments = TILE / units.side;
        let down = 16 / units.side;
        let subgroups = [down, (threads / units.lanes[1] / down).min(fragments)];
        let held = subgroups.map(|subgroups| fragments / subgroups);
        Fragments { subgroups, held, spilled: held[1] }
            .declare(kernel.with(include_str!("matrix_tile.wgsl")), units)
            .number("SPILLED_ROWS", rows / held[0])
            .number("TILE_STEPS", fragments)
            .number("HEAD_STEPS", self.op.width.div_ceil(units.side).min(fragments))
    }

    fn input(&self, kernel: Kernel, array: HeadArray) -> Kernel {
        self.declare(kernel, array, false).input(array.name, array.ptr, self.op.dtype, self.access(array))
    }

    fn output(&self, kernel: Kernel, array: HeadArray) -> Kernel {
        let whole = self.access(array).is_chunked() && self.op.width.is_multiple_of(4);
        let access = if whole { Access::OnlyChunks(4) } else { Access::Elements(4) };
        self.declare(kernel, array, true).output(array.name, array.ptr, self.op.dtype, access)
    }

    fn access(&self, HeadArray { ptr, strides, .. }: HeadArray) -> Access {
        Access::best(4, self.op.dtype, ptr, &[strides.batch, strides.head, strides.token])
    }

    fn declare(
        &self,
        kernel: Kernel,
        HeadArray { name, strides, side, .. }: HeadArray,
        output: bool,
    ) -> Kernel {
        let side = match side {
            Side::Rows => "row",
            Side::Keys => "key",
        };
        kernel
            .with(format!("#include heads.wgsl X={name} SIDE={side} OUTPUT={}", u8::from(output)))
            .param(format!("{name}_batch"), strides.batch)
            .param(format!("{name}_head"), strides.head)
            .param(format!("{name}_token"), strides.token)
    }

    /// The multiply-adds of a dispatch that does so many matrix `products` for each pair of tiles.
    fn work(&self, products: usize) -> usize {
        let keys = if self.bounds.is_some() { self.span.min(BOUNDED_KEYS) } else { self.span };
        work_of(&[self.sequences, self.rows, keys, self.op.width.next_multiple_of(TILE), products])
    }
}
