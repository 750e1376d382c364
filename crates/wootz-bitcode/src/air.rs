//! What AIR says in metadata: entry points, their arguments, and function constants.

use crate::{Body, Function, Metadata, MetadataId, Module, ValueId, ValueKind};

/// Metadata that does not have the shape that AIR gives it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed AIR metadata: {0}")]
pub struct Malformed(pub String);

type Result<T> = std::result::Result<T, Malformed>;

/// The named metadata that list entry points, without their `air.` prefix.
pub const STAGES: [&str; 8] =
    ["kernel", "vertex", "fragment", "visible", "intersection", "mesh", "object", "ci"];

/// A checked cursor over the operands of a metadata tuple. Each method names what it expects, for its error.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'m> {
    module: &'m Module,
    rest: &'m [Option<MetadataId>],
    id: MetadataId,
}

impl<'m> Cursor<'m> {
    /// Starts at the first operand of the tuple `id`.
    pub fn new(module: &'m Module, id: MetadataId, what: &str) -> Result<Self> {
        match module.metadata(id) {
            Metadata::Tuple(rest) => Ok(Self { module, rest, id }),
            _ => Err(expected(what, "a tuple")),
        }
    }

    /// The tuple's identity. LLVM merges equal tuples, so they share it.
    pub fn id(&self) -> MetadataId {
        self.id
    }

    /// How many operands are left.
    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    /// The next operand, without taking it. `None` at the end and for a null.
    pub fn peek(&self) -> Option<&'m Metadata> {
        Some(self.module.metadata((*self.rest.first()?)?))
    }

    /// Steps over an operand of any sort, if there is one.
    pub fn skip(&mut self) {
        self.rest.split_off_first();
    }

    /// Takes the next operand only if it is the string `key`.
    pub fn take_key(&mut self, key: &str) -> bool {
        let found = matches!(self.peek(), Some(Metadata::String(text)) if text == key);
        if found {
            self.skip();
        }
        found
    }

    /// Takes a string.
    pub fn string(&mut self, what: &str) -> Result<&'m str> {
        let Some(Metadata::String(text)) = self.peek() else { return Err(expected(what, "a string")) };
        self.skip();
        Ok(text)
    }

    /// Takes a module-level value.
    pub fn value(&mut self, what: &str) -> Result<ValueId> {
        let Some(&Metadata::Value(value)) = self.peek() else { return Err(expected(what, "a value")) };
        self.skip();
        Ok(value)
    }

    /// Takes an integer of at most 32 bits.
    pub fn integer(&mut self, what: &str) -> Result<u32> {
        let number = self.value(what).ok().and_then(|value| self.module.number(value, None));
        number.and_then(|number| number.try_into().ok()).ok_or_else(|| expected(what, "a 32-bit integer"))
    }

    /// Takes a tuple.
    pub fn tuple(&mut self, what: &str) -> Result<Self> {
        match self.rest.split_off_first() {
            Some(&Some(id)) => Self::new(self.module, id, what),
            _ => Err(expected(what, "a tuple")),
        }
    }

    /// Takes all that is left, as tuples.
    pub fn tuples(mut self, what: &'m str) -> impl Iterator<Item = Result<Self>> {
        (0..self.remaining()).map(move |_| self.tuple(what))
    }
}

fn expected(what: &str, sort: &str) -> Malformed {
    Malformed(format!("{what} is not {sort}"))
}

/// A function that a library exposes.
#[derive(Clone, Copy, Debug)]
pub struct EntryPoint<'m> {
    /// One of [`STAGES`].
    pub stage: &'static str,
    /// The function.
    pub function: &'m Function,
    /// Its code.
    pub body: &'m Body,
    /// A tuple for each return value.
    pub results: Cursor<'m>,
    /// A tuple for each argument; [`Argument::read`] reads one.
    pub arguments: Cursor<'m>,
    /// A tuple for each attribute.
    pub attributes: Cursor<'m>,
}

