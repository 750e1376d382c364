//! A place to save an array, named on the command line: `FILE` or `FILE:NAME`.

use std::path::{Path, PathBuf};

use wootz::{Array, io};

use crate::failure::{Failure, Result};
use crate::input;

pub struct Output {
    path: PathBuf,
    tensor: Option<String>,
}

impl Output {
    pub fn parse(argument: impl AsRef<Path>) -> Result<Self> {
        let (path, tensor) = input::file_and_tensor(argument.as_ref());
        match tensor.as_deref() {
            Some("") => Err(Failure::bad_input(format!("{}: a name must follow the colon", path.display()))),
            _ => Ok(Self { path, tensor }),
        }
    }

    pub fn save(&self, array: &Array) -> Result<()> {
        match &self.tensor {
            Some(name) => Ok(io::save_named(&self.path, name, array)?),
            None => io::save(&self.path, array).map_err(|error| {
                let mut failure = Failure::from(error);
                if failure.message.contains("name the one to replace") {
                    failure.message +=
                        &format!("; {}:NAME saves one and keeps the rest", self.path.display());
                }
                failure
            }),
        }
    }
}
