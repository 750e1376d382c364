//! A typed view of what it takes to call a function.

use wootz_bitcode::MAX_NESTING;

use super::{NodeId, Object, Reflection, Value};
use crate::{Error, ErrorKind, FunctionType, Result};

/// Nodes share struct layouts and a signature spells each use out, so it may take up to this many bytes.
const MAX_SIZE: usize = 16 << 20;

/// The root's lists of functions.
const FUNCTION_LISTS: [(&str, FunctionType); 8] = [
    ("kernel_functions", FunctionType::KERNEL),
    ("vertex_functions", FunctionType::VERTEX),
    ("fragment_functions", FunctionType::FRAGMENT),
    ("visible_functions", FunctionType::VISIBLE),
    ("intersection_functions", FunctionType::INTERSECTION),
    ("mesh_functions", FunctionType::MESH),
    ("object_functions", FunctionType::OBJECT),
    ("ci_functions", FunctionType::EXTERN),
];

/// A function's arguments, constants and threadgroup memory. It is complete for kernels. For what only other
/// functions have, such as results and interpolation, use the [`Reflection`] itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Signature {
    /// The function's name.
    pub name: String,
    /// What the function is for.
    pub function_type: FunctionType,
    /// The arguments, in the order of the source.
    pub arguments: Vec<Argument>,
    /// The function constants.
    pub constants: Vec<Constant>,
    /// The `threadgroup` variables that the function declares, as opposed to those that it is passed.
    pub threadgroup_variables: Vec<Allocation>,
    /// The limit set by `[[max_total_threads_per_threadgroup]]`.
    pub max_threads_per_threadgroup: Option<u32>,
}

/// An argument in a [`Signature`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Argument {
    /// The name in the source, or nothing if the data has none.
    pub name: String,
    /// The type as the source spells it. For a buffer, that of an element.
    pub type_name: String,
    /// What is passed.
    pub kind: ArgumentKind,
    /// The kind as AIR names it: `buffer`, `texture`, `thread_position_in_grid`.
    pub attribute: String,
    /// The index at which it is bound. Buffers, threadgroup memory, textures and samplers are numbered separately.
    pub index: Option<u32>,
    /// How many consecutive indices it takes: more than one for an array of textures.
    pub count: Option<u32>,
    /// How the function may use it.
    pub access: Option<Access>,
    /// The size of an element in bytes. A `void*` has none.
    pub size: Option<u32>,
    /// The alignment of an element in bytes.
    pub alignment: Option<u32>,
    /// The size of the whole buffer in bytes, if it is passed by reference and not by pointer.
    pub buffer_size: Option<u32>,
    /// The members of an element that is a struct.
    pub members: Vec<Member>,
    /// Whether the function uses it. If not, nothing need be bound.
    pub is_used: bool,
    /// Whether a function constant decides if the argument exists.
    pub is_conditional: bool,
    /// The node that this was made from.
    pub node: NodeId,
}

/// What an [`Argument`] passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArgumentKind {
    /// A buffer in the `device` address space.
    DeviceBuffer,
    /// A buffer in the `constant` address space.
    ConstantBuffer,
    /// Memory in the `threadgroup` address space, whose length is set at launch.
    ThreadgroupMemory,
    /// A texture.
    Texture,
    /// A sampler.
    Sampler,
    /// A value that the system supplies, such as a thread's position. [`Argument::attribute`] says which.
    BuiltIn,
    /// Anything else. [`Argument::attribute`] says what.
    Other,
}

/// How a function may use an [`Argument`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// It only reads.
    Read,
    /// It only writes.
    Write,
    /// It reads and writes.
    ReadWrite,
    /// It reads, perhaps through a sampler.
    Sample,
}

/// A member of a struct.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Member {
    /// The name in the source, or nothing for an anonymous member.
    pub name: String,
    /// The type as the source spells it. For an array, that of an element.
    pub type_name: String,
    /// Bytes from the start of the struct that holds it.
    pub offset: u32,
    /// The size in bytes. For an array, that of an element.
    pub size: u32,
    /// The number of elements, if it is an array.
    pub array_length: Option<u32>,
    /// Its own members, if it is a struct or points to one.
    pub members: Vec<Member>,
    /// For a member of an argument buffer that is bound like an argument, such as a pointer, what it passes.
    pub kind: Option<ArgumentKind>,
}

