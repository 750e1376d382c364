//! The container, the edits and the reflection codec, through the public API.
//!
//! Each module in `../modules` is assembled with `llvm-as-14 < NAME.ll > NAME.bc`.

mod edits;
mod files;
mod hosts;
mod layouts;
mod malformed;
mod model;
mod reflection;
mod sketch;
mod sources;

use proptest::test_runner::{Config, RngSeed};
use wootz_metallib::{
    DebugInfo, DynamicHeader, ErrorKind, Function, Import, Library, Module, Result, Script, SourceArchive,
    SourceFile, Sources,
};

const KERNELS: &[u8] = include_bytes!("../modules/kernels.bc");
const FOO: &[u8] = include_bytes!("../modules/foo.bc");

fn module(bitcode: &[u8]) -> Module {
    Module::from_bitcode(bitcode).unwrap()
}

fn foo() -> Function {
    Function::from_module(&module(FOO)).unwrap().remove(0)
}

fn sources(id: &str, text: &str) -> Sources {
    let mut sources = Sources::default();
    sources.link_options = "-frecord-sources".to_owned();
    sources.working_directory = Some("/build".to_owned());
    let file = SourceFile::new("/src/main.metal", text.as_bytes());
    sources.archives.push(SourceArchive::from_files(id, &[file]).unwrap());
    sources
}

/// A library with every part: `fill`, `idle` and `twice` in one module, and `foo` in another.
fn sample() -> Library {
    let mut library = Library::from_modules(&[module(KERNELS)]).unwrap();
    library.add(foo()).unwrap();
    library.derive_reflection().unwrap();
    library.sources = Some(sources("0", "kernel void fill();"));
    let fill = library.function_mut("fill").unwrap();
    fill.source_id = Some("0".to_owned());
    fill.debug_info = Some(DebugInfo::new(8, "/src/main.metal"));
    fill.dependencies = vec!["main.air".to_owned(), "util.air".to_owned()];
    let mut dynamic_header = DynamicHeader::default();
    dynamic_header.install_name = Some("sample.metallib".to_owned());
    dynamic_header.linked_libraries = vec!["libone.metallib".to_owned(), "libtwo.metallib".to_owned()];
    library.dynamic_header = Some(dynamic_header);
    library.imports = vec![Import::new("_Z3onev")];
    library.scripts = vec![Script::new(b"\x08\0\0\0MTLP")];
    library
}

fn rewritten(library: &Library) -> Library {
    Library::from_bytes(library.to_bytes().unwrap()).unwrap()
}

fn names(library: &Library) -> Vec<&str> {
    library.functions.iter().map(|function| function.name.as_str()).collect()
}

fn occurrences(bytes: &[u8], part: &[u8]) -> usize {
    bytes.windows(part.len()).filter(|window| *window == part).count()
}

fn position(bytes: &[u8], part: &[u8]) -> usize {
    bytes.windows(part.len()).position(|window| window == part).unwrap()
}

/// Checks that a call failed in this way, and returns the offset.
#[track_caller]
fn refused<T>(result: Result<T>, kind: ErrorKind, message: &str) -> Option<usize> {
    let Err(error) = result else { panic!("accepted, but expected {message:?}") };
    assert!(error.kind() == kind && error.to_string().contains(message), "{:?}: {error}", error.kind());
    error.offset().map(|offset| offset as usize)
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}
