//! Writing a file whole or not at all.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::temporary::Temporary;

/// Writes a file that the user named. After an error it is as it was, and readers that have it open keep the old one.
///
/// As with `cp`, a link is followed, the owner and permissions are kept, a pipe or a device is written directly,
/// and a read-only file or a link to nothing is refused.
pub fn replace(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let old = match fs::metadata(path) {
        Ok(old) if old.is_file() => old,
        Ok(_) => return write(&File::create(path)?),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        Err(_) if path.is_symlink() => {
            return Err(io::Error::new(ErrorKind::NotFound, "it is a link to a file that does not exist"));
        }
        Err(_) => return put(path, write),
    };
    if old.permissions().readonly() {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
    }
    // A rename asks only for the folder's permission.
    File::options().write(true).open(path)?;
    put(&fs::canonicalize(path)?, |file| {
        copy_access(&old, file)?;
        write(file)?;
        // Without this, a power cut just after the rename could leave neither the old contents nor the new.
        file.sync_data()
    })
}

/// Makes `path` a new file, whole or not at all. A link there is itself replaced, and its target is left alone.
pub fn put(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let temporary = Temporary::new(folder_of(path))?;
    write(temporary.file())?;
    temporary.persist(path)
}

/// Runs an `update` that reads `path` and then replaces it, while no other thread or process does so through here.
///
/// The lock is on the folder, since the file may not exist and does not outlast the update. Where folders cannot
/// be locked, the update runs all the same.
pub fn exclusively<T>(path: &Path, update: impl FnOnce() -> T) -> T {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let lock = File::open(folder_of(&target)).and_then(|folder| folder.lock().map(|()| folder));
    let outcome = update();
    // Closing is not enough if a child that was forked meanwhile has the folder open too.
    let _ = lock.and_then(|folder| folder.unlock());
    outcome
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn copy_access(old: &Metadata, new: &File) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, but any member of a group may give it to that.
        let _ = fchown(new, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(new, None, Some(old.gid())));
    }
    new.set_permissions(old.permissions())
}
