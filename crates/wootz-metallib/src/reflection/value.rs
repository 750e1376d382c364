//! The values that fields hold.

use std::fmt::{self, Debug, Display};

use super::Object;
use super::schema::{ENUMS, Enumeration, Kind};
use crate::{Error, Result};

/// A reference to a node: its position in the `nodes` of the [`Reflection`](super::Reflection) root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

/// A value of one of the schema's enumerations, which may be newer than this crate.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EnumValue {
    enumeration: &'static Enumeration,
    value: u8,
}

impl EnumValue {
    pub(super) const fn of(enumeration: &'static Enumeration, value: u8) -> Self {
        Self { enumeration, value }
    }

    /// The value with this number in the enumeration `type_name`, whether or not the schema names it.
    ///
    /// # Errors
    /// The schema has no such enumeration.
    pub fn new(type_name: &str, value: u8) -> Result<Self> {
        let found = ENUMS.iter().find_map(|kind| match kind {
            Kind::Enum(enumeration) if enumeration.name == type_name => Some(Self::of(enumeration, value)),
            _ => None,
        });
        found.ok_or_else(|| Error::invalid(format!("the reflection schema has no enumeration `{type_name}`")))
    }

    /// The enumeration, such as `AddressSpace`.
    pub fn type_name(self) -> &'static str {
        self.enumeration.name
    }

    /// The value's name, such as `Global`, or `None` if the schema does not know the number.
    pub fn name(self) -> Option<&'static str> {
        self.enumeration.values.iter().find(|(_, value)| *value == self.value).map(|(name, _)| *name)
    }

    /// The value's number.
    pub fn value(self) -> u8 {
        self.value
    }
}

impl Display for EnumValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "{}", self.value),
        }
    }
}

impl Debug for EnumValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}::{self}", self.type_name())
    }
}

/// A node of a kind that the schema does not know. It keeps the other nodes' ids right, but cannot be encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct UnknownNode {
    /// The number of the node's type.
    pub tag: u32,
    /// Where the node's table starts in the reflection data.
    pub offset: u64,
}

/// The content of a field, or an element of a list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// A `bool`, or the content of a `BoolValue`.
    Bool(bool),
    /// A `u32`, or the content of a `UIntValue`.
    U32(u32),
    /// A `u64`.
    U64(u64),
    /// A value of an enumeration.
    Enum(EnumValue),
    /// A string.
    String(String),
    /// A reference to a node.
    NodeId(NodeId),
    /// A table, a struct or a node.
    Object(Object),
    /// A node that could not be decoded. Only the root's `nodes` hold these.
    UnknownNode(UnknownNode),
    /// A vector.
    List(Vec<Value>),
}

/// For each variant: the conversion into it and the accessor out of it.
macro_rules! variants {
    ($($variant:ident($owned:ty), $accessor:ident($inner:ident) -> $borrowed:ty = $result:expr;)*) => {
        impl Value {$(
            #[doc = concat!("The content of a [`Value::", stringify!($variant), "`].")]
            pub fn $accessor(&self) -> Option<$borrowed> {
                if let Self::$variant($inner) = self { Some($result) } else { None }
            }
        )*}

        $(impl From<$owned> for Value {
            fn from(value: $owned) -> Self {
                Self::$variant(value)
            }
        })*
    };
}

variants! {
    Bool(bool), as_bool(flag) -> bool = *flag;
    U32(u32), as_u32(number) -> u32 = *number;
    U64(u64), as_u64(number) -> u64 = *number;
    Enum(EnumValue), as_enum(value) -> EnumValue = *value;
    String(String), as_str(text) -> &str = text;
    NodeId(NodeId), as_node_id(id) -> NodeId = *id;
    Object(Object), as_object(object) -> &Object = object;
}

impl Value {
    /// The elements of a [`Value::List`].
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::List(elements) = self { Some(elements) } else { None }
    }

    /// [`Object::get`] if this is an object, and otherwise `None`.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.as_object()?.get(field)
    }

    /// Turns the value into what a field of this kind holds, or hands back the part that does not fit.
    pub(super) fn conform(self, kind: Kind) -> std::result::Result<Self, Self> {
        let member = |enumeration, number| Self::Enum(EnumValue::of(enumeration, number));
        let fits = match (kind, &self) {
            (Kind::Enum(enumeration), Self::String(name)) => {
                let found = enumeration.values.iter().find(|(candidate, _)| candidate == name);
                return found.map(|(_, number)| member(enumeration, *number)).ok_or(self);
            }
            (Kind::Enum(enumeration), Self::U32(number)) => {
                return u8::try_from(*number).map(|number| member(enumeration, number)).or(Err(self));
            }
            (Kind::List(element), _) => {
                let Self::List(values) = self else { return Err(self) };
                let values = values.into_iter().map(|value| value.conform(*element));
                return values.collect::<std::result::Result<_, _>>().map(Self::List);
            }
            (Kind::Enum(enumeration), Self::Enum(value)) => value.type_name() == enumeration.name,
            (Kind::Struct(ty) | Kind::Table(ty), Self::Object(object)) => object.type_name() == ty.name,
            (Kind::Node, Self::Object(object)) => object.node_tag().is_some(),
            (Kind::Bool | Kind::OptionalBool, Self::Bool(_))
            | (Kind::U32 | Kind::OptionalU32, Self::U32(_))
            | (Kind::U64, Self::U64(_))
            | (Kind::String, Self::String(_))
            | (Kind::NodeId, Self::NodeId(_))
            | (Kind::Node, Self::UnknownNode(_)) => true,
            _ => false,
        };
        if fits { Ok(self) } else { Err(self) }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(elements: Vec<T>) -> Self {
        Self::List(elements.into_iter().map(Into::into).collect())
    }
}
