//! Registers and instructions as C++. Integers are unsigned, so that they wrap, and pointers are `char*`.

use wootz_bitcode::{BinaryOp, Predicate};

use super::AXES;
use crate::ir::*;

/// The type of a variable. Narrow values have zeros above them.
pub(super) fn c_type(ty: Ty) -> &'static str {
    match ty {
        Ty::Float => "float",
        Ty::Pointer(_) => "char*",
        _ if ty.bits() > 32 => "u64",
        _ => "u32",
    }
}

/// The type of a value in memory.
fn stored_type(ty: Ty) -> &'static str {
    match ty.bytes() {
        1 => "u8",
        2 => "u16",
        _ => c_type(ty),
    }
}

fn literal(ty: Ty, bits: u64) -> String {
    match ty {
        Ty::Float => format!("__uint_as_float({bits:#x}u)"),
        Ty::Pointer(_) => match Address::unpack(bits) {
            Address { region: 0, .. } => format!("((char*){bits}ull)"),
            Address { region, offset } => format!("((char*)m{region} + {offset}ll)"),
        },
        _ => format!("{bits}{}", if ty.bits() > 32 { "ull" } else { "u" }),
    }
}

pub(super) fn operand(program: &Program, reg: Reg) -> String {
    let Register { ty, origin } = program.register(reg);
    let component = |vector: &str, axis: usize| format!("{vector}.{}", AXES[axis]);
    match origin {
        Origin::Computed => format!("r{}", reg.0),
        Origin::Constant(bits) => literal(ty, bits),
        Origin::Undefined => literal(ty, 0),
        Origin::Input(Input::Thread) => "thread".into(),
        Origin::Input(Input::Simdgroup) => "(thread / 32)".into(),
        Origin::Input(Input::Position(axis)) => component("position", axis),
        Origin::Input(Input::GroupPosition(axis)) => component("group", axis),
        Origin::Input(Input::GroupSize(axis)) => component("size", axis),
        Origin::Input(Input::UnclippedGroupSize(axis)) => component("unclipped", axis),
        Origin::Input(Input::GridSize(axis)) => component("grid", axis),
    }
}

/// One instruction, which finds its active lanes in `mask`.
pub(super) fn statement(program: &Program, inst: &Inst) -> String {
    let name = |reg| operand(program, reg);
    let place = |pointer, value, access: Access| {
        let qualifier = if access.mode == Mode::Volatile { " volatile" } else { "" };
        format!("*({}{qualifier}*){}", stored_type(program.register(value).ty), name(pointer))
    };
    let (dst, value) = match *inst {
        Inst::Store { pointer, value, access } => {
            return format!("{} = {};", place(pointer, value, access), name(value));
        }
        Inst::Fence => return "__threadfence();".into(),
        Inst::SimdBarrier => return "__syncwarp(mask);".into(),
        Inst::MatrixProduct { dst, args } => {
            return format!(
                "matrix_product(mask, {}, {});",
                dst.map(name).join(", "),
                args.map(name).join(", ")
            );
        }
        Inst::Pure { dst, op, args } => (dst, pure(op, args.map(name).each_ref().map(String::as_str))),
        Inst::Load { dst, pointer, access } | Inst::Atomic { dst, op: Atomic::Load, pointer, access, .. } => {
            (dst, place(pointer, dst, access))
        }
        Inst::Atomic { dst, op, pointer, value, .. } => {
            let (function, ty, expected) = match op {
                Atomic::Update(op) => (atomic_function(op.op), atomic_type(op), String::new()),
                Atomic::CompareExchange(expected) => {
                    ("compare_exchange", c_type(program.register(dst).ty), name(expected) + ", ")
                }
                _ => ("atomicExch", c_type(program.register(dst).ty), String::new()),
            };
            (dst, format!("{function}(({ty}*){}, {expected}({ty}){})", name(pointer), name(value)))
        }
        Inst::Shuffle { dst, value, lane } => {
            (dst, format!("shuffle(mask, {}, {})", name(value), name(lane)))
        }
        Inst::Ballot { dst, condition } => (dst, format!("__ballot_sync(mask, {})", name(condition))),
        Inst::Fold { dst, value, fold: Fold { op, identity, width, extent } } => {
            let (ty, identity) = (c_type(op.to), literal(op.to, identity));
            let combine = format!("[]({ty} a, {ty} b) -> {ty} {{ return {}; }}", pure(op, ["a", "b", "a"]));
            (dst, format!("fold<{width}, Extent::{extent:?}>(mask, {}, {identity}, {combine})", name(value)))
        }
    };
    format!("{} = {value};", name(dst))
}

fn atomic_function(op: Op) -> &'static str {
    match op {
        Op::Min { .. } => "atomicMin",
        Op::Max { .. } => "atomicMax",
        Op::Int(BinaryOp::And) => "atomicAnd",
        Op::Int(BinaryOp::Or) => "atomicOr",
        Op::Int(BinaryOp::Xor) => "atomicXor",
        _ => "atomicAdd",
    }
}

fn atomic_type(op: Typed) -> &'static str {
    match op.op {
        Op::Min { signed: true } | Op::Max { signed: true } if op.to == Ty::U64 => "i64",
        Op::Min { signed: true } | Op::Max { signed: true } => "int",
        _ => c_type(op.to),
    }
}

