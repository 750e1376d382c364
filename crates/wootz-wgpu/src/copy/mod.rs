//! Copies between strided views.
//!
//! Where the innermost axis is packed on both sides, elements move in the widest chunks that the strides allow. Where
//! the source is packed along another axis, 32 × 32 tiles are transposed in workgroup memory, so that both sides are
//! coalesced. Views too large for one binding are halved until they fit.

use wootz_backend::MAX_RANK;
use wootz_backend::task::{Copy, CopyAxis};

use crate::recipe::{Builder, Kernel, MAX_THREADS, Ptr, bits_type, chunk_width, value_type};

const TILE: usize = 32;
/// Chunks that a thread of the plain kernel moves. A guess.
const ITEMS: usize = 4;

pub(crate) fn plan(op: &Copy, b: &mut Builder) {
    let axes: Vec<_> = op.axes.iter().rev().copied().collect();
    copy(op.size, axes, b.output(), b.input(0), b);
}

/// `axes` are innermost first.
fn copy(size: usize, mut axes: Vec<CopyAxis>, y: Ptr, x: Ptr, b: &mut Builder) {
    let span = |stride: fn(&CopyAxis) -> usize| {
        size * (1 + axes.iter().map(|axis| (axis.extent - 1) * stride(axis)).sum::<usize>())
    };
    let (y, x) = (y.window(0, span(|axis| axis.dst)), x.window(0, span(|axis| axis.src)));
    if y.bytes.max(x.bytes) > b.card().window_bytes() {
        let reach = |at: &usize| (axes[*at].extent - 1) * axes[*at].dst.max(axes[*at].src);
        let longest = (0..axes.len()).max_by_key(reach).expect("a copy has an axis");
        let CopyAxis { extent, dst, src } = axes[longest];
        let half = extent.next_power_of_two() / 2;
        let beyond =
            |ptr: Ptr, stride: usize| ptr.window(half * stride * size, ptr.bytes - half * stride * size);
        axes[longest].extent = half;
        copy(size, axes.clone(), y, x, b);
        axes[longest].extent = extent - half;
        return copy(size, axes, beyond(y, dst), beyond(x, src), b);
    }

    let dtype = bits_type(size);
    let packed_in_source = axes.iter().position(|axis| axis.src == 1 && axis.extent >= TILE / 2);
    let (kernel, width, groups) = match packed_in_source {
        Some(at) if at > 0 && axes[0].src > 1 && axes[0].extent >= TILE / 2 => {
            axes.swap(1, at);
            let tiles = axes
                .iter()
                .enumerate()
                .map(|(at, axis)| if at < 2 { axis.extent.div_ceil(TILE) } else { axis.extent });
            (Kernel::new("copy_tiles", include_str!("tiles.wgsl")).number("TILE", TILE), 1, tiles.product())
        }
        _ => {
            let mut multiples: Vec<_> = axes[1..].iter().flat_map(|axis| [axis.dst, axis.src]).collect();
            multiples.push(if (axes[0].dst, axes[0].src) == (1, 1) { axes[0].extent } else { 1 });
            let width = chunk_width(dtype, &[y, x], &multiples);
            axes[0] = CopyAxis {
                extent: axes[0].extent / width,
                dst: axes[0].dst * width,
                src: axes[0].src * width,
            };
            let count: usize = axes.iter().map(|axis| axis.extent).product();
            let kernel =
                Kernel::new("copy", include_str!("chunks.wgsl")).number("ITEMS", ITEMS).param("count", count);
            (kernel, width, count.div_ceil(ITEMS * MAX_THREADS))
        }
    };
    let mut kernel = kernel.with(include_str!("axes.wgsl")).number("RANK", axes.len()).number("W", width);
    for at in 0..MAX_RANK {
        let axis = axes.get(at).unwrap_or(&CopyAxis { extent: 1, dst: 0, src: 0 });
        kernel = kernel
            .param(format!("extent{at}"), axis.extent)
            .param(format!("dst{at}"), axis.dst)
            .param(format!("src{at}"), axis.src);
    }
    b.dispatch(
        kernel.alias("Value", value_type(dtype)).output("y", y, dtype, width).input("x", x, dtype, width),
        groups,
    );
}
