//! Function blocks.

use std::collections::HashMap;

use super::{Fields, Reader};
use crate::bitstream::{Entry, Header, Record};
use crate::codes::{block, function as code};
use crate::error::{Error, ErrorKind, Result};
use crate::{AttributesId, BlockId, Body, Instruction, MetadataId, Op, Type, TypeId, ValueId, ValueKind};

/// An operation, and the type of its result if it has one.
type Decoded = (Op, Option<TypeId>);

impl Reader<'_> {
    pub(super) fn read_body(&mut self, header: &Header, function: usize) -> Result<Body> {
        let first_value = self.module.values.len();
        let parameters = match &self.module.types[self.module.functions[function].ty] {
            Type::Function { parameters, .. } => parameters.clone(),
            _ => Vec::new(),
        };
        self.stream.spend(parameters.len(), header.body.start)?;
        for (position, &ty) in parameters.iter().enumerate() {
            self.define(ty, ValueKind::Parameter(position));
        }

        let (mut block, mut record) = (self.stream.enter(header), Record::default());
        let (mut blocks, mut open, mut block_count) = (Vec::new(), Vec::<Instruction>::new(), 0);
        // Operands may refer forwards, so the highest is checked at the end.
        let mut highest = None;
        // A body's own metadata is numbered on from the module's, and is needed only for its lines.
        let (shared_metadata, shared_names) = (self.module.metadata.len(), self.module.named_metadata.len());
        let mut line = None;
        while let Some(entry) = self.stream.next(&mut block, &mut record)? {
            let mut fields = Fields::new(&record);
            match (entry, record.code) {
                (Entry::Block(inner), _) if inner.id == block::CONSTANTS => self.read_constants(&inner)?,
                (Entry::Block(inner), _) if inner.id == block::METADATA => self.read_metadata(&inner)?,
                (Entry::Block(_), _)
                | (_, code::OPERAND_BUNDLE | code::FIRST_DEBUG_RECORD..=code::LAST_DEBUG_RECORD) => {}
                (_, code @ (code::DEBUG_LOCATION | code::SAME_DEBUG_LOCATION)) => {
                    if code == code::DEBUG_LOCATION {
                        line = self.source_line(&mut fields)?;
                    }
                    if let Some(last) = open.last_mut() {
                        last.line = line;
                    }
                }
                (_, code::BLOCK_COUNT) if block_count == 0 => block_count = fields.next_u32()? as usize,
                (_, code) => {
                    let (op, ty) = self.instruction(code, &mut fields, block_count)?;
                    op.for_each_operand(|value| highest = highest.max(Some((value, record.offset))));
                    let ends_block = op.is_terminator();
                    let result = ty.map(|ty| self.define(ty, ValueKind::Result));
                    open.push(Instruction { op, result, line: None });
                    if ends_block {
                        blocks.push(std::mem::take(&mut open));
                    }
                }
            }
        }

        if blocks.is_empty() || blocks.len() != block_count || !open.is_empty() {
            let message = "a function does not have the blocks that it declares";
            return Err(Error::new(ErrorKind::Malformed, record.offset, message));
        }
        if let Some((value, offset)) = highest.filter(|(value, _)| value.index() >= self.module.values.len())
        {
            return Err(Error::new(
                ErrorKind::Malformed,
                offset,
                format!("value {} does not exist", value.0),
            ));
        }
        self.check_constants(first_value, record.offset)?;
        self.module.metadata.truncate(shared_metadata);
        self.module.named_metadata.truncate(shared_names);
        self.source_files = HashMap::new();
        let values = self.module.values.split_off(first_value);
        let metadata_arguments = std::mem::take(&mut self.metadata_arguments);
        Ok(Body { blocks, values, first_value, parameters: parameters.len(), metadata_arguments })
    }

    fn instruction(&mut self, code: u64, fields: &mut Fields<'_>, block_count: usize) -> Result<Decoded> {
        let block = |fields: &mut Fields<'_>| match fields.next_u32()? as BlockId {
            id if id < block_count => Ok(id),
            id => Err(fields.malformed(format!("block {id} does not exist"))),
        };
        Ok(match code {
            code::CALL => self.call(fields)?,
            code::GEP | code::OLD_GEP | code::OLD_INBOUNDS_GEP => self.element_pointer(code, fields)?,
            code::ALLOCA | code::LOAD | code::STORE | code::OLD_STORE => self.memory(code, fields)?,
            code::PHI => {
                let ty = self.type_id(fields)?;
                let mut incoming = Vec::with_capacity(fields.remaining() / 2);
                // A last, odd operand holds flags.
                while fields.remaining() >= 2 {
                    incoming.push((self.back(fields.next_signed()? as u32), block(fields)?));
                }
                (Op::Phi(incoming), Some(ty))
            }
            code::RETURN if fields.remaining() == 0 => (Op::Return(None), None),
            code::RETURN => (Op::Return(Some(self.typed(fields)?.0)), None),
            code::BRANCH if fields.remaining() == 1 => (Op::Jump(block(fields)?), None),
            code::BRANCH => {
                let (then, otherwise) = (block(fields)?, block(fields)?);
                (Op::Branch { condition: self.operand(fields)?, then, otherwise }, None)
            }
            code::SWITCH => {
                self.type_id(fields)?;
                let (value, default) = (self.operand(fields)?, block(fields)?);
                let cases = fields.all(|fields| Ok((fields.absolute_value()?, block(fields)?)))?;
                (Op::Switch { value, default, cases }, None)
            }
            code::UNREACHABLE => (Op::Unreachable, None),
            _ => {
                let (op, ty) = self.pure(code, fields)?;
                (op, Some(ty))
            }
        })
    }

    /// The operations that only compute a value.
    fn pure(&mut self, code: u64, fields: &mut Fields<'_>) -> Result<(Op, TypeId)> {
        Ok(match code {
            code::BINARY => {
                let ((left, ty), right) = (self.typed(fields)?, self.operand(fields)?);
                (Op::Binary { op: fields.binary_op()?, left, right }, ty)
            }
            code::UNARY => self.typed(fields).map(|(value, ty)| (Op::FNeg(value), ty))?,
            code::FREEZE => self.typed(fields).map(|(value, ty)| (Op::Freeze(value), ty))?,
            code::CAST => {
                let (value, ty) = (self.typed(fields)?.0, self.type_id(fields)?);
                (Op::Cast { op: fields.cast_op()?, value }, ty)
            }
            code::COMPARE => {
                let ((left, ty), right) = (self.typed(fields)?, self.operand(fields)?);
                let flag = self.module.types.intern(Type::Int(1));
                (Op::Compare { predicate: fields.predicate()?, left, right }, self.shaped_like(flag, ty))
            }
            code::SELECT => {
                let ((then, ty), otherwise) = (self.typed(fields)?, self.operand(fields)?);
                (Op::Select { condition: self.typed(fields)?.0, then, otherwise }, ty)
            }
            code::EXTRACT_ELEMENT => {
                let (vector, ty) = self.typed(fields)?;
                (Op::ExtractElement { vector, index: self.typed(fields)?.0 }, self.part(ty, 0, fields)?)
            }
            code::INSERT_ELEMENT => {
                let ((vector, ty), element) = (self.typed(fields)?, self.operand(fields)?);
                (Op::InsertElement { vector, element, index: self.typed(fields)?.0 }, ty)
            }
            code::SHUFFLE_VECTOR => {
                let ((first, ty), second) = (self.typed(fields)?, self.operand(fields)?);
                let (mask, mask_type) = self.typed(fields)?;
                let element = self.part(ty, 0, fields)?;
                (Op::ShuffleVector { first, second, mask }, self.shaped_like(element, mask_type))
            }
            code::EXTRACT_VALUE => {
                let ((aggregate, ty), indices) = (self.typed(fields)?, fields.rest().to_vec());
                let ty = indices.iter().try_fold(ty, |ty, &index| self.part(ty, index, fields))?;
                (Op::ExtractValue { aggregate, indices }, ty)
            }
            code::INSERT_VALUE => {
                let ((aggregate, ty), (value, _)) = (self.typed(fields)?, self.typed(fields)?);
                (Op::InsertValue { aggregate, value, indices: fields.rest().to_vec() }, ty)
            }
            _ => return Err(fields.unsupported(format!("instruction record {code}"))),
        })
    }

    fn memory(&mut self, code: u64, fields: &mut Fields<'_>) -> Result<Decoded> {
        if code == code::ALLOCA {
            const STATES_VALUE_TYPE: u64 = 1 << 6;
            let (mut ty, _count_type) = (self.type_id(fields)?, self.type_id(fields)?);
            let (count, flags) = (fields.absolute_value()?, fields.next()?);
            if flags & STATES_VALUE_TYPE == 0 {
                ty = self.pointee(ty, fields)?;
            }
            let op = Op::Alloca { ty, count, align: fields.decode_alignment(flags & 31)? };
            return Ok((op, Some(self.pointer_to(Some(ty), 0))));
        }
        let (pointer, pointer_type) = self.typed(fields)?;
        if code == code::LOAD {
            let ty = if fields.remaining() > 2 {
                self.type_id(fields)?
            } else {
                self.pointee(pointer_type, fields)?
            };
            return Ok((
                Op::Load { pointer, align: fields.alignment()?, volatile: fields.next()? != 0 },
                Some(ty),
            ));
        }
        let value = if code == code::STORE { self.typed(fields)?.0 } else { self.operand(fields)? };
        Ok((Op::Store { pointer, value, align: fields.alignment()?, volatile: fields.next()? != 0 }, None))
    }

    fn element_pointer(&mut self, code: u64, fields: &mut Fields<'_>) -> Result<Decoded> {
        let stated =
            if code == code::GEP { Some(fields.next().and_then(|_| self.type_id(fields))?) } else { None };
        let (base, pointer) = self.typed(fields)?;
        let source = stated.map_or_else(|| self.pointee(pointer, fields), Ok)?;
        let indices = fields.all(|fields| Ok(self.typed(fields)?.0))?;
        let mut ty = pointer;
        if let Type::Pointer { pointee: Some(_), address_space } = self.module.types[pointer] {
            let mut target = source;
            for &index in indices.iter().skip(1) {
                let known = index.index() < self.module.values.len();
                let field = known.then(|| self.module.number(index, None)).flatten();
                target = self.part(target, field.unwrap_or(u64::MAX), fields)?;
            }
            ty = self.pointer_to(Some(target), address_space);
        }
        Ok((Op::GetElementPtr { source, base, indices }, Some(ty)))
    }

    fn call(&mut self, fields: &mut Fields<'_>) -> Result<Decoded> {
        const STATES_TYPE: u64 = 1 << 15;
        const HAS_MATH_FLAGS: u64 = 1 << 17;
        let (attributes, flags) = (AttributesId(fields.next()?), fields.next()?);
        if flags & HAS_MATH_FLAGS != 0 {
            fields.next()?;
        }
        let stated = if flags & STATES_TYPE != 0 { Some(self.type_id(fields)?) } else { None };
        let (callee, pointer) = self.typed(fields)?;
        let types = &self.module.types;
        let ty = stated.map_or_else(|| self.pointee(pointer, fields), Ok)?;
        let Type::Function { result, parameters, variadic } = &types[ty] else {
            return Err(fields.malformed("a call does not have a function type"));
        };
        let mut arguments = Vec::with_capacity(fields.remaining());
        for &parameter in parameters {
            let argument = self.operand(fields)?;
            match types[parameter] {
                Type::Metadata => self.metadata_arguments.push((callee, MetadataId(argument.0))),
                _ => arguments.push(argument),
            }
        }
        if *variadic {
            arguments.extend(fields.all(|fields| Ok(self.typed(fields)?.0))?);
        }
        Ok((Op::Call { callee, arguments, attributes }, (types[*result] != Type::Void).then_some(*result)))
    }

    /// The value `distance` before the next one. A forward reference wraps round.
    fn back(&self, distance: u32) -> ValueId {
        ValueId((self.module.values.len() as u32).wrapping_sub(distance))
    }

    /// An operand whose type the instruction implies.
    fn operand(&self, fields: &mut Fields<'_>) -> Result<ValueId> {
        Ok(self.back(fields.next()? as u32))
    }

    /// An operand with its type, which follows it in the record if the value is not yet defined.
    fn typed(&self, fields: &mut Fields<'_>) -> Result<(ValueId, TypeId)> {
        let id = self.operand(fields)?;
        match self.module.values.get(id.index()) {
            Some(value) => Ok((id, value.ty)),
            None => Ok((id, self.type_id(fields)?)),
        }
    }

    fn part(&self, ty: TypeId, index: u64, fields: &Fields<'_>) -> Result<TypeId> {
        self.module
            .types
            .part(ty, index)
            .ok_or_else(|| fields.malformed("an index selects no part of its type"))
    }

    /// `element`, or a vector of it if `shape` is a vector.
    fn shaped_like(&mut self, element: TypeId, shape: TypeId) -> TypeId {
        match self.module.types[shape] {
            Type::Vector { len, .. } => self.module.types.intern(Type::Vector { element, len }),
            _ => element,
        }
    }
}
