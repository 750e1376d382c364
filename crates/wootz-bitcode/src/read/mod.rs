//! Turns the records of a module block into a [`Module`].

mod attributes;
mod constants;
mod fields;
mod function;
mod metadata;
mod types;

use std::collections::HashMap;
use std::ops::Range;

use self::fields::Fields;
pub(crate) use self::metadata::split_strings;
use crate::bitstream::{Entry, Header, Record, Stream};
use crate::codes::{block, module as code, symbol};
use crate::error::{Error, ErrorKind, Result};
use crate::{
    Constant, Function, Global, MAX_NESTING, MetadataId, Module, Type, TypeId, Value, ValueId, ValueKind,
};

struct Reader<'a> {
    stream: Stream<'a>,
    /// While a body is being read, its values follow the module's own in `module.values`.
    module: Module,
    version: u64,
    strings: Range<usize>,
    sections: Vec<String>,
    pointer_bytes: u64,
    /// The functions whose bodies are still to come, in the order in which they will.
    awaiting_body: Vec<usize>,
    /// The position in `module.source_files` of each path that the body being read has mentioned.
    source_files: HashMap<Option<MetadataId>, u32>,
    /// Those of the body being read.
    metadata_arguments: Vec<(ValueId, MetadataId)>,
}

impl Module {
    /// Reads bitcode, with or without the wrapper that a Metal library puts around it.
    ///
    /// # Errors
    /// The input is malformed, or exceeds one of the limits in the crate's documentation.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        module(bytes)
    }
}

fn module(input: &[u8]) -> Result<Module> {
    let mut stream = Stream::open(input)?;
    let top_level = stream.top_level()?;
    let find = |id| top_level.iter().find(|header| header.id == id);
    let header = find(block::MODULE)
        .ok_or_else(|| Error::new(ErrorKind::Truncated, input.len(), "the data ends with no module block"))?;
    let mut strings = Record::default();
    if let Some(table) = find(block::STRINGS) {
        stream.next_record(&mut stream.enter(table), &mut strings)?;
    }
    let reader = Reader {
        stream,
        module: Module::default(),
        version: 0,
        strings: strings.blob,
        sections: Vec::new(),
        pointer_bytes: 8,
        awaiting_body: Vec::new(),
        source_files: HashMap::new(),
        metadata_arguments: Vec::new(),
    };
    reader.read(header)
}

