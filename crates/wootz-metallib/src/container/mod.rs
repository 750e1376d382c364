//! The `.metallib` file format: from bytes to a [`Library`](crate::Library) and back.
//!
//! A file is a header, a function list, a header extension, two metadata sections and the modules, followed by
//! the optional sections that the extension locates. Most of these are made of *groups* of tags.
//!
//! The reader puts what it understands into the model, and the rest into the types of [`layout`](crate::layout). The
//! writer computes every offset, size and pad afresh from the two. Whatever the reader accepts, the writer must give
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

pub(crate) use cursor::Cursor;
pub(crate) use fat::{is_archive, is_fat};
pub(crate) use front::{Front, HEADER_SIZE, MAGIC};
pub(crate) use read::read;
pub(crate) use write::write;

use crate::layout::{FunctionLayout, Gap, GroupLayout, LibraryLayout, TagId, tag};

/// Each function that refers to an archive holds a copy of its id, so ids must not dwarf a function's entry.
const MAX_SOURCE_ID: usize = 1024;

/// FlatBuffers start at a multiple of this from the start of the library.
const BUFFER_ALIGNMENT: usize = 16;

/// The extension tags that locate a section, in the order in which Apple stores the sections.
const SECTIONS: [TagId; 7] = [tag::HSRC, tag::HSRD, tag::HDYN, tag::VLST, tag::ILST, tag::RLST, tag::SLST];
