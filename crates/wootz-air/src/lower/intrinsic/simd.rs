//! `simd_*` and `quad_*` functions. A quadgroup is a run of four lanes, and is handled as a narrow simdgroup.

use super::super::builtin::lane;
use super::integer::trailing_zeros;
use super::{Builder, Call};
use crate::ir::{Extent, Fold, Inst, LANES, Op, Reg, Ty, Typed};

/// The run of lanes that a call works within.
struct Run<'b> {
    b: &'b mut Builder,
    width: u64,
    /// The run's first lane in the simdgroup.
    first: Reg,
    /// This thread's position in the run.
    position: Reg,
}

pub(super) fn lower(b: &mut Builder, call: &Call<'_>) -> Option<Vec<Reg>> {
    let (scope, name) = call.base.split_once('_')?;
    let mut run = Run::new(b, if scope == "quad" { 4 } else { LANES as u64 });
    run.vote(name, call)
        .map(|result| vec![result])
        .or_else(|| run.permute(name, call))
        .or_else(|| run.fold(name, call))
}

/// Whether all active lanes have the same value.
pub(super) fn is_uniform(b: &mut Builder, parts: &[Reg]) -> Reg {
    let mut run = Run::new(b, LANES as u64);
    let (first, mut differs) = (run.first_active(), run.b.constant(Ty::BOOL, 0));
    for &part in parts {
        let own = run.b.cast(part, Ty::Int(run.b.ty(part).bits()));
        let theirs = run.shuffle(own, first);
        let unequal = run.b.op(Op::UNEQUAL, &[own, theirs]);
        differs = run.b.op(Op::OR, &[differs, unequal]);
    }
    let dissent = run.ballot(differs);
    b.op_with(Op::EQUAL, dissent, 0)
}

impl<'b> Run<'b> {
    fn new(b: &'b mut Builder, width: u64) -> Self {
        let lane = lane(b);
        let (first, position) =
            (b.op_with(Op::AND, lane, LANES as u64 - width), b.op_with(Op::AND, lane, width - 1));
        let first = if width == LANES as u64 { b.constant(Ty::U32, 0) } else { first };
        Self { b, width, first, position }
    }

    /// One bit for each lane of the run.
    fn ballot(&mut self, condition: Reg) -> Reg {
        let all = self.b.define(Ty::U32, |dst| Inst::Ballot { dst, condition });
        let shifted = self.b.op(Op::SHR, &[all, self.first]);
        self.b.op_with(Op::AND, shifted, (1 << self.width) - 1)
    }

    fn active(&mut self) -> Reg {
        let yes = self.b.constant(Ty::BOOL, 1);
        self.ballot(yes)
    }

    fn first_active(&mut self) -> Reg {
        let active = self.active();
        trailing_zeros(self.b, active)
    }

    /// The value at `position`, modulo the width, of the run.
    fn shuffle(&mut self, value: Reg, position: Reg) -> Reg {
        let position = self.b.op_with(Op::AND, position, self.width - 1);
        let lane = self.b.op(Op::OR, &[self.first, position]);
        self.b.define(self.b.ty(value), |dst| Inst::Shuffle { dst, value, lane })
    }

    fn vote(&mut self, name: &str, call: &Call<'_>) -> Option<Reg> {
        let &[ty @ Ty::Int(_)] = call.result else { return None };
        let result = match name {
            "active_threads_mask" => self.active(),
            "is_first" => {
                let first = self.first_active();
                self.b.op(Op::EQUAL, &[first, self.position])
            }
            "ballot" | "any" | "all" => {
                let condition = call.integer(self.b, 0, Ty::BOOL)?;
                let counted = self.b.op_with(Op::XOR, condition, u64::from(name == "all"));
                let votes = self.ballot(counted);
                match name {
                    "ballot" => votes,
                    _ => self.b.op_with(if name == "any" { Op::UNEQUAL } else { Op::EQUAL }, votes, 0),
                }
            }
            // These test the bits of a ballot that stand for lanes.
            "vote_any" | "vote_all" => {
                let (votes, all) = (call.integer(self.b, 0, Ty::U32)?, (1 << self.width) - 1);
                let votes = self.b.op_with(Op::AND, votes, all);
                let (op, against) = if name == "vote_any" { (Op::UNEQUAL, 0) } else { (Op::EQUAL, all) };
                self.b.op_with(op, votes, against)
            }
            _ => return None,
        };
        Some(self.b.cast(result, ty))
    }

