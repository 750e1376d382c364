//! The module's metadata block.

use super::{Fields, Reader};
use crate::bitstream::{Bits, Header, Record};
use crate::error::{Error, ErrorKind, Result};
use crate::{Metadata, MetadataId, Type, ValueId};

mod code {
    pub const STRING: u64 = 1;
    pub const VALUE: u64 = 2;
    pub const TUPLE: u64 = 3;
    pub const NAME: u64 = 4;
    pub const DISTINCT_TUPLE: u64 = 5;
    pub const KIND: u64 = 6;
    pub const OLD_TUPLE: u64 = 8;
    pub const NAMED: u64 = 10;
    pub const STRINGS: u64 = 35;
    pub const ATTACHMENT: u64 = 36;
    pub const INDEX_OFFSET: u64 = 38;
    pub const INDEX: u64 = 39;
}

impl Reader<'_> {
    pub(super) fn read_metadata(&mut self, header: &Header) -> Result<()> {
        let (mut block, mut record) = (self.stream.enter(header), Record::default());
        let mut name = String::new();
        while self.stream.next_record(&mut block, &mut record)? {
            let mut fields = Fields::new(&record);
            match record.code {
                code::KIND | code::ATTACHMENT | code::INDEX_OFFSET | code::INDEX => {}
                code::NAME => name = fields.text(),
                code::NAMED => {
                    let operands = fields.all(|fields| fields.next_u32().map(MetadataId))?;
                    self.module.named_metadata.push((std::mem::take(&mut name), operands));
                }
                code::STRINGS => self.metadata_strings(&record)?,
                _ => {
                    let node = self.metadata_node(record.code, &mut fields)?;
                    self.module.metadata.push(node);
                }
            }
        }
        Ok(())
    }

    fn metadata_node(&mut self, code: u64, fields: &mut Fields<'_>) -> Result<Metadata> {
        Ok(match code {
            code::STRING => Metadata::String(fields.text()),
            code::VALUE => Metadata::Value(self.type_id(fields).and_then(|_| fields.absolute_value())?),
            code::TUPLE | code::DISTINCT_TUPLE => {
                Metadata::Tuple(fields.all(|fields| Ok(fields.next_u32()?.checked_sub(1).map(MetadataId)))?)
            }
            code::OLD_TUPLE => Metadata::Tuple(fields.all(|fields| self.old_operand(fields))?),
            _ => Metadata::Other,
        })
    }

    /// Before LLVM 3.6, an operand was a type and a number: of metadata, of nothing, or of a value.
    fn old_operand(&mut self, fields: &mut Fields<'_>) -> Result<Option<MetadataId>> {
        let (ty, number) = (self.type_id(fields)?, fields.next_u32()?);
        Ok(match self.module.types[ty] {
            Type::Void => None,
            Type::Metadata => Some(MetadataId(number)),
            _ => {
                let id = MetadataId(MetadataId::INLINE + self.module.inline_metadata.len() as u32);
                self.module.inline_metadata.push(Metadata::Value(ValueId(number)));
                Some(id)
            }
        })
    }

    /// Reads the record that holds all strings: a blob of their packed lengths, then their text.
    fn metadata_strings(&mut self, record: &Record) -> Result<()> {
        let mut fields = Fields::new(record);
        let (count, split) = (fields.next_u32()?, fields.next_u32()? as usize);
        let overrun = || fields.malformed("metadata strings run past their record");
        let mut text = self.stream.input[record.blob.clone()].get(split..).ok_or_else(overrun)?;
        let mut lengths = Bits::new(self.stream.input, record.blob.start..record.blob.start + split);
        for _ in 0..count {
            let len = usize::try_from(lengths.variable(6)?).map_err(|_| overrun())?;
            let string = text.split_off(..len).ok_or_else(overrun)?;
            self.module.metadata.push(Metadata::String(String::from_utf8_lossy(string).into_owned()));
        }
        Ok(())
    }

    pub(super) fn check_metadata(&self, offset: usize) -> Result<()> {
        let module = &self.module;
        let exists = |id: &MetadataId| module.find_metadata(*id).is_some();
        let is_sound = |node: &Metadata| match node {
            Metadata::Value(value) => value.index() < module.values.len(),
            Metadata::Tuple(operands) => operands.iter().flatten().all(exists),
            Metadata::String(_) | Metadata::Other => true,
        };
        if module.metadata.iter().chain(&module.inline_metadata).all(is_sound)
            && module.named_metadata.iter().flat_map(|(_, ids)| ids).all(exists)
        {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Malformed, offset, "metadata refers to something that does not exist"))
    }
}
