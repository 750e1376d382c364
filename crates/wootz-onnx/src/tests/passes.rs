//! A rewritten model gives what it gives when the value in the middle is an output too, which stops the rewriting.

use wootz_core::Operation;

use super::*;

fn kernels(model: &Model, inputs: &[Array]) -> Result<Vec<&'static str>> {
    Ok(model.explain(inputs)?.kernels.iter().map(|kernel| kernel.name).collect())
}

#[test]
fn batch_normalisation_folds_into_its_convolution() -> Result<()> {
    for conv in ["c = Conv x w", "c = Conv x w bias"] {
        let load = |outputs| {
            let nodes =
                [node(conv).ints("pads", &[1; 4]), node("y = BatchNormalization c scale shift mean var")];
            let vectors = ["bias", "scale", "shift", "mean"].into_iter().zip(1..);
            let graph = vectors.fold(graph("x", outputs, nodes), |graph, (name, seed)| {
                graph.storing(name, &random(&[4], seed))
            });
            graph
                .storing("w", &random(&[4, 3, 3, 3], 5))
                .storing("var", &random(&[4], 6).expr().exp().run()?)
                .load()
        };
        let (folded, x) = (load("y")?, random(&[2, 3, 5, 5], 0));
        assert_close(&output(&folded, &[&x])?, &output(&load("y c")?, &[&x])?);
        let read = folded.explain(&[x])?.kernels.into_iter().flat_map(|kernel| kernel.reads);
        assert_eq!(read.filter(|array| array.contains("captured")).count(), 2);
    }
    Ok(())
}

#[test]
fn attention_that_is_written_out_is_fused_whatever_its_mask_holds() -> Result<()> {
    let start =
        ["raw = MatMul q k", "scaled = Div raw root", "scores = Add scaled mask", "p = Softmax scores"];
    let ends: [&[_]; 2] =
        [&["y = MatMul p v"], &["nan = IsNaN p", "clean = Where nan zero p", "y = MatMul clean v"]];
    for (end, hidden) in
        ends.into_iter().flat_map(|end| [-1e4, f32::MIN, f32::NEG_INFINITY].map(|hidden| (end, hidden)))
    {
        let load = |outputs| {
            let graph = graph("q k v mask", outputs, start.iter().chain(end).map(|text| node(text)));
            graph.storing("root", &array(&[], &[2f32])).storing("zero", &array(&[], &[0f32])).load()
        };
        // The second query's keys are all hidden.
        let mask = array(&[2, 3], &[0.0, hidden, 0.0, hidden, hidden, hidden]);
        let k = random(&[1, 2, 3, 4], 1).transpose()?;
        let inputs = [random(&[1, 2, 2, 4], 0), k, random(&[1, 2, 3, 4], 2), mask];
        let (fused, written) = (load("y")?, load("y p")?);
        assert!(kernels(&fused, &inputs)?.contains(&"attention"));
        assert!(!kernels(&written, &inputs)?.contains(&"attention"));
        let [found, expected] = [fused, written].map(|model| model.call(&inputs).unwrap().remove(0));
        // Adding -1e4 rounds the scores.
        let queries = if hidden == -1e4 { 1 } else { 2 };
        assert_close(&found.slice(2, ..queries)?, &expected.slice(2, ..queries)?);
    }
    Ok(())
}

#[test]
fn a_softmax_between_products_need_not_be_attention() -> Result<()> {
    for (shapes, axis) in [
        ([&[2, 3][..], &[3, 4], &[4, 5]], -1),
        ([&[2, 3, 3], &[2, 3, 3], &[2, 3, 3]], 1),
        ([&[2, 2, 3], &[1, 3, 4], &[4, 5]], -1),
    ] {
        let nodes = [node("s = MatMul q k"), node("p = Softmax s").int("axis", axis), node("y = MatMul p v")];
        let [q, k, v] = [0, 1, 2].map(|slot| random(shapes[slot], slot as u64));
        let found = output(&graph("q k v", "y", nodes).load()?, &[&q, &k, &v])?;
        assert_close(&found, &q.matmul(&k)?.softmax(axis as isize)?.matmul(&v)?);
    }
    Ok(())
}

#[test]
fn a_log_sum_exp_keeps_small_results_and_their_gradients() -> Result<()> {
    let model = graph("x", "y", ["e = Exp x", "s = ReduceSum e", "y = Log s"].map(node)).load()?;
    assert!(
        (output(&model, &[&array(&[2], &[0f32, -20.0])])?.item::<f32>()? / (-20f32).exp() - 1.0).abs() < 1e-5
    );
    assert_eq!(output(&model, &[&array(&[2], &[200f32, f32::NEG_INFINITY])])?.item::<f32>()?, 200.0);
    let x = array(&[3], &[2f32, 1.0, 2.0]);
    assert_close(&wootz::grad(&x, |x| output(&model, &[x]))?, &x.softmax(0)?);
    Ok(())
}
