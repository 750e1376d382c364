//! The first `k` of each line, by selection.
//!
//! A short line goes through the sorting network, and a long one streams past it. A few long lines are cut into parts.
//! The parts' results, in turn, are a shorter line in which equal elements have kept their order.

use wootz_backend::DType;
use wootz_backend::task::{Lines, Sort, TopK};

use super::{NETWORK, declare, network};
use crate::recipe::{BUSY_GROUPS, Builder, Kernel, Ptr, bits_type};

/// Loads that a thread has in flight.
const ITEMS: usize = 8;
/// The length of a part. A shorter one is not worth its sorting, and a longer one may need more sorts than a thread
/// has steps, if its elements come in the worst order.
const MIN_SPAN: usize = 1 << 15;
const MAX_SPAN: usize = 1 << 18;

pub(crate) fn plan(op: &TopK, b: &mut Builder) {
    select(op, b.operand(2), None, b);
}

/// With `old_indices`, `x` holds candidates, and those are their positions in the input.
fn select(op: &TopK, x: Ptr, old_indices: Option<Ptr>, b: &mut Builder) {
    let TopK { dtype, lines, k, descending } = *op;
    let (order, bits) = (Sort { dtype, lines, descending, indices: None }, bits_type(dtype.size()));
    let count = lines.outer * lines.inner;
    let parts = (BUSY_GROUPS / 2 / count).min(lines.len / MIN_SPAN).max(lines.len.div_ceil(MAX_SPAN));
    let (kernel, groups) = if lines.len <= NETWORK {
        network(&order, true)
    } else {
        let kernel = Kernel::new("select", include_str!("select.wgsl")).with(include_str!("bitonic.wgsl"));
        (
            declare(kernel, &order)
                .flag("ORIGINS", true)
                .number("ITEMS", ITEMS)
                .param("span", lines.len / parts),
            count * parts,
        )
    };

    let kept = Lines { len: parts * k, ..lines };
    let (y, indices) = match parts {
        1 => (b.operand(0), b.operand(1)),
        _ => (b.scratch(bits, kept.count()), b.scratch(DType::U64, kept.count())),
    };
    let mut kernel = kernel
        .with(include_str!("top.wgsl"))
        .flag("CANDIDATES", old_indices.is_some())
        .param("k", k)
        .param("parts", parts)
        .output("y", y, bits, 1)
        .output("indices", indices, DType::U64, 1)
        .input("x", x, bits, 1);
    if let Some(old_indices) = old_indices {
        kernel = kernel.input("old_indices", old_indices, DType::U64, 1);
    }
    b.dispatch(kernel, groups);
    if parts > 1 {
        select(&TopK { lines: kept, ..*op }, y, Some(indices), b);
    }
}
