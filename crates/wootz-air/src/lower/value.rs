//! LLVM's values as lists of scalar registers.

use std::rc::Rc;

use wootz_bitcode::{Body, Constant, Type, TypeId, ValueId, ValueKind};
use wootz_file::excerpt;

use super::Lowering;
use crate::error::{Error, Result};
use crate::ir::{Line, Reg, Space, Ty};

/// The most scalars that one value may have.
const MAX_LEAVES: u64 = 4096;

/// A value's scalars, in memory order.
pub(super) type Parts = Rc<[Reg]>;

/// One scalar of a type.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub ty: Ty,
    pub offset: u64,
}

/// One inlined copy of a function.
pub(super) struct Frame<'m> {
    pub body: &'m Body,
    pub values: Vec<Option<Parts>>,
    /// Stands in for the lines that the function lacks.
    pub called_at: Line,
}

impl<'m> Lowering<'m> {
    pub(super) fn leaves(&mut self, id: TypeId) -> Result<Rc<[Leaf]>> {
        if let Some(known) = self.leaves.get(&id) {
            return Ok(known.clone());
        }
        let scalar = |ty| Rc::from([Leaf { ty, offset: 0 }]);
        let leaves = match self.module.types[id] {
            Type::Void => Rc::from([]),
            Type::Int(bits @ ..=64) => scalar(Ty::Int(bits)),
            Type::Half => scalar(Ty::Half),
            Type::BFloat => scalar(Ty::BFloat),
            Type::Float => scalar(Ty::Float),
            Type::Pointer { address_space, .. } if self.size_of(id)? == 8 => {
                scalar(Ty::Pointer(space(address_space)?))
            }
            Type::Vector { .. } | Type::Array { .. } | Type::Struct { .. } => self.aggregate_leaves(id)?,
            ref other => {
                return Err(Error::unsupported(format_args!("the type {}", excerpt(&format!("{other:?}")))));
            }
        };
        self.spend(leaves.len())?;
        self.leaves.insert(id, leaves.clone());
        Ok(leaves)
    }

    fn aggregate_leaves(&mut self, id: TypeId) -> Result<Rc<[Leaf]>> {
        let mut leaves = Vec::new();
        for index in 0.. {
            let Some((part, start)) = part_of(&self.module.types, id, index) else { break };
            leaves
                .extend(self.leaves(part)?.iter().map(|leaf| Leaf { offset: start + leaf.offset, ..*leaf }));
            if index.max(leaves.len() as u64) > MAX_LEAVES {
                return Err(Error::unsupported(format_args!("a value of more than {MAX_LEAVES} scalars")));
            }
        }
        Ok(leaves.into())
    }

    pub(super) fn scalar_types(&mut self, id: TypeId) -> Result<Vec<Ty>> {
        Ok(self.leaves(id)?.iter().map(|leaf| leaf.ty).collect())
    }

    pub(super) fn size_of(&self, id: TypeId) -> Result<u64> {
        self.module
            .types
            .layout(id)
            .map(|layout| layout.size)
            .ok_or_else(|| Error::malformed("a type has no size"))
    }

    pub(super) fn type_of(&self, frame: &Frame<'m>, id: ValueId) -> TypeId {
        self.module.value(id, Some(frame.body)).ty
    }

    pub(super) fn value(&mut self, frame: &mut Frame<'m>, id: ValueId) -> Result<Parts> {
        if let Some(parts) = &frame.values[id.index()] {
            self.work += parts.len();
            return Ok(parts.clone());
        }
        let value = self.module.value(id, Some(frame.body));
        let parts: Parts = match &value.kind {
            ValueKind::Global(index) => [self.global(*index)?].into(),
            ValueKind::Constant(constant) => self.constant(frame, constant, value.ty)?.into(),
            ValueKind::Function(index) => {
                let name = excerpt(&self.module.functions[*index].name);
                return Err(Error::unsupported(format_args!("taking the address of the function `{name}`")));
            }
            ValueKind::Parameter(_) | ValueKind::Result => {
                return Err(Error::malformed("a value is used before it is defined"));
            }
        };
        self.check_type(&parts, value.ty)?;
        // An expression that did not fold left instructions in this block, which other blocks cannot count on.
        if parts.iter().all(|&part| self.b.known(part).is_some()) {
            frame.values[id.index()] = Some(parts.clone());
        }
        Ok(parts)
    }

    pub(super) fn scalar(&mut self, frame: &mut Frame<'m>, id: ValueId) -> Result<Reg> {
        only(&self.value(frame, id)?)
    }

    /// Gives a value its parts.
    pub(super) fn assign(&mut self, frame: &mut Frame<'m>, id: ValueId, parts: Parts) -> Result<()> {
        self.check_type(&parts, self.type_of(frame, id))?;
        frame.values[id.index()] = Some(parts);
        Ok(())
    }

    /// Every value passes this check, so the rest of lowering can go by LLVM's types.
    fn check_type(&mut self, parts: &[Reg], ty: TypeId) -> Result<()> {
        self.spend(parts.len())?;
        if self.leaves(ty)?.iter().map(|leaf| leaf.ty).eq(parts.iter().map(|&part| self.b.ty(part))) {
            return Ok(());
        }
        Err(ill_typed())
    }

    fn constant(&mut self, frame: &mut Frame<'m>, constant: &'m Constant, ty: TypeId) -> Result<Vec<Reg>> {
        let types = self.scalar_types(ty)?.into_iter();
        Ok(match constant {
            Constant::Zero => types.map(|ty| self.b.constant(ty, 0)).collect(),
            Constant::Undefined => types.map(|ty| self.b.undefined(ty)).collect(),
            Constant::Bits(bits) => types.map(|ty| self.b.constant(ty, *bits)).collect(),
            Constant::Elements(all) => types.zip(all).map(|(ty, &bits)| self.b.constant(ty, bits)).collect(),
            Constant::Aggregate(ids) => {
                let mut parts = Vec::new();
                for &id in ids {
                    parts.extend_from_slice(&self.value(frame, id)?);
                    self.spend(1)?;
                }
                parts
            }
            Constant::Expression(op) => self.compute(frame, op, ty)?,
            Constant::Other => return Err(Error::unsupported("an alias or an unusual constant")),
        })
    }
}

/// The type and byte offset of a field or element, if there is one at `index`.
pub(super) fn part_of(types: &wootz_bitcode::Types, id: TypeId, index: u64) -> Option<(TypeId, u64)> {
    let (part, layout) = (types.part(id, index)?, types.layout(id)?);
    let len = match types[id] {
        Type::Array { len, .. } => len,
        Type::Vector { len, .. } => len.into(),
        _ => return Some((part, layout.offsets[index as usize])),
    };
    let size = types.layout(part)?.size;
    (index < len).then(|| (part, index * size))
}

pub(super) fn space(number: u32) -> Result<Space> {
    Space::numbered(number).ok_or_else(|| Error::unsupported(format_args!("address space {number}")))
}

pub(super) fn only(parts: &[Reg]) -> Result<Reg> {
    if let &[part] = parts { Ok(part) } else { Err(ill_typed()) }
}

pub(super) fn ill_typed() -> Error {
    Error::malformed("an instruction's types do not agree")
}
