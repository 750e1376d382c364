//! Read, write, edit and reflect Metal libraries, byte for byte, on any machine.
//!
//! A [`Library`] is the content of a `.metallib` file: [`Function`]s, each with an AIR [`Module`] and its metadata.
//! [`reflection`] decodes, encodes and derives the data that describes their arguments. Nothing here needs a Mac, a
//! GPU or LLVM.
//!
//! ```no_run
//! use wootz_metallib::Library;
//!
//! let mut library = Library::open("default.metallib")?;
//! library.functions.retain(|function| function.name.starts_with("gemm"));
//! for function in &library.functions {
//!     for argument in function.signature()?.into_iter().flat_map(|signature| signature.arguments) {
//!         println!("{}: {} {} at {:?}", function.name, argument.type_name, argument.name, argument.index);
//!     }
//! }
//! library.strip_sources()?;
//! library.save("gemm.metallib")?;
//! # Ok::<(), wootz_metallib::Error>(())
//! ```
//!
//! Apple does not document these formats. Unchanged libraries come back exactly as Apple's tools wrote them, but no
//! edited or new library has been tried with Apple's loader.
//!
//! # Limits
//! Bad input gives an [`Error`], with the offset where there is one, and never a panic. A count is checked against
//! the bytes that remain before anything is allocated for it. Where a format lets a few bytes stand for many, going
//! beyond these limits is an [`ErrorKind::LimitExceeded`]:
//!
//! | What | At most |
//! |---|---|
//! | A source archive, decompressed | 1,024 times its stored size plus 64 KiB, and 256 MiB |
//! | A source archive's id | 1,024 bytes |
//! | Reflection data, decoded | 64 times its size plus 1 MiB. The schema nests tables 4 deep |
//! | Reflection data, derived | 64 times the size of the module, with types nested 64 deep |
//! | The signatures in one reflection buffer | 16 MiB, with structs nested 64 deep |
//! | A module | 512 MiB, with types and constants nested 64 deep, and one operand for each bit of its size |
//! | A Mach-O file | 16 architectures and 4,096 libraries |
#![forbid(unsafe_code)]

mod bytes;
mod codes;
mod container;
mod create;
mod derive;
mod directory;
mod edit;
mod error;
mod fat;
mod file;
mod format;
mod function;
mod header;
mod layout;
mod library;
mod macho;
mod module;
pub mod reflection;
mod sections;
mod sources;
mod uuid;
mod verify;
mod version;

pub use bytes::Bytes;
pub use codes::{DataType, FileType, FunctionType, Platform};
pub use directory::{Directory, DirectoryEntry};
pub use error::{Error, ErrorKind, Result};
pub use fat::{FatSlice, FatWrapper};
pub use function::{DebugInfo, Function, FunctionConstant};
pub use header::Header;
pub use layout::{Group, UnknownTag};
pub use library::Library;
pub use macho::EmbeddedLibrary;
pub use module::Module;
pub use sections::{DynamicHeader, Import, Script};
pub use sources::{SourceArchive, SourceFile, Sources};
pub use uuid::Uuid;
pub use verify::{Warning, WarningKind};
pub use version::{LanguageVersion, Version};
