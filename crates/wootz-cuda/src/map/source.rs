//! A program's instructions as C++ statements.

use wootz_backend::task::map::{Binary, Compare, Instruction, Map, Opcode, Unary};

use crate::headers::c_type;

/// Statements on one line that leave the program's value in `result`.
pub(super) fn statements(map: &Map) -> String {
    let values = map.code.iter().enumerate().map(|(number, instruction)| {
        format!("const {} v{number} = {}; ", c_type(instruction.kind.dtype()), expression(map, instruction))
    });
    values.chain([format!("const auto result = v{};", map.code.len() - 1)]).collect()
}

fn expression(map: &Map, instruction: &Instruction) -> String {
    let ty = c_type(instruction.kind.dtype());
    match instruction.opcode {
        Opcode::Load(input) => format!("in{}", input + 1),
        Opcode::Ramp(ramp) => format!("ramp{}", map.operands.len() + ramp),
        Opcode::Scalar(scalar) => format!("from_bits<{ty}>(scalars.bits[{scalar}])"),
        Opcode::Constant(bits) => format!("from_bits<{ty}>({bits}ull)"),
        Opcode::Convert(a) => format!("convert<{ty}>(v{a})"),
        Opcode::RoundTo(dtype, a) => format!("widen(narrow<{}>(v{a}))", c_type(dtype)),
        Opcode::Unary(unary, a) => format!("{}(v{a})", unary_function(unary)),
        Opcode::Binary(binary, a, b) => {
            let (function, between) = binary_form(binary);
            format!("{function}(v{a}{between} v{b})")
        }
        Opcode::Compare(compare, a, b) => format!("v{a} {} v{b}", comparison(compare)),
        Opcode::Select(condition, a, b) => format!("v{condition} ? v{a} : v{b}"),
        Opcode::Threefry { key, counter } => format!("threefry(v{key}, v{counter})"),
        Opcode::Require { value, holds } => format!("v{value}; if (!v{holds}) *status = 1"),
        Opcode::Fold(..) | Opcode::ColumnSum(_) | Opcode::Accumulator => unreachable!("a map has none"),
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
        Unary::Log10 => "log10",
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
