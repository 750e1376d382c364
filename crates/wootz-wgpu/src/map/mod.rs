//! Elementwise expressions: one shader for each program, whatever its extents and scalars.
//!
//! A thread takes a few neighbouring positions of the innermost axis. Each operand is moved as a chunk if it is packed
//! and aligned along that axis, loaded once if it is broadcast along it, and otherwise accessed by elements.

mod code;

use std::fmt::Write;

use wootz_backend::DType;
use wootz_backend::task::MAX_OPERANDS;
use wootz_backend::task::map::{Kind, Map, Opcode, Strided};

use crate::recipe::{Builder, Kernel, MAX_THREADS, Ptr, chunk_width, value_type};

const VIEWS: [&str; MAX_OPERANDS] = ["y", "x0", "x1", "x2", "x3", "x4", "x5", "x6"];

pub(crate) fn plan(op: &Map, b: &mut Builder) -> Result<(), String> {
    let kinds = || op.code.iter().map(|instruction| instruction.kind);
    if kinds().any(|kind| kind == Kind::F64) {
        return Err("wgpu devices do not compute in f64".into());
    }
    let long = kinds().any(|kind| matches!(kind, Kind::I64 | Kind::U64));
    if long && !b.card().long_integers {
        return Err("this adapter has no 64-bit integers, which an expression also needs for indices and random numbers".into());
    }

    let ptr = |index: usize| if index == 0 { b.output() } else { b.input(index - 1) };
    let (&len, outer) = op.shape.split_last().expect("a map has an axis");
    let widest = op.operands.iter().fold(2, |size, operand| size.max(operand.dtype.size()));
    let mut width = 16 / widest;
    if len < width || !moves_in_chunks(&op.operands[0], ptr(0), width) {
        width = 1;
    }
    let widths: Vec<_> = (op.operands.iter().enumerate())
        .map(|(index, operand)| if moves_in_chunks(operand, ptr(index), width) { width } else { 1 })
        .collect();
    // Enough for each thread to have about 16 bytes of an operand in flight, unless the program is long.
    let items = if op.code.len() <= 32 { (4 / width).max(1) } else { 1 };
    let chunks = outer.iter().product::<usize>() * len.div_ceil(width);

    let mut kernel = Kernel::new("map", include_str!("map.wgsl"))
        .with(include_str!("floats.wgsl"))
        .with(code::evaluate(op))
        .with(compute(op, &widths))
        .alias("Value", value_type(op.operands[0].dtype))
        .flag("LONG", long)
        .flag("ROWS", !outer.is_empty())
        .number("W", width)
        .number("ITEMS", items)
        .param("zero", 0)
        .param("len", len)
        .param("chunks", chunks);
    for (value, instruction) in op.code.iter().enumerate() {
        if let Opcode::Scalar(index) = instruction.opcode {
            kernel = kernel.scalar(&format!("scalar{value}"), index, instruction.kind.dtype());
        }
    }
    for (axis, &extent) in outer.iter().enumerate().skip(1) {
        kernel = kernel.param(format!("extent{axis}"), extent);
    }
    for (walk, strides) in op.operands.iter().map(|operand| &operand.strides).chain(&op.ramps).enumerate() {
        for (axis, &stride) in strides.iter().enumerate().filter(|(_, stride)| **stride > 1) {
            kernel = kernel.param(format!("stride{walk}_{axis}"), stride);
        }
    }
    kernel = kernel.output(VIEWS[0], ptr(0), op.operands[0].dtype, width);
    for (index, operand) in op.operands.iter().enumerate().skip(1) {
        kernel = kernel.input(VIEWS[index], ptr(index), operand.dtype, widths[index]);
    }
    if op.has_requirement() {
        kernel = kernel.output("status", b.status(), DType::U32, 1);
    }
    b.dispatch(kernel, chunks.div_ceil(items * MAX_THREADS));
    Ok(())
}

fn moves_in_chunks(operand: &Strided, ptr: Ptr, width: usize) -> bool {
    let (&innermost, outer) = operand.strides.split_last().expect("a map has an axis");
    innermost == 1 && width * operand.dtype.size() >= 4 && chunk_width(operand.dtype, &[ptr], outer) >= width
}

/// Writes `fn compute(row, column) -> Chunk`, which loads the operands of a chunk and evaluates its elements.
fn compute(op: &Map, widths: &[usize]) -> String {
    let innermost = op.shape.len() - 1;
    let mut text = String::from("fn compute(row: u32, column: u32) -> Chunk {\nvar rest = row;\n");
    for axis in (0..innermost).rev() {
        match axis {
            0 => text += "let i0 = rest;\n",
            _ => writeln!(text, "let i{axis} = rest % p.extent{axis};\nrest /= p.extent{axis};").unwrap(),
        }
    }
    let walks: Vec<_> = op.operands.iter().map(|operand| &operand.strides).chain(&op.ramps).collect();
    let offset = |walk: usize, column: &str| {
        let terms = walks[walk].iter().enumerate().map(|(axis, stride)| {
            let index = if axis == innermost { column.into() } else { format!("i{axis}") };
            match stride {
                0 => "0u".into(),
                1 => index,
                _ => format!("{index} * p.stride{walk}_{axis}"),
            }
        });
        terms.collect::<Vec<_>>().join(" + ")
    };

    let mut arguments = Vec::new();
    for walk in 1..walks.len() {
        arguments.push(match widths.get(walk).zip(VIEWS.get(walk)) {
            Some((1, view)) => format!("{view}_get({})", offset(walk, "element")),
            Some((_, view)) => {
                writeln!(text, "let chunk{walk} = {view}_load({});", offset(walk, "column")).unwrap();
                format!("chunk{walk}[w]")
            }
            None => offset(walk, "element"),
        });
    }
    arguments.push("column + w < p.len".into());
    let (at, arguments) = (offset(0, "column"), arguments.join(", "));
    text + &format!(
        "var values: array<Value, W>;
        #for w in W
        let element = min(column + w, p.len - 1u);
        values[w] = evaluate({arguments});
        #end
        return Chunk({at}, column, values);
        }}"
    )
}
