//! Whatever the container reader accepts must be written back exactly, and must survive being edited.
#![no_main]

use std::io::Cursor;

use libfuzzer_sys::fuzz_target;
use wootz_metallib::{DebugInfo, Directory, ErrorKind, Library};

fuzz_target!(|data: &[u8]| {
    let directory = Directory::read(Cursor::new(data));
    let is_container = data.starts_with(b"MTLB") || data.starts_with(b"\xCB\xFE\xBA\xBE");
    let mut library = match Library::from_bytes(data) {
        // Mach-O files and modules are not written back, and need only be read without a panic.
        _ if !is_container => return,
        Ok(library) => library,
        Err(error) => return assert!(error.offset().is_some_and(|at| at <= data.len() as u64), "{error}"),
    };
    assert!(library.to_bytes().unwrap() == data);
    let listed = directory.unwrap().functions;
    assert!(
        listed.iter().map(|entry| &entry.name).eq(library.functions.iter().map(|function| &function.name))
    );
    for archive in library.sources.iter().flat_map(|sources| &sources.archives) {
        drop(archive.files());
    }

    let original = library.clone();
    library.functions.reverse();
    if let Some(first) = library.functions.first_mut() {
        first.debug_info = Some(DebugInfo::new(7, "edited.metal"));
        first.dependencies.push("edited.air".to_owned());
    }
    check(&library);
    library.functions.pop();
    drop(library.strip_sources());
    check(&library);
    library.strip_reflection();
    check(&library);

    let mut host = Library::new(Vec::new());
    if host.add_from(&original, |_| true).is_ok() {
        check(&host);
    }
});

fn check(edited: &Library) {
    let bytes = match edited.to_bytes() {
        // A tag that was nearly full has no room for one more path.
        Err(error) if error.kind() == ErrorKind::InvalidArgument && error.to_string().contains("DEPF") => {
            return;
        }
        bytes => bytes.unwrap(),
    };
    let read = Library::from_bytes(bytes).unwrap();
    assert_eq!(read.functions, edited.functions);
    assert_eq!((&read.sources, &read.dynamic_header), (&edited.sources, &edited.dynamic_header));
    assert_eq!((&read.imports, &read.scripts), (&edited.imports, &edited.scripts));
    assert!(read.unknown_tags().eq(edited.unknown_tags()));
}
