//! Editing a library that was read.

use wootz_metallib::reflection::Reflection;
use wootz_metallib::{ErrorKind, FunctionType, Library, Module, Uuid, Version, WarningKind};

use crate::{FOO, KERNELS, foo, module, names, occurrences, position, refused, rewritten, sample, sources};

/// The sample, read from a file whose UUID is not the one that the writer would compute.
fn read_sample() -> Library {
    let mut library = sample();
    library.set_uuid(Some(Uuid([7; 16])));
    rewritten(&library)
}

fn kinds(library: &Library) -> Vec<WarningKind> {
    library.verify().unwrap().iter().map(|warning| warning.kind()).collect()
}

#[test]
fn every_change_gives_another_uuid() {
    let edits: [fn(&mut Library); 10] = [
        |_| {},
        |library| library.header.platform_version.minor += 1,
        |library| library.functions.swap(0, 3),
        |library| library.functions[0].constants[0].required = false,
        |library| library.functions[0].debug_info.as_mut().unwrap().line += 1,
        |library| {
            library.functions[3].module = Module::new(vec![1; library.functions[3].module.bytes().len()])
        },
        |library| {
            library.functions[3].module = Module::new(vec![2; library.functions[3].module.bytes().len()])
        },
        |library| library.scripts[0].data = b"\x08\0\0\0MTLQ".into(),
        |library| library.imports[0].name.make_ascii_uppercase(),
        |library| library.strip_sources().unwrap(),
    ];
    let uuid_after = |edit: fn(&mut Library)| {
        let mut library = read_sample();
        edit(&mut library);
        rewritten(&library).uuid().unwrap()
    };
    let uuids = edits.map(uuid_after);
    assert_eq!(uuids[0], Uuid([7; 16]));
    assert_eq!(uuids.iter().collect::<std::collections::HashSet<_>>().len(), uuids.len());
    assert_eq!(uuids, edits.map(uuid_after));
    assert!(uuids[1..].iter().all(|Uuid(bytes)| bytes[6] >> 4 == 8 && bytes[8] >> 6 == 2));
}

#[test]
fn a_change_that_is_undone_keeps_the_uuid_and_a_set_one_always_stays() {
    let mut library = read_sample();
    library.remove("foo").unwrap();
    library.add(foo()).unwrap();
    library.derive_reflection().unwrap();
    assert_eq!(rewritten(&library).uuid(), Some(Uuid([7; 16])));

    library.set_uuid(Some(Uuid([9; 16])));
    library.remove("fill").unwrap();
    assert_eq!(rewritten(&library).uuid(), Some(Uuid([9; 16])));
    library.set_uuid(None);
    assert_eq!(rewritten(&library).uuid(), None);
}

#[test]
fn a_module_goes_with_the_last_function_that_shares_it() {
    let mut library = read_sample();
    for (name, modules, buffers) in [("fill", 2, 3), ("twice", 2, 2), ("idle", 1, 1), ("foo", 0, 0)] {
        assert_eq!(library.remove(name).unwrap().name, name);
        let bytes = library.to_bytes().unwrap();
        assert_eq!((occurrences(&bytes, b"BC\xC0\xDE"), occurrences(&bytes, b"AIRR")), (modules, buffers));
        assert_eq!(kinds(&rewritten(&library)), []);
    }
    assert_eq!(rewritten(&library).sources, None);
}

#[test]
fn a_wrong_hash_is_kept_for_as_long_as_its_module() {
    let mut bytes = Library::new(vec![foo()]).to_bytes().unwrap();
    let at = position(&bytes, b"HASH") + 6;
    bytes[at..at + 32].fill(0xEE);
    let mut library = Library::from_bytes(bytes).unwrap();
    library.functions[0].dependencies.push("foo.air".to_owned());
    assert_eq!(rewritten(&library).functions[0].module.stored_hash(), Some([0xEE; 32]));
    assert_eq!(kinds(&library), [WarningKind::HashMismatch]);
    library.functions[0].module = module(FOO);
    assert_eq!(kinds(&rewritten(&library)), []);
}