/// A function constant in a [`Signature`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Constant {
    /// The name in the source.
    pub name: String,
    /// The type as the source spells it.
    pub type_name: String,
    /// The index by which it is set.
    pub index: u32,
    /// Whether it must be set.
    pub required: bool,
}

/// The memory of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Allocation {
    /// The size in bytes.
    pub size: u32,
    /// The alignment in bytes.
    pub alignment: u32,
}

impl Signature {
    /// The argument with this name.
    pub fn argument(&self, name: &str) -> Option<&Argument> {
        self.arguments.iter().find(|argument| argument.name == name)
    }
}

impl Reflection {
    /// The signature of each function that the data describes. Apple's describes one, or none for the export of a
    /// dynamic library.
    ///
    /// # Errors
    /// A reference leads to a node of the wrong type or of an unknown one, or structs exceed a [limit](crate#limits).
    pub fn signatures(&self) -> Result<Vec<Signature>> {
        let mut view = View { reflection: self, budget: MAX_SIZE };
        let functions =
            FUNCTION_LISTS.iter().flat_map(|&(list, ty)| self.root().node_ids(list).map(move |id| (id, ty)));
        functions.map(|(id, function_type)| view.signature(id, function_type)).collect()
    }
}

struct View<'a> {
    reflection: &'a Reflection,
    budget: usize,
}

fn number(object: &Object, field: &str) -> Option<u32> {
    object.get(field)?.as_u32()
}

fn flag(object: &Object, field: &str) -> bool {
    object.get(field) == Some(&Value::Bool(true))
}

fn choice(object: &Object, field: &str) -> Option<&'static str> {
    object.get(field)?.as_enum()?.name()
}

fn tables<'a>(object: &'a Object, field: &str) -> impl Iterator<Item = &'a Object> + use<'a> {
    object.get(field).and_then(Value::as_list).unwrap_or_default().iter().filter_map(Value::as_object)
}

fn kind_of(node: &Object) -> ArgumentKind {
    match (node.type_name(), choice(node, "address_space")) {
        ("BufferArg" | "IndirectBufferArg", Some("Global")) => ArgumentKind::DeviceBuffer,
        ("BufferArg" | "IndirectBufferArg", Some("Constant")) => ArgumentKind::ConstantBuffer,
        ("BufferArg", Some("Local")) => ArgumentKind::ThreadgroupMemory,
        ("TextureArg", _) => ArgumentKind::Texture,
        ("SamplerArg", _) => ArgumentKind::Sampler,
        ("PositionArg" | "SampleMaskArg" | "BarycentricCoordArg", _) => ArgumentKind::BuiltIn,
        _ if node.ty.is_built_in_argument() => ArgumentKind::BuiltIn,
        _ => ArgumentKind::Other,
    }
}

impl<'a> View<'a> {
    fn spend(&mut self, bytes: usize) -> Result<()> {
        let exceeded = || {
            Error::new(ErrorKind::LimitExceeded, format!("the signature takes more than {MAX_SIZE} bytes"))
        };
        self.budget = self.budget.checked_sub(bytes).ok_or_else(exceeded)?;
        Ok(())
    }

    fn text(&mut self, object: &Object, field: &str) -> Result<String> {
        let text = object.get(field).and_then(Value::as_str).unwrap_or_default();
        self.spend(text.len()).map(|()| text.to_owned())
    }

