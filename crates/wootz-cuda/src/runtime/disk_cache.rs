//! Compiled kernels and measured choices on disk, in `WOOTZ_CACHE` or the user's cache folder.
//!
//! An entry is named for the hash of everything that went into it, and holds the SHA-256 of its name and
//! contents, then the contents. A damaged entry is a miss.

use std::io::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// Past these many bytes, the oldest entries are deleted. A choice takes 36.
const KERNEL_BYTES: u64 = 512 << 20;
const CHOICE_BYTES: u64 = 4 << 20;

pub(super) type Key = [u8; 32];

pub(super) fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Key {
    let add = |hasher: Sha256, part: &[u8]| {
        hasher.chain_update((part.len() as u64).to_le_bytes()).chain_update(part)
    };
    parts.into_iter().fold(Sha256::new(), add).finalize().into()
}

pub(super) struct DiskCache {
    folder: PathBuf,
    /// That of its entries' files.
    extension: &'static str,
    limit: u64,
}

impl DiskCache {
    pub fn for_kernels(root: &Path) -> Self {
        Self { folder: root.join("cuda"), extension: "kernel", limit: KERNEL_BYTES }
    }

    pub fn for_choices(root: &Path) -> Self {
        Self { folder: root.join("cuda"), extension: "choice", limit: CHOICE_BYTES }
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.folder
            .join(key.iter().map(|byte| format!("{byte:02x}")).collect::<String>() + "." + self.extension)
    }

    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let entry = std::fs::read(self.path(key)).ok()?;
        let (stored, contents) = entry.split_first_chunk()?;
        (*stored == checksum(key, contents)).then(|| contents.to_vec())
    }

    pub fn is_writable(&self) -> bool {
        self.draft(&Key::default(), &[]).is_ok()
    }

    /// Writes an entry atomically, so that processes can share the folder.
    pub fn put(&self, key: &Key, contents: &[u8]) -> std::io::Result<()> {
        self.draft(key, contents)?.persist(self.path(key))?;
        self.evict_now_and_then(key)
    }

    /// Writes an entry unless a sound one is there, and gives the one that stands.
    pub fn settle(&self, key: &Key, contents: &[u8]) -> Option<Vec<u8>> {
        match self.draft(key, contents).ok()?.persist_noclobber(self.path(key)) {
            Ok(_) => _ = self.evict_now_and_then(key),
            Err(_) if self.get(key).is_none() => self.put(key, contents).ok()?,
            Err(_) => {}
        }
        self.get(key)
    }

    fn draft(&self, key: &Key, contents: &[u8]) -> std::io::Result<NamedTempFile> {
        std::fs::create_dir_all(&self.folder)?;
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(&checksum(key, contents))?;
        file.write_all(contents).map(|()| file)
    }

    fn evict_now_and_then(&self, key: &Key) -> std::io::Result<()> {
        // Keys are hashes, so this looks over the folder after one entry in 64.
        if key[0].is_multiple_of(64) { self.evict() } else { Ok(()) }
    }

    fn evict(&self) -> std::io::Result<()> {
        let mut entries: Vec<_> = (std::fs::read_dir(&self.folder)?.flatten())
            .filter(|entry| entry.path().extension().is_some_and(|extension| extension == self.extension))
            .filter_map(|entry| {
                let facts = entry.metadata().ok()?;
                Some((facts.modified().ok()?, facts.len(), entry.path()))
            })
            .collect();
        entries.sort();
        let mut total = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            total += bytes;
            if total > self.limit {
                std::fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

/// The folder of this user's caches.
pub(super) fn root() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("WOOTZ_CACHE").or_else(|| {
        let caches = variable("XDG_CACHE_HOME").or_else(|| variable("LOCALAPPDATA"));
        Some(caches.or_else(|| Some(variable("HOME")?.join(".cache")))?.join("wootz"))
    })
}

fn checksum(key: &Key, contents: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key).chain_update(contents).finalize().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_entry_is_a_miss_and_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, key) = (DiskCache::for_kernels(folder.path()), [7; 32]);
        assert_eq!(cache.get(&key), None);
        cache.put(&key, b"image").unwrap();
        let entry = std::fs::read(cache.path(&key)).unwrap();
        for at in 0..entry.len() {
            let mut flipped = entry.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped[..], &entry[..at]] {
                std::fs::write(cache.path(&key), damaged).unwrap();
                assert_eq!(cache.get(&key), None);
            }
        }
        cache.put(&key, b"image").unwrap();
        assert_eq!(cache.get(&key).unwrap(), b"image");
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_only_a_miss() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = DiskCache::for_kernels(file.path());
        assert!(cache.put(&[1; 32], b"image").is_err());
        assert_eq!(cache.get(&[1; 32]), None);
    }

    #[test]
    fn the_folder_is_kept_within_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache { folder: folder.path().into(), extension: "kernel", limit: 1000 };
        (1..=64).for_each(|first| cache.put(&[first; 32], &[0; 68]).unwrap());
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 10);
    }
}
