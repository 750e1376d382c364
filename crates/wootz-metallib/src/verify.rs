//! Checking a library through and through.

use std::collections::HashSet;
use std::fmt::{self, Display};

use wootz_file::{excerpt, printable};

use crate::reflection::Reflection;
use crate::{Bytes, Error, ErrorKind, Function, Header, Library, Result, derive};

/// Something odd about a library, which does not keep it from being read or written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    kind: WarningKind,
    message: String,
}

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarningKind {
    /// The stored hash of a module is not its SHA-256. Some of Apple's Core Image libraries are like this.
    HashMismatch,
    /// A module does not define the function that it is listed for.
    FunctionNotInModule,
    /// A module uses something that this crate cannot read, so the rest of it was not checked.
    ModuleNotChecked,
    /// Reflection data decodes, but does not encode back to the same bytes.
    ReflectionNotReproduced,
    /// Some functions have reflection data and others have none, which Apple's tools never write.
    PartialReflection,
    /// Two functions have the same name.
    DuplicateName,
    /// The library has a part that its file version predates.
    FileVersionTooOld,
    /// The library has bytes that are not decoded. They are kept, but an edit updates no offset in or to them.
    OpaqueData,
    /// The library came in a binary archive and has been edited, so the archive's other slices are left out.
    SlicesDropped,
}

impl Warning {
    fn new(kind: WarningKind, message: impl Display) -> Self {
        Self { kind, message: printable(&message.to_string()).into() }
    }

    fn of(function: &Function, kind: WarningKind, message: impl Display) -> Self {
        Self::new(kind, format_args!("function `{}`: {message}", excerpt(&function.name)))
    }

    /// What the warning is about.
    pub fn kind(&self) -> WarningKind {
        self.kind
    }
}

impl Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Library {
    /// What is odd about the library's structure. This is quick, as it looks inside neither modules, reflection data
    /// nor sources, and is worth calling after an edit.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut names = HashSet::with_capacity(self.functions.len());
        let repeated = self.functions.iter().filter(|function| !names.insert(&function.name));
        let mut warnings: Vec<_> = repeated
            .map(|function| {
                Warning::of(function, WarningKind::DuplicateName, "an earlier one has the same name")
            })
            .collect();

        let (all, version) = (self.functions.len(), self.header.file_version);
        let reflected = self.functions.iter().filter(|function| function.reflection_data.is_some()).count();
        if reflected > 0 && reflected < all {
            let message = format!(
                "only {reflected} of {all} functions have reflection data; Apple's tools give it to all or none"
            );
            warnings.push(Warning::new(WarningKind::PartialReflection, message));
        }
        let parts = [
            (reflected > 0, "reflection data", Header::FIRST_WITH_REFLECTION),
            (self.uuid().is_some(), "a UUID", Header::FIRST_WITH_EXTENSION),
            (self.sources.is_some(), "sources", Header::FIRST_WITH_EXTENSION),
            (self.dynamic_header.is_some(), "a dynamic header", Header::FIRST_WITH_EXTENSION),
        ];
        for (_, part, first) in
            parts.into_iter().filter(|(is_present, _, first)| *is_present && version < *first)
        {
            let message =
                format!("the file version is {version}, but Apple's tools write {part} only from {first} on");
            warnings.push(Warning::new(WarningKind::FileVersionTooOld, message));
        }
        if self.layout.has_opaque_sections() {
            let message = "the library has sections that are not decoded; edits keep them, but update no offset in or to them";
            warnings.push(Warning::new(WarningKind::OpaqueData, message));
        }
        if let Some(wrapper) = self.fat_wrapper.as_ref().filter(|wrapper| !wrapper.other_slices().is_empty())
            && !wrapper.describes(&self.settled())
        {
            let message =
                "the archive's other slices were made from the library as it was, so they are left out";
            warnings.push(Warning::new(WarningKind::SlicesDropped, message));
        }
        warnings
    }

    /// Hashes and parses every module, decodes all reflection data and encodes it again, and decompresses every
    /// source archive. Returns the [`warnings`](Self::warnings) and what else is odd.
    ///
    /// # Errors
    /// One of those is malformed or exceeds a [limit](crate#limits). The offset counts from the start of the file that
    /// the library was read from, or from the start of the part if it was not in that file.
    pub fn verify(&self) -> Result<Vec<Warning>> {
        let mut warnings = self.warnings();
        for indices in self.functions_by_module() {
            self.verify_module(&indices, &mut warnings)?;
        }
        let mut seen = HashSet::new();
        for function in &self.functions {
            let Some(data) = function.reflection_data.as_ref().filter(|data| seen.insert(data.identity()))
            else {
                continue;
            };
            let reflection = Reflection::decode(data).map_err(self.locate(data)).map_err(function.blame())?;
            let fault = match reflection.encode() {
                Ok(encoded) if encoded == **data => continue,
                Ok(_) => {
                    "its reflection data is valid, but not laid out as Apple's linker does it".to_owned()
                }
                Err(error) => error.to_string(),
            };
            warnings.push(Warning::of(function, WarningKind::ReflectionNotReproduced, fault));
        }
        for (data, _) in &self.layout.unclaimed_reflection {
            Reflection::decode(data).map_err(self.locate(data))?;
        }
        for archive in self.sources.iter().flat_map(|sources| &sources.archives) {
            let files = archive.files().map_err(self.locate(&archive.data));
            files.map_err(|error| error.about(format_args!("source archive {:?}", archive.id)))?;
        }
        Ok(warnings)
    }

    /// Checks the module that the functions at `indices` share.
    fn verify_module(&self, indices: &[usize], warnings: &mut Vec<Warning>) -> Result<()> {
        let (first, functions) =
            (&self.functions[indices[0]], indices.iter().map(|index| &self.functions[*index]));
        let hash = first.module.sha256();
        for function in functions
            .clone()
            .filter(|function| function.module.stored_hash.is_some_and(|stored| stored != hash))
        {
            warnings.push(Warning::of(
                function,
                WarningKind::HashMismatch,
                "the stored hash is not that of its module",
            ));
        }
        match derive::parse(first.module.bytes()).map_err(self.locate(&first.module.bytes)) {
            Ok(module) => {
                let defined = module.functions.iter().filter(|function| function.body.is_some());
                let defined: HashSet<_> = defined.map(|function| &function.name).collect();
                for function in functions.filter(|function| !defined.contains(&function.name)) {
                    warnings.push(Warning::of(
                        function,
                        WarningKind::FunctionNotInModule,
                        "its module does not define it",
                    ));
                }
            }
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                let message = format_args!("its module was checked only in part: {error}");
                warnings.push(Warning::of(first, WarningKind::ModuleNotChecked, message));
            }
            Err(error) => return Err(first.blame()(error)),
        }
        Ok(())
    }

    /// Turns an offset in `part` into one in the file.
    fn locate(&self, part: &Bytes) -> impl FnOnce(Error) -> Error {
        move |error| match (error.offset(), part.position_in(&self.layout.original)) {
            (Some(offset), Some(start)) => error.at(self.layout.origin + start + offset as usize),
            _ => error,
        }
    }
}