#[test]
fn names_must_be_free_to_add_and_present_to_replace() {
    let mut library = read_sample();
    refused(library.add(foo()), ErrorKind::InvalidArgument, "already has a function `foo`");
    refused(
        library.add_from(&sample(), |_| true),
        ErrorKind::InvalidArgument,
        "already has a function `fill`",
    );
    refused(library.remove("bar"), ErrorKind::InvalidArgument, "no function `bar`");
    refused(
        library.replace_from(&Library::new(Vec::new()), "foo"),
        ErrorKind::InvalidArgument,
        "no function `foo`",
    );
    assert!(library.to_bytes().unwrap() == read_sample().to_bytes().unwrap());

    assert!(library.replace(foo()).unwrap().reflection_data.is_some());
    assert_eq!(names(&library), ["fill", "idle", "twice", "foo"]);
    assert_eq!(kinds(&library), [WarningKind::PartialReflection]);
}

#[test]
fn a_function_brings_its_sources_and_links_from_another_library() {
    let mut host = Library::new(vec![foo()]);
    host.sources = Some(sources("0", "kernel void foo();"));
    host.functions[0].source_id = Some("0".to_owned());
    host.add_from(&read_sample(), |function| function.name == "fill").unwrap();
    host.replace_from(&read_sample(), "fill").unwrap();

    let host = rewritten(&host);
    let sources = host.sources.as_ref().unwrap();
    let text = |name| {
        let id = host.function(name).unwrap().source_id.as_ref().unwrap();
        sources.archive(id).unwrap().files().unwrap()[0].contents.to_vec()
    };
    assert_eq!(
        (text("foo"), text("fill")),
        (b"kernel void foo();".to_vec(), b"kernel void fill();".to_vec())
    );
    assert_eq!(sources.archives.len(), 2);
    let dynamic_header = host.dynamic_header.unwrap();
    assert_eq!((dynamic_header.install_name, dynamic_header.linked_libraries.len()), (None, 2));
    assert_eq!(host.imports, sample().imports);
}

#[test]
fn stripping_removes_a_part_and_the_tags_that_refer_to_it() {
    let check = |strip: fn(&mut Library), tags: &str| {
        let mut library = read_sample();
        strip(&mut library);
        let bytes = library.to_bytes().unwrap();
        for tag in "SOFF HSRD SARC DEBI DEPF RFLT RLST RBUF".split(' ') {
            assert_eq!(occurrences(&bytes, tag.as_bytes()) == 0, tags.contains(tag), "{tag}");
        }
        assert_eq!(kinds(&rewritten(&library)), []);
    };
    check(|library| library.strip_sources().unwrap(), "SOFF HSRD SARC");
    check(|library| library.strip_debug_info().unwrap(), "DEBI DEPF");
    check(Library::strip_reflection, "RFLT RLST RBUF");
}

#[test]
fn stripping_reaches_into_modules() {
    const DEBUG: &[u8] = include_bytes!("../modules/debug.bc");
    let original = rewritten(&Library::from_modules(&[module(DEBUG)]).unwrap());
    let left = |steps: &[fn(&mut Library) -> wootz_metallib::Result<()>]| {
        let mut library = original.clone();
        steps.iter().for_each(|step| step(&mut library).unwrap());
        let bytes = library.to_bytes().unwrap();
        let library = Library::from_bytes(bytes.clone()).unwrap();
        assert!(library.verify().unwrap().is_empty());
        let [count, other] = &library.functions[..] else { panic!("{library:?}") };
        assert_eq!(count.module.bytes().as_ptr(), other.module.bytes().as_ptr());
        assert_eq!(count.reflection_data, original.functions[0].reflection_data);
        assert_eq!(count.derive_reflection().unwrap(), original.functions[0].derive_reflection().unwrap());

        let parsed = wootz_bitcode::Module::parse(count.module.bytes()).unwrap();
        let code: Vec<_> = parsed.function("count").unwrap().body.as_ref().unwrap().blocks.concat();
        let words =
            ["secret_local", "secret_text", "/secret/count.metal", "/secret/build", "-DSECRET", "a_scope"];
        let words: Vec<_> =
            words.into_iter().filter(|word| occurrences(&bytes, word.as_bytes()) > 0).collect();
        (words.join(" "), code.len(), code.iter().filter(|it| it.line.is_some()).count(), parsed.source_files)
    };
    let (sources, debug) = (Library::strip_sources, Library::strip_debug_info);
    let file = || vec!["/secret/count.metal".to_owned()];
    let all = "secret_local secret_text /secret/count.metal /secret/build -DSECRET a_scope";
    assert_eq!(left(&[]), (all.into(), 9, 3, file()));
    assert_eq!(left(&[sources]), (all.replace("secret_text ", ""), 9, 3, file()));
    assert_eq!(left(&[debug]), ("secret_text /secret/count.metal a_scope".into(), 8, 0, vec![]));
    assert_eq!(left(&[sources, debug]), ("a_scope".into(), 8, 0, vec![]));
    assert_eq!(left(&[debug, sources]), ("a_scope".into(), 8, 0, vec![]));
}

