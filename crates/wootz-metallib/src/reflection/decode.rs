//! From FlatBuffer bytes to objects.

use std::fmt::Display;

use super::schema::{Kind, Type, types};
use super::{EnumValue, IDENTIFIER, NODES_SLOT, NodeId, Object, UnknownNode, Value};
use crate::{Error, ErrorKind, Result};

/// Tables and strings can be referred to many times, so a small buffer can describe a huge tree. Decoding may
/// allocate or scan this many bytes per byte of input, and [`ALLOWANCE`] more.
const EXPANSION: usize = 64;
const ALLOWANCE: usize = 1 << 20;

pub(super) fn root(data: &[u8]) -> Result<Object> {
    let budget = data.len().saturating_mul(EXPANSION).saturating_add(ALLOWANCE);
    let mut decoder = Decoder { data, budget, node_count: 0 };
    if decoder.bytes(4, 4, "the identifier")? != IDENTIFIER {
        return Err(malformed(4, "the identifier is not `AIRR`"));
    }
    let root = decoder.follow(0)?;
    if let Some(nodes) = decoder.table(root)?.field(NODES_SLOT, 4)? {
        decoder.node_count = decoder.u32(decoder.follow(nodes)?, "the number of nodes")?;
    }
    decoder.object(&types::Reflection, root)
}

fn malformed(offset: usize, message: impl Display) -> Error {
    Error::new(ErrorKind::MalformedReflection, message).at(offset)
}

/// A table whose bytes and vtable are known to lie inside the data.
struct Table<'a> {
    start: usize,
    size: usize,
    slots: &'a [[u8; 2]],
}

impl Table<'_> {
    /// Where the field of `size` bytes in this slot is, if it is present.
    fn field(&self, slot: usize, size: usize) -> Result<Option<usize>> {
        match self.slots.get(slot).map_or(0, |bytes| usize::from(u16::from_le_bytes(*bytes))) {
            0 => Ok(None),
            offset if offset >= 4 && offset + size <= self.size => Ok(Some(self.start + offset)),
            _ => Err(malformed(
                self.start,
                format!("field {slot} lies outside its table of {} bytes", self.size),
            )),
        }
    }

    fn has_fields_from(&self, slot: usize) -> bool {
        self.slots.iter().skip(slot).any(|offset| *offset != [0, 0])
    }
}

struct Decoder<'a> {
    data: &'a [u8],
    budget: usize,
    node_count: u32,
}

