//! Works out a function's reflection data from its module, as Apple's linker does.

mod kernel;
mod visible;

use std::collections::HashMap;
use std::fmt::Display;

use wootz_bitcode::air::{self, Cursor, Malformed};
use wootz_bitcode::{MAX_NESTING, MetadataId, Module};

use crate::reflection::{NodeId, Object, Reflection, Value};
use crate::{Error, ErrorKind, Result};

/// Tuples share their strings and lists, and nodes do not, so a module could ask for far more than it holds.
pub(crate) const MAX_EXPANSION: usize = 64;

impl Reflection {
    /// Derives the reflection data of the function `entry` from its AIR module, at version 0.4.0.
    ///
    /// For kernels this gives the bytes that Apple's linker stores: buffers, threadgroup memory, textures, visible
    /// function tables, built-ins, struct layouts and function constants. An argument is `unused` if the metadata
    /// says so or no instruction takes it; a use in dead code counts. A module that several functions share gives
    /// each of them all its constants and threadgroup variables.
    ///
    /// Argument buffers, samplers and visible functions, stitchable ones included, follow the schema, but no output
    /// of Apple's for them was available to compare with. A function that is defined but is no entry point, such as the export of a
    /// dynamic library, has a root with no nodes.
    ///
    /// # Errors
    /// - [`ErrorKind::Unsupported`], naming any other sort of function, argument or attribute.
    /// - [`ErrorKind::InvalidArgument`] if the module does not define `entry`.
    /// - [`ErrorKind::MalformedModule`] if the bitcode or its metadata is damaged.
    /// - [`ErrorKind::LimitExceeded`] if types nest more than 64 deep, or the result would be more than 64 times
    ///   the size of the module.
    pub fn derive(module: &[u8], entry: &str) -> Result<Self> {
        from_parsed(&parse(module).map_err(about(entry))?, module.len(), entry)
    }
}

/// [`Reflection::derive`] for a module of `size` bytes that is already parsed.
pub(crate) fn from_parsed(module: &Module, size: usize, entry: &str) -> Result<Reflection> {
    Deriver::new(module, size).function(entry).map_err(about(entry))
}

fn about(entry: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.about(format_args!("deriving the reflection of `{entry}`"))
}

/// Reads a module's bitcode.
pub(crate) fn parse(module: &[u8]) -> Result<Module> {
    Module::parse(module).map_err(bitcode_error)
}

pub(crate) fn bitcode_error(error: wootz_bitcode::Error) -> Error {
    let kind = match error.kind() {
        wootz_bitcode::ErrorKind::Unsupported => ErrorKind::Unsupported,
        wootz_bitcode::ErrorKind::Limit => ErrorKind::LimitExceeded,
        _ => ErrorKind::MalformedModule,
    };
    Error::new(kind, format_args!("bitcode: {}", error.message())).at(error.offset())
}

pub(crate) fn malformed(error: Malformed) -> Error {
    Error::new(ErrorKind::MalformedModule, error)
}

fn unsupported(what: impl Display) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("{what} is not supported"))
}

struct Deriver<'m> {
    module: &'m Module,
    reflection: Reflection,
    /// The node of each tuple met so far. `None` while that node is being made.
    nodes: HashMap<MetadataId, Option<NodeId>>,
    depth: usize,
    /// How many more bytes of text and references the result may hold.
    budget: usize,
}

impl<'m> Deriver<'m> {
    fn new(module: &'m Module, size: usize) -> Self {
        let budget = size.saturating_mul(MAX_EXPANSION);
        Self { module, reflection: Reflection::new(), nodes: HashMap::new(), depth: 0, budget }
    }

    fn function(mut self, name: &str) -> Result<Reflection> {
        let Some(entry) = air::entry_point(self.module, name).map_err(malformed)? else {
            return match self.module.function(name) {
                Some(function) if function.body.is_some() => Ok(self.reflection),
                _ => Err(Error::invalid("the module does not define it")),
            };
        };
        match entry.stage {
            "kernel" => self.root_list("kernel_functions", |this| Ok(vec![this.kernel(&entry)?]))?,
            "visible" => self.root_list("visible_functions", |this| Ok(vec![this.visible(&entry)?]))?,
            stage => return Err(unsupported(format_args!("a function of type `air.{stage}`"))),
        }
        self.root_list("function_constants", Self::function_constants)?;
        self.root_list("static_local_allocations", |this| this.threadgroup_variables())?;
        Ok(self.reflection)
    }

