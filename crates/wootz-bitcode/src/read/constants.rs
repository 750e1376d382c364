//! Constant blocks, of the module and of its functions.

use super::{Fields, Reader};
use crate::bitstream::{Header, Record};
use crate::error::{Error, ErrorKind, Result};
use crate::nesting::parts_first;
use crate::{Constant, MAX_NESTING, Op, Type, TypeId, Value, ValueId, ValueKind};

mod code {
    pub const SET_TYPE: u64 = 1;
    pub const NULL: u64 = 2;
    pub const UNDEF: u64 = 3;
    pub const INTEGER: u64 = 4;
    pub const FLOAT: u64 = 6;
    pub const AGGREGATE: u64 = 7;
    pub const STRING: u64 = 8;
    pub const C_STRING: u64 = 9;
    pub const BINARY: u64 = 10;
    pub const CAST: u64 = 11;
    pub const GEP: u64 = 12;
    pub const SELECT: u64 = 13;
    pub const COMPARE: u64 = 17;
    pub const INBOUNDS_GEP: u64 = 20;
    pub const DATA: u64 = 22;
    pub const POISON: u64 = 26;
}

impl Reader<'_> {
    pub(super) fn read_constants(&mut self, header: &Header) -> Result<()> {
        let (mut block, mut record) = (self.stream.enter(header), Record::default());
        let mut ty = self.module.types.intern(Type::Int(32));
        while self.stream.next_record(&mut block, &mut record)? {
            let mut fields = Fields::new(&record);
            if record.code == code::SET_TYPE {
                ty = self.type_id(&mut fields)?;
            } else {
                let constant = self.constant(record.code, ty, &mut fields)?;
                self.define(ty, ValueKind::Constant(constant));
            }
        }
        Ok(())
    }

    fn constant(&self, code: u64, ty: TypeId, fields: &mut Fields<'_>) -> Result<Constant> {
        let typed_value =
            |fields: &mut Fields<'_>| self.type_id(fields).and_then(|_| fields.absolute_value());
        let expression = |op| Constant::Expression(Box::new(op));
        Ok(match (code, &self.module.types[ty]) {
            (code::NULL, _) => Constant::Zero,
            (code::UNDEF | code::POISON, _) => Constant::Undefined,
            (code::INTEGER, &Type::Int(bits @ ..=64)) => {
                Constant::Bits(fields.next_signed()? as u64 & (u64::MAX >> (64 - bits)))
            }
            (code::FLOAT, Type::Half | Type::BFloat) => Constant::Bits(fields.next()? & 0xFFFF),
            (code::FLOAT, Type::Float) => Constant::Bits(fields.next()? & 0xFFFF_FFFF),
            (code::FLOAT, Type::Double) => Constant::Bits(fields.next()?),
            (code::AGGREGATE, _) => Constant::Aggregate(fields.all(Fields::absolute_value)?),
            (code::STRING | code::DATA, _) => Constant::Elements(fields.rest().to_vec()),
            (code::C_STRING, _) => Constant::Elements([fields.rest(), &[0]].concat()),
            (code::BINARY, _) => expression(Op::Binary {
                op: fields.binary_op()?,
                left: fields.absolute_value()?,
                right: fields.absolute_value()?,
            }),
            (code::CAST, _) => expression(Op::Cast { op: fields.cast_op()?, value: typed_value(fields)? }),
            (code::SELECT, _) => expression(Op::Select {
                condition: fields.absolute_value()?,
                then: fields.absolute_value()?,
                otherwise: fields.absolute_value()?,
            }),
            (code::COMPARE, _) => expression(Op::Compare {
                left: typed_value(fields)?,
                right: fields.absolute_value()?,
                predicate: fields.predicate()?,
            }),
            (code::GEP | code::INBOUNDS_GEP, _) => {
                let stated = if fields.remaining() % 2 == 1 { Some(self.type_id(fields)?) } else { None };
                let pointer = self.type_id(fields)?;
                expression(Op::GetElementPtr {
                    source: stated.map_or_else(|| self.pointee(pointer, fields), Ok)?,
                    base: fields.absolute_value()?,
                    indices: fields.all(typed_value)?,
                })
            }
            _ => Constant::Other,
        })
    }

    /// Checks that the constants from value `first` on are made of constants that exist, without cycles.
    pub(super) fn check_constants(&self, first: usize, offset: usize) -> Result<()> {
        let values = &self.module.values;
        let is_constant = |id: ValueId| {
            values
                .get(id.index())
                .is_some_and(|v| !matches!(v.kind, ValueKind::Parameter(_) | ValueKind::Result))
        };
        if !values[first..].iter().flat_map(parts).all(is_constant) {
            return Err(Error::new(ErrorKind::Malformed, offset, "a part of a constant is not a constant"));
        }
        let local_parts = |index: usize| {
            parts(&values[first + index]).iter().filter_map(|id| id.index().checked_sub(first)).collect()
        };
        if parts_first(values.len() - first, local_parts).is_none() {
            let message = format!("a constant contains itself or nests more than {MAX_NESTING} deep");
            return Err(Error::new(ErrorKind::Limit, offset, message));
        }
        Ok(())
    }
}

fn parts(value: &Value) -> Vec<ValueId> {
    let mut parts = Vec::new();
    match &value.kind {
        ValueKind::Constant(Constant::Aggregate(ids)) => parts.clone_from(ids),
        ValueKind::Constant(Constant::Expression(op)) => op.for_each_operand(|id| parts.push(id)),
        _ => {}
    }
    parts
}
