//! Damaged containers.

use std::io::Cursor;

use wootz_metallib::{Directory, ErrorKind, Library};

use crate::sketch::{Entry, Style, fat};
use crate::{position, refused, sample};

fn small() -> Vec<u8> {
    let entry = |name: &str, module| {
        let (reflection, archive, line) = (Some(module), Some(module), Some(1));
        Entry { name: name.to_owned(), module, reflection, archive, constants: 1, line, dependencies: 1 }
    };
    Style::default().write(&[entry("a", 0), entry("b", 1)])
}

#[test]
fn truncation_at_every_offset_is_refused() {
    for whole in [sample().to_bytes().unwrap(), fat(&small())] {
        for length in 0..whole.len() {
            let cut = &whole[..length];
            let errors = [
                Library::from_bytes(cut).err(),
                Library::read(cut).err(),
                Directory::read(Cursor::new(cut)).err(),
            ];
            for error in errors.map(Option::unwrap) {
                assert_eq!(error.kind(), ErrorKind::MalformedLibrary, "{length}: {error}");
                assert!(error.offset().unwrap() <= length as u64, "{length}: {error}");
            }
        }
    }
}

#[test]
fn truncation_is_refused_even_if_the_header_agrees() {
    let whole = sample().to_bytes().unwrap();
    for length in 24..whole.len() {
        let mut cut = whole[..length].to_vec();
        cut[16..24].copy_from_slice(&(length as u64).to_le_bytes());
        assert!(refused(Library::from_bytes(cut), ErrorKind::MalformedLibrary, "").unwrap() <= length);
    }
}

#[test]
fn any_changed_byte_is_refused_or_kept() {
    let whole = fat(&small());
    for at in 0..whole.len() {
        for byte in [0, 0xFF, whole[at].wrapping_add(1), whole[at].wrapping_sub(4)] {
            let mut bytes = whole.clone();
            bytes[at] = byte;
            match Library::from_bytes(bytes.clone()) {
                Ok(library) => assert!(library.to_bytes().unwrap() == bytes, "{byte} at {at}"),
                Err(error) => {
                    assert!(error.offset().unwrap() <= bytes.len() as u64, "{byte} at {at}: {error}")
                }
            }
        }
    }
}

#[test]
fn errors_say_what_is_wrong_and_where() {
    let whole = small();
    let at = |tag: &[u8]| position(&whole, tag);
    let cases: [(usize, &[u8], &str, usize); 13] = [
        (0, b"\x7fELF", "not a Metal library", 0),
        (16, &[0xFF; 8], "is cut short", 16),
        (16, &[90, 0], "is followed by other data", 16),
        (80, &[0xFF; 8], "lies outside the library", 72),
        (72, &[88, 0], "starts before the end of the one that precedes it", 72),
        (88, &[0xFF; 4], "a group's size needs 4 bytes, but only 0 remain", at(b"HSRD")),
        (92, &[1], "not 1 as it says", 92),
        (at(b"NAME") + 7, b"x", "a function's name does not end in NUL", at(b"NAME") + 6),
        (at(b"TYPE"), b"NAME", "has the `NAME` tag twice", at(b"TYPE")),
        (at(b"VERS"), b"VERZ", "lacks the `VERS` tag", 92),
        (at(b"MDSZ") + 6, &[33], "the module of `a` runs into the next one", 92),
        (at(b"SOFF") + 6, &[1], "function `a`: no source archive starts at 1", 92),
        (at(b"RFLT") + 6, &[5], "function `a`: no reflection entry starts at 5", 92),
    ];
    for (place, patch, message, offset) in cases {
        let mut bytes = whole.clone();
        bytes[place..place + patch.len()].copy_from_slice(patch);
        assert_eq!(
            refused(Library::from_bytes(&bytes[..]), ErrorKind::MalformedLibrary, message),
            Some(offset),
            "{message}"
        );
        // In a binary archive, offsets still count from the start of the file.
        assert_eq!(
            refused(Library::from_bytes(fat(&bytes)), ErrorKind::MalformedLibrary, message),
            Some(96 + offset)
        );
    }

    let mut bytes = whole.clone();
    bytes[at(b"RBUF") + 3] = b'Z';
    assert_eq!(refused(Library::from_bytes(bytes), ErrorKind::Unsupported, "`RBUZ`"), Some(at(b"RBUF")));
}

#[test]
fn verify_finds_damage_that_reading_does_not_look_for() {
    let whole = fat(&sample().to_bytes().unwrap());
    let cases: [(&[u8], _, _); 3] = [
        (b"BC\xC0\xDE", ErrorKind::MalformedModule, "function `fill`"),
        (b"AIRR", ErrorKind::MalformedReflection, "function `fill`"),
        (b"BZh9", ErrorKind::MalformedLibrary, "source archive \"0\""),
    ];
    for (magic, kind, subject) in cases {
        let (mut bytes, at) = (whole.clone(), position(&whole, magic));
        bytes[at] = b'?';
        let offset = refused(Library::from_bytes(bytes).unwrap().verify(), kind, subject).unwrap();
        // The bzip2 decoder reads up to eight bytes ahead.
        assert!((at..at + 8).contains(&offset), "{kind:?}: {offset} is not near {at}");
    }
}
