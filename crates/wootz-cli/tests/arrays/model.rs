//! `wootz model`.

use crate::Folder;

/// A field of a protocol buffer that holds fewer than 128 bytes.
fn field(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[tag << 3 | 2, body.len() as u8], &body[..]].concat()
}

/// A folder with `m.onnx`: `y = operator(a, b=c)`, on `f32[batch, 2]`.
fn with_model(operator: &str) -> Folder {
    let text = |tag, text: &str| field(tag, &[text.as_bytes()]);
    let shape = field(2, &[&field(1, &[&text(2, "batch")]), &field(1, &[&[8, 2]])]);
    let port = |tag, name| field(tag, &[&text(1, name), &field(2, &[&field(1, &[&[8, 1], &shape])])]);
    let node = field(1, &[&text(1, "a"), &text(1, "b=c"), &text(2, "y"), &text(4, operator)]);
    let graph = field(7, &[&node, &port(11, "a"), &port(11, "b=c"), &port(12, "y")]);
    let folder = Folder::new();
    folder.write("m.onnx", [graph, field(8, &[&[16, 13]])].concat());
    folder
}

#[test]
fn show_lists_the_ports_and_what_is_missing() {
    let outcome = with_model("Warp").wootz("model show m.onnx");
    let expected = "inputs:\n  a: f32[batch, 2]\n  b=c: f32[batch, 2]\noutputs:\n  y: f32[batch, 2]\n\
                    operators:\n  Warp × 1\nunsupported:\n  Warp\n";
    assert!(outcome.status == Some(0) && outcome.stdout.ends_with(expected), "{outcome:?}");
}

#[test]
fn run_prints_or_saves_the_outputs_by_name() {
    let folder = with_model("Sub");
    let line = "model run m.onnx --input b=c=[[1,2]] --input a=[[5,7]]";
    assert_eq!(folder.wootz(line).stdout, "y: f32[1, 2]\n[[4.0, 5.0]]\n");
    for (file, tensor) in [("y.safetensors", ":y"), ("y.npz", ":y"), ("y.npy", "")] {
        assert_eq!(folder.wootz(&format!("{line} -o {file}")).status, Some(0));
        assert_eq!(folder.run(&format!("reduce {file}{tensor}")), "[[9.0]]");
    }
    folder.fails("model run m.onnx -i a=[[1,2]]", 2, &["`b=c` is missing"]);
    folder.fails("model run m.onnx -i x=[[1,2]]", 2, &["a, b=c"]);
    folder.fails("model run m.onnx -i a=[[1,2]] a=[[1,2]]", 2, &["twice"]);
    folder.fails("model run m.onnx -i a=[1] b=c=[1]", 2, &["expected [batch, 2]"]);
    folder.fails("model run y.npy", 2, &["not an ONNX model"]);
    with_model("Warp").fails("model run m.onnx", 3, &["Warp"]);
}

#[test]
fn bench_takes_shapes_by_input_or_by_axis() {
    let folder = with_model("Sub");
    for flags in ["--shape batch=3", "--shape a=3,2", "--input a=[[1,2],[3,4],[5,6]]"] {
        let outcome = folder.wootz(&format!("model bench m.onnx --explain {flags}"));
        assert_eq!(outcome.stdout.matches("f32[6]").count(), 3, "{outcome:?}");
    }
    let report: serde_json::Value =
        serde_json::from_str(&folder.wootz("model bench m.onnx --json").stdout).unwrap();
    assert!(
        report["microseconds"].as_f64() > Some(0.0) && report["inputs"]["a"] == serde_json::json!([1, 2])
    );
    assert!(folder.wootz("model bench m.onnx --profile").stdout.contains("in 1 kernels"));
    folder.fails("model bench m.onnx --shape batch=1,2", 2, &["one extent"]);
    folder.fails("model bench m.onnx --shape a=two", 2, &["whole numbers"]);
    folder.fails("model bench m.onnx --shape rows=2", 2, &["batch"]);
}
