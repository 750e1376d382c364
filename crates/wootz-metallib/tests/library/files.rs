//! Paths and streams.

use std::fs;
use std::io::{self, Read, Write};

use wootz_metallib::{Directory, ErrorKind, Library};

use crate::{names, refused, sample};

#[test]
fn a_file_is_replaced_whole_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sample.metallib");
    sample().save(&path).unwrap();

    let mut library = Library::open(&path).unwrap();
    library.remove("idle").unwrap();
    library.save(&path).unwrap();
    library.functions[0].name.push('\0');
    refused(library.save(&path), ErrorKind::InvalidArgument, "NUL");

    assert_eq!(names(&Library::open(&path).unwrap()), ["fill", "twice", "foo"]);
    assert_eq!(Directory::open(&path).unwrap().functions.len(), 3);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    refused(Library::open(folder.path().join("absent")), ErrorKind::Io, "");
    refused(sample().save(folder.path().join("absent/sample.metallib")), ErrorKind::Io, "");
}

#[cfg(unix)]
#[test]
fn saving_follows_a_link_and_respects_the_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let (target, link) = (folder.path().join("target"), folder.path().join("link"));
    fs::write(&target, "old").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &link).unwrap();
    sample().save(&link).unwrap();
    assert!(link.is_symlink() && fs::read(&target).unwrap() == sample().to_bytes().unwrap());
    assert_eq!(fs::metadata(&target).unwrap().permissions().mode() & 0o777, 0o640);

    fs::set_permissions(&target, fs::Permissions::from_mode(0o440)).unwrap();
    refused(sample().save(&link), ErrorKind::Io, "read-only");
    fs::remove_file(&target).unwrap();
    refused(sample().save(&link), ErrorKind::Io, "a link to a file that does not exist");
}

#[test]
fn a_stream_is_read_only_as_far_as_the_library_goes() {
    let bytes = sample().to_bytes().unwrap();
    let mut stream = bytes.chain(io::repeat(0xAB));
    assert!(Library::read(&mut stream).unwrap().to_bytes().unwrap() == bytes);
    refused(Library::read(stream), ErrorKind::MalformedLibrary, "not a Metal library");
}

#[test]
fn a_writer_may_take_a_few_bytes_at_a_time() {
    struct Slow(Vec<u8>);

    impl Write for Slow {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.write(&bytes[..bytes.len().min(7)])
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut slow = Slow(Vec::new());
    sample().write(&mut slow).unwrap();
    assert!(slow.0 == sample().to_bytes().unwrap());
    refused(sample().write(&mut [0; 100][..]), ErrorKind::Io, "");
}

#[test]
fn a_directory_reads_no_module() {
    let bytes = sample().to_bytes().unwrap();
    let mut stream = io::Cursor::new(&bytes);
    let directory = Directory::read(&mut stream).unwrap();
    assert_eq!(directory.functions[3].module_size, Some(crate::foo().module.bytes().len() as u64));
    assert!(stream.position() <= crate::position(&bytes, b"CNST") as u64);
}

#[test]
fn a_large_file_is_read_whole() {
    let folder = tempfile::tempdir().unwrap();
    let mut library = sample();
    library.scripts[0].data = b"12345".repeat(1 << 20).into();
    library.save(folder.path().join("large")).unwrap();
    let read = Library::open(folder.path().join("large")).unwrap();
    // What was read may go to another thread, and outlive the library.
    assert_eq!(std::thread::spawn(move || read.scripts).join().unwrap(), library.scripts);
}
