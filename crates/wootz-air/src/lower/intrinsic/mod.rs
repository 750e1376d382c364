//! Calls to `air.*` and `llvm.*` functions. A name is understood only together with the types that it comes
//! with, since Apple has changed signatures without renaming.

mod atomic;
mod float;
mod integer;
mod matrix;
mod simd;

use wootz_bitcode::AttributesId;
use wootz_file::excerpt;

use super::Lowering;
use super::builder::Builder;
use super::memory::Filling;
use super::value::Parts;
use crate::error::{Error, Result};
use crate::ir::{Edge, End, Inst, Op, Reg, Ty};

/// Calls that only inform the optimiser or the debugger.
const HINTS: [&str; 6] = [
    "llvm.lifetime.",
    "llvm.dbg.",
    "llvm.assume",
    "llvm.experimental.noalias.",
    "llvm.invariant.",
    "llvm.donothing",
];

/// One call. The functions that lower calls give `None` for one that they do not know.
struct Call<'a> {
    /// The name up to its first dot, without `air.`, `llvm.`, `fast_` or `precise_`.
    base: &'a str,
    /// The rest of the name, split at its dots.
    words: Vec<&'a str>,
    arguments: &'a [Parts],
    result: &'a [Ty],
}

impl Call<'_> {
    /// Whether the name marks its integers as signed.
    fn is_signed(&self) -> bool {
        self.words.contains(&"s")
    }

    fn scalar(&self, position: usize) -> Option<Reg> {
        if let [only] = self.arguments.get(position)?[..] { Some(only) } else { None }
    }

    fn pointer(&self, b: &Builder, position: usize) -> Option<Reg> {
        self.scalar(position).filter(|&reg| matches!(b.ty(reg), Ty::Pointer(_)))
    }

    /// An integer argument, zero-extended or cut to type `to`.
    fn integer(&self, b: &mut Builder, position: usize, to: Ty) -> Option<Reg> {
        let value = self.scalar(position).filter(|&reg| matches!(b.ty(reg), Ty::Int(_)))?;
        Some(b.cast(value, to))
    }

    /// Computes each element of the result from that element of every argument. Scalar arguments serve them all.
    fn elementwise(&self, mut element: impl FnMut(&[Reg], Ty) -> Option<Reg>) -> Option<Vec<Reg>> {
        let len = self.result.len();
        if len == 0 || self.arguments.iter().any(|argument| argument.len() != len && argument.len() != 1) {
            return None;
        }
        let at = |(index, &ty): (usize, &Ty)| {
            let operands: Vec<_> =
                self.arguments.iter().map(|argument| argument[index % argument.len()]).collect();
            element(&operands, ty)
        };
        self.result.iter().enumerate().map(at).collect()
    }
}

