//! `wootz lib`, on libraries made from the test modules of wootz-metallib.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;
use wootz_metallib::{DebugInfo, Library, SourceArchive, SourceFile, Sources, Uuid};

const KERNELS: &[u8] = include_bytes!("../../wootz-metallib/tests/modules/kernels.bc");
const FOO: &[u8] = include_bytes!("../../wootz-metallib/tests/modules/foo.bc");
const STAGES: &[u8] = include_bytes!("../../wootz-metallib/tests/modules/stages.bc");

/// A working folder with the modules, `foo.metallib`, and `in.metallib`, which has `fill`, `idle` and `twice`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, bytes) in [("kernels.air", KERNELS), ("foo.air", FOO), ("stages.air", STAGES)] {
            fs::write(folder.path(name), bytes).unwrap();
        }
        folder.succeeds("create kernels.air -o in.metallib");
        folder.succeeds("create foo.air -o foo.metallib");
        folder.change(|library| {
            library.sources = Some(Sources::default());
            let archive = SourceArchive::from_files("0", &[SourceFile::new("/src/fill.metal", b"// fill")]);
            library.sources.as_mut().unwrap().archives.push(archive.unwrap());
            library.functions[0].source_id = Some("0".to_owned());
            library.functions[0].debug_info = Some(DebugInfo::new(8, "/src/fill.metal"));
        });
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn change(&self, edit: impl FnOnce(&mut Library)) {
        let mut library = Library::open(self.path("in.metallib")).unwrap();
        edit(&mut library);
        library.set_uuid(Some(Uuid([0xAB; 16])));
        library.save(self.path("in.metallib")).unwrap();
    }

    fn run(&self, arguments: &str) -> (Option<i32>, String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wootz"));
        let Output { status, stdout, stderr } =
            command.current_dir(&self.0).arg("lib").args(arguments.split(' ')).output().unwrap();
        (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
    }

    #[track_caller]
    fn succeeds(&self, arguments: &str) -> String {
        let (status, stdout, stderr) = self.run(arguments);
        assert_eq!((status, &*stderr), (Some(0), ""), "{arguments}");
        stdout
    }

    #[track_caller]
    fn ends(&self, arguments: &str, expected: i32, message: &str) {
        let (status, _, stderr) = self.run(arguments);
        assert!(status == Some(expected) && stderr.contains(message), "{arguments}: {status:?}, {stderr}");
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.succeeds(arguments)).unwrap()
    }

    /// Edits `in.metallib`, and lists the result.
    #[track_caller]
    fn edited(&self, options: &str) -> Value {
        let (status, _, stderr) = self.run(&format!("edit in.metallib -o out.metallib {options}"));
        // The test functions share a module, and `foo` is for another platform.
        let is_expected = |line: &str| line.contains("other functions share") || line.contains("is for iOS");
        assert!(status == Some(0) && stderr.lines().all(is_expected), "{options}: {stderr}");
        self.ends("verify out.metallib", 0, "");
        self.json("list out.metallib --json")
    }
}

fn names(listing: &Value) -> Vec<&str> {
    listing["functions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|function| function["name"].as_str().unwrap())
        .collect()
}

fn files_under(root: &Path, folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        match path.is_dir() {
            true => files.extend(files_under(root, &path)),
            false => files.push(path.strip_prefix(root).unwrap().to_str().unwrap().replace('\\', "/")),
        }
    }
    files.sort();
    files
}

#[test]
fn list_prints_a_table() {
    let folder = Folder::new();
    folder.change(|library| library.functions[1].name = "idle\x1b[2J".to_owned());
    let expected = format!(
        "executable library, file version 1.2.7, for macOS 14.2.0, UUID abababab-abab-abab-abab-abababababab, 3 functions\n\
         TYPE          AIR  METAL  REFLECTION  SOURCE      BYTES  NAME\n\
         kernel        2.6  3.1    yes         yes          {0}  fill\n\
         kernel        2.6  3.1    yes         no           {0}  idle\\u{{1b}}[2J\n\
         visible       2.6  3.1    yes         no           {0}  twice\n",
        KERNELS.len()
    );
    assert_eq!(folder.succeeds("list in.metallib"), expected);
}

