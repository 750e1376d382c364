//! A library's functions and their metadata.

use crate::layout::FunctionLayout;
use crate::reflection::{Reflection, Signature};
use crate::{Bytes, DataType, Error, FunctionType, LanguageVersion, Module, Result, UnknownTag, derive};

/// A function of a [`Library`](crate::Library).
///
/// To copy one with changes, clone it and assign to the fields. Cloning copies neither the module nor the
/// reflection data, and carries along the tags that this crate does not decode.
///
/// The fields are written as they are. In particular, a new `name` renames nothing inside the module, which
/// [`verify`](crate::Library::verify) reports. But reflection data that was read or derived for one module is never used for
/// another: with a new `module` it is derived afresh, or left out if it cannot be.
#[derive(Clone, Debug)]
pub struct Function {
    /// The name by which Metal finds the function. It is a mangled C++ name in a dynamic library.
    pub name: String,
    /// What the function is for.
    pub function_type: FunctionType,
    /// The module that defines it.
    pub module: Module,
    /// The version of AIR that the module targets.
    pub air_version: LanguageVersion,
    /// The version of the shading language that the module targets.
    pub metal_version: LanguageVersion,
    /// The function constants that it declares.
    pub constants: Vec<FunctionConstant>,
    /// Where it was defined.
    pub debug_info: Option<DebugInfo>,
    /// The paths of the files that it was linked from.
    pub dependencies: Vec<String>,
    /// The [`id`](crate::SourceArchive::id) of the embedded archive that holds its source.
    pub source_id: Option<String>,
    /// An `AIRR` FlatBuffer: see [`reflection`](Self::reflection). Clones of one buffer are stored once.
    pub reflection_data: Option<Bytes>,
    pub(crate) layout: FunctionLayout,
}

impl Function {
    /// A kernel with no metadata.
    pub fn new(
        name: impl Into<String>,
        module: Module,
        air_version: LanguageVersion,
        metal_version: LanguageVersion,
    ) -> Self {
        Self {
            name: name.into(),
            function_type: FunctionType::KERNEL,
            module,
            air_version,
            metal_version,
            constants: Vec::new(),
            debug_info: None,
            dependencies: Vec::new(),
            source_id: None,
            reflection_data: None,
            layout: FunctionLayout::default(),
        }
    }

    /// Decodes the stored reflection data, or gives `None` if there is none.
    ///
    /// # Errors
    /// Those of [`Reflection::decode`].
    pub fn reflection(&self) -> Result<Option<Reflection>> {
        if self.has_stale_reflection() {
            return Ok(self.derive_reflection().ok());
        }
        self.reflection_data.as_deref().map(Reflection::decode).transpose()
    }

    /// Whether the module has been changed since the reflection data was read or derived, and that has not.
    pub(crate) fn has_stale_reflection(&self) -> bool {
        let both = self.layout.described.as_ref().zip(self.reflection_data.as_ref());
        both.is_some_and(|((data, module), own)| {
            data.identity() == own.identity() && *module != self.module.bytes
        })
    }

    /// Works out the reflection data from the module: see [`Reflection::derive`]. Of any stored data that decodes,
    /// this takes the version number and nothing else.
    ///
    /// # Errors
    /// Those of [`Reflection::derive`].
    pub fn derive_reflection(&self) -> Result<Reflection> {
        self.derive_from(&derive::parse(self.module.bytes()).map_err(self.blame())?)
    }

    pub(crate) fn derive_from(&self, parsed: &wootz_bitcode::Module) -> Result<Reflection> {
        let mut derived = derive::from_parsed(parsed, self.module.bytes().len(), &self.name)?;
        if let Some(Ok(stored)) = self.reflection_data.as_deref().map(Reflection::decode) {
            derived.set_version(stored.version());
        }
        Ok(derived)
    }

    /// The signature, from the stored reflection data or, if there is none, from the module. The export of a dynamic
    /// library has none.
    ///
    /// # Errors
    /// Those of [`reflection`](Self::reflection), [`Reflection::derive`] and [`Reflection::signatures`].
    pub fn signature(&self) -> Result<Option<Signature>> {
        let reflection = self.reflection()?.map_or_else(|| self.derive_reflection(), Ok)?;
        Ok(reflection.signatures()?.into_iter().find(|signature| signature.name == self.name))
    }

    /// Puts the function's name in front of an error.
    pub(crate) fn blame(&self) -> impl Fn(Error) -> Error {
        |error| error.about(format_args!("function `{}`", self.name))
    }

    /// The function's tags that this crate does not decode, such as a vertex function's attributes.
    pub fn unknown_tags(&self) -> impl Iterator<Item = &UnknownTag> {
        let FunctionLayout { entry, public, private, reflection, .. } = &self.layout;
        let reflection = reflection.as_deref().filter(|_| self.reflection_data.is_some());
        [entry, public, private].into_iter().chain(reflection).flat_map(|group| &group.unknown)
    }
}

/// Compares the fields and the unknown tags, but not how a file arranged them.
impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.function_type == other.function_type
            && self.module == other.module
            && (self.air_version, self.metal_version) == (other.air_version, other.metal_version)
            && self.constants == other.constants
            && self.debug_info == other.debug_info
            && self.dependencies == other.dependencies
            && self.source_id == other.source_id
            && self.reflection_data == other.reflection_data
            && self.unknown_tags().eq(other.unknown_tags())
    }
}

impl Eq for Function {}

/// A value that is fixed when a pipeline is made: `[[function_constant(index)]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionConstant {
    /// Its name in the source.
    pub name: String,
    /// Its type.
    pub data_type: DataType,
    /// The index by which it is set.
    pub index: u16,
    /// Whether it must be set. One that is only used after `is_function_constant_defined` need not be.
    pub required: bool,
}

impl FunctionConstant {
    /// A constant with these fields.
    pub fn new(name: impl Into<String>, data_type: DataType, index: u16, required: bool) -> Self {
        Self { name: name.into(), data_type, index, required }
    }
}

/// Where a function was defined.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DebugInfo {
    /// The line, counted from 1.
    pub line: u32,
    /// The source file, on the machine that compiled it.
    pub path: String,
}

impl DebugInfo {
    /// The definition at `line` of `path`.
    pub fn new(line: u32, path: impl Into<String>) -> Self {
        Self { line, path: path.into() }
    }
}
