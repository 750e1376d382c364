//! A parsed module: its globals, functions, constants and metadata.

use crate::attributes::AttributeTable;
use crate::{
    ArgumentAttributes, AttributesId, Body, Constant, MetadataId, TypeId, Types, Value, ValueId, ValueKind,
};

/// One LLVM module.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The target, such as `air64-apple-macosx14.0.0`.
    pub triple: String,
    /// Every type that the module mentions.
    pub types: Types,
    /// The global variables, in module order.
    pub globals: Vec<Global>,
    /// The functions, declared or defined, in module order.
    pub functions: Vec<Function>,
    /// The paths that instructions' lines refer to. One that the module does not give is empty.
    pub source_files: Vec<String>,
    /// The values that all functions can use. A body's own values are numbered on from these.
    pub(crate) values: Vec<Value>,
    pub(crate) attributes: AttributeTable,
    pub(crate) metadata: Vec<Metadata>,
    /// The values that stood directly in tuples before LLVM 3.6, and so had no number of their own.
    pub(crate) inline_metadata: Vec<Metadata>,
    pub(crate) named_metadata: Vec<(String, Vec<MetadataId>)>,
}

/// A global variable.
#[derive(Clone, Debug)]
pub struct Global {
    /// Its symbol.
    pub name: String,
    /// The type of what it holds.
    pub ty: TypeId,
    /// In AIR: 0 thread, 1 device, 2 constant, 3 threadgroup.
    pub address_space: u32,
    /// Its first value, a module-level one, unless it is defined elsewhere.
    pub initializer: Option<ValueId>,
    /// Its alignment in bytes, where stated.
    pub align: Option<u32>,
    /// Its section, or nothing.
    pub section: String,
}

/// A function.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its symbol.
    pub name: String,
    /// Its type, always a [`Type::Function`](crate::Type::Function).
    pub ty: TypeId,
    /// Its code, unless it is only declared.
    pub body: Option<Body>,
}

/// A piece of metadata.
#[derive(Clone, Debug, PartialEq)]
pub enum Metadata {
    /// Text, with anything that is not UTF-8 replaced.
    String(String),
    /// A module-level value.
    Value(ValueId),
    /// A list, in which `None` is LLVM's `null`.
    Tuple(Vec<Option<MetadataId>>),
    /// In debug information, a scope with its file, or a file with its path. The id has not been checked.
    InFile(MetadataId),
    /// Any other node of debug information.
    Other,
}

impl Module {
    /// A module-level value, or with the body that mentions it, any value.
    ///
    /// # Panics
    /// If the id comes from another module or body.
    pub fn value<'a>(&'a self, id: ValueId, body: Option<&'a Body>) -> &'a Value {
        match body {
            Some(body) if id.index() >= body.first_value => &body.values[id.index() - body.first_value],
            _ => &self.values[id.index()],
        }
    }

    /// The bits of a value that is a plain number. See [`value`](Self::value).
    pub fn number(&self, id: ValueId, body: Option<&Body>) -> Option<u64> {
        match self.value(id, body).kind {
            ValueKind::Constant(Constant::Bits(bits)) => Some(bits),
            ValueKind::Constant(Constant::Zero) => Some(0),
            _ => None,
        }
    }

    /// The first function with this symbol.
    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }

    /// What the call with these attributes says about its argument at `position`.
    pub fn argument_attributes(&self, id: AttributesId, position: usize) -> ArgumentAttributes {
        let table = &self.attributes;
        let list = usize::try_from(id.0.wrapping_sub(1)).ok().and_then(|index| table.lists.get(index));
        let mut groups = list.into_iter().flatten().filter_map(|group| table.groups.get(group));
        groups.find(|(subject, _)| *subject == position as u64 + 1).map(|group| group.1).unwrap_or_default()
    }

    /// A piece of this module's metadata.
    pub fn metadata(&self, id: MetadataId) -> &Metadata {
        self.find_metadata(id).expect("an id comes from this module, and parsing checked them all")
    }

    pub(crate) fn find_metadata(&self, id: MetadataId) -> Option<&Metadata> {
        match id.0.checked_sub(MetadataId::INLINE) {
            Some(index) => self.inline_metadata.get(index as usize),
            None => self.metadata.get(id.0 as usize),
        }
    }

    /// The operands of the named metadata `!name`; none if the module lacks it.
    pub fn named_metadata(&self, name: &str) -> &[MetadataId] {
        self.named_metadata.iter().find(|(own, _)| own == name).map_or(&[], |(_, operands)| operands)
    }
}