#[test]
fn list_as_json_has_the_metadata_and_the_real_hash() {
    let folder = Folder::new();
    let hash = wootz_metallib::Module::new(KERNELS).sha256();
    let mut bytes = folder.read("in.metallib");
    let at = bytes.windows(32).position(|window| window == hash).unwrap();
    bytes[at] ^= 1;
    fs::write(folder.path("in.metallib"), bytes).unwrap();

    let listing = folder.json("list in.metallib --json");
    assert_eq!(listing["uuid"], "ab".repeat(16));
    let expected = json!({
        "name": "fill", "type": "kernel", "air_version": "2.6", "metal_version": "3.1",
        "module_size": KERNELS.len(), "module_sha256": hash.map(|byte| format!("{byte:02x}")).concat(),
        "has_reflection": true, "constants": [{ "name": "gain", "datatype": 3, "index": 7, "required": true }],
        "debug_line": 8, "debug_path": "/src/fill.metal", "source_id": "0",
    });
    assert_eq!(listing["functions"][0], expected);
    folder.ends(
        "verify in.metallib",
        0,
        "warning: function `fill`: the stored hash is not that of its module",
    );
}

#[test]
fn a_bad_file_is_status_2_with_its_offset_for_every_command() {
    let folder = Folder::new();
    fs::write(folder.path("cut"), &folder.read("in.metallib")[..500]).unwrap();
    fs::write(folder.path("text"), "some text").unwrap();
    for command in
        ["list F", "list F --json", "verify F", "edit F -o out", "reflect F fill", "extract F -o out"]
    {
        folder.ends(&command.replace('F', "cut"), 2, "and there are 500 (at offset 16)");
        folder.ends(&command.replace('F', "text"), 2, "text: not a Metal library");
        folder.ends(&command.replace('F', "absent"), 2, "absent: ");
    }
    assert!(!folder.path("out").exists());
}

#[test]
fn an_edit_with_no_options_changes_nothing() {
    let folder = Folder::new();
    folder.succeeds("edit in.metallib -o out.metallib");
    assert!(folder.read("out.metallib") == folder.read("in.metallib"));
    folder.edited("--strip reflection --derive-reflection");
    assert!(folder.read("out.metallib") == folder.read("in.metallib"));
}

#[test]
fn globs_choose_the_functions() {
    let folder = Folder::new();
    assert_eq!(names(&folder.edited("--keep *l*")), ["fill", "idle"]);
    assert_eq!(names(&folder.edited("--keep t???e --keep [a-f]*")), ["fill", "twice"]);
    assert_eq!(names(&folder.edited("--keep *l* --keep twice --remove *e")), ["fill"]);
    assert_eq!(names(&folder.edited("--remove *")), [""; 0]);
    folder.change(|library| library.functions[1].name = "operator[]".to_owned());
    assert_eq!(names(&folder.edited("--remove operator[]")), ["fill", "twice"]);
}

#[test]
fn functions_are_added_from_libraries_and_modules() {
    let folder = Folder::new();
    assert_eq!(names(&folder.edited("--add foo.air")), ["fill", "idle", "twice", "foo"]);
    assert_eq!(
        names(&folder.edited("--remove * --add in.metallib:twice --add kernels.air:idle")),
        ["twice", "idle"]
    );
    assert_eq!(folder.edited("--replace kernels.air:fill")["functions"][0].get("debug_line"), None);

    folder.ends(
        "edit foo.metallib --add in.metallib -o foo.metallib",
        0,
        "in.metallib is for macOS, but the library is for iOS",
    );
    let merged = folder.json("list foo.metallib --json");
    assert_eq!(
        (names(&merged), &merged["functions"][1]["source_id"]),
        (vec!["foo", "fill", "idle", "twice"], &json!("0"))
    );

    folder.change(|library| library.functions[1].name = "space::idle".to_owned());
    folder.edited("--keep fill --add in.metallib:space::idle");
    assert_eq!(names(&folder.json("list out.metallib --json")), ["fill", "space::idle"]);
}

#[test]
fn parts_are_stripped_and_the_uuid_is_chosen() {
    let folder = Folder::new();
    let stripped = folder.edited("--strip sources,debug,reflection");
    let fill = &stripped["functions"][0];
    assert_eq!(
        (fill.get("source_id"), fill.get("debug_line"), &fill["has_reflection"]),
        (None, None, &json!(false))
    );
    assert!(stripped["uuid"].is_string() && stripped["uuid"] != "ab".repeat(16));
    assert_eq!(folder.edited("--strip debug --uuid keep")["uuid"], "ab".repeat(16));
    assert_eq!(folder.edited("--uuid 01010101-0101-0101-0101-010101010101")["uuid"], "01".repeat(16));
    assert_eq!(folder.edited("--uuid none")["uuid"], Value::Null);
}

