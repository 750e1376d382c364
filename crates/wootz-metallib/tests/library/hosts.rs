//! Libraries inside Mach-O files, bare modules, and source code that is mistaken for either.

use std::fs;
use std::io::Cursor;

use wootz_metallib::{Directory, EmbeddedLibrary, ErrorKind, FunctionType, Library, Module};

use crate::{FOO, KERNELS, foo, names, refused, sample};

const ARM64: u32 = 0x0100_000C;
const X86_64: u32 = 0x0100_0007;
const SOURCE: &[u8] = b"// Copyright\n#include <metal_stdlib>\nkernel void foo() {}\n";

/// A dynamic library of one segment, with these sections.
fn mach_o(cpu_type: u32, sections: &[(&str, &[u8])]) -> Vec<u8> {
    let name = |text: &str| format!("{text:\0<16}").into_bytes();
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let (count, command_size) = (sections.len() as u32, 72 + 80 * sections.len() as u32);
    let mut out = words(&[0xFEED_FACF, cpu_type, 0, 6, 1, command_size, 0, 0, 0x19, command_size]);
    out.extend([name("__TEXT"), vec![0; 40], words(&[count, 0])].concat());
    let mut offset = 32 + command_size;
    for (section, data) in sections {
        let size = data.len() as u32;
        out.extend([name(section), name("__TEXT"), words(&[0, 0, size, 0, offset]), vec![0; 28]].concat());
        offset += size;
    }
    out.extend(sections.iter().flat_map(|(_, data)| *data));
    out
}

fn universal(arm64: &[(&str, &[u8])], x86_64: &[(&str, &[u8])]) -> Vec<u8> {
    let (first, second) = (mach_o(ARM64, arm64), mach_o(X86_64, x86_64));
    let (a, b) = (first.len() as u32, second.len() as u32);
    let table = [0xCAFE_BABE, 2, ARM64, 0, 48, a, 0, X86_64, 0, 48 + a, b, 0].map(u32::to_be_bytes);
    [table.as_flattened(), &first, &second].concat()
}

fn two_libraries() -> [Vec<u8>; 2] {
    [sample(), Library::new(vec![foo()])].map(|library| library.to_bytes().unwrap())
}

#[test]
fn the_only_library_of_a_mach_o_file_needs_no_name() {
    let [library, _] = two_libraries();
    // It straddles the end of the first piece that is searched.
    let among_constants = [b"a decoy MTLB", &[7; (256 << 10) - 14][..], &library, b"MTLB"].concat();
    let alone = [("__cstring", &b"MTL"[..]), ("metal", &library)];
    for file in
        [mach_o(ARM64, &alone), mach_o(X86_64, &[("__const", &among_constants)]), universal(&alone, &alone)]
    {
        assert!(Library::read(&file[..]).unwrap().to_bytes().unwrap() == library);
        assert_eq!(Directory::read(Cursor::new(file)).unwrap().functions.len(), 4);
    }
}

#[test]
fn several_libraries_go_by_their_sections() {
    let ([large, small], folder) = (two_libraries(), tempfile::tempdir().unwrap());
    let (path, both) = (folder.path().join("host.dylib"), [&large[..], &small].concat());
    let file = universal(
        &[("same", &small), ("own", &large), ("__const", &both)],
        &[("same", &small), ("own", &small)],
    );
    fs::write(&path, &file).unwrap();
    let listed = EmbeddedLibrary::list(&path).unwrap();
    let expected = [("same", 1), ("own@arm64", 4), ("__const", 4), ("__const.2", 1), ("own@x86_64", 1)];
    assert_eq!(Vec::from_iter(listed.iter().map(|it| &it.name[..])), expected.map(|(name, _)| name));
    assert_eq!(listed[0].architectures, ["arm64", "x86_64"]);
    for (name, count) in expected {
        assert_eq!(Library::open_section(&path, name).unwrap().functions.len(), count);
        assert_eq!(Directory::open_section(&path, name).unwrap().functions.len(), count);
    }
    refused(
        Library::open(&path),
        ErrorKind::InvalidArgument,
        "holds 5 libraries, so name the section of one: `same`,",
    );
    refused(
        Library::open_section(&path, "own"),
        ErrorKind::InvalidArgument,
        "no library `own`; it has `same`,",
    );
    refused(sample().save(&path), ErrorKind::InvalidArgument, "would destroy it");
    assert!(fs::read(&path).unwrap() == file);
}

#[test]
fn a_mach_o_file_with_no_sound_library_says_what_it_has() {
    let [_, library] = two_libraries();
    let read = |data: &[u8]| Library::from_bytes(mach_o(ARM64, &[("shaders", data)]));
    refused(read(b"nothing"), ErrorKind::InvalidArgument, "holds no Metal library");
    refused(read(SOURCE), ErrorKind::InvalidArgument, "its section `shaders` is Metal source code");
    assert!(refused(read(&library[..200]), ErrorKind::MalformedLibrary, "") >= Some(184));

    let mut file = universal(&[("metal", &library)], &[]);
    for at in 0..350 {
        assert!(Library::from_bytes(&file[..at]).is_err());
        file[at] ^= 0xFF;
        if let Ok(read) = Library::from_bytes(&file[..]) {
            assert_eq!(read.functions.len(), 1);
        }
        file[at] ^= 0xFF;
    }
}

#[test]
fn a_bare_module_is_read_as_a_library_of_its_entry_points() {
    let linked = Library::from_modules(&[crate::module(KERNELS)]).unwrap();
    assert!(Library::read(KERNELS).unwrap().to_bytes().unwrap() == linked.to_bytes().unwrap());
    assert_eq!(Directory::read(Cursor::new(FOO)).unwrap().functions[0].name, "foo");

    let mut stages = Library::from_bytes(include_bytes!("../modules/stages.bc")).unwrap();
    assert_eq!(stages.function("shade").unwrap().function_type, FunctionType::FRAGMENT);
    refused(stages.to_bytes(), ErrorKind::Unsupported, "tags that only Apple's linker makes");
    stages.remove("shade").unwrap();
    assert_eq!(names(&crate::rewritten(&stages)), names(&stages));
}

#[test]
fn source_code_is_told_how_to_become_a_library() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("shaders.txt", SOURCE), ("plain.metal", b"#include \"all.h\"")] {
        let path = folder.path().join(name);
        fs::write(&path, text).unwrap();
        refused(Library::open(&path), ErrorKind::Unsupported, "xcrun metal");
        refused(Directory::open(&path), ErrorKind::Unsupported, "Metal source code");
        refused(Module::open(&path), ErrorKind::Unsupported, "Metal source code");
    }
}
