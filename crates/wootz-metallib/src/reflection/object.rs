//! Tables and structs, with fields by name.

use std::fmt::{self, Debug};

use super::schema::Type;
use super::{NodeId, Value};
use crate::{Error, Result};

/// A table or struct of the reflection schema. Its fields always have the types that the schema gives them.
///
/// A field that the data leaves out is *absent*. An absent number, flag or enum stands for its default, which
/// [`get`](Self::get) supplies and [`stored`](Self::stored) does not. The schema marks optional numbers by
/// wrapping them (`UIntValue`, `BoolValue`); those appear here unwrapped, and have no default.
///
/// Objects are equal when their types are, and [`get`](Self::get) gives the same for every field.
///
/// ```
/// use wootz_metallib::reflection::Object;
///
/// let buffer = Object::new("BufferArg")?.with("name", "weights")?.with("access_qualifier", "Read")?;
/// assert_eq!(buffer.get("unused"), Some(&false.into())); // a default
/// assert_eq!(buffer.stored("unused"), None);
/// assert_eq!(buffer.get("location_index"), None); // not specified, which is not 0
/// # Ok::<(), wootz_metallib::Error>(())
/// ```
#[derive(Clone)]
pub struct Object {
    pub(super) ty: &'static Type,
    /// One per field of `ty`.
    pub(super) values: Box<[Option<Value>]>,
    pub(super) has_unknown_fields: bool,
}

/// One field of an [`Object`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field<'a> {
    /// The field's name in the schema.
    pub name: &'static str,
    /// What [`Object::get`] gives.
    pub value: Option<&'a Value>,
    /// Whether the object holds the value, as opposed to the schema supplying it as a default.
    pub is_stored: bool,
}

impl Object {
    /// An object of the type that Apple's schema calls `type_name`, with every field absent.
    ///
    /// # Errors
    /// The schema has no such table or struct.
    pub fn new(type_name: &str) -> Result<Self> {
        let ty = Type::named(type_name);
        ty.map(Self::of)
            .ok_or_else(|| Error::invalid(format!("the reflection schema has no type `{type_name}`")))
    }

    pub(super) fn of(ty: &'static Type) -> Self {
        Self { ty, values: ty.fields.iter().map(|_| None).collect(), has_unknown_fields: false }
    }

    /// The type's name in Apple's schema, without a namespace: `BufferArg`, `KernelFunction`.
    pub fn type_name(&self) -> &'static str {
        self.ty.name
    }

    /// The number that marks this type among the root's nodes, or `None` if it is not a node type.
    pub fn node_tag(&self) -> Option<u32> {
        self.ty.tag
    }

    /// Whether the type has a field of this name.
    pub fn has_field(&self, field: &str) -> bool {
        self.ty.slot(field).is_some()
    }

    /// Whether the decoded table had fields that the schema does not know. Encoding would lose them, so such an
    /// object is not encoded.
    pub fn has_unknown_fields(&self) -> bool {
        self.has_unknown_fields
    }

    /// The first field that the schema requires and this object lacks.
    pub(crate) fn missing_field(&self) -> Option<&'static str> {
        let mut fields = self.ty.fields.iter().zip(&self.values);
        fields.find(|(field, value)| field.required && value.is_none()).map(|(field, _)| field.name)
    }

    /// The field's value, or its default. `None` if it is absent and has no default, or if there is no such field.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.field(self.ty.slot(field)?).value
    }

    /// The field's value, only if the object holds one.
    pub fn stored(&self, field: &str) -> Option<&Value> {
        self.values[self.ty.slot(field)?].as_ref()
    }

    /// The references in a list such as `arguments`. An absent list has none.
    pub fn node_ids(&self, field: &str) -> impl Iterator<Item = NodeId> + use<'_> {
        self.get(field).and_then(Value::as_list).unwrap_or_default().iter().filter_map(Value::as_node_id)
    }

    /// Every field of the type, absent ones too, in the order of the schema.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        (0..self.values.len()).map(|slot| self.field(slot))
    }

    fn field(&self, slot: usize) -> Field<'_> {
        let (field, stored) = (&self.ty.fields[slot], self.values[slot].as_ref());
        Field { name: field.name, value: stored.or(field.default.as_ref()), is_stored: stored.is_some() }
    }

    /// Sets a field. One that holds an enum also takes the value's name or its number.
    ///
    /// # Errors
    /// There is no such field, or it holds another type. The object is then unchanged.
    pub fn set(&mut self, field: &str, value: impl Into<Value>) -> Result<()> {
        let name = self.ty.name;
        let slot =
            self.ty.slot(field).ok_or_else(|| Error::invalid(format!("`{name}` has no field `{field}`")))?;
        let kind = self.ty.fields[slot].kind;
        let value = value.into().conform(kind);
        let mismatch = |found| {
            Error::invalid(format!("`{name}.{field}` has the type {kind}, and cannot hold {found:?}"))
        };
        self.values[slot] = Some(value.map_err(mismatch)?);
        Ok(())
    }

    /// [`set`](Self::set), for building an object in one expression.
    ///
    /// # Errors
    /// Those of [`set`](Self::set).
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Result<Self> {
        self.set(field, value)?;
        Ok(self)
    }

    /// Makes a field absent, and returns what it held.
    pub fn take(&mut self, field: &str) -> Option<Value> {
        self.values[self.ty.slot(field)?].take()
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.ty.name == other.ty.name
            && self.has_unknown_fields == other.has_unknown_fields
            && self.fields().map(|field| field.value).eq(other.fields().map(|field| field.value))
    }
}

impl Eq for Object {}

impl Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct(self.ty.name);
        for (field, value) in self.ty.fields.iter().zip(&self.values) {
            if let Some(value) = value {
                out.field(field.name, value);
            }
        }
        if self.has_unknown_fields { out.finish_non_exhaustive() } else { out.finish() }
    }
}