#[test]
fn a_refused_edit_leaves_the_output_as_it_was() {
    let folder = Folder::new();
    fs::write(folder.path("out"), "precious").unwrap();
    for (options, message) in [
        ("--keep fil", "--keep fil matches no function"),
        ("--remove [a", "--remove [a: "),
        ("--add kernels.air", "already has a function `fill`"),
        ("--add in.metallib:FILL", "there is no function `FILL`; similar names: [\"fill\"]"),
        ("--add absent:fill", "absent:fill: No such file"),
        ("--replace kernels.air", "expected FILE:NAME"),
        ("--replace foo.air:foo", "in.metallib: there is no function `foo`"),
        ("--strip names", "possible values"),
        ("--uuid 12", "is not a UUID"),
    ] {
        folder.ends(&format!("edit in.metallib -o out {options}"), 2, message);
    }
    folder.ends(
        "create foo.air stages.air -o out",
        2,
        "stages.air: `shade` is a function of type `air.fragment`",
    );
    folder.ends("create foo.air in.metallib -o out", 2, "in.metallib: not LLVM bitcode");
    folder.ends("create foo.air kernels.air -o out", 2, "module 2 is for macOS, but the first is for iOS");
    assert_eq!(folder.read("out"), b"precious");
}

#[test]
fn reflect_shows_a_signature() {
    let expected = "\
struct Span {  // 8 bytes
    uint start;  // at 0
    uint length;  // at 4
};

struct Job {  // 20 bytes
    Span span;  // at 0
    float weights[3];  // at 8
};

constant float gain [[function_constant(7)]];

[[max_total_threads_per_threadgroup(64)]]
kernel fill(
    device float* out [[buffer(0)]],
    constant Job& job [[buffer(2)]],
    threadgroup float* spare [[threadgroup(0)]],  // unused
    uint i [[thread_position_in_grid]]
)
// threadgroup variable: 128 bytes, aligned to 4
";
    assert_eq!(Folder::new().succeeds("reflect in.metallib fill"), expected);
}

#[test]
fn reflect_gives_json_and_bytes_whether_stored_or_derived() {
    let folder = Folder::new();
    let root = folder.json("reflect in.metallib fill --json -o stored");
    assert_eq!((&root["kernel_functions"], &root["vertex_functions"]), (&json!([0]), &Value::Null));
    let out = &root["nodes"][1];
    assert_eq!(
        (&out["$type"], &out["address_space"], &out["unused"]),
        (&json!("BufferArg"), &json!("Global"), &json!(false))
    );
    let library = Library::open(folder.path("in.metallib")).unwrap();
    assert_eq!(library.functions[0].reflection_data.as_deref(), Some(&folder.read("stored")[..]));

    folder.change(Library::strip_reflection);
    folder.ends("reflect in.metallib fill", 2, "`fill` has no reflection data; --derive");
    assert_eq!(folder.succeeds("reflect in.metallib fill --derive -o derived"), "");
    assert_eq!(folder.read("derived"), folder.read("stored"));
}

#[test]
fn extract_writes_each_module_once_and_the_sources() {
    let folder = Folder::new();
    assert_eq!(folder.succeeds("extract in.metallib -o out"), "out: 1 module, 1 source file\n");
    assert_eq!(
        files_under(&folder.path("out"), &folder.path("out")),
        ["fill.air", "sources/0/src/fill.metal"]
    );
    assert_eq!(
        (folder.read("out/fill.air"), folder.read("out/sources/0/src/fill.metal")),
        (KERNELS.into(), b"// fill".into())
    );
}

