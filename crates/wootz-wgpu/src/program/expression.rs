//! Translates one instruction to WGSL. Value number 7 of a program is `v7`.

use wootz_backend::DType;
use wootz_backend::task::map::{Binary, Compare, Instruction, Kind, Opcode, Unary, Value};

pub(super) fn type_of(kind: Kind) -> &'static str {
    match kind {
        Kind::I32 => "i32",
        Kind::U32 => "u32",
        Kind::I64 => "i64",
        Kind::U64 => "u64",
        Kind::F32 | Kind::F64 => "f32",
    }
}

pub(super) fn is_long(kind: Kind) -> bool {
    matches!(kind, Kind::I64 | Kind::U64)
}

/// A value, from the form in which views and folds hold it.
pub(super) fn from_stored(kind: Kind, stored: &str) -> String {
    if is_long(kind) { format!("{}(join({stored}))", type_of(kind)) } else { stored.into() }
}

/// The WGSL for `value` of `code`, which needs only earlier values and scalars.
pub(super) fn expression(code: &[Instruction], value: Value) -> String {
    let Instruction { kind, opcode } = code[usize::from(value)];
    let (ty, kind_of) = (type_of(kind), |value: Value| code[usize::from(value)].kind);
    let from_words = |low: String, high: String| match kind {
        Kind::I64 | Kind::U64 => from_stored(kind, &format!("vec2({low}, {high})")),
        Kind::F32 => format!("from_bits({low})"),
        _ => format!("bitcast<{ty}>(unfolded({low}))"),
    };
    match opcode {
        Opcode::Scalar(_) => from_words(format!("p.scalar{value}_low"), format!("p.scalar{value}_high")),
        Opcode::Constant(bits) => from_words(format!("{}u", bits as u32), format!("{}u", bits >> 32)),
        Opcode::Convert(a) if kind_of(a) == Kind::F32 && kind != Kind::F32 => format!("saturate_{ty}(v{a})"),
        // The source's type decides whether widening extends the sign, but naga goes by the target's.
        Opcode::Convert(a) if kind_of(a) == Kind::I32 && kind == Kind::U64 => format!("u64(i64(v{a}))"),
        Opcode::Convert(a) if kind_of(a) == Kind::U32 && kind == Kind::I64 => format!("i64(u64(v{a}))"),
        Opcode::Convert(a) => format!("{ty}(v{a})"),
        Opcode::RoundTo(DType::F16, a) => format!("unpack2x16float(f16_bits(v{a})).x"),
        Opcode::RoundTo(_, a) => format!("bitcast<f32>(bf16_bits(v{a}) << 16u)"),
        Opcode::Unary(function, a) => unary(kind, function, &format!("v{a}")),
        Opcode::Binary(function, a, b) => binary(kind, function, &format!("v{a}"), &format!("v{b}")),
        Opcode::Compare(how, a, b) => {
            let operator = match how {
                Compare::Equal => "==",
                Compare::NotEqual => "!=",
                Compare::Less => "<",
                Compare::LessOrEqual => "<=",
            };
            match kind_of(a) {
                Kind::F32 => format!(
                    "u32(select((comparable(v{a}) {operator} comparable(v{b})), {}, is_nan(v{a}) | is_nan(v{b})))",
                    how == Compare::NotEqual
                ),
                _ => format!("u32((v{a}) {operator} (v{b}))"),
            }
        }
        Opcode::Select(condition, then, otherwise) => {
            format!("select(v{otherwise}, v{then}, v{condition} != 0u)")
        }
        Opcode::Threefry { key, counter } => format!("join(threefry(split(v{key}), split(v{counter})))"),
        Opcode::Require { value, .. } => format!("v{value}"),
        Opcode::Accumulator => "accumulator".into(),
        Opcode::Load(_) | Opcode::Ramp(_) | Opcode::Fold(..) | Opcode::ColumnSum(_) => {
            unreachable!("the kernel that runs the program knows where these come from")
        }
    }
}

fn unary(kind: Kind, function: Unary, a: &str) -> String {
    let ty = type_of(kind);
    let name = match (function, kind) {
        (Unary::Neg, Kind::F32) => return format!("bitcast<f32>(bitcast<u32>({a}) ^ SIGN_BIT)"),
        (Unary::Neg, _) => return format!("{ty}(0) - {a}"),
        (Unary::Abs, Kind::F32) => "magnitude",
        (Unary::Abs, Kind::U32 | Kind::U64) => "",
        (Unary::Abs, _) => return format!("select({a}, {ty}(0) - {a}, {a} < {ty}(0))"),
        (Unary::Not, _) => "~",
        (Unary::Floor, _) => "floor",
        (Unary::Ceil, _) => "ceil",
        (Unary::Round, _) => "round",
        (Unary::Sqrt, _) => "precise_sqrt",
        (Unary::Exp, _) => "precise_exp",
        (Unary::Expm1, _) => "precise_expm1",
        (Unary::Log, _) => "precise_log",
        (Unary::Log1p, _) => "precise_log1p",
        (Unary::Log2, _) => "precise_log2",
        (Unary::Log10, _) => "precise_log10",
        (Unary::Sigmoid, _) => "sigmoid",
        (Unary::Gelu, _) => "gelu",
        (Unary::Sin, _) => "precise_sin",
        (Unary::Cos, _) => "precise_cos",
        (Unary::Tanh, _) => "precise_tanh",
        (Unary::Erf, _) => "precise_erf",
    };
    format!("{name}({a})")
}

fn binary(kind: Kind, function: Binary, a: &str, b: &str) -> String {
    let ty = type_of(kind);
    let call = |name: &str| format!("{name}({a}, {b})");
    let infix = |operator: &str| format!("{a} {operator} {b}");
    match (function, kind) {
        // Fast maths would regroup a program's arithmetic, and take x - x for 0 even if x is infinite.
        (Binary::Sub, Kind::F32) if a == b => format!("pinned({a} - pinned({b}))"),
        (Binary::Add, Kind::F32) => format!("pinned({a} + {b})"),
        (Binary::Sub, Kind::F32) => format!("pinned({a} - {b})"),
        (Binary::Mul, Kind::F32) => format!("pinned({a} * {b})"),
        (Binary::Add, _) => infix("+"),
        (Binary::Sub, _) => infix("-"),
        (Binary::Mul, _) => infix("*"),
        (Binary::Div, Kind::F32) => call("precise_div"),
        (Binary::Rem, Kind::F32) => call("precise_rem"),
        (Binary::Div, _) => call(&format!("div_{ty}")),
        (Binary::Rem, _) => call(&format!("rem_{ty}")),
        (Binary::Min, Kind::F32) => call("nan_min"),
        (Binary::Max, Kind::F32) => call("nan_max"),
        (Binary::Min, _) => call("min"),
        (Binary::Max, _) => call("max"),
        (Binary::Pow, Kind::F32) => call("precise_pow"),
        (Binary::Pow, _) => call(&format!("pow_{ty}")),
        (Binary::Atan2, _) => call("precise_atan2"),
        (Binary::MulNoNan, _) => call("mul_no_nan"),
        (Binary::And, _) => infix("&"),
        (Binary::Or, _) => infix("|"),
        (Binary::Xor, _) => infix("^"),
        (Binary::Shl, _) => format!("{a} << u32({b})"),
        (Binary::Shr, _) => format!("{a} >> u32({b})"),
    }
}
