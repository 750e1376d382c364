//! Elementwise expressions: one shader for each [program](crate::program), whatever its extents and scalars.

use wootz_backend::task::map::Map;

use crate::program::Program;
use crate::recipe::{Access, Builder, Kernel, MAX_THREADS};

pub(crate) fn plan(op: &Map, b: &mut Builder) -> Result<(), String> {
    let (&len, outer) = op.shape.split_last().expect("a map has an axis");
    let widest = Program::widest_chunk(op.operands.iter().map(|operand| operand.dtype));
    // If the first output cannot move in chunks, neighbouring threads had better take neighbouring elements.
    let first = &op.operands[0];
    let (&innermost, strides) = first.strides.split_last().expect("a map has an axis");
    let chunked = innermost == 1 && Access::best(widest, first.dtype, b.output(), strides).is_chunked();
    let width = if chunked && len >= widest { widest } else { 1 };
    // Enough for each thread to have about 16 bytes of an operand in flight, unless the program is long.
    let items = if op.code.len() <= 32 { (4 / width).max(1) } else { 1 };
    let chunks = outer.iter().product::<usize>() * len.div_ceil(width);

    let program = Program::new(op, width, b)?;
    let kernel = program
        .declare(Kernel::new("map", include_str!("map.wgsl")))
        .with(program.locator("locate_line", 0..outer.len()))
        .with(format!("fn compute(positions: array<Position, ITEMS>) {{\n{}}}", program.only_pass()))
        .flag("LINES", !outer.is_empty())
        .number("ITEMS", items)
        .param("chunks", chunks)
        .work(program.work());
    b.dispatch(kernel, chunks.div_ceil(items * MAX_THREADS));
    Ok(())
}
