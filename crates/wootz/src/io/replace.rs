//! Replacing a file all at once.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A file being written beside its destination. Dropped unfinished, it leaves nothing behind.
pub(super) struct Replacement {
    temporary: NamedTempFile,
    destination: PathBuf,
}

impl Replacement {
    pub fn begin(path: &Path) -> io::Result<Self> {
        // Through a symbolic link it is the target that is replaced, as a plain write would do.
        let destination = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let old = fs::metadata(&destination).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let folder = destination.parent().filter(|folder| !folder.as_os_str().is_empty());
        // Opened like any new file, so that the umask decides who may read it.
        let temporary = tempfile::Builder::new()
            .prefix(".wootz-")
            .make_in(folder.unwrap_or(Path::new(".")), |path| File::create_new(path))?;
        if let Some(old) = old {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        Ok(Self { temporary, destination })
    }

    pub fn as_file_mut(&mut self) -> &mut File {
        self.temporary.as_file_mut()
    }

    pub fn finish(self) -> io::Result<()> {
        // Without this, a power cut just after the rename could leave neither the old contents nor the new.
        if self.destination.exists() {
            self.temporary.as_file().sync_data()?;
        }
        self.temporary.persist(&self.destination).map(drop).map_err(|error| error.error)
    }
}
