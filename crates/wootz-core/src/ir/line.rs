//! Lines of the user's program.

use std::fmt;
use std::panic::Location;
use std::sync::OnceLock;

static FINDER: OnceLock<fn() -> Option<&'static str>> = OnceLock::new();

/// A line of the user's program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Line {
    /// One in Rust.
    Rust(&'static Location<'static>),
    /// One in a language that calls wootz through a binding, as its file and number.
    Foreign(&'static str),
}

impl Line {
    /// For a binding: has traces name the line that `finder` says this thread is at, and not the binding's own.
    pub fn find_with(finder: fn() -> Option<&'static str>) {
        FINDER.get_or_init(|| finder);
    }

    pub(super) fn in_users_language(self) -> Self {
        match self {
            Self::Rust(_) => FINDER.get().and_then(|finder| finder()).map_or(self, Self::Foreign),
            Self::Foreign(_) => self,
        }
    }
}

impl From<&'static Location<'static>> for Line {
    fn from(location: &'static Location<'static>) -> Self {
        Self::Rust(location)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rust(location) => location.fmt(f),
            Self::Foreign(line) => line.fmt(f),
        }
    }
}
