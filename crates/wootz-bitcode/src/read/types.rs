//! The type table.

use super::{Fields, Reader};
use crate::bitstream::{Header, Record};
use crate::error::{Error, ErrorKind, Result};
use crate::{Type, TypeId};

mod code {
    pub const COUNT: u64 = 1;
    pub const VOID: u64 = 2;
    pub const FLOAT: u64 = 3;
    pub const DOUBLE: u64 = 4;
    pub const OPAQUE: u64 = 6;
    pub const INTEGER: u64 = 7;
    pub const POINTER: u64 = 8;
    pub const HALF: u64 = 10;
    pub const ARRAY: u64 = 11;
    pub const VECTOR: u64 = 12;
    pub const METADATA: u64 = 16;
    pub const LITERAL_STRUCT: u64 = 18;
    pub const NAME: u64 = 19;
    pub const NAMED_STRUCT: u64 = 20;
    pub const FUNCTION: u64 = 21;
    pub const BFLOAT: u64 = 23;
    pub const OPAQUE_POINTER: u64 = 25;
}

impl Reader<'_> {
    pub(super) fn read_types(&mut self, header: &Header) -> Result<()> {
        let (mut block, mut record) = (self.stream.enter(header), Record::default());
        let mut name = String::new();
        // Types may refer forwards, so the highest reference is checked at the end.
        let mut highest = None;
        while self.stream.next_record(&mut block, &mut record)? {
            let mut fields = Fields::new(&record);
            let mut reference = |fields: &mut Fields<'_>| {
                let id = fields.next_u32()?;
                highest = highest.max(Some((id, fields.offset())));
                Ok(TypeId(id))
            };
            let ty = match record.code {
                code::COUNT => continue,
                code::NAME => {
                    name = fields.text();
                    continue;
                }
                code::VOID => Type::Void,
                code::HALF => Type::Half,
                code::BFLOAT => Type::BFloat,
                code::FLOAT => Type::Float,
                code::DOUBLE => Type::Double,
                code::METADATA => Type::Metadata,
                code::INTEGER => Type::Int(positive(&mut fields)?),
                code::POINTER => Type::Pointer {
                    pointee: Some(reference(&mut fields)?),
                    address_space: if fields.remaining() > 0 { fields.next_u32()? } else { 0 },
                },
                code::OPAQUE_POINTER => Type::Pointer { pointee: None, address_space: fields.next_u32()? },
                code::ARRAY => Type::Array { len: fields.next()?, element: reference(&mut fields)? },
                code::VECTOR => {
                    Type::Vector { len: positive(&mut fields)?, element: reference(&mut fields)? }
                }
                code::OPAQUE => Type::Opaque { name: std::mem::take(&mut name) },
                code::LITERAL_STRUCT | code::NAMED_STRUCT => Type::Struct {
                    name: std::mem::take(&mut name),
                    packed: fields.next()? != 0,
                    fields: fields.all(reference)?,
                },
                code::FUNCTION => Type::Function {
                    variadic: fields.next()? != 0,
                    result: reference(&mut fields)?,
                    parameters: fields.all(reference)?,
                },
                _ => Type::Other,
            };
            self.module.types.push(ty);
        }
        match highest {
            Some((id, offset)) if id as usize >= self.module.types.len() => {
                Err(Error::new(ErrorKind::Malformed, offset, format!("type {id} does not exist")))
            }
            _ => Ok(()),
        }
    }
}

fn positive(fields: &mut Fields<'_>) -> Result<u32> {
    match fields.next_u32()? {
        0 => Err(fields.malformed("an integer or vector type has a width of zero")),
        width => Ok(width),
    }
}
