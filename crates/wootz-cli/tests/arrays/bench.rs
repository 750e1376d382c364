//! The form of `wootz bench`'s input and output. No test looks at how long anything takes.

use serde_json::Value;

use crate::Folder;

const WORKLOADS: &str = r#"[
    {"name": "sums", "op": "reduce", "dtype": "bf16", "inputs": [[4, 8]], "options": {"axes": [-1], "init": -2}},
    {"name": "order", "op": "sortperm", "dtype": "u8", "inputs": [[9]], "options": {"reverse": true, "along-axis": false}},
    {"name": "bounds", "op": "sequence-bounds", "dtype": "f32", "inputs": [[2, 500]]},
    {"name": "best", "op": "top-k", "dtype": "f16", "inputs": [[2, 40]], "options": {"k": 3}},
    {"name": "product", "op": "matmul", "dtype": "i8", "inputs": [[2, 3], [4, 3], [2, 4]], "options": {"tb": "t", "beta": 0.5}}
]"#;

#[test]
fn json_has_a_time_for_each_workload_in_order() {
    let folder = Folder::new();
    folder.write("work.json", WORKLOADS);
    let outcome = folder.wootz("bench work.json --json --device cpu");
    assert_eq!((outcome.status, &outcome.stderr[..]), (Some(0), ""));
    let rows: Vec<Value> = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(
        rows.iter().map(|row| &row["name"]).collect::<Vec<_>>(),
        ["sums", "order", "bounds", "best", "product"]
    );
    assert!(
        rows.iter().all(|row| row["microseconds"].is_f64() && row["gigabytes_per_second"].is_f64()),
        "{rows:?}"
    );
    assert!(rows[4]["gigaflops"].is_f64());
}

#[test]
fn attention_counts_the_pairs_that_its_documents_show() {
    let folder = Folder::new();
    let work = r#"[{"name": "packed", "op": "attention", "dtype": "f32", "inputs": [[2, 5, 4], [1, 5, 4], [1, 5, 4]],
        "documents": [3], "gradient": true, "options": {"causal": true}}]"#;
    folder.write("work.json", work);
    let rows: Vec<Value> =
        serde_json::from_str(&folder.wootz("bench work.json --json --device cpu").stdout).unwrap();
    let flops = 1e3 * rows[0]["gigaflops"].as_f64().unwrap() * rows[0]["microseconds"].as_f64().unwrap();
    assert_eq!(flops.round(), f64::from(2 * 7 * (3 + 6) * 2 * 4));

    folder.write("work.json", work.replace("[2, 5, 4]", "[2, 6, 4]"));
    assert!(folder.wootz("bench work.json --device cpu").stderr.contains("as many queries as keys"));
    folder.write("work.json", work.replace("[3]", "[3, 0]"));
    folder.fails("bench work.json", 2, &["`packed`", "at least 1"]);
    folder.write("work.json", work.replace("[3]", r#""long""#));
    folder.fails("bench work.json", 2, &["`packed`", "short-65536"]);
    folder.write("work.json", WORKLOADS.replace(r#""op": "reduce""#, r#""op": "reduce", "gradient": true"#));
    folder.fails("bench work.json", 2, &["`sums`", "only attention"]);
}

#[test]
fn the_table_has_the_workloads_that_were_picked() {
    let folder = Folder::new();
    for size in ["small", "large"] {
        let outcome = folder.wootz(&format!("bench --size {size} --only overhead"));
        let lines: Vec<_> = outcome.stdout.lines().collect();
        assert!(
            lines.len() == 2 && lines[0].contains("GB/s") && lines[1].starts_with("launch-overhead"),
            "{outcome:?}"
        );
    }
    folder.fails("bench --only fourier", 2, &["fourier", "reduce-all"]);
}

#[test]
fn a_bad_file_is_refused_before_anything_runs() {
    let folder = Folder::new();
    let faults = [
        ("\"reduce\"", "\"median\"", "median"),
        ("\"init\"", "\"start\"", "--start"),
        ("bf16", "f8", "f8"),
        (r#""init": -2"#, r#""start": false"#, "--start"),
        (r#""init": -2"#, r#""start": null"#, "--start"),
        (r#""axes": [-1]"#, r#""axes": false"#, "--axes"),
        (r#""init": -2"#, r#""init": 1, "init": null"#, "`init` comes twice"),
        ("[[4, 8]]", "[]", "<A>"),
    ];
    for (good, bad, word) in faults {
        folder.write("work.json", WORKLOADS.replace(good, bad));
        folder.fails("bench work.json", 2, &["work.json", "`sums`", word]);
    }
    folder.write("work.json", WORKLOADS.replace("options", "option"));
    folder.fails("bench work.json", 2, &["work.json", "`option`", "`options`"]);
    folder.write("work.json", WORKLOADS.replace(r#", "beta": 0.5"#, ""));
    folder.fails("bench work.json", 2, &["`product`", "--beta"]);
    folder.write("work.json", " ".repeat(2 << 20));
    folder.fails("bench work.json", 2, &["1048576 bytes"]);
    folder.write("work.json", "[{");
    folder.fails("bench work.json", 2, &["work.json", "line 1"]);
}

#[test]
fn a_refused_workload_does_not_stop_the_others() {
    let folder = Folder::new();
    folder.write("work.json", WORKLOADS.replace("[-1]", "[5]"));
    let outcome = folder.wootz("bench work.json --json --only sums,order");
    let rows: Vec<Value> = serde_json::from_str(&outcome.stdout).unwrap();
    assert!(outcome.status == Some(2) && outcome.stderr.contains("sums: reduce: `axes`"), "{outcome:?}");
    assert!(
        rows[0]["microseconds"].is_null() && rows[0]["error"].is_string() && rows[1]["microseconds"].is_f64()
    );
}