#[test]
fn deriving_keeps_the_stored_version_and_skips_other_sorts_of_function() {
    let mut library = read_sample();
    let mut stale = Reflection::new();
    stale.set_version(Some(Version::new(0, 2, 0)));
    library.functions[0].reflection_data = Some(stale.encode().unwrap().into());
    (library.functions[3].function_type, library.functions[3].reflection_data) = (FunctionType::VERTEX, None);
    library.derive_reflection().unwrap();

    let mut expected = Reflection::derive(KERNELS, "fill").unwrap();
    expected.set_version(stale.version());
    assert_eq!(library.functions[0].reflection().unwrap(), Some(expected));
    assert_eq!(library.functions[3].reflection().unwrap(), None);
}

#[test]
fn deriving_changes_nothing_if_it_fails() {
    let mut library = read_sample();
    library.strip_reflection();
    library.functions[3].name = "bar".to_owned();
    refused(library.derive_reflection(), ErrorKind::InvalidArgument, "`bar`");
    assert!(library.functions.iter().all(|function| function.reflection_data.is_none()));

    library.functions[1].name = "fill".to_owned();
    assert_eq!(kinds(&library), [WarningKind::DuplicateName, WarningKind::FunctionNotInModule]);
}

#[test]
fn the_functions_of_a_module_share_the_limit_on_deriving() {
    let mut library = Library::new(vec![foo(); 100]);
    library.derive_reflection().unwrap();
    assert_eq!(occurrences(&library.to_bytes().unwrap(), b"AIRR"), 1);

    let shared = Some(vec![0; 1 << 20].into());
    library.functions.iter_mut().for_each(|function| function.reflection_data.clone_from(&shared));
    refused(library.derive_reflection(), ErrorKind::LimitExceeded, "far more reflection data");
}

#[test]
fn a_source_archive_goes_with_the_last_function_that_refers_to_it() {
    let mut built = sample();
    built.function_mut("idle").unwrap().source_id = Some("0".to_owned());
    let mut read = rewritten(&built);
    for (name, stays) in [("fill", true), ("idle", false)] {
        built.remove(name).unwrap();
        read.functions.retain(|function| function.name != name);
        for library in [&built, &read] {
            assert_eq!(occurrences(&library.to_bytes().unwrap(), b"BZh"), usize::from(stays));
        }
    }
}

#[test]
fn reflection_data_never_describes_a_module_that_was_replaced() {
    let mut library = rewritten(&sample());
    let arguments = |library: &Library| library.functions[0].signature().unwrap().unwrap().arguments.len();
    assert!(arguments(&library) > 0);
    (library.functions[0].name, library.functions[0].module) = ("foo".to_owned(), foo().module);
    assert_eq!((arguments(&library), arguments(&rewritten(&library))), (0, 0));
    library.functions[0].module = wootz_metallib::Module::new(b"no bitcode");
    assert_eq!(rewritten(&library).functions[0].reflection_data, None);
}

#[test]
fn an_error_quotes_little_of_a_name_and_nothing_that_a_terminal_would_act_on() {
    let mut library = sample();
    library.functions[0].name = format!("\x1b[2J{}", "long".repeat(9000));
    let message = library.derive_reflection().unwrap_err().to_string();
    assert!(message.len() < 400 && message.contains(r"\u{1b}[2Jlong"), "{message}");
}
