//! Keys of caches, made from whatever can be hashed.

use std::hash::{BuildHasher, Hasher};

use smallvec::SmallVec;

/// The numbers that values hash, kept whole so that different values never meet. Every eager call makes one.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Key(SmallVec<[u64; 40]>);

impl Key {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

macro_rules! as_words {
    ($($method:ident: $type:ty),*) => {$(
        #[inline]
        fn $method(&mut self, number: $type) {
            self.0.push(number as u64);
        }
    )*};
}

impl Hasher for Key {
    as_words!(write_u8: u8, write_u16: u16, write_u32: u32, write_u64: u64, write_usize: usize);

    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        self.0.push(bytes.len() as u64);
        words.iter().for_each(|&word| self.0.push(u64::from_ne_bytes(word)));
        self.0.push(rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    }

    fn finish(&self) -> u64 {
        rustc_hash::FxBuildHasher.hash_one(&self.0)
    }
}
