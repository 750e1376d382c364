//! Libraries built from scratch.

use wootz_metallib::{
    DataType, ErrorKind, FileType, Function, FunctionConstant, FunctionType, LanguageVersion, Library,
    Module, Platform, Uuid, Version, WarningKind,
};

use crate::{FOO, KERNELS, foo, module, names, occurrences, position, refused, rewritten, sample};

#[test]
fn every_part_of_a_new_library_reads_back() {
    let (built, read) = (sample(), rewritten(&sample()));
    assert_eq!((built.header, &built.functions), (read.header, &read.functions));
    assert_eq!((&built.sources, &built.dynamic_header), (&read.sources, &read.dynamic_header));
    assert_eq!((&built.imports, &built.scripts), (&read.imports, &read.scripts));
    assert_eq!(read.verify().unwrap(), []);
    assert!(read.to_bytes().unwrap() == built.to_bytes().unwrap());
}

#[test]
fn a_new_library_has_the_tags_in_the_order_of_apples_linker() {
    let bytes = sample().to_bytes().unwrap();
    let tags = "NAME TYPE HASH OFFT VERS MDSZ SOFF RFLT HSRD HDYN ILST RLST SLST UUID CNST DEBI DEPF SARC DYNL RBUF SBUF";
    assert!(tags.split(' ').map(|tag| position(&bytes, tag.as_bytes())).is_sorted());
    assert_eq!((position(&bytes, b"AIRR") % 16, position(&bytes, b"MTLP") % 16), (4, 4));
}

#[test]
fn the_oldest_format_has_no_extension() {
    let mut library = Library::new(Vec::new());
    library.set_uuid(None);
    assert_eq!(library.to_bytes().unwrap().len(), 88 + 4 + 4);
    library.header.file_version = Version::new(1, 2, 2);
    assert_eq!(library.to_bytes().unwrap().len(), 88 + 4);

    let mut read = rewritten(&library);
    read.add(foo()).unwrap();
    assert_eq!(rewritten(&read).uuid(), None);
    read.derive_reflection().unwrap();
    assert_eq!(rewritten(&read).functions, read.functions);
    assert_eq!(read.warnings()[0].kind(), WarningKind::FileVersionTooOld);
}

#[test]
fn the_header_follows_the_air_version() {
    for (air, file, macos) in
        [(0, 5, 0), (3, 5, 0), (4, 6, 12), (5, 7, 13), (6, 7, 14), (7, 8, 15), (8, 9, 26), (9, 9, 27)]
    {
        let mut function = foo();
        function.air_version = LanguageVersion::new(2, air);
        let header = Library::new(vec![function]).header;
        assert_eq!((header.file_version, header.platform_version.major), (Version::new(1, 2, file), macos));
    }
}

#[test]
fn modules_say_what_their_functions_and_their_platform_are() {
    let library = Library::from_modules(&[module(KERNELS)]).unwrap();
    assert_eq!(names(&library), ["fill", "idle", "twice"]);
    let (fill, twice) = (&library.functions[0], &library.functions[2]);
    assert_eq!((fill.function_type, twice.function_type), (FunctionType::KERNEL, FunctionType::VISIBLE));
    assert_eq!(
        (fill.air_version, fill.metal_version),
        (LanguageVersion::new(2, 6), LanguageVersion::new(3, 1))
    );
    assert_eq!(fill.constants, [FunctionConstant::new("gain", DataType::FLOAT, 7, true)]);
    let bytes = library.to_bytes().unwrap();
    assert_eq!(&bytes[..16], b"MTLB\x01\x80\x02\0\x07\0\0\x81\x0e\0\x02\0");
    assert_eq!(occurrences(&bytes, b"BC\xC0\xDE"), 1);

    let bytes = Library::from_modules(&[module(FOO)]).unwrap().to_bytes().unwrap();
    assert_eq!(&bytes[..16], b"MTLB\x01\0\x02\0\x07\0\0\x82\x0f\0\x04\0");
}

