//! A kernel, its function constants, and what is made from them.

use std::fmt::{self, Debug};
use std::sync::{Arc, OnceLock};

use wootz_air::{Argument, ArgumentKind, Element, Member, Program};
use wootz_file::excerpt;

use super::constant::ConstantValue;
use super::element::Declared;
use super::error::{air_error, invalid, within};
use super::slot::Slot;
use crate::{DType, Error, Result};

/// A kernel, with the function constants that have been set on it. It belongs to no device.
///
/// Keep it between launches: it holds the translated code, which its clones share.
#[derive(Clone)]
pub struct Kernel {
    /// Safe to print.
    pub(super) name: Arc<str>,
    pub(super) source: Arc<wootz_air::Kernel>,
    /// One for each of the source's constants.
    constants: Vec<Option<Vec<u8>>>,
    pub(super) translations: Arc<Translations>,
}

/// What is made from a kernel and one choice of its constants.
#[derive(Default)]
pub(super) struct Translations {
    program: OnceLock<Result<Arc<Program>>>,
    #[cfg(feature = "cuda")]
    pub cuda: super::cuda::Compiled,
}

/// A buffer argument of a [`Kernel`], or a member of an argument buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferArgument<'a> {
    /// The argument's name in the source.
    pub name: &'a str,
    /// For a member, the path to it, such as `.weights[3]`.
    pub path: &'a str,
    /// The `n` of its `[[buffer(n)]]`.
    pub index: u32,
    /// Whether it is neither `constant` nor `const`.
    pub is_writable: bool,
    /// The type of its scalars, unless it is `void` or a struct of several types.
    pub dtype: Option<DType>,
    /// Whether it points to a struct.
    pub is_struct: bool,
}

impl<'a> BufferArgument<'a> {
    fn new(argument: &'a Argument, path: &'a str, kind: ArgumentKind, element: &Element) -> Self {
        Self {
            name: &argument.name,
            path,
            index: argument.index,
            is_writable: kind == ArgumentKind::Output,
            dtype: Declared::of(element).map(|declared| declared.dtype),
            is_struct: element.is_struct,
        }
    }
}

impl Kernel {
    /// The kernel `name` of an AIR module: an `.air` file, or what `wootz lib extract` writes.
    ///
    /// # Errors
    /// [`BadFile`](crate::ErrorKind::BadFile) if the module is damaged, [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if
    /// it has no such entry point, and [`Unsupported`](crate::ErrorKind::Unsupported) if that is not a kernel. Whether
    /// the kernel's code can run is for [`check`](Self::check) to say.
    pub fn from_module(bitcode: &[u8], name: &str) -> Result<Self> {
        let source = wootz_air::Kernel::parse(bitcode, name).map_err(|error| air_error(name, &error))?;
        let constants = vec![None; source.constants.len()];
        Ok(Self {
            name: excerpt(name).into(),
            source: source.into(),
            constants,
            translations: Arc::default(),
        })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.source.name
    }

    /// Its buffer arguments, in the order of its parameters.
    pub fn buffers(&self) -> impl Iterator<Item = BufferArgument<'_>> {
        let buffers =
            self.source.arguments.iter().filter(|argument| argument.kind != ArgumentKind::Threadgroup);
        buffers.map(|argument| BufferArgument::new(argument, "", argument.kind, &argument.element))
    }

    /// The buffer argument, or the member of an argument buffer, that a slot names.
    ///
    /// # Errors
    /// There is none, and the error lists those that there are.
    pub fn buffer<'a>(&'a self, slot: impl Into<Slot<'a>>) -> Result<BufferArgument<'a>> {
        let (root, path) = slot.into().split();
        let position = self.position_of(root, false)?;
        let argument = &self.source.arguments[position];
        if path.is_empty() {
            return Ok(BufferArgument::new(argument, path, argument.kind, &argument.element));
        }
        let Member { pointer, element, .. } = self.member(position, path)?;
        Ok(BufferArgument::new(argument, path, pointer.unwrap_or(ArgumentKind::Input), &element))
    }

    /// Says why the kernel's code cannot run on any device, if it cannot. Function constants that have not been
    /// set are tried with every flag off, and with every flag on.
    ///
    /// # Errors
    /// [`Unsupported`](crate::ErrorKind::Unsupported), naming the feature, or [`BadFile`](crate::ErrorKind::BadFile).
    pub fn check(&self) -> Result<()> {
        if !self.constants.contains(&None) {
            return self.program().map(drop);
        }
        let lower = |flag| self.source.lower(&self.source.trial_constants(&self.constants, flag)).map(drop);
        match (lower(false), lower(true)) {
            (Ok(()), Ok(())) => Ok(()),
            (Err(error), Err(_)) => Err(air_error(&self.name, &error)),
            (Err(error), Ok(())) | (Ok(()), Err(error)) => {
                let error = air_error(&self.name, &error);
                Err(Error::new(error.kind(), format!("{error}, though function constants can switch it off")))
            }
        }
    }

    /// Sets a function constant, converting the value to the constant's type.
    ///
    /// # Errors
    /// The kernel has no such constant, or its type cannot hold the value.
    pub fn constant<'a>(
        mut self,
        slot: impl Into<Slot<'a>>,
        value: impl Into<ConstantValue>,
    ) -> Result<Self> {
        let (slot, all) = (slot.into(), &self.source.constants);
        let index =
            slot.find("function constant", all.iter().map(|constant| (constant.index, &*constant.name)));
        let (index, value) = (index.map_err(|why| invalid(&self.name, why))?, value.into());
        // Files that were compiled apart each declare a constant that they share.
        for (constant, bytes) in
            all.iter().zip(&mut self.constants).filter(|(constant, _)| constant.index == index)
        {
            *bytes = Some(value.encode(constant).map_err(|error| within(&self.name, &error))?);
        }
        Ok(Self { translations: Arc::default(), ..self })
    }

    /// Where the first buffer or threadgroup memory of a slot is among the arguments. Function constants may
    /// choose between several.
    pub(super) fn position_of(&self, slot: Slot<'_>, is_threadgroup: bool) -> Result<usize> {
        let all = self.source.arguments.iter().enumerate();
        let table =
            all.filter(|(_, argument)| (argument.kind == ArgumentKind::Threadgroup) == is_threadgroup);
        let sort = if is_threadgroup { "threadgroup memory" } else { "buffer" };
        let entries = table.clone().map(|(_, argument)| (argument.index, &*argument.name));
        let index = slot.find(sort, entries).map_err(|why| invalid(&self.name, why))?;
        let fits = |(_, it): &(usize, &Argument)| {
            it.index == index && [index.into(), it.name[..].into()].contains(&slot)
        };
        Ok(table.clone().find(fits).expect("the index is that of an entry which the slot names").0)
    }

    pub(super) fn member(&self, position: usize, path: &str) -> Result<Member> {
        let argument = &self.source.arguments[position];
        if !argument.is_argument_buffer {
            return Err(invalid(
                &self.name,
                format_args!("{argument} is not an argument buffer, so it is bound whole"),
            ));
        }
        self.source.member(position, path).map_err(|mut error| {
            error.message = format!("`{}` of {argument}: {error}", excerpt(path));
            air_error(&self.name, &error)
        })
    }

    pub(super) fn program(&self) -> Result<Arc<Program>> {
        let lower = || {
            self.source.lower(&self.constants).map(Arc::new).map_err(|error| air_error(&self.name, &error))
        };
        self.translations.program.get_or_init(lower).clone()
    }
}

impl Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.name)
    }
}