impl<'a> Decoder<'a> {
    fn bytes(&self, at: usize, length: usize, what: &str) -> Result<&'a [u8]> {
        let bytes = self.data.get(at..).and_then(|rest| rest.get(..length));
        bytes.ok_or_else(|| {
            malformed(at.min(self.data.len()), format!("the reflection data ends inside {what}"))
        })
    }

    fn array<const N: usize>(&self, at: usize, what: &str) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.bytes(at, N, what)?);
        Ok(array)
    }

    fn u32(&self, at: usize, what: &str) -> Result<u32> {
        self.array(at, what).map(u32::from_le_bytes)
    }

    fn follow(&self, at: usize) -> Result<usize> {
        let distance = self.u32(at, "a reference")? as usize;
        let target = at.checked_add(distance).filter(|target| distance >= 4 && *target < self.data.len());
        target.ok_or_else(|| malformed(at, "a reference points outside the reflection data"))
    }

    fn spend(&mut self, bytes: usize, at: usize) -> Result<()> {
        self.budget = self.budget.checked_sub(bytes).ok_or_else(|| {
            let message = format!("the reflection data expands to more than {EXPANSION} times its size");
            Error::new(ErrorKind::LimitExceeded, message).at(at)
        })?;
        Ok(())
    }

    fn table(&mut self, start: usize) -> Result<Table<'a>> {
        let distance = i32::from_le_bytes(self.array(start, "a table")?);
        let vtable = usize::try_from(start as i64 - i64::from(distance)).ok();
        let vtable = vtable.filter(|vtable| *vtable < self.data.len());
        let vtable =
            vtable.ok_or_else(|| malformed(start, "a table's vtable lies outside the reflection data"))?;
        let length = usize::from(u16::from_le_bytes(self.array(vtable, "a vtable")?));
        let ([_, size, slots @ ..], []) = self.bytes(vtable, length, "a vtable")?.as_chunks() else {
            return Err(malformed(vtable, format!("a vtable cannot be {length} bytes long")));
        };
        let size = usize::from(u16::from_le_bytes(*size));
        self.bytes(start, size, "a table")?;
        self.spend(length, start)?;
        Ok(Table { start, size, slots })
    }

    fn blank(&mut self, ty: &'static Type, at: usize) -> Result<Object> {
        self.spend(ty.fields.len() * size_of::<Option<Value>>(), at)?;
        Ok(Object::of(ty))
    }

    fn object(&mut self, ty: &'static Type, start: usize) -> Result<Object> {
        let table = self.table(start)?;
        let mut object = self.blank(ty, start)?;
        for (slot, field) in ty.fields.iter().enumerate() {
            match table.field(slot, field.kind.inline_size())? {
                Some(at) => object.values[slot] = Some(self.value(field.kind, at)?),
                None if field.required => {
                    return Err(malformed(
                        start,
                        format!("`{}` lacks its required `{}`", ty.name, field.name),
                    ));
                }
                None => {}
            }
        }
        object.has_unknown_fields = table.has_fields_from(ty.fields.len());
        Ok(object)
    }

    fn value(&mut self, kind: Kind, at: usize) -> Result<Value> {
        Ok(match kind {
            Kind::Bool | Kind::OptionalBool => Value::Bool(self.array(at, "a flag")? != [0]),
            Kind::U32 | Kind::OptionalU32 => Value::U32(self.u32(at, "a number")?),
            Kind::U64 => Value::U64(u64::from_le_bytes(self.array(at, "a number")?)),
            Kind::Enum(enumeration) => {
                Value::Enum(EnumValue::of(enumeration, self.bytes(at, 1, "an enum")?[0]))
            }
            Kind::NodeId => match self.u32(at, "a node id")? {
                id if id < self.node_count => Value::NodeId(NodeId(id)),
                id => {
                    return Err(malformed(
                        at,
                        format!("there is no node {id} among {} nodes", self.node_count),
                    ));
                }
            },
            Kind::Struct(ty) => {
                let mut object = self.blank(ty, at)?;
                for (index, value) in object.values.iter_mut().enumerate() {
                    *value = Some(Value::U32(self.u32(at + 4 * index, "a struct")?));
                }
                Value::Object(object)
            }
            Kind::String => Value::String(self.string(self.follow(at)?)?),
            Kind::Table(ty) => Value::Object(self.object(ty, self.follow(at)?)?),
            Kind::Node => self.node(self.follow(at)?)?,
            Kind::List(element) => Value::List(self.list(*element, self.follow(at)?)?),
        })
    }

    fn string(&mut self, start: usize) -> Result<String> {
        let length = self.u32(start, "a string")? as usize;
        let [text @ .., 0] = self.bytes(start + 4, length.saturating_add(1), "a string")? else {
            return Err(malformed(start, "a string does not end in NUL"));
        };
        self.spend(length, start)?;
        str::from_utf8(text).map(str::to_owned).map_err(|_| malformed(start, "a string is not UTF-8"))
    }

    fn list(&mut self, element: Kind, start: usize) -> Result<Vec<Value>> {
        let (count, stride) = (self.u32(start, "a vector")? as usize, element.inline_size());
        self.bytes(start + 4, count.saturating_mul(stride), "a vector")?;
        self.spend(count.saturating_mul(size_of::<Value>()), start)?;
        let mut elements = Vec::with_capacity(count);
        for index in 0..count {
            elements.push(self.value(element, start + 4 + index * stride)?);
        }
        Ok(elements)
    }

    fn node(&mut self, start: usize) -> Result<Value> {
        let wrapper = self.table(start)?;
        let tag = wrapper.field(0, 4)?.map_or(Ok(0), |at| self.u32(at, "a node's type"))?;
        let table = wrapper.field(1, 4)?.map(|at| self.follow(at)).transpose()?;
        match (Type::tagged(tag), table) {
            (Some(ty), Some(table)) => {
                let mut node = self.object(ty, table)?;
                node.has_unknown_fields |= wrapper.has_fields_from(2);
                Ok(Value::Object(node))
            }
            (Some(ty), None) => Err(malformed(start, format!("a `{}` node has no table", ty.name))),
            (None, _) => Ok(Value::UnknownNode(UnknownNode { tag, offset: table.unwrap_or(start) as u64 })),
        }
    }
}