/// An integer operand as a signed C++ value, if `signed`.
fn number(value: &str, ty: Ty, signed: bool) -> String {
    if signed && matches!(ty, Ty::Int(_)) { format!("extend<{}>({value})", ty.bits()) } else { value.into() }
}

/// Cuts an integer expression down to a type.
fn wrapped(value: String, ty: Ty) -> String {
    match ty.bits() {
        32 | 64 => format!("({})({value})", c_type(Ty::Int(ty.bits()))),
        bits => format!("({})({value}) & {}", c_type(ty), literal(Ty::Int(bits), ty.mask())),
    }
}

/// The `_rn` functions keep the compiler from fusing a product into a sum, which would change the rounding.
fn pure(Typed { op, from, to }: Typed, [a, b, c]: [&str; 3]) -> String {
    let bits = from.bits();
    let (suffix, spare) = if bits > 32 { ("ll", 64 - bits) } else { ("", 32 - bits) };
    let call = |function: &str, signed| {
        format!("{function}({}, {})", number(a, from, signed), number(b, from, signed))
    };
    match op {
        Op::Int(op) => {
            let count = format!("({b} & {})", bits + spare - 1);
            let value = match op {
                BinaryOp::Add => format!("{a} + {b}"),
                BinaryOp::Sub => format!("{a} - {b}"),
                BinaryOp::Mul => format!("{a} * {b}"),
                BinaryOp::And => format!("{a} & {b}"),
                BinaryOp::Or => format!("{a} | {b}"),
                BinaryOp::Xor => format!("{a} ^ {b}"),
                BinaryOp::UDiv | BinaryOp::SDiv => call("quotient", op == BinaryOp::SDiv),
                BinaryOp::URem | BinaryOp::SRem => call("modulo", op == BinaryOp::SRem),
                BinaryOp::Shl => format!("{a} << {count}"),
                BinaryOp::LShr | BinaryOp::AShr => {
                    format!("{} >> {count}", number(a, from, op == BinaryOp::AShr))
                }
            };
            wrapped(value, to)
        }
        Op::Min { signed } => wrapped(call("min", signed), to),
        Op::Max { signed } => wrapped(call("max", signed), to),
        Op::MulHigh { signed } => wrapped(call(&format!("mul_high<{bits}>"), signed), to),
        Op::LeadingZeros => format!("__clz{suffix}({a}) - {spare}"),
        Op::PopCount => format!("__popc{suffix}({a})"),
        Op::ReverseBits => format!("__brev{suffix}({a}) >> {spare}"),
        Op::Compare(predicate) => compare(predicate, from, a, b),
        Op::Select => format!("{a} ? {b} : {c}"),
        Op::Cast => match (from, to) {
            (Ty::Pointer(_), Ty::Pointer(_)) => a.into(),
            (_, Ty::Pointer(_)) => format!("(char*)(u64){a}"),
            (_, Ty::Float) => format!("__uint_as_float({a})"),
            (Ty::Float, _) => wrapped(format!("__float_as_uint({a})"), to),
            (Ty::Pointer(_), _) => wrapped(format!("(u64){a}"), to),
            _ => wrapped(a.into(), to),
        },
        Op::SignExtend => wrapped(number(a, from, true), to),
        Op::Offset => format!("{a} + (i64){b}"),
        Op::Convert => match (from, to) {
            (Ty::Half, _) => format!("from_half({a})"),
            (Ty::BFloat, _) => format!("__uint_as_float({a} << 16)"),
            (_, Ty::Half) => format!("to_half({a})"),
            _ => format!("to_bfloat({a})"),
        },
        Op::ToFloat { signed } => format!("(float){}", number(a, from, signed)),
        Op::ToInt { signed } => {
            wrapped(format!("to_{}signed<{}>({a})", if signed { "" } else { "un" }, to.bits()), to)
        }
        Op::FAdd => call("__fadd_rn", false),
        Op::FSub => call("__fsub_rn", false),
        Op::FMul => call("__fmul_rn", false),
        Op::FDiv => call("__fdiv_rn", false),
        Op::Fma => format!("__fmaf_rn({a}, {b}, {c})"),
        Op::FMin => call("fminf", false),
        Op::FMax => call("fmaxf", false),
        Op::Math(math) => math.cuda.replace("$a", a).replace("$b", b),
    }
}

fn compare(predicate: Predicate, ty: Ty, a: &str, b: &str) -> String {
    let (a, b) = (number(a, ty, predicate.signed), number(b, ty, predicate.signed));
    // C++'s comparisons are false for NaN, so one that is true for it is the negation of its opposite.
    let negated = predicate.unordered;
    let test = match [predicate.less, predicate.equal, predicate.greater].map(|holds| holds != negated) {
        [false, false, false] => "false".into(),
        [true, false, false] => format!("{a} < {b}"),
        [true, true, false] => format!("{a} <= {b}"),
        [false, true, false] => format!("{a} == {b}"),
        [false, true, true] => format!("{a} >= {b}"),
        [false, false, true] => format!("{a} > {b}"),
        [true, false, true] if ty != Ty::Float => format!("{a} != {b}"),
        [true, false, true] => format!("({a} < {b}) | ({a} > {b})"),
        [true, true, true] => format!("({a} == {a}) & ({b} == {b})"),
    };
    if negated { format!("!({test})") } else { test }
}
