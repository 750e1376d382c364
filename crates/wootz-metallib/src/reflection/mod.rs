//! Reflection data: what a function's arguments are, where they are bound and how they are laid out.
//!
//! [`Reflection`] is the whole of the data, under the names of Apple's schema. [`Signature`] is a typed view of
//! the part that it takes to launch a kernel.

mod decode;
mod encode;
mod object;
mod schema;
mod signature;
mod value;

use std::ops::Index;

pub use object::{Field, Object};
pub use signature::{Access, Allocation, Argument, ArgumentKind, Constant, Member, Signature};
pub use value::{EnumValue, NodeId, UnknownNode, Value};

use crate::{Error, Result, Version};
use schema::types;

/// The file identifier of the FlatBuffer.
const IDENTIFIER: &[u8; 4] = b"AIRR";

/// The slots of the two fields of the root that are handled here.
const VERSION_SLOT: usize = 0;
const NODES_SLOT: usize = 1;

/// The root of a function's reflection data. Its nodes describe the function, the arguments and their types, and
/// everything else refers to them by [`NodeId`], with which the root can be indexed.
///
/// ```
/// use wootz_metallib::reflection::{Object, Reflection};
///
/// let mut built = Reflection::new();
/// let argument = built.push(Object::new("BufferArg")?.with("name", "a")?.with("location_index", 0u32)?)?;
/// let kernel = Object::new("KernelFunction")?.with("name", "scale")?.with("arguments", vec![argument])?;
/// let kernel = built.push(kernel)?;
/// built.set("kernel_functions", vec![kernel])?;
///
/// let decoded = Reflection::decode(&built.encode()?)?;
/// assert_eq!(decoded, built);
/// assert_eq!(decoded[argument].get("name"), Some(&"a".into()));
/// # Ok::<(), wootz_metallib::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reflection {
    root: Object,
}

impl Reflection {
    /// A root with no nodes, at version 0.4.0, which is what Xcode 26 writes.
    pub fn new() -> Self {
        let mut reflection = Self { root: Object::of(&types::Reflection) };
        reflection.set_version(Some(Version::new(0, 4, 0)));
        reflection
    }

    /// Decodes an `AIRR` FlatBuffer. Every [`NodeId`] in the result names one of its nodes.
    ///
    /// Data from a newer toolchain still decodes: see [`UnknownNode`], [`EnumValue::name`] and
    /// [`Object::has_unknown_fields`].
    ///
    /// # Errors
    /// The data is malformed or expands beyond the [limit](crate#limits). The offset counts from the start of `data`.
    pub fn decode(data: &[u8]) -> Result<Self> {
        decode::root(data).map(|root| Self { root })
    }

    /// Encodes the data in the order that Apple's linker uses, so that decoding its output and encoding that gives
    /// the same bytes. Like the linker, this leaves out fields that are at their default.
    ///
    /// # Errors
    /// A node or field is unknown to the schema, a required field is absent, or a [`NodeId`] names no node.
    pub fn encode(&self) -> Result<Vec<u8>> {
        encode::root(&self.root, self.nodes().len())
    }

    /// The root as an object of type `Reflection`, with lists such as `kernel_functions`.
    pub fn root(&self) -> &Object {
        &self.root
    }

    /// Sets a field of the root.
    ///
    /// # Errors
    /// Those of [`Object::set`].
    pub fn set(&mut self, field: &str, value: impl Into<Value>) -> Result<()> {
        self.root.set(field, value)
    }

    /// The version of the schema that the writer followed.
    pub fn version(&self) -> Option<Version> {
        let version = self.root.values[VERSION_SLOT].as_ref()?;
        let part = |name| version.get(name)?.as_u32();
        Some(Version::new(part("major")?, part("minor")?, part("sub_minor")?))
    }

    /// Sets the version, or removes it.
    pub fn set_version(&mut self, version: Option<Version>) {
        self.root.values[VERSION_SLOT] = version.map(|Version { major, minor, patch }| {
            let values = [major, minor, patch].map(|part| Some(Value::U32(part))).into();
            Value::Object(Object { values, ..Object::of(&types::Version) })
        });
    }

    /// The nodes in order of id. Each is a [`Value::Object`] or a [`Value::UnknownNode`].
    pub fn nodes(&self) -> &[Value] {
        self.root.values[NODES_SLOT].as_ref().and_then(Value::as_list).unwrap_or_default()
    }

    /// The node with this id, unless there is none or it is of an unknown kind.
    pub fn node(&self, id: NodeId) -> Option<&Object> {
        self.nodes().get(id.0 as usize)?.as_object()
    }

    /// [`node`](Self::node), to change it.
    pub fn node_mut(&mut self, id: NodeId) -> Option<&mut Object> {
        let Some(Value::List(nodes)) = &mut self.root.values[NODES_SLOT] else { return None };
        if let Value::Object(node) = nodes.get_mut(id.0 as usize)? { Some(node) } else { None }
    }

    /// Adds a node, and returns its id.
    ///
    /// # Errors
    /// The object's type is not a node type.
    pub fn push(&mut self, node: Object) -> Result<NodeId> {
        if node.node_tag().is_none() {
            return Err(Error::invalid(format!("`{}` is not a node type", node.type_name())));
        }
        let id = u32::try_from(self.nodes().len()).map_err(|_| Error::invalid("too many nodes"))?;
        match &mut self.root.values[NODES_SLOT] {
            Some(Value::List(nodes)) => nodes.push(node.into()),
            absent => *absent = Some(vec![node].into()),
        }
        Ok(NodeId(id))
    }
}

impl Default for Reflection {
    fn default() -> Self {
        Self::new()
    }
}

impl Index<NodeId> for Reflection {
    type Output = Value;

    /// # Panics
    /// If there is no such node, which cannot happen with an id that was decoded along with this root.
    fn index(&self, id: NodeId) -> &Value {
        &self.nodes()[id.0 as usize]
    }
}

impl TryFrom<Object> for Reflection {
    type Error = Error;

    /// Takes an object of type `Reflection` as the root.
    fn try_from(root: Object) -> Result<Self> {
        if root.type_name() != types::Reflection.name {
            return Err(Error::invalid(format!(
                "the root must be a `Reflection`, not a `{}`",
                root.type_name()
            )));
        }
        Ok(Self { root })
    }
}

impl From<Reflection> for Object {
    fn from(reflection: Reflection) -> Self {
        reflection.root
    }
}
