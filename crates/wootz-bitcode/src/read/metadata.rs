//! Metadata blocks, and the lines of instructions.

use std::num::NonZeroU32;

use super::{Fields, Reader};
use crate::bitstream::{Bits, Header, Record};
use crate::codes::metadata as code;
use crate::error::{Error, ErrorKind, Result};
use crate::{Metadata, MetadataId, SourceLine, Type, ValueId};

impl Reader<'_> {
    pub(super) fn read_metadata(&mut self, header: &Header) -> Result<()> {
        let (mut block, mut record) = (self.stream.enter(header), Record::default());
        let mut name = String::new();
        while self.stream.next_record(&mut block, &mut record)? {
            let mut fields = Fields::new(&record);
            match record.code {
                code::KIND | code::GLOBAL_ATTACHMENT | code::INDEX_OFFSET | code::INDEX => {}
                code::NAME => name = fields.text(),
                code::NAMED => {
                    let operands = fields.all(|fields| fields.next_u32().map(MetadataId))?;
                    self.module.named_metadata.push((std::mem::take(&mut name), operands));
                }
                code::STRINGS => {
                    let strings = split_strings(&record, &self.stream.input[record.blob.clone()])?;
                    let node = |bytes| Metadata::String(String::from_utf8_lossy(bytes).into_owned());
                    self.module.metadata.extend(strings.into_iter().map(node));
                }
                _ => {
                    let node = self.metadata_node(record.code, &mut fields)?;
                    self.module.metadata.push(node);
                }
            }
        }
        Ok(())
    }

    fn metadata_node(&mut self, code: u64, fields: &mut Fields<'_>) -> Result<Metadata> {
        let in_file = |fields: &mut Fields<'_>, position: usize| {
            let id = fields.rest().get(position).and_then(|id| u32::try_from(id.checked_sub(1)?).ok());
            id.map_or(Metadata::Other, |id| Metadata::InFile(MetadataId(id)))
        };
        Ok(match code {
            code::STRING => Metadata::String(fields.text()),
            code::VALUE => Metadata::Value(self.type_id(fields).and_then(|_| fields.absolute_value())?),
            code::TUPLE | code::DISTINCT_TUPLE => {
                Metadata::Tuple(fields.all(|fields| Ok(fields.next_u32()?.checked_sub(1).map(MetadataId)))?)
            }
            code::OLD_TUPLE => Metadata::Tuple(fields.all(|fields| self.old_operand(fields))?),
            code::FILE => in_file(fields, 1),
            code::LEXICAL_BLOCK | code::LEXICAL_BLOCK_FILE => in_file(fields, 2),
            code::SUBPROGRAM => in_file(fields, 4),
            _ => Metadata::Other,
        })
    }

    /// Reads an instruction's line, column and scope. The compiler gives line 0 to code that it made up.
    pub(super) fn source_line(&mut self, fields: &mut Fields<'_>) -> Result<Option<SourceLine>> {
        let (number, _column, scope) = (fields.next_u32()?, fields.next()?, fields.next_u32()?);
        let Some(number) = NonZeroU32::new(number) else { return Ok(None) };
        let step = |id| match self.module.find_metadata(id)? {
            Metadata::InFile(next) => Some(*next),
            _ => None,
        };
        let path = scope.checked_sub(1).map(MetadataId).and_then(step).and_then(step);
        if let Some(&file) = self.source_files.get(&path) {
            return Ok(Some(SourceLine { file, number }));
        }
        let text = match path.and_then(|id| self.module.find_metadata(id)) {
            Some(Metadata::String(text)) => text.clone(),
            _ => String::new(),
        };
        // Every body may mention the same long path.
        self.stream.spend(text.len() / 8, fields.offset())?;
        let file = self.module.source_files.len() as u32;
        self.module.source_files.push(text);
        self.source_files.insert(path, file);
        Ok(Some(SourceLine { file, number }))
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

    pub(super) fn check_metadata(&self, offset: usize) -> Result<()> {
        let module = &self.module;
        let exists = |id: &MetadataId| module.find_metadata(*id).is_some();
        let is_sound = |node: &Metadata| match node {
            Metadata::Value(value) => value.index() < module.values.len(),
            Metadata::Tuple(operands) => operands.iter().flatten().all(exists),
            Metadata::String(_) | Metadata::InFile(_) | Metadata::Other => true,
        };
        if module.metadata.iter().chain(&module.inline_metadata).all(is_sound)
            && module.named_metadata.iter().flat_map(|(_, ids)| ids).all(exists)
        {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Malformed, offset, "metadata refers to something that does not exist"))
    }
}

/// Reads the record that holds all strings, whose `blob` has their packed lengths and then their text.
pub(crate) fn split_strings<'a>(record: &Record, blob: &'a [u8]) -> Result<Vec<&'a [u8]>> {
    let mut fields = Fields::new(record);
    let (count, split) = (fields.next_u32()?, fields.next_u32()? as usize);
    let overrun = || fields.malformed("metadata strings run past their record");
    let mut text = blob.get(split..).ok_or_else(overrun)?;
    let mut lengths = Bits::new(blob, 0..split);
    let mut next = || text.split_off(..usize::try_from(lengths.variable(6).ok()?).ok()?);
    (0..count).map(|_| next().ok_or_else(overrun)).collect()
}