    /// The node that becomes a `T`. The name of its type must end in `suffix`.
    fn node<T>(&mut self, id: NodeId, suffix: &str) -> Result<&'a Object> {
        self.spend(size_of::<T>())?;
        let (kind, found) = match self.reflection.nodes().get(id.0 as usize) {
            Some(Value::Object(node)) if node.type_name().ends_with(suffix) => return Ok(node),
            Some(Value::Object(node)) => {
                (ErrorKind::MalformedReflection, format!("is a `{}`", node.type_name()))
            }
            Some(Value::UnknownNode(node)) => {
                (ErrorKind::Unsupported, format!("has the unknown type {}", node.tag))
            }
            _ => (ErrorKind::MalformedReflection, "does not exist".to_owned()),
        };
        Err(Error::new(kind, format!("node {} {found}, where a `…{suffix}` is expected", id.0)))
    }

    fn signature(&mut self, id: NodeId, function_type: FunctionType) -> Result<Signature> {
        let (root, function) = (self.reflection.root(), self.node::<Signature>(id, "Function")?);
        let limit = function.get("workgroup_max_size").and_then(Value::as_node_id);
        let limit = limit.map(|id| self.node::<u32>(id, "WorkgroupMaxSizeFnAttr")).transpose()?;
        let allocation = |table| Allocation {
            size: number(table, "size").unwrap_or(0),
            alignment: number(table, "alignment").unwrap_or(0),
        };
        let threadgroup_variables: Vec<_> =
            tables(root, "static_local_allocations").map(allocation).collect();
        self.spend(size_of_val(&threadgroup_variables[..]))?;
        Ok(Signature {
            name: self.text(function, "name")?,
            function_type,
            arguments: function.node_ids("arguments").map(|id| self.argument(id)).collect::<Result<_>>()?,
            constants: root
                .node_ids("function_constants")
                .map(|id| self.constant(id))
                .collect::<Result<_>>()?,
            threadgroup_variables,
            max_threads_per_threadgroup: limit.and_then(|limit| number(limit, "size")),
        })
    }

    fn constant(&mut self, id: NodeId) -> Result<Constant> {
        let node = self.node::<Constant>(id, "FunctionConstant")?;
        Ok(Constant {
            name: self.text(node, "name")?,
            type_name: self.text(node, "type_name")?,
            index: number(node, "index").unwrap_or(0),
            required: flag(node, "required"),
        })
    }

    fn argument(&mut self, id: NodeId) -> Result<Argument> {
        let node = self.node::<Argument>(id, "Arg")?;
        let access = match choice(node, "access_qualifier") {
            Some("Read") => Some(Access::Read),
            Some("Write") => Some(Access::Write),
            Some("ReadWrite") => Some(Access::ReadWrite),
            Some("Sample") => Some(Access::Sample),
            _ => None,
        };
        Ok(Argument {
            name: self.text(node, "name")?,
            type_name: self.text(node, "type_name")?,
            kind: kind_of(node),
            attribute: snake_case(node.type_name().trim_end_matches("Arg")),
            index: number(node, "location_index"),
            count: number(node, "location_count"),
            access,
            size: number(node, "type_size"),
            alignment: number(node, "type_align"),
            buffer_size: number(node, "buffer_size"),
            members: self.members(node, 0)?,
            is_used: !flag(node, "unused"),
            is_conditional: flag(node, "function_constant"),
            node: id,
        })
    }

    /// The members of the struct that `owner`, an argument or a member, has as its type.
    fn members(&mut self, owner: &Object, depth: usize) -> Result<Vec<Member>> {
        let Some(id) = owner.get("struct_type_info").and_then(Value::as_node_id) else {
            return Ok(Vec::new());
        };
        if depth == MAX_NESTING {
            return Err(Error::new(
                ErrorKind::LimitExceeded,
                format!("structs nest more than {MAX_NESTING} deep"),
            ));
        }
        let fields = tables(self.node::<()>(id, "StructTypeInfo")?, "fields");
        let member = |field| {
            self.spend(size_of::<Member>())?;
            let bound = Object::get(field, "indirect_argument").and_then(Value::as_node_id);
            let bound = bound.map(|id| self.node::<()>(id, "Arg")).transpose()?;
            let bound = bound.filter(|node| node.type_name() != "IndirectConstantArg");
            Ok(Member {
                name: self.text(field, "field_name")?,
                type_name: self.text(field, "type_name")?,
                offset: number(field, "offset").unwrap_or(0),
                size: number(field, "size").unwrap_or(0),
                array_length: number(field, "array_entries").filter(|length| *length > 0),
                members: self.members(bound.unwrap_or(field), depth + 1)?,
                kind: bound.map(kind_of),
            })
        };
        fields.map(member).collect()
    }
}

/// `VertexID` gives `vertex_id`, and `InstanceIDCount` gives `instance_id_count`.
fn snake_case(name: &str) -> String {
    let (letters, mut words) = (name.as_bytes(), String::new());
    for (at, letter) in letters.iter().enumerate() {
        let is_lower = |at: usize| letters.get(at).is_some_and(u8::is_ascii_lowercase);
        if at > 0 && letter.is_ascii_uppercase() && (is_lower(at - 1) || is_lower(at + 1)) {
            words.push('_');
        }
        words.push(letter.to_ascii_lowercase().into());
    }
    words
}
