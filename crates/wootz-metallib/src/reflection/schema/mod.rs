//! The reflection schema as data. The decoder, the encoder and [`Object`](super::Object) know no type by
//! name: all three walk these tables.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::sync::LazyLock;

use super::{EnumValue, Value};

/// What a field holds, and so how it is stored.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Bool,
    U32,
    U64,
    Enum(&'static Enumeration),
    /// The struct `BoolValue`: a flag that has no default.
    OptionalBool,
    /// The struct `UIntValue`: a number that has no default.
    OptionalU32,
    NodeId,
    String,
    /// A struct of `u32` fields, stored inline.
    Struct(&'static Type),
    Table(&'static Type),
    /// A table that pairs a `u32` tag with a table of the node type that has this tag.
    Node,
    List(&'static Kind),
}

impl Kind {
    /// The bytes that a value takes inside a table or a vector.
    pub fn inline_size(self) -> usize {
        match self {
            Self::Bool | Self::OptionalBool | Self::Enum(_) => 1,
            Self::U64 => 8,
            Self::Struct(ty) => 4 * ty.fields.len(),
            _ => 4,
        }
    }

    pub fn alignment(self) -> usize {
        if let Self::Struct(_) = self { 4 } else { self.inline_size() }
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool | Self::OptionalBool => "bool",
            Self::U32 | Self::OptionalU32 => "u32",
            Self::U64 => "u64",
            Self::Enum(enumeration) => enumeration.name,
            Self::NodeId => "NodeId",
            Self::String => "string",
            Self::Struct(ty) | Self::Table(ty) => ty.name,
            Self::Node => "node",
            Self::List(element) => return write!(f, "[{element}]"),
        })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Enumeration {
    pub name: &'static str,
    pub values: &'static [(&'static str, u8)],
}

/// A field's place in [`Type::fields`] is its vtable slot.
#[derive(Debug)]
pub(super) struct FieldType {
    pub name: &'static str,
    pub kind: Kind,
    pub required: bool,
    /// What an absent field stands for. Only plain numbers, flags and enums have one.
    pub default: Option<Value>,
}

impl FieldType {
    const fn new(name: &'static str, kind: Kind, required: bool, default: u8) -> Self {
        let default = match kind {
            Kind::Bool => Some(Value::Bool(default != 0)),
            Kind::U32 => Some(Value::U32(default as u32)),
            Kind::Enum(enumeration) => Some(Value::Enum(EnumValue::of(enumeration, default))),
            _ => None,
        };
        Self { name, kind, required, default }
    }
}

#[derive(Debug)]
pub(super) struct Type {
    pub name: &'static str,
    /// The tag of a node type.
    pub tag: Option<u32>,
    pub fields: &'static [FieldType],
}

impl Type {
    pub fn named(name: &str) -> Option<&'static Self> {
        static BY_NAME: LazyLock<HashMap<&str, &Type>> =
            LazyLock::new(|| Type::all().map(|ty| (ty.name, ty)).collect());
        BY_NAME.get(name).copied()
    }

    pub fn tagged(tag: u32) -> Option<&'static Self> {
        static BY_TAG: LazyLock<HashMap<u32, &Type>> =
            LazyLock::new(|| Type::all().filter_map(|ty| Some((ty.tag?, ty))).collect());
        BY_TAG.get(&tag).copied()
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        tables::PLAIN.iter().copied().chain(tables::NODES.iter().copied().flatten())
    }

    pub fn slot(&self, field: &str) -> Option<usize> {
        self.fields.iter().position(|candidate| candidate.name == field)
    }

    /// Whether this is an argument that the system supplies, such as a thread's position. All of those, and no
    /// others, have these four fields.
    pub fn is_built_in_argument(&self) -> bool {
        self.fields.iter().map(|field| field.name).eq(["function_constant", "type_name", "name", "unused"])
    }
}

/// The [`Kind`] that a type in `tables.rs` stands for.
macro_rules! kind {
    (bool) => {
        Kind::Bool
    };
    (u32) => {
        Kind::U32
    };
    (u64) => {
        Kind::U64
    };
    (string) => {
        Kind::String
    };
    (BoolValue) => {
        Kind::OptionalBool
    };
    (UIntValue) => {
        Kind::OptionalU32
    };
    (NodeId) => {
        Kind::NodeId
    };
    (Node) => {
        Kind::Node
    };
    ([$element:tt]) => {
        Kind::List(&const { kind!($element) })
    };
    ($declared:ident) => {
        kinds::$declared
    };
}

macro_rules! fields {
    ($($(#[$required:ident])? $name:ident: $kind:tt $(= $default:literal)?),*) => {
        &[$(FieldType::new(stringify!($name), kind!($kind), false $(|| is_set!($required))?, 0 $(+ $default)?)),*]
    };
}

macro_rules! is_set {
    (required) => {
        true
    };
}

/// Declares the whole schema. Node types that share a layout are declared together, each with its tag.
macro_rules! schema {
    (
        enums { $($enum:ident { $($value:ident = $number:literal),* })* }
        plain { $($form:ident $plain:ident { $($plain_fields:tt)* })* }
        nodes { $($($node:ident = $tag:literal),+ { $($node_fields:tt)* })* }
    ) => {
        #[allow(non_upper_case_globals)]
        pub(in crate::reflection) mod types {
            use super::*;
            $(pub static $plain: Type =
                Type { name: stringify!($plain), tag: None, fields: fields!($($plain_fields)*) };)*
        }

        #[allow(non_upper_case_globals, dead_code)]
        mod kinds {
            use super::*;
            $(pub const $enum: Kind = Kind::Enum(&Enumeration {
                name: stringify!($enum),
                values: &[$((stringify!($value), $number)),*],
            });)*
            $(pub const $plain: Kind = Kind::$form(&types::$plain);)*
        }

        pub(in crate::reflection) static ENUMS: &[Kind] = &[$(kinds::$enum),*];
        pub(super) static PLAIN: &[&Type] = &[$(&types::$plain),*];
        pub(super) static NODES: &[&[Type]] = &[$({
            const FIELDS: &[FieldType] = fields!($($node_fields)*);
            &[$(Type { name: stringify!($node), tag: Some($tag), fields: FIELDS }),+]
        }),*];
    };
}

mod tables;
#[cfg(test)]
mod tests;

pub(super) use tables::{ENUMS, types};