impl Reader<'_> {
    fn read(mut self, header: &Header) -> Result<Module> {
        let (mut block, mut record) = (self.stream.enter(header), Record::default());
        // Bodies number their values on from the module's, so they wait until all of those are known.
        let mut bodies = Vec::new();
        while let Some(entry) = self.stream.next(&mut block, &mut record)? {
            match entry {
                Entry::Record => self.module_record(&record)?,
                Entry::Block(inner) => match inner.id {
                    block::INFO => self.stream.read_block_info(&inner)?,
                    block::ATTRIBUTE_LISTS | block::ATTRIBUTE_GROUPS => self.read_attributes(&inner)?,
                    block::TYPES => self.read_types(&inner)?,
                    block::CONSTANTS => self.read_constants(&inner)?,
                    block::METADATA => self.read_metadata(&inner)?,
                    block::SYMBOLS if self.version < 2 => self.read_symbols(&inner)?,
                    block::FUNCTION => bodies.push(inner),
                    _ => {}
                },
            }
        }
        let end = record.offset;
        let malformed = |message| Error::new(ErrorKind::Malformed, end, message);
        if self.version == 0 {
            return Err(Error::new(ErrorKind::Unsupported, header.body.start, "module version 0"));
        }
        let mut initializers = self.module.globals.iter().filter_map(|global| global.initializer);
        if initializers.any(|value| value.index() >= self.module.values.len()) {
            return Err(malformed("a global's initializer does not exist"));
        }
        self.check_constants(0, end)?;
        self.check_metadata(end)?;
        if bodies.len() != self.awaiting_body.len() {
            return Err(malformed("the bodies do not match the functions that are defined"));
        }
        for (body, function) in bodies.iter().zip(std::mem::take(&mut self.awaiting_body)) {
            self.module.functions[function].body = Some(self.read_body(body, function)?);
        }
        if !self.module.types.lay_out(self.pointer_bytes) {
            let message = format!("a type contains itself or nests more than {MAX_NESTING} deep");
            return Err(Error::new(ErrorKind::Limit, end, message));
        }
        Ok(self.module)
    }

    fn module_record(&mut self, record: &Record) -> Result<()> {
        let mut fields = Fields::new(record);
        match record.code {
            code::VERSION => {
                self.version = fields.next()?;
                if self.version > 2 {
                    return Err(fields.unsupported(format!("module version {}", self.version)));
                }
            }
            code::TRIPLE => self.module.triple = fields.text(),
            code::DATA_LAYOUT if fields.text().split('-').any(|part| part.starts_with("p:32")) => {
                self.pointer_bytes = 4;
            }
            code::SECTION => self.sections.push(fields.text()),
            code::GLOBAL => self.global(&mut fields)?,
            code::FUNCTION => self.function(&mut fields)?,
            code::ALIAS | code::OLD_ALIAS => {
                let ty = self.pointer_to(None, 0);
                self.define(ty, ValueKind::Constant(Constant::Other));
            }
            _ => {}
        }
        Ok(())
    }

    fn global(&mut self, fields: &mut Fields<'_>) -> Result<()> {
        let name = self.symbol(fields)?;
        let mut ty = self.type_id(fields)?;
        let flags = fields.next_u32()?;
        let mut address_space = flags >> 2;
        let holds_value_type = flags & 2 != 0;
        if !holds_value_type {
            address_space = self.module.types.address_space(ty).unwrap_or(0);
            ty = self.pointee(ty, fields)?;
        }
        let initializer = fields.next_u32()?.checked_sub(1).map(ValueId);
        let _linkage = fields.next()?;
        let align = fields.alignment()?;
        let section = match fields.next_u32()?.checked_sub(1) {
            None => String::new(),
            Some(index) => (self.sections.get(index as usize).cloned())
                .ok_or_else(|| fields.malformed("a global's section does not exist"))?,
        };
        self.stream.spend(section.len(), fields.offset())?;
        let pointer = self.pointer_to(Some(ty), address_space);
        self.define(pointer, ValueKind::Global(self.module.globals.len()));
        self.module.globals.push(Global { name, ty, address_space, initializer, align, section });
        Ok(())
    }

    fn function(&mut self, fields: &mut Fields<'_>) -> Result<()> {
        let name = self.symbol(fields)?;
        let mut ty = self.type_id(fields)?;
        if let Type::Pointer { pointee: Some(pointee), .. } = self.module.types[ty] {
            ty = pointee;
        }
        if !matches!(self.module.types[ty], Type::Function { .. }) {
            return Err(fields.malformed("a function does not have a function type"));
        }
        let _convention = fields.next()?;
        let index = self.module.functions.len();
        let only_declared = fields.next()? != 0;
        if !only_declared {
            self.awaiting_body.push(index);
        }
        let pointer = self.pointer_to(Some(ty), 0);
        self.define(pointer, ValueKind::Function(index));
        self.module.functions.push(Function { name, ty, body: None });
        Ok(())
    }

    /// The name that starts a record from version 2 on. Earlier ones come from the symbol block.
    fn symbol(&mut self, fields: &mut Fields<'_>) -> Result<String> {
        if self.version < 2 {
            return Ok(String::new());
        }
        let (start, len) = (fields.next_u32()? as usize, fields.next_u32()? as usize);
        let name = self.stream.input[self.strings.clone()].get(start..).and_then(|rest| rest.get(..len));
        let name = name.ok_or_else(|| fields.malformed("a name lies outside the string table"))?;
        self.stream.spend(len, fields.offset())?;
        Ok(String::from_utf8_lossy(name).into_owned())
    }

    fn read_symbols(&mut self, header: &Header) -> Result<()> {
        let (mut block, mut record) = (self.stream.enter(header), Record::default());
        while self.stream.next_record(&mut block, &mut record)? {
            if record.code != symbol::ENTRY && record.code != symbol::FUNCTION_ENTRY {
                continue;
            }
            let mut fields = Fields::new(&record);
            let value = fields.absolute_value()?;
            if record.code == symbol::FUNCTION_ENTRY {
                let _body_position = fields.next()?;
            }
            match self.module.values.get(value.index()).map(|value| &value.kind) {
                Some(&ValueKind::Global(index)) => self.module.globals[index].name = fields.text(),
                Some(&ValueKind::Function(index)) => self.module.functions[index].name = fields.text(),
                Some(_) => {}
                None => return Err(fields.malformed("a symbol names a value that does not exist")),
            }
        }
        Ok(())
    }

    fn define(&mut self, ty: TypeId, kind: ValueKind) -> ValueId {
        self.module.values.push(Value { ty, kind });
        ValueId(self.module.values.len() as u32 - 1)
    }

    fn type_id(&self, fields: &mut Fields<'_>) -> Result<TypeId> {
        match fields.next_u32()? {
            id if (id as usize) < self.module.types.len() => Ok(TypeId(id)),
            id => Err(fields.malformed(format!("type {id} does not exist"))),
        }
    }

    fn pointer_to(&mut self, pointee: Option<TypeId>, address_space: u32) -> TypeId {
        self.module.types.intern(Type::Pointer { pointee, address_space })
    }

    /// What a typed pointer points to, for the older records that do not say.
    fn pointee(&self, pointer: TypeId, fields: &Fields<'_>) -> Result<TypeId> {
        match self.module.types[pointer] {
            Type::Pointer { pointee: Some(pointee), .. } => Ok(pointee),
            _ => Err(fields.malformed("expected a typed pointer")),
        }
    }
}
