//! The one generator of C++ from a program's instructions, for maps, row programs and products' epilogues.
//!
//! The statements call the functions of `program.cuh`. They expect `scalars`, a `Scalars`, to be in scope, and
//! if the program has a requirement, a function `fail()` that reports a data error.

pub(crate) mod access;
#[cfg(test)]
pub(crate) mod reference;
#[cfg(test)]
pub(crate) mod samples;

use wootz_backend::task::map::{Binary, Compare, Instruction, Kind, Map, Opcode, Unary};

use crate::headers::c_type;
use crate::runtime::{Builder, Param, Ptr};

/// The most operands of a program. With every axis and scalar, they fit in a kernel's 4 KiB of arguments.
pub(crate) const MAX_OPERANDS: usize = 32;

/// The C++ type of a kind.
pub(crate) fn c_kind(kind: Kind) -> &'static str {
    c_type(kind.dtype())
}

/// Statements on one line that declare each of `values`, which ascend, as `v` and its number.
///
/// `given` may supply the expression for a value, from its number and opcode. It must for those that come from
/// outside the program: loads, ramps, folds and the accumulator.
pub(crate) fn statements(
    code: &[Instruction],
    values: impl IntoIterator<Item = usize>,
    given: impl Fn(usize, Opcode) -> Option<String>,
) -> String {
    let declare = |value: usize| {
        let instruction = code[value];
        let expression = given(value, instruction.opcode).unwrap_or_else(|| expression(instruction));
        format!("const {} v{value} = {expression}; ", c_kind(instruction.kind))
    };
    values.into_iter().map(declare).collect()
}

/// The same program, but that no result is rounded to a type which storing it would round it to anyway.
pub(crate) fn rounding_once(mut map: Map) -> Map {
    for (result, output) in map.results.iter_mut().zip(&map.operands) {
        match map.code[usize::from(*result)].opcode {
            Opcode::RoundTo(dtype, exact) if dtype == output.dtype => *result = exact,
            _ => {}
        }
    }
    map
}

/// The addresses of a task's operands.
pub(crate) fn pointers(map: &Map, b: &Builder<'_>) -> Vec<Ptr> {
    b.operands()[..map.operands.len()].iter().map(|operand| operand.start).collect()
}

/// The argument for a kernel's `Operands`, or an array of them.
pub(crate) fn addresses(pointers: impl IntoIterator<Item = Ptr>) -> Param {
    Param::Struct(pointers.into_iter().map(Param::from).collect())
}

/// The argument for a kernel's `Scalars<SCALARS>`, where `SCALARS` is `map.scalars`.
pub(crate) fn scalars(map: &Map) -> Param {
    if map.scalars == 0 { 0u64.into() } else { Param::Scalars(map.scalars) }
}

/// The argument for the word that `fail()` writes, which is null if nothing can fail.
pub(crate) fn status(map: &Map, b: &mut Builder<'_>) -> Param {
    if map.has_requirement() { b.status().into() } else { 0u64.into() }
}

fn expression(instruction: Instruction) -> String {
    let ty = c_kind(instruction.kind);
    match instruction.opcode {
        Opcode::Scalar(scalar) => format!("from_bits<{ty}>(scalars.bits[{scalar}])"),
        Opcode::Constant(bits) => format!("from_bits<{ty}>({bits}ull)"),
        Opcode::Convert(a) => format!("convert<{ty}>(v{a})"),
        Opcode::RoundTo(dtype, a) => format!("round_to<{}>(v{a})", c_type(dtype)),
        Opcode::Unary(unary, a) => format!("{}(v{a})", unary_function(unary)),
        Opcode::Binary(binary, a, b) => {
            let (function, between) = binary_form(binary);
            format!("{function}(v{a}{between} v{b})")
        }
        Opcode::Compare(compare, a, b) => format!("v{a} {} v{b}", comparison(compare)),
        Opcode::Select(condition, a, b) => format!("v{condition} ? v{a} : v{b}"),
        Opcode::Threefry { key, counter } => format!("threefry(v{key}, v{counter})"),
        Opcode::Require { value, holds } => format!("v{value}; if (!v{holds}) fail()"),
        Opcode::Load(_) | Opcode::Ramp(_) | Opcode::Fold(..) | Opcode::ColumnSum(_) | Opcode::Accumulator => {
            unreachable!("the kernel gives {:?}", instruction.opcode)
        }
    }
}

/// The maths functions are overloaded for `float` and `double`.
fn unary_function(unary: Unary) -> &'static str {
    match unary {
        Unary::Neg => "negate",
        Unary::Abs => "absolute",
        Unary::Not => "~",
        Unary::Floor => "floor",
        Unary::Ceil => "ceil",
        Unary::Round => "rint",
        Unary::Sqrt => "sqrt",
        Unary::Exp => "exp",
        Unary::Expm1 => "expm1",
        Unary::Log => "log",
        Unary::Log1p => "log1p",
        Unary::Log2 => "log2",
        Unary::Log10 => "decimal_log",
        Unary::Sigmoid => "sigmoid",
        Unary::Gelu => "gelu",
        Unary::Sin => "sin",
        Unary::Cos => "cos",
        Unary::Tanh => "tanh",
        Unary::Erf => "erf",
    }
}

/// What goes before the parentheses, and between the two values.
fn binary_form(binary: Binary) -> (&'static str, &'static str) {
    match binary {
        Binary::Add => ("Sum()", ","),
        Binary::Sub => ("subtract", ","),
        Binary::Mul => ("Product()", ","),
        Binary::Div => ("divide", ","),
        Binary::Rem => ("modulo", ","),
        Binary::Min => ("Min()", ","),
        Binary::Max => ("Max()", ","),
        Binary::Pow => ("power", ","),
        Binary::Atan2 => ("atan2", ","),
        Binary::MulNoNan => ("mul_no_nan", ","),
        Binary::And => ("", " &"),
        Binary::Or => ("", " |"),
        Binary::Xor => ("", " ^"),
        Binary::Shl => ("shift_left", ","),
        Binary::Shr => ("", " >>"),
    }
}

fn comparison(compare: Compare) -> &'static str {
    match compare {
        Compare::Equal => "==",
        Compare::NotEqual => "!=",
        Compare::Less => "<",
        Compare::LessOrEqual => "<=",
    }
}
