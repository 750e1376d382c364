//! Files with several tensors: `.npz`, models in shards, and saving one tensor among others.

use wootz::{Array, ErrorKind, io};

use crate::Folder;
use crate::files::{safetensors, several, show};

/// From NumPy's `savez` and `savez_compressed`, with `weight=np.float32([1.5, 0.5])` and
/// `ids=np.asfortranarray([[1, 2, 3], [4, 5, 6]], ">i2")`.
const PLAIN: &[u8] = include_bytes!("plain.npz");
pub const COMPRESSED: &[u8] = include_bytes!("compressed.npz");

fn names(folder: &Folder, file: &str) -> Vec<String> {
    io::load_all(&wootz::cpu(), folder.path(file)).unwrap().into_keys().collect()
}

#[test]
fn npz_loads_plain_or_compressed_and_one_array_can_be_replaced() {
    let folder = Folder::new();
    for bytes in [PLAIN, COMPRESSED] {
        folder.write("a.npz", bytes);
        assert_eq!(show(&folder, "a.npz:weight"), "[1.5,0.5]");
        folder.fails("run sort a.npz", 2, &["2 tensors", "`ids`, `weight`"]);
        folder.fails("run sort a.npz:weight -o a.npz", 2, &["2 tensors", "a.npz:NAME"]);
        assert_eq!(folder.read("a.npz"), bytes);

        folder.run("sort a.npz:weight -o a.npz:weight");
        folder.run("sort [7] -o a.npz:new/one");
        assert_eq!(names(&folder, "a.npz"), ["ids", "new/one", "weight"]);
        assert_eq!(show(&folder, "a.npz:weight"), "[0.5,1.5]");
        assert_eq!(show(&folder, "a.npz:ids"), "[[1,2,3],[4,5,6]]");
    }
}

#[test]
fn a_damaged_npz_never_gives_other_values() {
    let folder = Folder::new();
    let load = |bytes: &[u8]| {
        folder.write("a.npz", bytes);
        io::load_named(&wootz::cpu(), folder.path("a.npz"), "weight").and_then(|array| array.to_bytes())
    };
    for whole in [PLAIN, COMPRESSED] {
        let right = load(whole).unwrap();
        for at in 0..whole.len() {
            assert_eq!(load(&whole[..at]).unwrap_err().kind(), ErrorKind::BadFile, "cut at {at}");
            let mut flipped = whole.to_vec();
            flipped[at] ^= 0x10;
            assert!(load(&flipped).ok().is_none_or(|bytes| bytes == right), "flipped at {at}");
        }
    }
}

#[test]
fn an_archive_that_claims_too_many_members_is_refused_unread() {
    let count = 3_000_000u64.to_le_bytes();
    let record = [&b"PK\x06\x06"[..], &[0; 20], &count, &count, &[0; 16]].concat();
    let locator = [&b"PK\x06\x07\0\0\0\0"[..], &9u64.to_le_bytes(), &[1, 0, 0, 0]].concat();
    let folder = Folder::new();
    folder.write(
        "a.npz",
        [&b"PK\x03\x04\x14\0\0\0\0"[..], &record, &locator, b"PK\x05\x06", &[0; 18]].concat(),
    );
    folder.fails("run sort a.npz", 2, &["3000000 members", "500000"]);
}