    fn permute(&mut self, name: &str, call: &Call<'_>) -> Option<Vec<Reg>> {
        let data = call.arguments.first()?;
        if let Some(direction @ ("up" | "down")) = name.strip_prefix("shuffle_and_fill_") {
            return self.shuffle_and_fill(direction == "up", call);
        }
        let source = match (name, call.integer(self.b, 1, Ty::U32)) {
            ("broadcast_first", None) => self.first_active(),
            ("shuffle" | "broadcast", Some(lane)) => lane,
            ("shuffle_xor", Some(mask)) => self.b.op(Op::XOR, &[self.position, mask]),
            ("shuffle_rotate_up", Some(delta)) => self.b.op(Op::SUB, &[self.position, delta]),
            ("shuffle_rotate_down", Some(delta)) => self.b.op(Op::ADD, &[self.position, delta]),
            // A lane whose source would lie outside the run keeps its own value.
            ("shuffle_up" | "shuffle_down", Some(delta)) => {
                let source =
                    self.b.op(if name == "shuffle_up" { Op::SUB } else { Op::ADD }, &[self.position, delta]);
                let inside = self.b.op_with(Op::LESS, source, self.width);
                self.b.select(inside, source, self.position)
            }
            _ => return None,
        };
        Some(data.iter().map(|&value| self.shuffle(value, source)).collect())
    }

    /// Shifts each window of `modulo` lanes, a power of two. What falls outside comes from the other end of the
    /// second argument.
    fn shuffle_and_fill(&mut self, up: bool, call: &Call<'_>) -> Option<Vec<Reg>> {
        let [data, filling, _, _] = call.arguments else { return None };
        let (delta, modulo) = (call.integer(self.b, 2, Ty::U32)?, call.integer(self.b, 3, Ty::U32)?);
        let low_bits = self.b.op_with(Op::SUB, modulo, 1);
        let in_window = self.b.op(Op::AND, &[self.position, low_bits]);
        let moved = self.b.op(if up { Op::SUB } else { Op::ADD }, &[in_window, delta]);
        let inside = self.b.op(Op::LESS, &[moved, modulo]);
        let parts = [self.b.op(Op::SUB, &[self.position, in_window]), self.b.op(Op::AND, &[moved, low_bits])];
        let source = self.b.op(Op::ADD, &parts);
        let element = |(&data, &filling)| {
            let (data, filling) = (self.shuffle(data, source), self.shuffle(filling, source));
            self.b.select(inside, data, filling)
        };
        Some(data.iter().zip(&**filling).map(element).collect())
    }

    fn fold(&mut self, name: &str, call: &Call<'_>) -> Option<Vec<Reg>> {
        let scans = [("prefix_inclusive_", Extent::Inclusive), ("prefix_exclusive_", Extent::Exclusive)];
        let scan = scans.into_iter().find_map(|(prefix, extent)| Some((name.strip_prefix(prefix)?, extent)));
        let (name, extent) = scan.unwrap_or((name, Extent::All));
        call.elementwise(|operands, ty| {
            let &[value] = operands else { return None };
            let value = self.b.widen(value);
            let wide = self.b.ty(value);
            let (op, identity) = combiner(name, wide, call.is_signed())?;
            let fold = Fold { op: Typed::on(op, wide), identity, width: self.width as usize, extent };
            let result = self.b.define(wide, |dst| Inst::Fold { dst, value, fold });
            Some(self.b.narrow(result, ty))
        })
    }
}

/// The operation with this name, and the bits of its identity. Atomics go by the same names.
pub(super) fn combiner(name: &str, ty: Ty, signed: bool) -> Option<(Op, u64)> {
    let float = |op, identity: f32| (op, identity.to_bits().into());
    let highest = ty.mask() >> u32::from(signed);
    Some(match (name, ty) {
        ("sum" | "add", Ty::Float) => float(Op::FAdd, 0.0),
        ("product", Ty::Float) => float(Op::FMul, 1.0),
        ("min", Ty::Float) => float(Op::FMin, f32::NAN),
        ("max", Ty::Float) => float(Op::FMax, f32::NAN),
        ("sum" | "add", Ty::Int(_)) => (Op::ADD, 0),
        ("product", Ty::Int(_)) => (Op::MUL, 1),
        ("min", Ty::Int(_)) => (Op::Min { signed }, highest),
        ("max", Ty::Int(_)) => (Op::Max { signed }, !highest & ty.mask()),
        ("and", Ty::Int(_)) => (Op::AND, ty.mask()),
        ("or", Ty::Int(_)) => (Op::OR, 0),
        ("xor", Ty::Int(_)) => (Op::XOR, 0),
        _ => return None,
    })
}