impl Lowering<'_> {
    pub(super) fn intrinsic(
        &mut self,
        name: &str,
        arguments: &[Parts],
        attributes: AttributesId,
        result: &[Ty],
    ) -> Result<Vec<Reg>> {
        if HINTS.iter().any(|hint| name.starts_with(hint)) {
            return Ok(result.iter().map(|&ty| self.b.undefined(ty)).collect());
        }
        let refuse = |sort| {
            let is_tensor =
                name.starts_with("__tensorops") || name.starts_with("air.") && name.contains("_tensor");
            let sort = if is_tensor { "tensor operation" } else { sort };
            Error::unsupported(format_args!("the {sort} `{}`", excerpt(name)))
        };
        let Some(("air" | "llvm", rest)) = name.split_once('.') else {
            return Err(refuse("external function"));
        };
        let mut words = rest.split('.');
        let base =
            words.next().unwrap_or_default().trim_start_matches("fast_").trim_start_matches("precise_");
        let call = Call { base, words: words.collect(), arguments, result };
        let lowered = match base {
            "memcpy" | "memmove" | "memset" => self.block_copy(&call, attributes).transpose()?,
            "atomic" => self.atomic(&call),
            "load" | "store" => self.coherent(&call),
            "sincos" | "frexp" | "modf" => self.with_second_result(&call),
            _ if base.starts_with("simdgroup_matrix_8x8_") => self.matrix(&call),
            _ if base.starts_with("simd_") || base.starts_with("quad_") => simd::lower(&mut self.b, &call),
            _ => (self.general(&call))
                .or_else(|| float::lower(&mut self.b, &call))
                .or_else(|| integer::lower(&mut self.b, &call)),
        };
        let fits = |parts: &Vec<Reg>| parts.iter().map(|&part| self.b.ty(part)).eq(result.iter().copied());
        lowered.filter(fits).ok_or_else(|| refuse("intrinsic"))
    }

    fn block_copy(&mut self, call: &Call<'_>, attributes: AttributesId) -> Option<Result<Vec<Reg>>> {
        let align =
            |position| self.module.argument_attributes(attributes, position).align.map_or(1, u64::from);
        let (filling, mut align) = match call.base {
            "memset" => (Filling::Byte(call.scalar(1)?), align(0)),
            "memcpy" => (Filling::From(call.pointer(&self.b, 1)?), align(0).min(align(1))),
            _ => (Filling::Overlapping(call.pointer(&self.b, 1)?), align(0).min(align(1))),
        };
        // Before LLVM 7 the alignment was an argument.
        if call.arguments.len() == 5 {
            align = self.b.known(call.scalar(3)?)?.max(1);
        }
        let (dst, len) = (call.pointer(&self.b, 0)?, call.scalar(2)?);
        Some(self.fill(dst, filling, len, align).map(|()| Vec::new()))
    }

    fn general(&mut self, call: &Call<'_>) -> Option<Vec<Reg>> {
        let b = &mut self.b;
        Some(match (call.base, &call.words[..], call.result) {
            ("wg", ["barrier"], _) => {
                b.end(End::Barrier(Edge { to: b.current() + 1, moves: Vec::new() }));
                b.begin();
                Vec::new()
            }
            ("simdgroup", ["barrier"], _) => {
                b.push(Inst::SimdBarrier);
                Vec::new()
            }
            ("convert", &[to @ ("f" | "s" | "u"), _, from @ ("f" | "s" | "u"), _], _) => {
                let signed = if from == "f" { to == "s" } else { from == "s" };
                call.elementwise(|operands, ty| {
                    let &[value] = operands else { return None };
                    Some(if ty == Ty::BOOL { is_nonzero(b, value) } else { b.convert(value, ty, signed) })
                })?
            }
            ("all" | "any", ..) => {
                let op = if call.base == "all" { Op::AND } else { Op::OR };
                vec![
                    call.arguments
                        .first()?
                        .iter()
                        .copied()
                        .reduce(|so_far, next| b.op(op, &[so_far, next]))?,
                ]
            }
            ("expect", ..) => call.arguments.first()?.to_vec(),
            ("is_uniform", ..) => vec![simd::is_uniform(b, call.arguments.first()?)],
            ("get_simdgroup_size", _, &[ty @ Ty::Int(_)]) => vec![b.constant(ty, crate::ir::LANES as u64)],
            ("get_thread_index_in_simdgroup", _, &[ty]) => {
                let lane = super::builtin::lane(b);
                vec![b.cast(lane, ty)]
            }
            ("normalize_function_constant_predicate", _, &[ty]) => {
                let holds = is_nonzero(b, call.scalar(0)?);
                vec![b.cast(holds, ty)]
            }
            ("is_function_constant_defined", ..) => {
                let defined = self.is_defined(call.scalar(0)?)?;
                vec![self.b.constant(Ty::BOOL, defined.into())]
            }
            _ => return None,
        })
    }
}

fn is_nonzero(b: &mut Builder, value: Reg) -> Reg {
    let value = b.widen(value);
    b.op_with(Op::UNEQUAL, value, 0)
}

/// The functions of three operands that integers and floats both build from their minimum and maximum.
fn by_order(b: &mut Builder, name: &str, [min, max]: [Op; 2], [x, y, z]: [Reg; 3]) -> Option<Reg> {
    let mut nest = |inner, outer, last| {
        let first = b.op(inner, &[x, y]);
        b.op(outer, &[first, last])
    };
    Some(match name {
        "clamp" => nest(max, min, z),
        "min3" => nest(min, min, z),
        "max3" => nest(max, max, z),
        "median3" => {
            let capped = nest(max, min, z);
            nest(min, max, capped)
        }
        _ => return None,
    })
}
