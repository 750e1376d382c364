//! Lines of the user's program, and the one that a traced call comes from.

use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::sync::OnceLock;

use crate::{Error, Result};

static FINDER: OnceLock<fn() -> Option<&'static str>> = OnceLock::new();

thread_local! {
    pub(crate) static CALLER: Cell<Caller> = const { Cell::new(Caller::Untraced) };
}

/// Where this thread is in a trace.
#[derive(Clone, Copy)]
pub(crate) enum Caller {
    Untraced,
    /// In the user's own code.
    Between,
    /// In the outermost call from that code into wootz.
    At(Line),
}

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

    fn in_users_language(self) -> Self {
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

/// Whether this thread has a trace.
pub fn is_tracing() -> bool {
    !matches!(CALLER.get(), Caller::Untraced)
}

/// Runs `work` on behalf of the caller's line. In a trace, that line goes with its nodes and its error.
///
/// # Errors
/// What `work` returned.
#[track_caller]
#[inline]
pub fn located<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    located_at(Location::caller(), work)
}

/// As [`located`], with `name` before the error's message.
///
/// # Errors
/// What `work` returned.
#[track_caller]
pub fn named<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    located(|| work().map_err(|error| error.within(name)))
}

/// As [`located`], for any line.
///
/// # Errors
/// What `work` returned.
#[inline]
pub fn located_at<T>(line: impl Into<Line>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outermost = matches!(CALLER.get(), Caller::Between).then(|| Outermost::enter(line.into()));
    work().map_err(|error| match outermost {
        Some(call) => call.blame(error),
        None => error,
    })
}

/// The call from the user's code that this thread is in, for as long as this lives.
struct Outermost(Line);

impl Outermost {
    fn enter(line: Line) -> Self {
        let line = line.in_users_language();
        CALLER.set(Caller::At(line));
        Self(line)
    }

    #[cold]
    fn blame(self, error: Error) -> Error {
        Error::new(error.kind(), format!("{error} (at {})", self.0))
    }
}

impl Drop for Outermost {
    fn drop(&mut self) {
        CALLER.set(Caller::Between);
    }
}
