//! How a file stored what the model holds: the order of tags and sections, unknown tags, stray bytes, and each
//! choice that Apple's writers make differently.

use std::sync::Arc;

use crate::Bytes;

pub(crate) type TagId = [u8; 4];

/// The kinds of group in which a library keeps tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Group {
    /// A function's entry in the function list.
    Function,
    /// A function's public metadata.
    PublicMetadata,
    /// A function's private metadata.
    PrivateMetadata,
    /// An entry of the reflection list.
    Reflection,
    /// The extension of the header.
    HeaderExtension,
    /// An embedded source archive.
    SourceArchive,
    /// The dynamic header.
    DynamicHeader,
    /// An imported symbol.
    Import,
    /// An entry of the script list.
    Script,
}

/// A tag that this crate does not decode. It is written back in its place, and no edit updates it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnknownTag {
    /// Where it is.
    pub group: Group,
    /// Its four letters, such as `VATT`.
    pub id: [u8; 4],
    /// What follows its length.
    pub payload: Bytes,
}

/// How a file stored one group.
#[derive(Clone, Debug, Default)]
pub(crate) struct GroupLayout {
    /// Every tag, known or not.
    pub order: Vec<TagId>,
    pub unknown: Vec<UnknownTag>,
    /// Whether the size followed the opposite convention to the one expected there.
    pub has_other_size: bool,
}

/// Order and size conventions are not content.
impl PartialEq for GroupLayout {
    fn eq(&self, other: &Self) -> bool {
        self.unknown == other.unknown
    }
}

impl Eq for GroupLayout {}

/// The tags that are decoded.
pub(crate) mod tag {
    macro_rules! tags {
        ($($name:ident)*) => { $(pub const $name: super::TagId = *stringify!($name).as_bytes().first_chunk().unwrap();)* };
    }

    tags! {
        NAME TYPE HASH OFFT VERS MDSZ SOFF RFLT CNST DEBI DEPF
        HSRC HSRD HDYN VLST ILST RLST SLST UUID SARC DYNL RBUF RBUZ SBUF ENDT
    }
}

/// How a file stored one function.
#[derive(Clone, Debug, Default)]
pub(crate) struct FunctionLayout {
    pub entry: GroupLayout,
    pub public: GroupLayout,
    pub private: GroupLayout,
    /// Shared, because any number of functions may refer to one entry.
    pub reflection: Option<Arc<GroupLayout>>,
    /// Whether there was a `CNST` tag that listed nothing.
    pub has_empty_constants: bool,
    /// How many paths each `DEPF` tag held.
    pub dependency_runs: Vec<usize>,
    /// The reflection data that was read or derived, and the module that it describes.
    pub described: Option<(Bytes, Bytes)>,
    /// Whether the function was listed from a bare module, and is of a type that needs tags which only Apple's
    /// linker makes.
    pub lacks_tags: bool,
}

/// Where a file can have bytes that nothing accounts for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gap {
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
    pub has_short_metadata_sizes: bool,
    /// The optional sections in file order, and those of them that were lists of nothing.
    pub sections: Vec<TagId>,
    pub empty_sections: Vec<TagId>,
    pub stray: Vec<(Gap, Bytes)>,
    /// The list of exported variables, which is not decoded.
    pub variables: Option<Bytes>,
    /// Reflection entries that no function referred to.
    pub unclaimed_reflection: Vec<(Bytes, Arc<GroupLayout>)>,
    /// Whether modules and reflection entries are to keep their stored order, which was not that of first use.
    pub keeps_module_order: bool,
    pub keeps_reflection_order: bool,
}

impl LibraryLayout {
    pub fn stray(&self, gap: Gap) -> &[u8] {
        self.stray.iter().find(|(candidate, _)| *candidate == gap).map_or(&[], |(_, bytes)| bytes)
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
