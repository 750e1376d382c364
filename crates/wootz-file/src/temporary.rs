//! A file that is being written, and is not yet where it belongs.

use std::fs::File;
use std::io;
use std::path::Path;

use tempfile::NamedTempFile;

/// Dropped, it leaves nothing behind. One with no name leaves nothing even if the process is killed.
pub(crate) enum Temporary {
    #[cfg(target_os = "linux")]
    Unnamed {
        file: File,
        folder: Box<Path>,
    },
    Named(NamedTempFile),
}

impl Temporary {
    /// It is opened like any new file, so the umask decides who may read it.
    pub fn new(folder: &Path) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(file) = unnamed::open(folder) {
            return Ok(Self::Unnamed { file, folder: folder.into() });
        }
        with_fresh_name(folder, |path| File::create_new(path)).map(Self::Named)
    }

    pub fn file(&self) -> &File {
        match self {
            #[cfg(target_os = "linux")]
            Self::Unnamed { file, .. } => file,
            Self::Named(named) => named.as_file(),
        }
    }

    /// Puts it in the place of whatever is at `path`, in one step.
    pub fn persist(self, path: &Path) -> io::Result<()> {
        let named = match self {
            // A link cannot take the place of a file, as a rename can.
            #[cfg(target_os = "linux")]
            Self::Unnamed { file, folder } => {
                with_fresh_name(&folder, |name| unnamed::link(&file, name))?.into_temp_path()
            }
            Self::Named(named) => named.into_temp_path(),
        };
        named.persist(path).map_err(|failure| failure.error)
    }
}

fn with_fresh_name<T>(
    folder: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".wootz-").make_in(folder, make)
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;
    use std::path::PathBuf;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::*;

    /// `None` if the file system has no such files, or there is no `/proc` to link one from.
    pub fn open(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::open(folder, flags, Mode::from(0o666)).ok().map(File::from);
        file.filter(|file| in_proc(file).exists())
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, in_proc(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn in_proc(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}
