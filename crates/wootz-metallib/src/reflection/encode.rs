//! From objects to FlatBuffer bytes, in the order of Apple's linker.
//!
//! A FlatBuffer is built from its end towards its start, so that everything is written before what refers to it.
//! Here the bytes are appended in reverse and turned round at the end, and a *position* is a distance from the end.

use std::collections::HashMap;

use super::schema::Kind;
use super::{IDENTIFIER, Object, Value};
use crate::{Error, ErrorKind, Result};

pub(super) fn root(root: &Object, node_count: usize) -> Result<Vec<u8>> {
    let mut encoder = Encoder { node_count, alignment: 4, ..Encoder::default() };
    let root = encoder.object(root)?;
    encoder.align(encoder.alignment, 8);
    encoder.put(IDENTIFIER);
    encoder.reference(root);
    // Distances were cut to 32 bits as they were written, which lost nothing if this holds.
    if i32::try_from(encoder.reversed.len()).is_err() {
        return Err(Error::new(ErrorKind::LimitExceeded, "reflection data cannot exceed 2 GiB"));
    }
    encoder.reversed.reverse();
    Ok(encoder.reversed)
}

/// What goes inside a table or a vector.
#[derive(Clone, Copy)]
enum Inline<'a> {
    Byte(u8),
    Word(u32),
    Long(u64),
    Struct(&'a Object),
    Reference(usize),
}

#[derive(Default)]
struct Encoder<'a> {
    reversed: Vec<u8>,
    strings: HashMap<&'a str, usize>,
    vtables: HashMap<Vec<u16>, usize>,
    node_count: usize,
    /// The largest alignment of anything written, which the whole buffer must have.
    alignment: usize,
}

impl<'a> Encoder<'a> {
    fn position(&self) -> usize {
        self.reversed.len()
    }

    fn put(&mut self, bytes: &[u8]) {
        self.reversed.extend(bytes.iter().rev());
    }

    /// Pads so that the position is aligned once `upcoming` more bytes are written.
    fn align(&mut self, alignment: usize, upcoming: usize) {
        self.alignment = self.alignment.max(alignment);
        self.reversed.resize((self.position() + upcoming).next_multiple_of(alignment) - upcoming, 0);
    }

    fn word(&mut self, word: u32) {
        self.align(4, 0);
        self.put(&word.to_le_bytes());
    }

    fn reference(&mut self, target: usize) {
        self.align(4, 0);
        self.word((self.position() + 4 - target) as u32);
    }

    fn inline(&mut self, item: Inline) {
        match item {
            Inline::Byte(byte) => self.put(&[byte]),
            Inline::Word(word) => self.word(word),
            Inline::Long(long) => self.put(&long.to_le_bytes()),
            Inline::Struct(object) => {
                for value in object.values.iter().rev() {
                    self.word(value.as_ref().and_then(Value::as_u32).unwrap_or(0));
                }
            }
            Inline::Reference(target) => self.reference(target),
        }
    }

    /// Writes whatever the value keeps out of line.
    fn prepare(&mut self, kind: Kind, value: &'a Value) -> Result<Inline<'a>> {
        Ok(match (kind, value) {
            (_, Value::Bool(flag)) => Inline::Byte(u8::from(*flag)),
            (_, Value::Enum(value)) => Inline::Byte(value.value()),
            (_, Value::U32(number)) => Inline::Word(*number),
            (_, Value::U64(number)) => Inline::Long(*number),
            (_, Value::NodeId(id)) if (id.0 as usize) < self.node_count => Inline::Word(id.0),
            (_, Value::NodeId(id)) => {
                return Err(Error::invalid(format!(
                    "there is no node {} among {} nodes",
                    id.0, self.node_count
                )));
            }
            (_, Value::String(text)) => Inline::Reference(self.string(text)),
            (Kind::Struct(_), Value::Object(object)) => Inline::Struct(object),
            (Kind::Node, Value::Object(node)) => Inline::Reference(self.node(node)?),
            (_, Value::Object(object)) => Inline::Reference(self.object(object)?),
            (_, Value::UnknownNode(node)) => {
                let message = format!("a node of the unknown type {} cannot be encoded", node.tag);
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            (Kind::List(element), Value::List(values)) => Inline::Reference(self.list(*element, values)?),
            (_, Value::List(_)) => unreachable!("`Object::set` lets only list fields hold lists"),
        })
    }

    fn string(&mut self, text: &'a str) -> usize {
        if let Some(position) = self.strings.get(text) {
            return *position;
        }
        self.align(4, text.len() + 1);
        self.put(&[0]);
        self.put(text.as_bytes());
        self.word(text.len() as u32);
        self.strings.insert(text, self.position());
        self.position()
    }

    fn list(&mut self, element: Kind, values: &'a [Value]) -> Result<usize> {
        let items = values.iter().map(|value| self.prepare(element, value)).collect::<Result<Vec<_>>>()?;
        self.align(element.alignment().max(4), items.len() * element.inline_size());
        items.iter().rev().for_each(|item| self.inline(*item));
        self.word(items.len() as u32);
        Ok(self.position())
    }

    fn node(&mut self, node: &'a Object) -> Result<usize> {
        // `Reflection::node_mut` lets a node be overwritten with any object.
        let tag = node
            .node_tag()
            .ok_or_else(|| Error::invalid(format!("`{}` is not a node type", node.type_name())))?;
        let table = self.object(node)?;
        Ok(self.table(&[(1, Inline::Reference(table)), (0, Inline::Word(tag))]))
    }

    fn object(&mut self, object: &'a Object) -> Result<usize> {
        let name = object.type_name();
        if object.has_unknown_fields {
            let message = format!("a `{name}` with fields that the schema does not know cannot be encoded");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        if let Some(field) = object.missing_field() {
            return Err(Error::invalid(format!("`{name}` requires `{field}`")));
        }
        let mut fields = Vec::with_capacity(object.values.len());
        for (slot, (field, value)) in object.ty.fields.iter().zip(&object.values).enumerate() {
            if let Some(stored) = value.as_ref().filter(|_| *value != field.default) {
                fields.push((slot, self.prepare(field.kind, stored)?));
            }
        }
        // Apple writes built-in arguments in slot order, and everything else as `flatc` generates it.
        if !object.ty.is_built_in_argument() {
            fields.reverse();
            fields.sort_by_key(|(_, item)| matches!(item, Inline::Byte(_)));
        }
        Ok(self.table(&fields))
    }

    /// Writes the fields in the order given, then the table's link to its vtable, then that vtable if it is new.
    fn table(&mut self, fields: &[(usize, Inline)]) -> usize {
        // Padding in front of the first field counts towards the table's size.
        let end = self.position();
        let mut positions = Vec::with_capacity(fields.len());
        for (slot, item) in fields {
            self.inline(*item);
            positions.push((*slot, self.position()));
        }
        self.word(0);
        let start = self.position();

        let mut vtable = vec![0; 2 + fields.iter().map(|(slot, _)| slot + 1).max().unwrap_or(0)];
        vtable[0] = 2 * vtable.len() as u16;
        vtable[1] = (start - end) as u16;
        for (slot, position) in positions {
            vtable[2 + slot] = (start - position) as u16;
        }
        let vtable = *self.vtables.entry(vtable).or_insert_with_key(|entries| {
            self.reversed.extend(entries.iter().rev().flat_map(|entry| entry.to_be_bytes()));
            self.reversed.len()
        });
        let link = vtable.wrapping_sub(start) as u32;
        self.reversed[start - 4..start].copy_from_slice(&link.to_be_bytes());
        start
    }
}
