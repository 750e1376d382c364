//! Floating-point intrinsics. Those on 16-bit types are computed on floats and rounded once.

use super::super::Lowering;
use super::{Builder, Call, by_order};
use crate::ir::math::{self, Math};
use crate::ir::{Mode, Op, Reg, Ty};

pub(super) fn lower(b: &mut Builder, call: &Call<'_>) -> Option<Vec<Reg>> {
    if call.base == "unpack" {
        return unpack(b, call);
    }
    b.ty(*call.arguments.first()?.first()?).is_float().then_some(())?;
    match call.base {
        "pack" => pack(b, call),
        "dot" => dot(b, call),
        _ => call.elementwise(|operands, ty| {
            if let ("nextafter", &[x, y], Ty::Half | Ty::BFloat) = (call.base, operands, ty) {
                return (b.ty(x) == ty && b.ty(y) == ty).then(|| narrow_next_after(b, x, y));
            }
            let operands: Vec<_> = operands.iter().map(|&operand| b.widen(operand)).collect();
            let result = match (call.base, &operands[..]) {
                ("ldexp", &[x, exponent]) => {
                    let exponent = b.convert(exponent, Ty::Float, true);
                    b.math(&math::SCALE, &[x, exponent])
                }
                _ if operands.iter().any(|&operand| b.ty(operand) != Ty::Float) => return None,
                _ => element(b, call.base, &operands, ty)?,
            };
            Some(b.narrow(result, ty))
        }),
    }
}

/// `ty` is the type that the result will be rounded to.
fn element(b: &mut Builder, name: &str, operands: &[Reg], ty: Ty) -> Option<Reg> {
    let (zero, one) = (b.float(0.0), b.float(1.0));
    Some(match (name, operands) {
        ("fma" | "fmuladd", [_, _, _]) => b.op(Op::Fma, operands),
        ("fmin" | "min" | "minnum", [_, _]) => b.op(Op::FMin, operands),
        ("fmax" | "max" | "maxnum", [_, _]) => b.op(Op::FMax, operands),
        ("divide", [_, _]) => b.op(Op::FDiv, operands),
        ("nearbyint" | "roundeven", [_]) => b.math(&math::RINT, operands),
        ("abs", [_]) => b.math(&math::FABS, operands),
        ("nextafter", [_, _]) if ty == Ty::Float => b.math(&math::NEXT_AFTER, operands),
        ("saturate", &[x]) => clamp(b, x, 0.0, 1.0),
        ("powr", &[x, _]) => {
            let (negative, nan) = (b.op(Op::LESS, &[x, zero]), b.float(f32::NAN));
            let power = b.math(Math::named("pow")?, operands);
            b.select(negative, nan, power)
        }
        ("sign", &[x]) => {
            let (magnitude, unit) = (b.math(&math::FABS, &[x]), b.math(&math::COPYSIGN, &[one, x]));
            let (nonzero, is_zero) = (b.op(Op::LESS, &[zero, magnitude]), b.op(Op::EQUAL, &[x, zero]));
            let otherwise = b.select(is_zero, x, zero);
            b.select(nonzero, unit, otherwise)
        }
        ("fract", &[x]) => {
            let floor = b.math(&math::FLOOR, &[x]);
            let fraction = b.op(Op::FSub, &[x, floor]);
            // Just below zero, the difference would round up to one.
            let digits = if ty == Ty::Float {
                24
            } else if ty == Ty::Half {
                11
            } else {
                8
            };
            let below_one = b.float(1.0 - 0.5f32.powi(digits));
            let too_large = b.op(Op::LESS, &[below_one, fraction]);
            b.select(too_large, below_one, fraction)
        }
        ("step", &[edge, x]) => {
            let before = b.op(Op::LESS, &[x, edge]);
            b.select(before, zero, one)
        }
        ("mix", &[x, y, amount]) => {
            let span = b.op(Op::FSub, &[y, x]);
            b.op(Op::Fma, &[span, amount, x])
        }
        ("smoothstep", &[low, high, x]) => {
            let [distance, span] = [x, high].map(|end| b.op(Op::FSub, &[end, low]));
            let ratio = b.op(Op::FDiv, &[distance, span]);
            let (t, minus_two, three) = (clamp(b, ratio, 0.0, 1.0), b.float(-2.0), b.float(3.0));
            let factors = [b.op(Op::FMul, &[t, t]), b.op(Op::Fma, &[minus_two, t, three])];
            b.op(Op::FMul, &factors)
        }
        ("ilogb", &[x]) if ty == Ty::U32 => {
            // Zero and NaN both give the lowest integer.
            let (exponent, lowest) = (b.math(&math::LOGB, &[x]), b.float(f32::NEG_INFINITY));
            let exponent = b.op(Op::FMax, &[exponent, lowest]);
            b.convert(exponent, ty, true)
        }
        (_, &[x, y, z]) => by_order(b, name.trim_start_matches('f'), [Op::FMin, Op::FMax], [x, y, z])?,
        _ => b.math(Math::named(name).filter(|math| math.arity() == operands.len())?, operands),
    })
}

