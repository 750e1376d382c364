//! A small map for what a pass over an expression has found so far.

use std::hash::Hash;

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;

/// A map that allocates only past its first few entries: expressions are checked at every launch, and most are small.
pub struct Memo<K, V> {
    first: ArrayVec<(K, V), 16>,
    rest: FxHashMap<K, V>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self { first: ArrayVec::new(), rest: FxHashMap::default() }
    }
}

impl<K: Eq + Hash, V: Copy> Memo<K, V> {
    pub fn get(&self, key: K) -> Option<V> {
        let early = self.first.iter().find(|(known, _)| *known == key).map(|(_, value)| value);
        early.or_else(|| self.rest.get(&key)).copied()
    }

    /// `key` is not in it yet.
    pub fn insert(&mut self, key: K, value: V) {
        if self.first.is_full() {
            self.rest.insert(key, value);
        } else {
            self.first.push((key, value));
        }
    }
}

#[test]
fn it_keeps_every_entry() {
    let mut memo = Memo::default();
    (0..100).for_each(|key| memo.insert(key, 2 * key));
    assert!((0..100).all(|key| memo.get(key) == Some(2 * key)));
    assert_eq!(memo.get(100), None);
}
