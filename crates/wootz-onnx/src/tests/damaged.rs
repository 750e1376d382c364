//! A damaged model gets an error that says where.

use super::*;

#[test]
fn broken_graphs_are_refused() {
    let cases: [(&[&str], &str); 7] = [
        (&["y = Relu z", "z = Relu y"], "depends on its own output"),
        (&["y = Add x y"], "depends on its own output"),
        (&["y = Relu z"], "nothing defines `z`"),
        (&["z = Relu x"], "nothing defines `y`"),
        (&["y = Relu x", "y = Neg x"], "`y` is defined twice"),
        (&["y = Add x"], "expected at least 2"),
        (&["y = Concat x x"], "`axis` is missing"),
    ];
    for (nodes, reason) in cases {
        assert_fails(
            graph("x", "y", nodes.iter().map(|text| node(text))).load(),
            ErrorKind::BadFile,
            &[reason],
        );
    }
}

#[test]
fn sizes_that_exceed_the_file_are_refused() {
    for dims in [vec![3], vec![1 << 40], vec![1 << 40, 1 << 40], vec![-2]] {
        let mut graph = graph("", "w", []).storing("w", &random(&[2], 0));
        graph.initializer[0].dims = dims;
        assert_fails(graph.load(), ErrorKind::BadFile, &["tensor `w`", "shape"]);
    }
}

#[test]
fn functions_that_recur_or_multiply_are_refused() {
    for (depth, last, reason) in [(1, "F0", "call themselves"), (40, "Relu", "come to more than")] {
        let mut model = graph("x", "y", [node("y = F0 x")]).model();
        for level in 0..depth {
            let next = if level + 1 < depth { &format!("F{}", level + 1) } else { last };
            let (name, node) =
                (format!("F{level}"), vec![node(&format!("b = {next} a")), node(&format!("c = {next} b"))]);
            model.functions.push(proto::Function {
                name,
                input: words("a"),
                output: words("c"),
                node,
                ..Default::default()
            });
        }
        assert_fails(model.load(), ErrorKind::BadFile, &[reason]);
    }
}

#[test]
fn every_truncation_is_refused_and_no_changed_byte_panics() {
    let nodes = [node("c = Conv x w").ints("pads", &[1, 1]), node("y = Reshape c s")];
    let graph =
        graph("x", "y", nodes).storing("w", &random(&[2, 1, 2], 0)).storing("s", &array(&[1], &[-1i64]));
    let (bytes, x) = (graph.model().encode_to_vec(), random(&[1, 1, 4], 1));
    for at in 0..bytes.len() {
        assert_fails(crate::from_bytes(cpu(), &bytes[..at]), ErrorKind::BadFile, &[]);
        for byte in [0, bytes[at] ^ 1, 0x7f, 0xff] {
            let changed = [&bytes[..at], &[byte], &bytes[at + 1..]].concat();
            drop(crate::from_bytes(cpu(), &changed).and_then(|model| model.call(std::slice::from_ref(&x))));
        }
    }
}

#[test]
fn a_node_that_does_not_suit_its_inputs_is_named() -> Result<()> {
    let model = graph("x", "y", [node("y = MatMul x x")]).load()?;
    assert_fails(output(&model, &[&random(&[2, 3], 0)]), ErrorKind::ShapeMismatch, &["MatMul `y`"]);
    Ok(())
}