/// `nextafter` for 16-bit floats, whose neighbours are one step away in their bits.
fn narrow_next_after(b: &mut Builder, x: Reg, y: Reg) -> Reg {
    let ([from, to], [x_bits, y_bits]) =
        ([x, y].map(|it| b.widen(it)), [x, y].map(|it| b.cast(it, Ty::Int(16))));
    let (zero, sign_of_y) = (b.float(0.0), b.op_with(Op::AND, y_bits, 0x8000));
    let (rises, is_negative) = (b.op(Op::LESS, &[from, to]), b.op(Op::LESS, &[from, zero]));
    let grows = b.op(Op::XOR, &[rises, is_negative]);
    let [larger, smaller] = [Op::ADD, Op::SUB].map(|op| b.op_with(op, x_bits, 1));
    let (neighbour, least) = (b.select(grows, larger, smaller), b.op_with(Op::OR, sign_of_y, 1));
    // Each of these overrides those before it: x is zero, y equals x, y is NaN, x is NaN.
    let cases = [(Op::EQUAL, [from, zero], least), (Op::EQUAL, [from, to], y_bits)];
    let nans = [(Op::UNEQUAL, [to, to], y_bits), (Op::UNEQUAL, [from, from], x_bits)];
    let bits = cases.into_iter().chain(nans).fold(neighbour, |otherwise, (test, operands, result)| {
        let holds = b.op(test, &operands);
        b.select(holds, result, otherwise)
    });
    b.cast(bits, b.ty(x))
}

fn clamp(b: &mut Builder, x: Reg, low: f32, high: f32) -> Reg {
    let (low, high) = (b.float(low), b.float(high));
    let raised = b.op(Op::FMax, &[x, low]);
    b.op(Op::FMin, &[raised, high])
}

fn dot(b: &mut Builder, call: &Call<'_>) -> Option<Vec<Reg>> {
    let ([x, y], &[ty]) = (call.arguments, call.result) else { return None };
    // Negative zero is what leaves the first product as it is.
    let mut sum = b.float(-0.0);
    for (&x, &y) in x.iter().zip(&**y) {
        let (x, y) = (b.widen(x), b.widen(y));
        sum = b.op(Op::Fma, &[x, y, sum]);
    }
    Some(vec![b.narrow(sum, ty)])
}

/// Whether a packed format is signed, and the type of each of its fields.
fn format(call: &Call<'_>) -> Option<(bool, Vec<Ty>)> {
    let [name, _vector_type] = call.words[..] else { return None };
    let fields = match name.get(1..)? {
        "norm4x8" => vec![Ty::Int(8); 4],
        "norm2x16" => vec![Ty::Int(16); 2],
        _ => return None,
    };
    Some((name.starts_with('s'), fields))
}

