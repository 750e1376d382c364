//! Recursion is inlined like any call, down to a depth at which a trap takes the call's place.

use crate::error::{Error, Result};

const MAX_DEPTH: usize = 16;
/// A function that calls itself twice doubles with each level. Past this many copies, lowering starts again with
/// half the depth.
const MAX_COPIES: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Recursion {
    pub limit: usize,
    /// How many of the functions that are being inlined were already being inlined when they were called.
    depth: usize,
    copies: usize,
}

impl Default for Recursion {
    fn default() -> Self {
        Self { limit: MAX_DEPTH, depth: 0, copies: 0 }
    }
}

impl Recursion {
    /// Whether a recursive call may be inlined. If so, [`leave`](Self::leave) must follow.
    pub fn enter(&mut self) -> Result<bool> {
        if self.depth == self.limit {
            return Ok(false);
        }
        (self.depth, self.copies) = (self.depth + 1, self.copies + 1);
        if self.copies > MAX_COPIES {
            return Err(Error::unsupported(format_args!(
                "a kernel of more than {MAX_COPIES} recursive calls"
            )));
        }
        Ok(true)
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }

    /// What to start again with, if lowering failed for too many copies.
    pub fn shallower(self) -> Option<Self> {
        (self.copies > MAX_COPIES && self.limit > 1)
            .then(|| Self { limit: self.limit / 2, ..Self::default() })
    }
}
