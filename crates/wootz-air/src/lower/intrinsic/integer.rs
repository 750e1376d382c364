//! Integer intrinsics, of Metal's library and of LLVM.

use super::{Builder, Call, by_order};
use crate::ir::{Op, Reg, Ty};

pub(super) fn lower(b: &mut Builder, call: &Call<'_>) -> Option<Vec<Reg>> {
    // LLVM's names start with their sign, where AIR's have a word for it.
    let (name, signed) = match (call.base, call.words.first().copied()) {
        ("smin" | "smax" | "umin" | "umax", _) => (&call.base[1..], call.base.starts_with('s')),
        ("sadd" | "uadd", Some("sat")) => ("add_sat", call.base == "sadd"),
        ("ssub" | "usub", Some("sat")) => ("sub_sat", call.base == "ssub"),
        ("abs", sign) => ("abs", sign != Some("u")),
        (name, _) => (name, call.is_signed()),
    };
    call.elementwise(|operands, ty| {
        let all_integers = operands.iter().all(|&operand| matches!(b.ty(operand), Ty::Int(_)));
        if !all_integers || b.ty(*operands.first()?) != ty {
            return None;
        }
        // Counts and flags come in types of their own.
        let operands: Vec<_> = operands.iter().map(|&operand| b.cast(operand, ty)).collect();
        arithmetic(b, name, signed, &operands).or_else(|| bitwise(b, name, signed, &operands))
    })
}

fn arithmetic(b: &mut Builder, name: &str, signed: bool, operands: &[Reg]) -> Option<Reg> {
    let ty = b.ty(operands[0]);
    let (min, max, zero) = (Op::Min { signed }, Op::Max { signed }, b.constant(ty, 0));
    Some(match (name, operands) {
        ("min", [_, _]) => b.op(min, operands),
        ("max", [_, _]) => b.op(max, operands),
        ("mul_hi", [_, _]) => b.op(Op::MulHigh { signed }, operands),
        ("mul24", [_, _]) => b.op(Op::MUL, operands),
        ("abs", &[x] | &[x, _]) => arithmetic(b, "abs_diff", signed, &[x, zero])?,
        ("abs_diff", [_, _]) => {
            let ends = [b.op(max, operands), b.op(min, operands)];
            b.op(Op::SUB, &ends)
        }
        ("mad24" | "mad_hi", &[x, y, z]) => {
            let product = b.op(if name == "mad24" { Op::MUL } else { Op::MulHigh { signed } }, &[x, y]);
            b.op(Op::ADD, &[product, z])
        }
        ("hadd" | "rhadd", [_, _]) => {
            let (common, adjust) = if name == "hadd" { (Op::AND, Op::ADD) } else { (Op::OR, Op::SUB) };
            let (common, differing) = (b.op(common, operands), b.op(Op::XOR, operands));
            let half = b.op_with(Op::shift_right(signed), differing, 1);
            b.op(adjust, &[common, half])
        }
        ("add_sat" | "sub_sat", &[x, y]) => saturating(b, name == "add_sat", signed, x, y),
        ("mad_sat", [_, _, _]) if ty.bits() <= 32 => {
            let [x, y, z] = [0, 1, 2].map(|index| b.resize(operands[index], Ty::U64, signed));
            let product = b.op(Op::MUL, &[x, y]);
            let (exact, highest) = (b.op(Op::ADD, &[product, z]), ty.mask() >> u32::from(signed));
            let capped = b.op_with(min, exact, highest);
            let clamped = b.op_with(max, capped, if signed { !highest } else { 0 });
            b.cast(clamped, ty)
        }
        (_, &[x, y, z]) => by_order(b, name, [min, max], [x, y, z])?,
        _ => return None,
    })
}

fn saturating(b: &mut Builder, adds: bool, signed: bool, x: Reg, y: Reg) -> Reg {
    let ty = b.ty(x);
    let wrapped = b.op(if adds { Op::ADD } else { Op::SUB }, &[x, y]);
    // The result should move away from x in the direction that y says. If it did not, it wrapped.
    let y_negative = b.op_with(Op::less(signed), y, 0);
    let moved_against_y = b.op(Op::less(signed), &if adds { [wrapped, x] } else { [x, wrapped] });
    let overflowed = b.op(Op::XOR, &[moved_against_y, y_negative]);
    let highest = ty.mask() >> u32::from(signed);
    let [top, bottom] = [highest, !highest].map(|bits| b.constant(ty, bits));
    let limit = if adds { b.select(y_negative, bottom, top) } else { b.select(y_negative, top, bottom) };
    b.select(overflowed, limit, wrapped)
}

fn bitwise(b: &mut Builder, name: &str, signed: bool, operands: &[Reg]) -> Option<Reg> {
    let ty = b.ty(operands[0]);
    let width = b.constant(ty, ty.bits().into());
    Some(match (name, operands) {
        ("popcount" | "ctpop", [_]) => b.op(Op::PopCount, operands),
        ("reverse_bits" | "bitreverse", [_]) => b.op(Op::ReverseBits, operands),
        ("clz" | "ctlz", &[x] | &[x, _]) => b.op(Op::LeadingZeros, &[x]),
        ("ctz" | "cttz", &[x] | &[x, _]) => trailing_zeros(b, x),
        ("bswap", [_]) if ty.bits().is_multiple_of(8) => {
            let mut bytes = b.repack(operands, &vec![Ty::Int(8); ty.bytes()]);
            bytes.reverse();
            b.repack(&bytes, &[ty])[0]
        }
        ("rotate", &[x, count]) => bitwise(b, "fshl", signed, &[x, x, count])?,
        ("fshl" | "fshr", &[high, low, count]) => {
            let count = b.op(Op::REM, &[count, width]);
            let rest = b.op(Op::SUB, &[width, count]);
            let (up, down, unshifted) = if name == "fshl" { (count, rest, high) } else { (rest, count, low) };
            let halves = [b.op(Op::SHL, &[high, up]), b.op(Op::SHR, &[low, down])];
            let joined = b.op(Op::OR, &halves);
            unless_zero(b, count, joined, unshifted)
        }
        ("extract_bits", &[x, offset, count]) => {
            let spare = b.op(Op::SUB, &[width, count]);
            let above = b.op(Op::SUB, &[spare, offset]);
            let at_top = b.op(Op::SHL, &[x, above]);
            let field = b.op(Op::shift_right(signed), &[at_top, spare]);
            unless_zero(b, count, field, count)
        }
        ("insert_bits", &[base, field, offset, count]) => {
            let (ones, spare) = (b.constant(ty, u64::MAX), b.op(Op::SUB, &[width, count]));
            let low_mask = b.op(Op::SHR, &[ones, spare]);
            let [mask, field] = [low_mask, field].map(|value| b.op(Op::SHL, &[value, offset]));
            let differing = b.op(Op::XOR, &[base, field]);
            let changes = b.op(Op::AND, &[differing, mask]);
            let merged = b.op(Op::XOR, &[base, changes]);
            unless_zero(b, count, merged, base)
        }
        _ => return None,
    })
}

pub(super) fn trailing_zeros(b: &mut Builder, x: Reg) -> Reg {
    let reversed = b.op(Op::ReverseBits, &[x]);
    b.op(Op::LeadingZeros, &[reversed])
}

/// `if count != 0 { value } else { otherwise }`, for where a zero count would mean a shift by the whole width.
fn unless_zero(b: &mut Builder, count: Reg, value: Reg, otherwise: Reg) -> Reg {
    let is_zero = b.op_with(Op::EQUAL, count, 0);
    b.select(is_zero, otherwise, value)
}