#[test]
fn an_index_stands_for_its_shards() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("m")).unwrap();
    for (shard, name, value) in [(1, "c", 3), (2, "b", 2), (1, "a", 1)] {
        folder.run(&format!("sort [{value}] -o m/{shard}.safetensors:{name}"));
    }
    let index = r#"{"metadata": {"total_size": 24},
        "weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": "1.safetensors"}}"#;
    let path = "m/model.safetensors.index.json";
    for text in [index.into(), format!("\u{feff}\r\n{index}")] {
        folder.write(path, text);
        let model = io::load_all(&wootz::cpu(), folder.path(path)).unwrap();
        let values = model.iter().map(|(name, array)| (&name[..], array.to_vec::<i64>().unwrap()[0]));
        assert_eq!(Vec::from_iter(values), [("a", 1), ("b", 2), ("c", 3)]);
    }
    let faults = [
        ("2.safetensors", "3.safetensors", "3.safetensors: cannot read"),
        ("2.safetensors", "1.safetensors", "lacks `b`"),
        ("2.safetensors", "../m/2.safetensors", "outside"),
        ("2.safetensors", "model.safetensors.index.json", "must be a safetensors file"),
        ("\"c\"", "\"b\"", "`b` comes twice"),
        ("weight_map", "weights", "no `weight_map`"),
    ];
    for (good, bad, fault) in faults {
        folder.write(path, index.replace(good, bad));
        folder.fails(&format!("run sort {path}:b"), 2, &[fault]);
    }
    folder.write(path, index.replace("2.safetensors", "absent"));
    assert_eq!(show(&folder, &format!("{path}:c")), "[3]");
}

#[test]
fn saving_one_tensor_keeps_the_others_and_the_metadata() {
    let folder = Folder::new();
    folder.write("m.safetensors", several());
    folder.fails("run sort m.safetensors:a -o m.safetensors", 2, &["3 tensors", "m.safetensors:NAME"]);
    folder.fails("run sort [1] -o m.safetensors:", 2, &["a name must follow"]);
    folder.fails("run sort [1] -o m.safetensors:__metadata__", 2, &["reserved"]);
    assert_eq!(folder.read("m.safetensors"), several());

    folder.run("sort [7] --dtype i32 -o m.safetensors:a");
    let header = [
        r#"{"__metadata__":{"format": "pt"},"a":{"dtype":"I32","shape":[1],"data_offsets":[0,4]},"#,
        r#""b:0":{"dtype":"BF16","shape":[1],"data_offsets":[4,6]},"#,
        r#""tiny":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[6,7]}}"#,
    ];
    let expected = safetensors(&format!("{:208}", header.concat()), &[7, 0, 0, 0, 0xC0, 0x3F, 0]);
    assert_eq!(folder.read("m.safetensors"), expected);
}

#[test]
fn a_file_s_only_tensor_is_replaced_under_its_name() {
    let folder = Folder::new();
    for file in ["a.safetensors", "a.npz"] {
        folder.run(&format!("sort [1,2] -o {file}:w"));
        folder.run(&format!("accumulate {file} -o {file}"));
        assert_eq!((names(&folder, file), show(&folder, file)), (vec!["w".into()], "[1,3]".into()));
    }
}

#[test]
fn a_file_whose_tensors_cannot_be_kept_is_left_alone() {
    let folder = Folder::new();
    let cut = &several()[..100];
    folder.write("cut.safetensors", cut);
    folder.write("zip.safetensors", PLAIN);
    folder.fails("run sort [1] -o cut.safetensors", 2, &["truncated", "remove it"]);
    folder.fails("run sort [1] -o cut.safetensors:a", 2, &["truncated"]);
    folder.fails("run sort [1] -o zip.safetensors:a", 2, &["extension"]);
    folder.fails("run sort [1] -o new.npy:a", 2, &["one unnamed array"]);
    assert_eq!([folder.read("cut.safetensors"), folder.read("zip.safetensors")], [cut, PLAIN]);
}

#[test]
#[cfg(unix)]
fn tensors_that_are_saved_at_the_same_time_all_arrive() {
    let folder = Folder::new();
    let (path, array) =
        (&folder.path("m.safetensors"), &Array::from_slice(&wootz::cpu(), &[1], &[1u8]).unwrap());
    let wanted = ["a", "b", "c", "d", "e", "f"];
    std::thread::scope(|scope| {
        _ = wanted.map(|name| scope.spawn(move || io::save_named(path, name, array).unwrap()))
    });
    assert_eq!(names(&folder, "m.safetensors"), wanted);
}
