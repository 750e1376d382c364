//! Read, write, edit and reflect Metal libraries, byte for byte.
#![forbid(unsafe_code)]

mod bytes;
mod codes;
mod container;
mod create;
mod derive;
mod directory;
mod edit;
mod error;
mod file;
mod function;
mod header;
mod library;
mod module;
pub mod reflection;
mod sections;
mod sources;
mod uuid;
mod verify;
mod version;

pub use bytes::Bytes;
pub use codes::{DataType, FileType, FunctionType, Platform};
pub use container::{FatSlice, FatWrapper, Group, UnknownTag};
pub use directory::{Directory, DirectoryEntry};
pub use error::{Error, ErrorKind, Result};
pub use function::{DebugInfo, Function, FunctionConstant};
pub use header::Header;
pub use library::Library;
pub use module::Module;
pub use sections::{DynamicHeader, Import, Script};
pub use sources::{SourceArchive, SourceFile, Sources};
pub use uuid::Uuid;
pub use verify::{Warning, WarningKind};
pub use version::{LanguageVersion, Version};