#[test]
fn extract_stays_inside_its_folder_and_loses_no_file() {
    let folder = Folder::new();
    folder.change(|library| {
        for (function, name) in library.functions.iter_mut().zip(["../up", "Same", "same"]) {
            (function.name, function.source_id) = (name.to_owned(), None);
            function.module = wootz_metallib::Module::new(name.as_bytes());
        }
        let files =
            ["/abs/a.h", "abs/a.h", "nul.h", "c:\\b.h"].map(|path| SourceFile::new(path, path.as_bytes()));
        library.sources.as_mut().unwrap().archives = vec![SourceArchive::from_files("..", &files).unwrap()];
    });
    folder.succeeds("extract in.metallib -o deep/out");
    let sources = ["_nul.h", "abs/a.h", "abs/a~2.h", "c__b.h"].map(|path| format!("out/sources/.._/{path}"));
    let modules = ["out/.._up.air", "out/Same.air", "out/same~2.air"].map(String::from);
    assert_eq!(files_under(&folder.path("deep"), &folder.path("deep")), [&modules[..], &sources].concat());
}

#[cfg(unix)]
#[test]
fn extract_follows_no_link_in_its_folder() {
    let folder = Folder::new();
    for name in ["out", "elsewhere"] {
        fs::create_dir(folder.path(name)).unwrap();
    }
    std::os::unix::fs::symlink(folder.path("foo.air"), folder.path("out/fill.air")).unwrap();
    std::os::unix::fs::symlink(folder.path("elsewhere"), folder.path("out/sources")).unwrap();
    folder.ends("extract in.metallib -o out", 2, "a file or a link is where a folder must go");
    assert_eq!((folder.read("foo.air"), folder.read("out/fill.air")), (FOO.into(), KERNELS.into()));
    assert_eq!(fs::read_dir(folder.path("elsewhere")).unwrap().count(), 0);
}

#[test]
fn an_edit_drops_the_sources_of_what_it_removes_or_says_that_they_stay() {
    let folder = Folder::new();
    folder.ends("edit in.metallib --remove fill -o out.metallib", 0, "the code of `fill` stays, in a module");
    assert_eq!(folder.json("list out.metallib --json")["source_archive_ids"], Value::Null);

    folder.change(|library| {
        let header = SourceFile::new("/src/all.h", b"kernel void twice(");
        library.sources.as_mut().unwrap().archives[0] = SourceArchive::from_files("0", &[header]).unwrap();
        library.functions[1].source_id = Some("0".to_owned());
    });
    let message = "source archive `0` stays, and holds the source of `idle`, `twice`; --strip sources";
    folder.ends("edit in.metallib --keep fill -o out.metallib", 0, message);
}

#[test]
fn a_module_serves_as_a_library_and_create_can_leave_reflection_out() {
    let folder = Folder::new();
    assert_eq!(folder.succeeds("reflect kernels.air fill"), folder.succeeds("reflect in.metallib fill"));
    assert!(folder.succeeds("list stages.air").contains("fragment"));
    folder.succeeds("create foo.air --no-reflection -o bare.metallib");
    assert_eq!(folder.json("list bare.metallib --json")["functions"][0]["has_reflection"], false);
    fs::write(folder.path("foo.metal"), "kernel void foo() {}").unwrap();
    for command in ["list foo.metal", "create foo.metal -o out", "edit in.metallib --add foo.metal -o out"] {
        folder.ends(command, 2, "it is Metal source code");
    }
    folder.ends("list in.metallib:metal_basic", 2, "it is not a Mach-O file");
}

#[cfg(unix)]
#[test]
fn no_command_replaces_a_read_only_file() {
    use std::os::unix::fs::PermissionsExt;

    let folder = Folder::new();
    fs::set_permissions(folder.path("foo.air"), fs::Permissions::from_mode(0o444)).unwrap();
    for command in ["edit in.metallib", "create kernels.air", "reflect in.metallib fill"] {
        folder.ends(&format!("{command} -o foo.air"), 2, "read-only");
    }
    folder.ends("extract foo.metallib -o .", 2, "read-only");
    assert_eq!(folder.read("foo.air"), FOO);
}

#[test]
fn names_reach_the_terminal_escaped() {
    let folder = Folder::new();
    folder.change(|library| library.functions[0].name = "a\x1b[2J\u{9b}".to_owned());
    for command in ["list", "list --json", "check", "check --json", "verify", "reflect"] {
        let name = if command == "reflect" { " a" } else { "" };
        let (_, stdout, stderr) = folder.run(&format!("{command} in.metallib{name}"));
        let printed = stdout + &stderr;
        assert!(printed.contains("[2J") && !printed.contains(['\x1b', '\u{9b}']), "{command}: {printed}");
    }
    assert_eq!(names(&folder.json("list in.metallib --json"))[0], "a\x1b[2J\u{9b}");
}
