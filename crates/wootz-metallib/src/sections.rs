//! The small, optional parts of a library.

use crate::Bytes;
use crate::layout::GroupLayout;

/// The name of a library, and the dynamic libraries that it is linked with.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DynamicHeader {
    /// A dynamic library's install name. From file version 1.2.9, an executable has its file name here.
    pub install_name: Option<String>,
    /// The install names of the libraries that this one needs.
    pub linked_libraries: Vec<String>,
    pub(crate) layout: GroupLayout,
}

/// A symbol that a linked library must supply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    /// The mangled name.
    pub name: String,
    pub(crate) layout: GroupLayout,
}

impl Import {
    /// The import of this symbol.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), layout: GroupLayout::default() }
    }
}

/// A description of pipelines, as a binary archive holds them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    /// An `MTLP` FlatBuffer, which this crate does not decode.
    pub data: Bytes,
    pub(crate) layout: GroupLayout,
}

impl Script {
    /// A script of these bytes.
    pub fn new(data: impl Into<Bytes>) -> Self {
        Self { data: data.into(), layout: GroupLayout::default() }
    }
}
