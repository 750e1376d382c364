//! Stable sorts.
//!
//! Lines of up to 2,048 elements go through a bitonic network in workgroup memory, several lines to a workgroup, with
//! each element's index breaking ties where they can be told apart. Longer lines get a radix sort, a byte at a time from the lowest. Each pass counts
//! the digits of every tile, scans the counts, and moves the tiles' elements to their places. Elements travel as their
//! own bits, and keys are worked out wherever they are needed, so NaNs keep their payloads.

pub(crate) mod top;

use wootz_backend::task::{Lines, Scan, Sort};
use wootz_backend::{Combine, DType, infinity_bits};

use crate::recipe::{Builder, Kernel, MAX_THREADS, Ptr, bits_type, is_signed, value_type};
use crate::scan::scan;

/// Elements in the network of one workgroup: 8 for each thread, and 24 KiB with 64-bit keys.
const NETWORK: usize = 8 * MAX_THREADS;
/// Elements that a thread of a radix pass moves. Two workgroups then fill the 48 KiB that an H200 shares out.
const ITEMS: usize = 22;
const DIGITS: usize = 256;

/// An array that a pass reads or writes. Lines are packed in scratch, and may be strided in an operand.
#[derive(Clone, Copy)]
struct PassArray {
    ptr: Ptr,
    dtype: DType,
    inner: usize,
}

pub(crate) fn plan(op: &Sort, b: &mut Builder) {
    let Lines { len, inner, .. } = op.lines;
    let bits = bits_type(op.dtype.size());
    let input = PassArray { ptr: b.input(0), dtype: bits, inner };
    let output = PassArray {
        ptr: b.output(),
        dtype: op.indices.map_or(bits, |indices| bits_type(indices.dtype.size())),
        inner,
    };
    if len > NETWORK {
        return radix_sort(op, input, output, b);
    }
    let (kernel, groups) = network(op, false);
    b.dispatch(kernel.output("y", output.ptr, output.dtype, 1).input("x", input.ptr, bits, 1), groups);
}

/// The kernel for short lines, short of its views, and its workgroups. With `top` it stores through `top.wgsl`.
fn network(op: &Sort, top: bool) -> (Kernel, usize) {
    let Lines { outer, len, inner } = op.lines;
    let padded = len.next_power_of_two();
    let kernel = declare(Kernel::new("sort_network", include_str!("network.wgsl")), op)
        .with(include_str!("bitonic.wgsl"))
        .number("LEVELS", padded.ilog2() as usize)
        .flag("STRIDED", inner > 1)
        .flag("TOP", top)
        .flag("ORIGINS", top || op.indices.is_some())
        .param("lines", outer * inner);
    (kernel, (outer * inner).div_ceil(NETWORK / padded))
}

fn radix_sort(op: &Sort, input: PassArray, output: PassArray, b: &mut Builder) {
    let Lines { outer, len, inner } = op.lines;
    let (passes, tiles) = (op.dtype.size(), len.div_ceil(ITEMS * MAX_THREADS));
    let counted = Lines { outer: outer * inner, len: tiles, inner: DIGITS };
    let counts = b.scratch(DType::U32, counted.count());

    // Passes alternate between two arrays, ending in the first. The output can be that one, if it is wide enough.
    let mut pair = |dtype: DType, may_use_output: bool| {
        [0, 1].map(|side| {
            let shared = side == 0 && may_use_output && output.dtype.size() >= dtype.size();
            let used = passes > 2 - side;
            used.then(|| PassArray {
                ptr: if shared { output.ptr } else { b.scratch(dtype, op.lines.count()) },
                dtype,
                inner: 1,
            })
        })
    };
    let keys = pair(bits_type(passes.max(4)), op.indices.is_none());
    let indices = if op.indices.is_some() { pair(DType::U32, true) } else { [None; 2] };

    let (mut from, mut from_indices) = (input, None::<PassArray>);
    for pass in 0..passes {
        let (side, last) = ((passes - 1 - pass) % 2, pass == passes - 1);
        let (to, to_indices) = match op.indices {
            _ if !last => (keys[side], indices[side]),
            Some(_) => (None, Some(output)),
            None => (Some(output), None),
        };
        let begin = |name, source| {
            declare(Kernel::new(name, source).with(include_str!("tile.wgsl")), op)
                .number("ITEMS", ITEMS)
                .param("tiles", tiles)
                .param("shift", 8 * pass)
                .param("x_inner", from.inner)
                .input("x", from.ptr, from.dtype, 1)
        };
        b.dispatch(
            begin("sort_count", include_str!("count.wgsl")).output("counts", counts, DType::U32, 1),
            counted.outer * tiles,
        );

        let running = Scan {
            dtype: DType::U32,
            combine: Combine::Sum,
            has_init: false,
            lines: counted,
            exclusive: false,
            reverse: false,
        };
        scan(&running, counts, counts, b);

        let mut kernel = begin("sort_scatter", include_str!("scatter.wgsl"))
            .team(MAX_THREADS)
            .flag("FIRST", pass == 0 && op.indices.is_some())
            .flag("LAST", last && op.indices.is_some())
            .param("y_inner", if last { inner } else { 1 })
            .input("counts", counts, DType::U32, 1);
        if let Some(from) = from_indices {
            kernel = kernel.input("old_indices", from.ptr, from.dtype, 1);
        }
        for (name, array) in [("y", to), ("indices", to_indices)] {
            if let Some(array) = array {
                kernel = kernel.output(name, array.ptr, array.dtype, 1);
            }
        }
        b.dispatch(kernel, counted.outer * tiles);
        (from, from_indices) = (to.unwrap_or(from), to_indices);
    }
}

/// Declares what `key.wgsl` needs.
fn declare(kernel: Kernel, op: &Sort) -> Kernel {
    let size = op.dtype.size();
    kernel
        .with(include_str!("key.wgsl"))
        .alias("Bits", value_type(bits_type(size)))
        .flag("WIDE", size == 8)
        .number("ELEMENT_BITS", 8 * size)
        .number("SIGN", 1 << (8 * size.min(4) - 1))
        .number("INFINITY", infinity_bits(op.dtype).unwrap_or(0) as usize)
        .flag("SIGNED", is_signed(op.dtype))
        .flag("INDICES", op.indices.is_some())
        .flag("WIDE_INDICES", op.indices.is_some_and(|indices| indices.dtype.size() == 8))
        .param("descending", if op.descending { usize::MAX } else { 0 })
        .param("flat", op.indices.is_some_and(|indices| indices.flat).into())
        .param("len", op.lines.len)
        .param("inner", op.lines.inner)
}
