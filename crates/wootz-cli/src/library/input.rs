//! A file that may be a library or an AIR module.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use wootz_metallib::{Library, Module};

use super::about;
use crate::failure::Result;

/// An open file whose first bytes have been read. It may be a pipe, which cannot be read twice.
pub struct Input<'a> {
    path: &'a Path,
    start: Vec<u8>,
    rest: File,
}

impl<'a> Input<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let (rest, mut start) = (File::open(path).map_err(about(path))?, Vec::new());
        (&rest).take(4).read_to_end(&mut start).map_err(about(path))?;
        Ok(Self { path, start, rest })
    }

    /// Whether it starts as bitcode or as its wrapper does.
    pub fn is_module(&self) -> bool {
        self.start == b"BC\xC0\xDE" || self.start == b"\xDE\xC0\x17\x0B"
    }

    pub fn into_module(mut self) -> Result<Module> {
        if self.is_module() {
            self.rest.read_to_end(&mut self.start).map_err(about(self.path))?;
        }
        Module::from_bitcode(&self.start).map_err(about(self.path))
    }

    pub fn into_library(self) -> Result<Library> {
        if self.path.is_file() {
            return super::open(self.path);
        }
        Library::read(self.start.chain(self.rest)).map_err(about(self.path))
    }
}