/// Every entry point of the module, by stage.
pub fn entry_points(module: &Module) -> Result<Vec<EntryPoint<'_>>> {
    let mut entries = Vec::new();
    for stage in STAGES {
        for &id in module.named_metadata(&format!("air.{stage}")) {
            let mut tuple = Cursor::new(module, id, "an entry point")?;
            let function = match module.value(tuple.value("an entry point's function")?, None).kind {
                ValueKind::Function(index) => &module.functions[index],
                _ => return Err(expected("an entry point", "a function")),
            };
            entries.push(EntryPoint {
                stage,
                function,
                body: function.body.as_ref().ok_or_else(|| expected(&function.name, "defined"))?,
                results: tuple.tuple("the list of return values")?,
                arguments: tuple.tuple("the list of arguments")?,
                attributes: tuple,
            });
        }
    }
    Ok(entries)
}

/// The entry point with this name, if there is one.
pub fn entry_point<'m>(module: &'m Module, name: &str) -> Result<Option<EntryPoint<'m>>> {
    Ok(entry_points(module)?.into_iter().find(|entry| entry.function.name == name))
}

/// How an argument may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Access {
    Read,
    Write,
    ReadWrite,
    Sample,
}

/// One argument of an entry point. What the metadata does not say is `None`.
#[derive(Clone, Debug, Default)]
pub struct Argument<'m> {
    /// The position of the LLVM parameter.
    pub parameter: usize,
    /// For an argument that function constants switch on and off, the tuple with its predicate.
    pub predicate: Option<Cursor<'m>>,
    /// Such as `air.buffer` or `air.thread_position_in_grid`.
    pub kind: &'m str,
    /// The binding index, and how many consecutive ones it takes.
    pub location: Option<(u32, u32)>,
    /// The size of a buffer that is passed by reference.
    pub buffer_size: Option<u32>,
    /// Whether it is read or written.
    pub access: Option<Access>,
    /// For a buffer, from the metadata or else from its pointer type: 1 device, 2 constant, 3 threadgroup.
    pub address_space: Option<u32>,
    /// The fields of a struct.
    pub struct_type_info: Option<Cursor<'m>>,
    /// The size of an element.
    pub type_size: Option<u32>,
    /// The alignment of an element.
    pub type_align: Option<u32>,
    /// The type, as the source spells it.
    pub type_name: Option<&'m str>,
    /// The name in the source.
    pub name: Option<&'m str>,
    /// Whether the metadata says that it is unused. Older modules never do.
    pub marked_unused: bool,
    /// The first key that is none of the above. Its operands cannot be told from keys, so reading stops there.
    pub unknown_key: Option<&'m str>,
}

impl<'m> Argument<'m> {
    /// Reads one of [`EntryPoint::arguments`]; `body` is that entry point's.
    pub fn read(tuple: Cursor<'m>, body: &Body) -> Result<Self> {
        let mut argument = Self::read_member(tuple)?;
        let value = body.parameters().nth(argument.parameter);
        let value = value.ok_or_else(|| expected("an argument", "a parameter"))?;
        if argument.is_buffer() && argument.address_space.is_none() {
            argument.address_space =
                tuple.module.types.address_space(tuple.module.value(value, Some(body)).ty);
        }
        Ok(argument)
    }

    /// Whether it is a pointer to memory, which may be an argument buffer.
    pub fn is_buffer(&self) -> bool {
        matches!(self.kind, "air.buffer" | "air.indirect_buffer")
    }

    /// Reads the tuple of an [`Indirect::Argument`], whose `parameter` is its position in its struct.
    pub fn read_member(mut tuple: Cursor<'m>) -> Result<Self> {
        let parameter = tuple.integer("an argument's position")? as usize;
        let mut argument = Self { parameter, ..Self::default() };
        if tuple.take_key("air.function_constant") {
            argument.predicate = Some(tuple.tuple("an argument's predicate")?);
        }
        argument.kind = tuple.string("an argument's kind")?;
        while tuple.remaining() > 0 && argument.unknown_key.is_none() {
            match tuple.string("an argument's key")? {
                key @ "air.location_index" => {
                    argument.location = Some((tuple.integer(key)?, tuple.integer(key)?))
                }
                key @ "air.buffer_size" => argument.buffer_size = Some(tuple.integer(key)?),
                key @ "air.address_space" => argument.address_space = Some(tuple.integer(key)?),
                key @ "air.struct_type_info" => argument.struct_type_info = Some(tuple.tuple(key)?),
                key @ "air.arg_type_size" => argument.type_size = Some(tuple.integer(key)?),
                key @ "air.arg_type_align_size" => argument.type_align = Some(tuple.integer(key)?),
                key @ "air.arg_type_name" => argument.type_name = Some(tuple.string(key)?),
                key @ "air.arg_name" => argument.name = Some(tuple.string(key)?),
                "air.read" => argument.access = Some(Access::Read),
                "air.write" => argument.access = Some(Access::Write),
                "air.read_write" => argument.access = Some(Access::ReadWrite),
                "air.sample" => argument.access = Some(Access::Sample),
                "air.arg_unused" => argument.marked_unused = true,
                key => argument.unknown_key = Some(key),
            }
        }
        Ok(argument)
    }
}

