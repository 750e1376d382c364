//! A kernel, and what it takes from its caller.

use std::fmt::{self, Display};

use wootz_bitcode::Module;
use wootz_bitcode::air::{self, Access, EntryPoint};

use crate::Program;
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
    /// The fewest bytes that can be bound: the size of an argument that is passed by reference, or else 0.
    pub min_bytes: usize,
    /// The alignment of its elements.
    pub align: usize,
    pub(crate) parameter: usize,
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

impl Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = if self.kind == ArgumentKind::Threadgroup { "threadgroup memory" } else { "buffer" };
        write!(f, "{table} {} `{}`", self.index, self.name)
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
        write!(f, "function constant {} `{}`", self.index, self.name)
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
            arguments.extend(bindable(&air::Argument::read(tuple?, entry.body)?)?);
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

    /// Lowers the kernel, given the little-endian bytes, if any, of each of its [`constants`](Self::constants).
    /// Code that those switch off is left out, and so may use anything.
    pub fn lower(&self, constants: &[Option<Vec<u8>>]) -> Result<Program> {
        crate::lower::kernel(self, &entry_point(&self.module, &self.name)?, constants)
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

fn bindable(argument: &air::Argument<'_>) -> Result<Option<Argument>> {
    if argument.kind != "air.buffer" {
        return Ok(None);
    }
    let (index, _) = argument.location.ok_or_else(|| Error::malformed("a buffer has no index"))?;
    let kind = match (argument.address_space.and_then(Space::numbered), argument.access) {
        (Some(Space::Threadgroup), _) => ArgumentKind::Threadgroup,
        (Some(Space::Constant), _) | (_, Some(Access::Read)) => ArgumentKind::Input,
        _ => ArgumentKind::Output,
    };
    Ok(Some(Argument {
        name: argument.name.unwrap_or_default().into(),
        index,
        kind,
        min_bytes: argument.buffer_size.unwrap_or(0) as usize,
        align: argument.type_align.unwrap_or(1).max(1) as usize,
        parameter: argument.parameter,
    }))
}
