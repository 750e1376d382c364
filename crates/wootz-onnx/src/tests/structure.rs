//! Functions, branches, external data, and what is declined.

use super::*;

#[test]
fn nodes_may_come_in_any_order() -> Result<()> {
    let model = graph("x", "z", [node("z = Mul y y"), node("y = Neg x")]).load()?;
    assert_eq!(output(&model, &[&array(&[1], &[3f32])])?.to_vec::<f32>()?, [9.0]);
    Ok(())
}

#[test]
fn only_the_branch_that_is_taken_runs() -> Result<()> {
    let (flat, negated) = (graph("", "a", [node("a = Squeeze x zero")]), graph("", "b", [node("b = Neg x")]));
    let choice = node("y = If single").graph("then_branch", flat).graph("else_branch", negated);
    let model = graph("x", "y", [node("n = Size x"), node("single = Equal n one"), choice]);
    let model = model.storing("zero", &array(&[1], &[0i64])).storing("one", &array(&[], &[1i64])).load()?;
    assert_eq!(output(&model, &[&array(&[1], &[3f32])])?.rank(), 0);
    assert_eq!(output(&model, &[&array(&[2], &[3f32, 4.0])])?.to_vec::<f32>()?, [-3.0, -4.0]);
    Ok(())
}

#[test]
fn a_function_takes_its_calls_attributes() -> Result<()> {
    let reference = proto::Attribute { ref_attr_name: "along".into(), ..Default::default() };
    let body = vec![node("joined = Concat a a").with("axis", reference)];
    let mut model =
        graph("x", "z", [node("y = Twice x").int("along", 0), node("z = Twice y").int("along", 1)]).model();
    let name = "Twice".into();
    model.functions.push(proto::Function {
        name,
        input: words("a"),
        output: words("joined"),
        node: body,
        ..Default::default()
    });
    assert_eq!(output(&model.load()?, &[&random(&[1, 3], 0)])?.shape(), [2, 6]);
    Ok(())
}

#[test]
fn all_that_is_unsupported_is_named_in_one_message() {
    let nodes = [
        node("a = Det x"),
        node("b = Resize a").text("mode", "lanczos"),
        node("c = Relu b").int("slope", 2),
        node("d = Cast c").int("to", 8),
        node("e = MaxPool d").ints("kernel_shape", &[2, 2, 2]),
        proto::Node { domain: "com.example".into(), ..node("y = Relu e") },
    ];
    let parts = ["Det", "mode = lanczos", "attribute slope", "string", "3 spatial axes", "com.example.Relu"];
    assert_fails(graph("x", "y", nodes).load(), ErrorKind::Unsupported, &parts);
}

#[test]
fn external_data_is_read_only_from_the_models_folder() -> Result<()> {
    let root = tempfile::tempdir().unwrap();
    let (folder, beside) = (root.path().join("model"), root.path().join("beside"));
    std::fs::create_dir_all(folder.join("part")).unwrap();
    for path in [&folder.join("part/data"), &beside] {
        std::fs::write(path, [1f32, 2.0, 3.0].map(f32::to_le_bytes).concat()).unwrap();
    }
    let load = |location: &str, offset: &str| {
        let mut graph = graph("", "w", []);
        let entry = |(key, value): (&str, &str)| proto::Entry { key: key.into(), value: value.into() };
        let external_data = [("location", location), ("offset", offset)].map(entry).into();
        let (name, dims) = ("w".into(), vec![2]);
        graph.initializer.push(proto::Tensor {
            name,
            dims,
            data_type: 1,
            data_location: 1,
            external_data,
            ..Default::default()
        });
        std::fs::write(folder.join("model.onnx"), graph.model().encode_to_vec()).unwrap();
        crate::load(cpu(), &folder.join("model.onnx"))
    };
    assert_eq!(output(&load("part/data", "4")?, &[])?.to_vec::<f32>()?, [2.0, 3.0]);
    assert_fails(load("part/data", "8"), ErrorKind::BadFile, &["too few"]);
    assert_fails(load("part", "0"), ErrorKind::BadFile, &["not a regular file"]);
    assert_fails(load("absent", "0"), ErrorKind::Io, &["absent"]);
    let mut outside = vec!["../beside", "part/../../beside", beside.to_str().unwrap()];
    #[cfg(unix)]
    outside.extend(std::os::unix::fs::symlink(&beside, folder.join("link")).map(|()| "link"));
    outside
        .into_iter()
        .for_each(|location| assert_fails(load(location, "0"), ErrorKind::BadFile, &["outside"]));
    Ok(())
}

#[test]
fn a_large_tensor_is_read_from_the_file_in_parts() -> Result<()> {
    let (file, weights) = (tempfile::NamedTempFile::new().unwrap(), random(&[3, 400_000], 0));
    std::fs::write(&file, graph("", "w", []).storing("w", &weights).model().encode_to_vec()).unwrap();
    assert!(output(&crate::load(cpu(), file.path())?, &[])?.to_bytes()? == weights.to_bytes()?);
    Ok(())
}
