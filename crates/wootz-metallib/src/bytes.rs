//! Shared, immutable bytes.

use std::fmt::{self, Debug};
use std::ops::{Deref, Range};
use std::panic::RefUnwindSafe;
use std::sync::Arc;

/// Immutable bytes that are cheap to clone.
///
/// The modules, reflection data and archives of a library that was read are all views of one buffer, which lives
/// for as long as any of them does. Use `to_vec` for a copy that does not hold on to it.
#[derive(Clone, Default)]
pub struct Bytes {
    buffer: Option<Arc<dyn AsRef<[u8]> + Send + Sync + RefUnwindSafe>>,
    range: Range<usize>,
}

/// Tells clones of one [`Bytes`] from equal bytes elsewhere, for as long as they live.
pub(crate) type Identity = (*const u8, usize);

impl Bytes {
    pub(crate) fn owning(buffer: impl AsRef<[u8]> + Send + Sync + RefUnwindSafe + 'static) -> Self {
        Self { range: 0..buffer.as_ref().len(), buffer: Some(Arc::new(buffer)) }
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len());
        Self {
            buffer: self.buffer.clone(),
            range: self.range.start + range.start..self.range.start + range.end,
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        (self.as_ptr(), self.len())
    }

    /// Where these bytes start in `whole`, if they are a view of it.
    pub(crate) fn position_in(&self, whole: &Self) -> Option<usize> {
        let is_view =
            Arc::ptr_eq(self.buffer.as_ref()?, whole.buffer.as_ref()?) && self.range.end <= whole.range.end;
        self.range.start.checked_sub(whole.range.start).filter(|_| is_view)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.buffer {
            Some(buffer) => &(**buffer).as_ref()[self.range.start..self.range.end],
            None => &[],
        }
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self::owning(bytes)
    }
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
    }
}

impl<const N: usize> From<&[u8; N]> for Bytes {
    fn from(bytes: &[u8; N]) -> Self {
        bytes.to_vec().into()
    }
}

impl PartialEq for Bytes {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity() || **self == **other
    }
}

impl Eq for Bytes {}

impl Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.len())
    }
}
