//! The `.metallib` file format: from bytes to a [`Library`](crate::Library) and back.
//!
//! A file is a header, a function list, a header extension, two metadata sections and the modules, followed by
//! the optional sections that the extension locates. Most of these are made of *groups* of tags.
//!
//! The reader puts what it understands into the model, and the rest into the `…Layout` types here: the order of
//! tags and sections, unknown tags, stray bytes and each choice that Apple's writers make differently. The writer
//! computes every offset, size and pad afresh from the two. Whatever the reader accepts, the writer must give
//! back exactly, so an arrangement that the layouts cannot express is refused on reading.

mod cursor;
mod fat;
mod front;
mod group;
mod output;
mod read;
mod read_sections;
mod write;
mod write_sections;

use std::sync::Arc;

pub(crate) use cursor::Cursor;
pub use fat::{FatSlice, FatWrapper};
pub(crate) use fat::{FatTable, is_fat};
pub(crate) use front::{Front, HEADER_SIZE, MAGIC};
pub use group::{Group, UnknownTag};
pub(crate) use group::{GroupLayout, TagId};
pub(crate) use read::read;
pub(crate) use write::write;

use crate::Bytes;

/// Each function that refers to an archive holds a copy of its id, so ids must not dwarf a function's entry.
const MAX_SOURCE_ID: usize = 1024;

/// FlatBuffers start at a multiple of this from the start of the library.
const BUFFER_ALIGNMENT: usize = 16;

/// The tags that are decoded.
mod tag {
    macro_rules! tags {
        ($($name:ident)*) => { $(pub const $name: super::TagId = *stringify!($name).as_bytes().first_chunk().unwrap();)* };
    }

    tags! {
        NAME TYPE HASH OFFT VERS MDSZ SOFF RFLT CNST DEBI DEPF
        HSRC HSRD HDYN VLST ILST RLST SLST UUID SARC DYNL RBUF RBUZ SBUF ENDT
    }
}

/// The extension tags that locate a section, in the order in which Apple stores the sections.
const SECTIONS: [TagId; 7] = [tag::HSRC, tag::HSRD, tag::HDYN, tag::VLST, tag::ILST, tag::RLST, tag::SLST];

/// How a file stored one function.
#[derive(Clone, Debug, Default)]
pub(crate) struct FunctionLayout {
    pub entry: GroupLayout,
    pub public: GroupLayout,
    pub private: GroupLayout,
    /// Shared, because any number of functions may refer to one entry.
    pub reflection: Option<Arc<GroupLayout>>,
    /// Whether there was a `CNST` tag that listed nothing.
    has_empty_constants: bool,
    /// How many paths each `DEPF` tag held.
    dependency_runs: Vec<usize>,
}

/// Where a file can have bytes that nothing accounts for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    AfterHeader,
    AfterExtension,
    EndOfPublic,
    AfterPublic,
    EndOfPrivate,
    AfterPrivate,
    StartOfModules,
    AfterModules,
    AfterSection(TagId),
}

/// How a file stored everything else.
#[derive(Clone, Debug, Default)]
pub(crate) struct LibraryLayout {
    /// The library as it was read. Nothing is copied from it: the writer compares its output with it to tell
    /// whether the UUID still holds, and uses it to tell this library's modules from those brought in.
    pub original: Bytes,
    /// Where it started in its file.
    pub origin: usize,
    pub extension: Option<GroupLayout>,
    /// Whether the size of a metadata group leaves out the size field, as the separate `metallib` tool writes it.
    has_short_metadata_sizes: bool,
    /// The optional sections in file order, and those of them that were lists of nothing.
    sections: Vec<TagId>,
    empty_sections: Vec<TagId>,
    stray: Vec<(Place, Bytes)>,
    /// The list of exported variables, which is not decoded.
    variables: Option<Bytes>,
    /// Reflection entries that no function referred to.
    pub unclaimed_reflection: Vec<(Bytes, Arc<GroupLayout>)>,
    /// Whether modules and reflection entries are to keep their stored order, which was not that of first use.
    keeps_module_order: bool,
    keeps_reflection_order: bool,
}

impl LibraryLayout {
    fn stray(&self, place: Place) -> &[u8] {
        self.stray.iter().find(|(candidate, _)| *candidate == place).map_or(&[], |(_, bytes)| bytes)
    }

    pub fn forget_reflection(&mut self) {
        self.unclaimed_reflection.clear();
        self.empty_sections.retain(|id| *id != tag::RLST);
    }

    /// Whether there are bytes that are not decoded and that may hold, or be the target of, an offset.
    pub fn has_opaque_sections(&self) -> bool {
        self.variables.is_some() || self.stray.iter().any(|(_, bytes)| bytes.iter().any(|byte| *byte != 0))
    }
}
