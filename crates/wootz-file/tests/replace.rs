//! What becomes of the file that was there, and of its folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use wootz_file::replace;

/// A folder with one file in it, which holds `old`.
fn folder() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, "old").unwrap();
    (folder, path)
}

fn write_new(mut file: &File) -> io::Result<()> {
    file.write_all(b"new")
}

fn text(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

fn count(folder: &TempDir) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn a_failed_write_changes_nothing() {
    let (folder, path) = folder();
    for target in [&path, &folder.path().join("absent")] {
        let error = replace(target, |file| write_new(file).and(Err(ErrorKind::StorageFull.into())));
        assert_eq!(error.unwrap_err().kind(), ErrorKind::StorageFull);
    }
    assert_eq!((text(&path), count(&folder)), ("old".into(), 1));
}

#[test]
#[cfg(target_os = "linux")]
fn an_unfinished_file_has_no_name_that_a_kill_could_leave_behind() {
    let (folder, path) = folder();
    replace(&path, |file| write_new(file).inspect(|()| assert_eq!(count(&folder), 1))).unwrap();
    assert_eq!((text(&path), count(&folder)), ("new".into(), 1));
}

#[test]
fn a_read_only_file_is_refused() {
    let (_folder, path) = folder();
    let mut permissions = path.metadata().unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&path, permissions).unwrap();
    assert_eq!(replace(&path, write_new).unwrap_err().kind(), ErrorKind::PermissionDenied);
    assert_eq!(text(&path), "old");
}

#[test]
#[cfg(unix)]
fn replacing_follows_links_and_keeps_permissions_and_putting_does_not() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (folder, path) = folder();
    let [link, dangling] = ["link", "dangling"].map(|name| folder.path().join(name));
    fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
    symlink("file", &link).unwrap();
    symlink("absent", &dangling).unwrap();
    let reader = File::open(&path).unwrap();

    assert_eq!(replace(&dangling, write_new).unwrap_err().kind(), ErrorKind::NotFound);
    replace(&link, write_new).unwrap();
    assert!(link.is_symlink() && dangling.is_symlink() && count(&folder) == 3);
    assert_eq!((text(&path), path.metadata().unwrap().permissions().mode() & 0o777), ("new".into(), 0o640));
    assert_eq!(io::read_to_string(reader).unwrap(), "old");

    wootz_file::put(&link, |mut file| file.write_all(b"own")).unwrap();
    assert_eq!([text(&link), text(&path)], ["own", "new"]);
}

#[test]
#[cfg(unix)]
fn exclusive_updates_lose_none_of_each_other() {
    let (_folder, path) = folder();
    let append = || replace(&path, |mut file| write!(file, "{}+", text(&path))).unwrap();
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| wootz_file::exclusively(&path, append))))
    });
    assert_eq!(text(&path), "old++++++++");
}