/// What a field of a packed format holds for 1.0.
fn full_scale(b: &mut Builder, field: Ty, signed: bool) -> Reg {
    b.float((field.mask() >> u32::from(signed)) as f32)
}

fn pack(b: &mut Builder, call: &Call<'_>) -> Option<Vec<Reg>> {
    let ((signed, fields), [vector]) = (format(call)?, call.arguments) else { return None };
    let field = |(&value, &ty)| {
        let (value, scale) = (b.widen(value), full_scale(b, ty, signed));
        let clamped = clamp(b, value, if signed { -1.0 } else { 0.0 }, 1.0);
        let scaled = b.op(Op::FMul, &[clamped, scale]);
        let rounded = b.math(&math::RINT, &[scaled]);
        b.convert(rounded, ty, signed)
    };
    let parts: Vec<_> = vector.iter().zip(&fields).map(field).collect();
    (parts.len() == fields.len()).then(|| b.repack(&parts, &[Ty::U32]))
}

fn unpack(b: &mut Builder, call: &Call<'_>) -> Option<Vec<Reg>> {
    let ((signed, fields), packed) = (format(call)?, call.integer(b, 0, Ty::U32)?);
    let parts = b.repack(&[packed], &fields);
    let component = |(part, &ty)| {
        let (value, scale) = (b.convert(part, Ty::Float, signed), full_scale(b, fields[0], signed));
        let ratio = b.op(Op::FDiv, &[value, scale]);
        let clamped = clamp(b, ratio, -1.0, 1.0);
        b.narrow(clamped, ty)
    };
    Some(parts.into_iter().zip(call.result).map(component).collect())
}

impl Lowering<'_> {
    /// `sincos`, `frexp` and `modf`, which also write a result through a pointer.
    pub(super) fn with_second_result(&mut self, call: &Call<'_>) -> Option<Vec<Reg>> {
        let (pointer, [values, _]) = (call.pointer(&self.b, 1)?, call.arguments) else { return None };
        let element = |(index, &value): (usize, &Reg)| {
            let b = &mut self.b;
            let (ty, x) = (Some(b.ty(value)).filter(|ty| ty.is_float())?, b.widen(value));
            let (first, second) = match call.base {
                "sincos" => (b.math(&math::SIN, &[x]), b.math(&math::COS, &[x])),
                "modf" => modf(b, x),
                _ => frexp(b, x),
            };
            let (first, second) = (
                b.narrow(first, ty),
                b.convert(second, if call.base == "frexp" { Ty::U32 } else { ty }, true),
            );
            let at = self.offset(pointer, (index * self.b.ty(second).bytes()) as u64);
            self.store(at, second, Mode::Plain);
            Some(first)
        };
        values.iter().enumerate().map(element).collect()
    }
}

/// The fraction and the whole part.
fn modf(b: &mut Builder, x: Reg) -> (Reg, Reg) {
    let (whole, zero) = (b.math(&math::TRUNC, &[x]), b.float(0.0));
    let (is_whole, difference) = (b.op(Op::EQUAL, &[x, whole]), b.op(Op::FSub, &[x, whole]));
    let fraction = b.select(is_whole, zero, difference);
    (b.math(&math::COPYSIGN, &[fraction, x]), whole)
}

/// The mantissa and the exponent, which is 0 for zeros, infinities and NaN.
fn frexp(b: &mut Builder, x: Reg) -> (Reg, Reg) {
    let [zero, one, infinity] = [0.0, 1.0, f32::INFINITY].map(|number| b.float(number));
    let log = b.math(&math::LOGB, &[x]);
    let (magnitude, above) = (b.math(&math::FABS, &[log]), b.op(Op::FAdd, &[log, one]));
    let is_finite = b.op(Op::LESS, &[magnitude, infinity]);
    let exponent = b.select(is_finite, above, zero);
    let down = b.math(&math::NEGATE, &[exponent]);
    (b.math(&math::SCALE, &[x, down]), exponent)
}
