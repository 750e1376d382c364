//! Internal to wootz: a reader for the LLVM bitcode in AIR modules. It has no stable API.
//!
//! [`Module::parse`] reads types, globals, constants, module-level metadata and whole function bodies.
//! Most attributes are skipped, as is all debug information but each instruction's line. [`air`] reads what
//! Apple's compiler puts in the metadata, and [`strip()`] removes debug information or recorded sources.
//!
//! # What a parsed module guarantees
//! Every type, value, block and metadata id in it is in range, every block ends in exactly one terminator,
//! and neither types nor constants contain themselves. Operands are *not* type-checked, and a value may be
//! used where its definition does not dominate.
//!
//! # Limits
//! - Time and memory are linear in the input. Abbreviations and the string table let a few bits stand for
//!   many values, so a module may expand to at most one operand or name byte for each of its bits, with a
//!   record counting as eight.
//! - Types and constants nest at most [`MAX_NESTING`] deep. Metadata may be cyclic, as debug information is.
//! - Integers are at most 64 bits wide in constants; wider ones are read as [`Constant::Other`].
//! - Instructions that Metal has no use for (exceptions, `va_arg`, indirect branches and LLVM's own atomics)
//!   are an [`ErrorKind::Unsupported`].
#![forbid(unsafe_code)]

pub mod air;
mod attributes;
mod bitstream;
mod codes;
mod error;
mod instruction;
mod module;
mod nesting;
mod read;
mod strip;
mod types;

pub use attributes::{ArgumentAttributes, AttributesId};
pub use bitstream::MAX_MODULE_BYTES;
pub use error::{Error, ErrorKind};
pub use instruction::{
    BinaryOp, BlockId, Body, CastOp, Constant, Instruction, MetadataId, Op, Predicate, SourceLine, Value,
    ValueId, ValueKind,
};
pub use module::{Function, Global, Metadata, Module};
pub use nesting::MAX_NESTING;
pub use strip::{Strip, strip};
pub use types::{Layout, Type, TypeId, Types};
