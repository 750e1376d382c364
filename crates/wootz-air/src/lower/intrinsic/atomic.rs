//! `air.atomic.*`, and coherent loads and stores. Metal's atomics are relaxed, so the order and scope arguments
//! are not looked at.

use super::super::Lowering;
use super::Call;
use super::simd::combiner;
use crate::ir::{Atomic, Inst, Mode, Op, Reg, Ty, Typed, math};

impl Lowering<'_> {
    pub(super) fn atomic(&mut self, call: &Call<'_>) -> Option<Vec<Reg>> {
        let name = match call.words[..] {
            ["fence"] => {
                self.b.push(Inst::Fence);
                return Some(Vec::new());
            }
            ["global" | "local", name, ..] => name,
            _ => return None,
        };
        let pointer = call.pointer(&self.b, 0)?;
        let mut value = match name {
            "load" => self.b.undefined(*call.result.first()?),
            "cmpxchg" => call.scalar(2)?,
            _ => call.scalar(1)?,
        };
        let ty = Some(self.b.ty(value)).filter(|&ty| matches!(ty, Ty::U32 | Ty::U64 | Ty::Float))?;
        let update =
            |name| combiner(name, ty, call.is_signed()).map(|(op, _)| Atomic::Update(Typed::on(op, ty)));
        let op = match name {
            "load" => Atomic::Load,
            "store" | "xchg" => Atomic::Exchange,
            "cmpxchg" => Atomic::CompareExchange(self.load(call.pointer(&self.b, 1)?, ty, Mode::Plain)),
            "add" => update(name)?,
            "sub" => {
                value = match ty {
                    Ty::Float => self.b.math(&math::NEGATE, &[value]),
                    _ => self.b.op_with(Op::MUL, value, u64::MAX),
                };
                update("add")?
            }
            "min" | "max" | "and" | "or" | "xor" if ty != Ty::Float => update(name)?,
            _ => return None,
        };
        let access = self.b.access(ty, Mode::Volatile);
        let old = self.b.define(ty, |dst| Inst::Atomic { dst, op, pointer, value, access });
        // The expected value comes by pointer, and is replaced by the one that was found.
        if name == "cmpxchg" {
            self.store(call.pointer(&self.b, 1)?, old, Mode::Plain);
        }
        Some(call.result.iter().map(|_| old).collect())
    }

    /// `air.load.system_coherent` and its like, which go past the caches just as a volatile access does on CUDA.
    pub(super) fn coherent(&mut self, call: &Call<'_>) -> Option<Vec<Reg>> {
        call.words.first()?.ends_with("_coherent").then_some(())?;
        let (pointer, stored) = match (call.base, call.arguments) {
            ("load", [_]) => (call.pointer(&self.b, 0)?, &[][..]),
            ("store", [value, _]) => (call.pointer(&self.b, 1)?, &value[..]),
            _ => return None,
        };
        let types: Vec<_> =
            stored.iter().map(|&part| self.b.ty(part)).chain(call.result.iter().copied()).collect();
        // A scalar or a vector, and no struct, whose layout the call does not give.
        let ty = *types
            .first()
            .filter(|&&ty| [8, 16, 32, 64].contains(&ty.bits()) && types.iter().all(|&t| t == ty))?;
        let mut loaded = Vec::new();
        for index in 0..types.len() {
            let at = self.offset(pointer, (index * ty.bytes()) as u64);
            match stored.get(index) {
                Some(&value) => self.store(at, value, Mode::Volatile),
                None => loaded.push(self.load(at, ty, Mode::Volatile)),
            }
        }
        Some(loaded)
    }
}
