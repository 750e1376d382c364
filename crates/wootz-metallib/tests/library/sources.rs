//! Source archives.

use wootz_metallib::{ErrorKind, SourceArchive, SourceFile};

use crate::refused;

#[test]
fn files_come_back_with_their_paths() {
    let long = format!("/{}/deep.h", ["folder"; 60].join("/"));
    let files = [
        SourceFile::new("metal-options.txt", b""),
        SourceFile::new("/Users/a/b.metal", b"text"),
        SourceFile::new(long, b"x"),
    ];
    let archive = SourceArchive::from_files("1", &files).unwrap();
    assert_eq!(archive.files().unwrap(), files);

    let padded = [&archive.data[..], &[0; 4096]].concat();
    assert_eq!(SourceArchive::new("1", padded).files().unwrap(), files);
}

#[test]
fn expansion_is_limited_by_the_stored_size() {
    let files = [SourceFile::new("zeros", vec![0; 1 << 20])];
    let archive = SourceArchive::from_files("1", &files).unwrap();
    assert_eq!(archive.files().unwrap(), files);

    let unpadded = &archive.data[..300];
    refused(
        SourceArchive::new("1", unpadded).files(),
        ErrorKind::LimitExceeded,
        "expand to more than 372736 bytes",
    );
}

#[test]
fn a_stream_that_is_cut_anywhere_is_refused() {
    let archive =
        SourceArchive::from_files("1", &[SourceFile::new("a.metal", b"kernel void a() {}")]).unwrap();
    for length in 0..archive.data.len() {
        refused(
            SourceArchive::new("1", &archive.data[..length]).files(),
            ErrorKind::MalformedLibrary,
            "bzip2",
        );
    }
}
