//! Keys of caches, made from whatever can be hashed.

use std::hash::{BuildHasher, Hasher};

/// The bytes that values hash, kept whole so that different values never meet.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(Vec<u8>);

impl Default for Key {
    fn default() -> Self {
        // Room for a few arrays' layouts.
        Self(Vec::with_capacity(512))
    }
}

impl Hasher for Key {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        rustc_hash::FxBuildHasher.hash_one(&self.0)
    }
}
