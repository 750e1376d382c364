//! The library model.

use std::fmt::{self, Debug};

use crate::layout::LibraryLayout;
use crate::{DynamicHeader, FatWrapper, Function, Header, Import, Script, Sources, UnknownTag, Uuid};

/// A Metal library: the content of a `.metallib` file.
///
/// Reading one and writing it back gives the same bytes. To edit it, or a clone of it, assign to the fields or use
/// the methods that keep them consistent, such as [`add`](Self::add). The writer computes every offset, size and
/// pad, and the hashes of new modules. It leaves out the modules, reflection data and source archives that no
/// function holds any more. Tags that this crate does not decode stay in their places, and are not updated.
///
/// ```
/// use wootz_metallib::{DebugInfo, Function, LanguageVersion, Library, Module};
///
/// # let bitcode = b"BC\xC0\xDE";
/// let (air, metal) = (LanguageVersion::new(2, 6), LanguageVersion::new(3, 1));
/// let bytes = Library::new(vec![Function::new("scale", Module::from_bitcode(bitcode)?, air, metal)]).to_bytes()?;
///
/// let library = Library::from_bytes(bytes.clone())?;
/// assert_eq!(library.to_bytes()?, bytes);
///
/// let mut copy = library.clone();
/// copy.functions[0].debug_info = Some(DebugInfo::new(12, "scale.metal"));
/// assert_ne!(Library::from_bytes(copy.to_bytes()?)?.uuid(), library.uuid());
/// # Ok::<(), wootz_metallib::Error>(())
/// ```
#[derive(Clone)]
pub struct Library {
    /// The versions and the target.
    pub header: Header,
    /// The functions, in file order.
    pub functions: Vec<Function>,
    /// The embedded source code.
    pub sources: Option<Sources>,
    /// The install name and the linked libraries.
    pub dynamic_header: Option<DynamicHeader>,
    /// The symbols that the linked libraries must supply.
    pub imports: Vec<Import>,
    /// The pipeline descriptions of a binary archive.
    pub scripts: Vec<Script>,
    /// The binary archive that the library came in. Set it to `None` to write the library alone.
    pub fat_wrapper: Option<FatWrapper>,
    pub(crate) uuid: UuidChoice,
    pub(crate) layout: LibraryLayout,
}

/// Which UUID the writer gives a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UuidChoice {
    Absent,
    /// This one if the library is written unchanged, and otherwise a computed one.
    Read(Uuid),
    Set(Uuid),
    Computed,
}

impl Library {
    /// An executable library of these functions, with a UUID computed from its content.
    ///
    /// Its [`header`](Self::header) is the one that Apple's compiler writes for the oldest macOS, from 11 on, that has
    /// the functions' AIR versions, and reflection data if they hold any.
    pub fn new(functions: Vec<Function>) -> Self {
        Self {
            header: Header::for_functions(&functions),
            functions,
            sources: None,
            dynamic_header: None,
            imports: Vec::new(),
            scripts: Vec::new(),
            fat_wrapper: None,
            uuid: UuidChoice::Computed,
            layout: LibraryLayout::default(),
        }
    }

    /// The function with this name.
    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }

    /// The function with this name, to change it.
    pub fn function_mut(&mut self, name: &str) -> Option<&mut Function> {
        self.functions.iter_mut().find(|function| function.name == name)
    }

    /// The UUID that was read or set. A new library has none until it is written.
    ///
    /// A UUID that was read is written back only if nothing else changed. Otherwise the writer computes one from
    /// the content, so the same content always gets the same UUID. A library that was read without one stays so.
    pub fn uuid(&self) -> Option<Uuid> {
        match self.uuid {
            UuidChoice::Read(uuid) | UuidChoice::Set(uuid) => Some(uuid),
            UuidChoice::Absent | UuidChoice::Computed => None,
        }
    }

    /// Fixes the UUID that is written, whatever else changes. `None` writes none.
    pub fn set_uuid(&mut self, uuid: Option<Uuid>) {
        self.uuid = uuid.map_or(UuidChoice::Absent, UuidChoice::Set);
    }

    /// The tags that this crate does not decode, apart from [those of the functions](Function::unknown_tags).
    pub fn unknown_tags(&self) -> impl Iterator<Item = &UnknownTag> {
        (self.layout.extension.iter())
            .chain(self.sources.iter().flat_map(|sources| &sources.archives).map(|archive| &archive.layout))
            .chain(self.dynamic_header.iter().map(|header| &header.layout))
            .chain(self.imports.iter().map(|import| &import.layout))
            .chain(self.layout.unclaimed_reflection.iter().map(|(_, layout)| &**layout))
            .chain(self.scripts.iter().map(|script| &script.layout))
            .flat_map(|group| &group.unknown)
    }
}

impl Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library")
            .field("header", &self.header)
            .field("uuid", &self.uuid())
            .field("functions", &self.functions)
            .field("sources", &self.sources)
            .field("dynamic_header", &self.dynamic_header)
            .field("imports", &self.imports)
            .field("scripts", &self.scripts)
            .field("fat_wrapper", &self.fat_wrapper)
            .finish_non_exhaustive()
    }
}