/// One field of a struct that an argument points to.
#[derive(Clone, Copy, Debug)]
pub struct Field<'m> {
    /// Its own fields, if it is a struct.
    pub struct_type_info: Option<Cursor<'m>>,
    /// Bytes from the start of the struct.
    pub offset: u32,
    /// Its size. For an array, that of an element.
    pub size: u32,
    /// The length of an array, or else 0.
    pub array_entries: u32,
    /// Its type, as the source spells it. For an array or a pointer, that of an element.
    pub type_name: &'m str,
    /// Its name, or nothing.
    pub name: &'m str,
    /// What it is in an argument buffer.
    pub indirect: Option<Indirect<'m>>,
    /// A key that follows it and is not known. No further field can be read then.
    pub unknown_key: Option<&'m str>,
}

/// What a [`Field`] of an argument buffer is.
#[derive(Clone, Copy, Debug)]
pub enum Indirect<'m> {
    /// A pointer, a texture, a constant or the like; [`Argument::read_member`] reads it.
    Argument(Cursor<'m>),
    /// A struct, whose members' ids count from this.
    Location(u32),
}

impl<'m> Field<'m> {
    /// The fields in a `struct_type_info` tuple, which is one flat run.
    pub fn read_all(mut tuple: Cursor<'m>) -> Result<Vec<Self>> {
        let mut fields = Vec::<Self>::new();
        while tuple.remaining() > 0 && fields.last().is_none_or(|last| last.unknown_key.is_none()) {
            fields.push(Self::read(&mut tuple)?);
        }
        Ok(fields)
    }

    fn read(tuple: &mut Cursor<'m>) -> Result<Self> {
        const NESTED: &str = "air.struct_type_info";
        Ok(Self {
            struct_type_info: tuple.take_key(NESTED).then(|| tuple.tuple("a nested struct")).transpose()?,
            offset: tuple.integer("a struct field's offset")?,
            size: tuple.integer("a struct field's size")?,
            array_entries: tuple.integer("a struct field's count")?,
            type_name: tuple.string("a struct field's type")?,
            name: tuple.string("a struct field's name")?,
            indirect: match (tuple.take_key("air.indirect_argument"), tuple.peek()) {
                (false, _) => None,
                (true, Some(Metadata::Tuple(_))) => Some(Indirect::Argument(tuple.tuple("a member")?)),
                (true, _) => Some(Indirect::Location(tuple.integer("a member's id")?)),
            },
            unknown_key: match tuple.peek() {
                Some(Metadata::String(key)) if key != NESTED => Some(key),
                _ => None,
            },
        })
    }
}

/// A value that is chosen when a pipeline is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionConstant<'m> {
    /// The global variable that receives the value.
    pub global: ValueId,
    /// Such as `bool` or `float2`.
    pub type_name: &'m str,
    /// The name in the source.
    pub name: &'m str,
    /// The index in the source.
    pub index: u32,
    /// Whether a value must be given.
    pub required: bool,
}

/// The module's function constants, in its own order.
pub fn function_constants(module: &Module) -> Result<Vec<FunctionConstant<'_>>> {
    let read = |&id| {
        let mut tuple = Cursor::new(module, id, "a function constant")?;
        Ok(FunctionConstant {
            global: tuple.value("a function constant's variable")?,
            type_name: tuple.string("a function constant's type")?,
            name: tuple.string("a function constant's name")?,
            index: tuple.integer("a function constant's index")?,
            required: tuple.remaining() == 0
                || tuple.integer("whether a function constant is required")? != 0,
        })
    };
    module.named_metadata("air.function_constants").iter().map(read).collect()
}