#[test]
fn modules_that_do_not_make_a_library_are_refused() {
    let mixed = Library::from_modules(&[module(KERNELS), module(FOO)]);
    refused(mixed, ErrorKind::InvalidArgument, "module 2 is for iOS, but the first is for macOS");
    refused(
        Library::from_modules(&[module(FOO), module(FOO)]),
        ErrorKind::InvalidArgument,
        "already has a function `foo`",
    );
    let stages = module(include_bytes!("../modules/stages.bc"));
    refused(
        Function::from_module(&stages),
        ErrorKind::Unsupported,
        "`shade` is a function of type `air.fragment`",
    );
    refused(Module::from_bitcode(b"kernel void foo() {}"), ErrorKind::MalformedModule, "not LLVM bitcode");
    refused(Module::from_bitcode(&FOO[..100]), ErrorKind::MalformedModule, "shorter than its wrapper says");
}

#[test]
fn bare_bitcode_gets_a_wrapper_and_padding() {
    let length = u32::from_le_bytes(FOO[12..16].try_into().unwrap()) as usize;
    let wrapped = module(&FOO[20..20 + length]);
    assert_eq!(wrapped, module(FOO));
    assert_eq!(wrapped.bytes().len() % 16, 0);
}

#[test]
fn numbers_without_a_name_survive() {
    let mut library = sample();
    (library.header.file_type, library.header.platform, library.header.is_stub) =
        (FileType(99), Platform(127), true);
    library.functions[0].function_type = FunctionType(42);
    library.functions[0].constants[0].data_type = DataType(250);
    let read = rewritten(&library);
    assert_eq!((read.header, &read.functions), (library.header, &library.functions));
    assert_eq!(format!("{} {}", FunctionType(42), DataType(121)), "unknown(42) bfloat");
}

#[test]
fn what_the_format_cannot_hold_is_refused_and_nothing_is_written() {
    let check = |edit: fn(&mut Library), message| {
        let (mut library, mut written) = (sample(), Vec::new());
        edit(&mut library);
        refused(library.write(&mut written), ErrorKind::InvalidArgument, message);
        assert!(written.is_empty());
    };
    check(|library| library.functions[0].name = "a\0b".into(), "contains a NUL");
    check(|library| library.functions[0].name = "a".repeat(65_535), "the length of the `NAME` tag is 65536");
    check(|library| library.functions[1].source_id = Some("9".into()), "`idle` has the source id \"9\"");
    check(|library| library.sources = None, "no such archive");
    check(|library| library.sources.as_mut().unwrap().archives.extend_from_within(..), "two source archives");
    check(|library| library.header.platform = Platform(128), "the platform is 128");
    check(|library| library.header.platform_version.minor = 256, "the minor platform version is 256");
}

#[test]
fn a_uuid_prints_and_parses_in_file_order() {
    let uuid = Uuid(std::array::from_fn(|index| index as u8));
    assert_eq!(uuid.to_string(), "00010203-0405-0607-0809-0a0b0c0d0e0f");
    assert_eq!(uuid.to_string().parse::<Uuid>().unwrap(), uuid);
    assert_eq!(format!("{uuid:x}").to_uppercase().parse::<Uuid>().unwrap(), uuid);
    for text in ["", "0001", "+0010203040506070809000000000000", "g0010203040506070809000000000000"] {
        refused(text.parse::<Uuid>(), ErrorKind::InvalidArgument, "is not a UUID");
    }
}

#[test]
fn the_first_module_sets_the_platform_version() {
    let [old, new] = [KERNELS, include_bytes!("../modules/newer.bc")].map(module);
    for (modules, file_version, platform_version) in
        [([old.clone(), new.clone()], "1.2.7", "14.2.0"), ([new, old], "1.2.9", "26.0.0")]
    {
        let header = Library::from_modules(&modules).unwrap().header;
        assert_eq!(header.file_version.to_string(), file_version);
        assert_eq!(header.platform_version.to_string(), platform_version);
    }
}