    fn root_list<T: Into<Value>>(
        &mut self,
        field: &str,
        make: impl FnOnce(&mut Self) -> Result<Vec<T>>,
    ) -> Result<()> {
        let items = make(self)?;
        if items.is_empty() { Ok(()) } else { self.reflection.set(field, items) }
    }

    fn function_constants(&mut self) -> Result<Vec<NodeId>> {
        let constants = air::function_constants(self.module).map_err(malformed)?;
        let node = |constant: &air::FunctionConstant<'_>| {
            let node = Object::new("FunctionConstant")?
                .with("type_name", self.text(constant.type_name)?)?
                .with("name", self.text(constant.name)?)?
                .with("index", constant.index)?
                .with("required", constant.required)?;
            self.reflection.push(node)
        };
        constants.iter().map(node).collect()
    }

    fn threadgroup_variables(&self) -> Result<Vec<Object>> {
        const THREADGROUP: u32 = 3;
        let allocation = |global: &wootz_bitcode::Global| {
            let layout = self.module.types.layout(global.ty).filter(|layout| layout.size <= u32::MAX.into());
            let layout = layout
                .ok_or_else(|| malformed(Malformed(format!("`{}` has no usable size", global.name))))?;
            Object::new("LocalAllocation")?
                .with("size", layout.size as u32)?
                .with("alignment", global.align.unwrap_or(layout.align as u32))
        };
        self.module
            .globals
            .iter()
            .filter(|global| global.address_space == THREADGROUP)
            .map(allocation)
            .collect()
    }

    /// Adds a node. Ids go in pre-order, so it takes its own before `fill` adds those that it refers to.
    fn node(
        &mut self,
        type_name: &str,
        fill: impl FnOnce(&mut Self, Object) -> Result<Object>,
    ) -> Result<NodeId> {
        if self.depth == MAX_NESTING {
            return Err(Error::new(
                ErrorKind::LimitExceeded,
                format!("types nest more than {MAX_NESTING} deep"),
            ));
        }
        let blank = Object::new(type_name)?;
        let id = self.reflection.push(blank.clone())?;
        self.depth += 1;
        let filled = fill(self, blank)?;
        self.depth -= 1;
        if let Some(field) = filled.missing_field() {
            return Err(malformed(Malformed(format!("the metadata of a `{type_name}` gives no `{field}`"))));
        }
        *self.reflection.node_mut(id).expect("the node was pushed above") = filled;
        Ok(id)
    }

    /// The node of a tuple. One that is met again keeps its node.
    fn shared(
        &mut self,
        tuple: Cursor<'m>,
        make: impl FnOnce(&mut Self, Cursor<'m>) -> Result<NodeId>,
    ) -> Result<NodeId> {
        self.spend(size_of::<NodeId>())?;
        if let Some(&known) = self.nodes.get(&tuple.id()) {
            return known.ok_or_else(|| malformed(Malformed("a type contains itself".into())));
        }
        self.nodes.insert(tuple.id(), None);
        let id = make(self, tuple)?;
        self.nodes.insert(tuple.id(), Some(id));
        Ok(id)
    }

    /// The nodes of a list of tuples, or nothing for an empty list, which Apple leaves out.
    fn list(
        &mut self,
        tuples: Cursor<'m>,
        what: &'m str,
        mut make: impl FnMut(&mut Self, Cursor<'m>) -> Result<NodeId>,
    ) -> Result<Option<Vec<NodeId>>> {
        let nodes = tuples.tuples(what).map(|tuple| self.shared(tuple.map_err(malformed)?, &mut make));
        Ok(Some(nodes.collect::<Result<Vec<_>>>()?).filter(|nodes| !nodes.is_empty()))
    }

    fn text(&mut self, text: &str) -> Result<Value> {
        self.spend(text.len()).map(|()| text.into())
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        let message =
            format_args!("the result would be more than {MAX_EXPANSION} times the size of the module");
        self.budget =
            self.budget.checked_sub(bytes).ok_or_else(|| Error::new(ErrorKind::LimitExceeded, message))?;
        Ok(())
    }
}

/// Sets a field only if there is a value for it.
fn set_some(object: &mut Object, field: &str, value: Option<impl Into<Value>>) -> Result<()> {
    value.map_or(Ok(()), |value| object.set(field, value))
}

/// The schema's name for what AIR calls `air.thread_position_in_grid`: `ThreadPositionInGrid`.
fn camel_case(kind: &str) -> String {
    let capitalise = |word: &str| {
        let mut letters = word.chars();
        letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect::<String>()
    };
    kind.trim_start_matches("air.").split('_').map(capitalise).collect()
}
