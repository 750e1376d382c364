//! Compiled kernels on disk, in `WOOTZ_CACHE` or the user's cache folder.
//!
//! An entry is named for the hash of everything that went into it, and holds the SHA-256 of its name and
//! image, then the image. Anything wrong with the folder or an entry only costs a compilation.

use std::io::Write;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

/// Past this many bytes, the oldest entries are deleted.
const LIMIT: u64 = 512 << 20;

pub(super) type Key = [u8; 32];

pub(super) struct DiskCache {
    folder: PathBuf,
    limit: u64,
}

impl DiskCache {
    pub fn of_user() -> Option<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let root = variable("WOOTZ_CACHE").or_else(|| {
            let caches = variable("XDG_CACHE_HOME").or_else(|| variable("LOCALAPPDATA"));
            Some(caches.or_else(|| Some(variable("HOME")?.join(".cache")))?.join("wootz"))
        })?;
        Some(Self { folder: root.join("cuda"), limit: LIMIT })
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.folder.join(key.iter().map(|byte| format!("{byte:02x}")).collect::<String>() + ".kernel")
    }

    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let entry = std::fs::read(self.path(key)).ok()?;
        let (stored, image) = entry.split_first_chunk()?;
        (*stored == checksum(key, image)).then(|| image.to_vec())
    }

    /// Writes an entry atomically, so that processes can share the folder.
    pub fn put(&self, key: &Key, image: &[u8]) -> std::io::Result<()> {
        std::fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&checksum(key, image))?;
        file.write_all(image)?;
        file.persist(self.path(key))?;
        // Keys are hashes, so this looks over the folder after one entry in 64.
        if key[0].is_multiple_of(64) { self.evict() } else { Ok(()) }
    }

    fn evict(&self) -> std::io::Result<()> {
        let mut entries: Vec<_> = (std::fs::read_dir(&self.folder)?.flatten())
            .filter(|entry| entry.path().extension().is_some_and(|extension| extension == "kernel"))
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

fn checksum(key: &Key, image: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key).chain_update(image).finalize().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_entry_is_a_miss_and_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, key) = (DiskCache { folder: folder.path().join("new"), limit: LIMIT }, [7; 32]);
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
        let cache = DiskCache { folder: file.path().join("cuda"), limit: LIMIT };
        assert!(cache.put(&[1; 32], b"image").is_err());
        assert_eq!(cache.get(&[1; 32]), None);
    }

    #[test]
    fn the_folder_is_kept_within_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache { folder: folder.path().into(), limit: 1000 };
        (1..=64).for_each(|first| cache.put(&[first; 32], &[0; 68]).unwrap());
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 10);
    }
}
