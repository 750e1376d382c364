//! A kernel, and what it takes from its caller.

mod member;

use std::fmt::{self, Display};

use wootz_bitcode::air::{self, Access, Cursor, EntryPoint, Field};
use wootz_bitcode::{Body, MAX_NESTING, Module, Type, TypeId, Types};
use wootz_file::excerpt;

pub use self::member::{Hop, Member};
use crate::error::{Error, Result};
use crate::ir::{MAX_GROUP_THREADS, Space};

/// One kernel of an AIR module, before its function constants are set.
#[derive(Debug)]
pub struct Kernel {
    pub(crate) module: Module,
    /// Its symbol.
    pub name: String,
    /// The buffers and threadgroup memory that it takes. Other lists call an argument by its position here.
    pub arguments: Vec<Argument>,
    /// Its module's function constants.
    pub constants: Vec<Constant>,
    /// The most threads that a threadgroup may have.
    pub max_threads: u32,
}

/// An argument that the caller binds.
#[derive(Clone, Debug)]
pub struct Argument {
    /// Its name in the source.
    pub name: String,
    /// Its index in the source. Buffers and threadgroup memory are numbered apart.
    pub index: u32,
    /// What is bound to it.
    pub kind: ArgumentKind,
    /// Whether it is a struct, or an array of them, that may hold pointers: see [`Kernel::member`].
    pub is_argument_buffer: bool,
    /// The fewest bytes that can be bound: the size of an argument that is passed by reference, or else 0.
    pub min_bytes: usize,
    /// What it points to.
    pub element: Element,
    pub(crate) parameter: usize,
}

/// The type that a buffer holds, as far as its module says.
#[derive(Clone, Debug)]
pub struct Element {
    /// As the source spells it, or nothing.
    pub type_name: String,
    /// The same, but through structs of one member, as `metal::atomic` and `metal::array` are.
    pub inner_name: String,
    /// Whether that is a struct.
    pub is_struct: bool,
    /// If the code sees it as nothing but scalars of one type, Metal's name for that. It does not see signs.
    pub scalar: Option<&'static str>,
    /// Its size, or 0.
    pub size: usize,
    /// Its alignment, or 1.
    pub align: usize,
}

impl Element {
    fn of(buffer: &air::Argument<'_>) -> Self {
        let (size, align) = (buffer.type_size.unwrap_or(0), buffer.type_align.unwrap_or(1).max(1));
        let element = Self::new(buffer.type_name.unwrap_or_default(), buffer.struct_type_info, size as usize);
        Self { align: align as usize, ..element }
    }

    fn new<'m>(type_name: &'m str, mut fields: Option<Cursor<'m>>, size: usize) -> Self {
        let mut inner_name = type_name;
        // Metadata may contain itself.
        for _ in 0..MAX_NESTING {
            let Some(Ok([only])) = fields.and_then(|it| Field::read_all(it).ok()).map(<[_; 1]>::try_from)
            else {
                break;
            };
            if only.indirect.is_some() {
                break;
            }
            (inner_name, fields) = (only.type_name, only.struct_type_info);
        }
        let [type_name, inner_name] = [type_name, inner_name].map(|name| excerpt(name).into());
        Self { type_name, inner_name, is_struct: fields.is_some(), scalar: None, size, align: 1 }
    }
}

/// What is bound to an [`Argument`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    /// A buffer that is `constant` or `const device`.
    Input,
    /// A buffer that the kernel may write.
    Output,
    /// A length of threadgroup memory.
    Threadgroup,
}

impl ArgumentKind {
    fn of(buffer: &air::Argument<'_>) -> Self {
        match (buffer.address_space.and_then(Space::numbered), buffer.access) {
            (Some(Space::Threadgroup), _) => Self::Threadgroup,
            (Some(Space::Constant), _) | (_, Some(Access::Read)) => Self::Input,
            _ => Self::Output,
        }
    }
}

impl Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = if self.kind == ArgumentKind::Threadgroup { "threadgroup memory" } else { "buffer" };
        write!(f, "{table} {} `{}`", self.index, excerpt(&self.name))
    }
}

/// A function constant.
#[derive(Clone, Debug)]
pub struct Constant {
    /// Its name in the source.
    pub name: String,
    /// Its index in the source.
    pub index: u32,
    /// Its type, such as `bool` or `float2`.
    pub type_name: String,
}

impl Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "function constant {} `{}`", self.index, excerpt(&self.name))
    }
}

impl Kernel {
    /// Reads the kernel `name` from a module's bitcode. What cannot be run is found later, by
    /// [`lower`](Self::lower).
    pub fn parse(bitcode: &[u8], name: &str) -> Result<Self> {
        let module = Module::parse(bitcode)?;
        let entry = entry_point(&module, name)?;
        let mut arguments = Vec::new();
        for tuple in entry.arguments.tuples("an argument") {
            arguments.extend(bindable(&module, entry.body, &air::Argument::read(tuple?, entry.body)?)?);
        }
        let mut max_threads = MAX_GROUP_THREADS;
        for attribute in entry.attributes.tuples("an attribute") {
            let mut attribute = attribute?;
            if attribute.take_key("air.max_work_group_size") {
                max_threads = max_threads.min(attribute.integer("the largest threadgroup")?);
            }
        }
        let owned = |constant: air::FunctionConstant<'_>| Constant {
            name: constant.name.into(),
            index: constant.index,
            type_name: constant.type_name.into(),
        };
        let constants = air::function_constants(&module)?.into_iter().map(owned).collect();
        Ok(Self { name: name.into(), arguments, constants, max_threads, module })
    }

    /// Values with which to try the kernel when the real ones are not known: those that are `set`, then `flag` for
    /// each `bool`, and 8 for each number.
    pub fn trial_constants(&self, set: &[Option<Vec<u8>>], flag: bool) -> Vec<Option<Vec<u8>>> {
        let value = |(position, constant): (usize, &Constant)| {
            let guess = || vec![if constant.type_name == "bool" { flag.into() } else { 8 }];
            Some(set.get(position).cloned().flatten().unwrap_or_else(guess))
        };
        self.constants.iter().enumerate().map(value).collect()
    }

    pub(crate) fn entry_point(&self) -> Result<EntryPoint<'_>> {
        entry_point(&self.module, &self.name)
    }
}

fn entry_point<'m>(module: &'m Module, name: &str) -> Result<EntryPoint<'m>> {
    match air::entry_point(module, name)? {
        Some(entry) if entry.stage == "kernel" => Ok(entry),
        Some(entry) => {
            Err(Error::unsupported(format_args!("running a function of type `air.{}`", entry.stage)))
        }
        None => Err(Error::invalid("it is not an entry point of its module")),
    }
}

fn bindable(module: &Module, body: &Body, argument: &air::Argument<'_>) -> Result<Option<Argument>> {
    if !argument.is_buffer() {
        return Ok(None);
    }
    let (index, _) = argument.location.ok_or_else(|| Error::malformed("a buffer has no index"))?;
    let pointer = body.parameters().nth(argument.parameter).expect("reading the argument checked it");
    let scalar = match module.types[module.value(pointer, Some(body)).ty] {
        Type::Pointer { pointee: Some(pointee), .. } if argument.type_name.is_some() => {
            sole_scalar(&module.types, pointee, &mut 256)
        }
        _ => None,
    };
    Ok(Some(Argument {
        name: argument.name.unwrap_or_default().into(),
        index,
        kind: ArgumentKind::of(argument),
        is_argument_buffer: argument.kind == "air.indirect_buffer",
        min_bytes: argument.buffer_size.unwrap_or(0) as usize,
        element: Element { scalar, ..Element::of(argument) },
        parameter: argument.parameter,
    }))
}

/// The name of the one scalar type that `ty` is made of, if that shows within `budget` steps.
fn sole_scalar(types: &Types, ty: TypeId, budget: &mut usize) -> Option<&'static str> {
    *budget = budget.checked_sub(1)?;
    match &types[ty] {
        Type::Half => Some("half"),
        Type::BFloat => Some("bfloat"),
        Type::Float => Some("float"),
        Type::Int(16) => Some("short"),
        Type::Int(32) => Some("int"),
        Type::Int(64) => Some("long"),
        Type::Vector { element, .. } | Type::Array { element, .. } => sole_scalar(types, *element, budget),
        Type::Struct { fields, .. } => {
            let mut scalars = fields.iter().map(|&field| sole_scalar(types, field, budget));
            scalars.next()?.filter(|&first| scalars.all(|other| other == Some(first)))
        }
        // LLVM spells `void`, `bool` and padding as bytes too.
        _ => None,
    }
}
