//! Each flag reaches its operation; arrays typed in place; printing.

use crate::Folder;

#[track_caller]
fn prints(cases: &[(&str, &str)]) {
    let folder = Folder::new();
    for (line, expected) in cases {
        assert_eq!(folder.run(line), *expected, "{line}");
    }
}

#[test]
fn reductions_scans_and_sorts() {
    prints(&[
        ("reduce [[1,2],[3,4]]", "[[10]]"),
        ("reduce [[1,2],[3,4]] --axes -1 --init -3", "[[0],[4]]"),
        ("reduce [[1,2],[3,4]] --axes -2,1 --combine product", "[[24]]"),
        ("reduce [[1,2],[3,4]] --axes=", "[[1,2],[3,4]]"),
        ("reduce [] --dtype f32 --combine max --init -inf", "[-inf]"),
        ("accumulate [1,2,3]", "[1,3,6]"),
        ("accumulate [[3,1],[2,4]] --axis 0 --combine min", "[[3,1],[2,1]]"),
        ("accumulate [1,2,3] --exclusive --reverse --init 10", "[15,13,10]"),
        ("sort [0.5,NaN,-Infinity,-0.0,0.0]", "[-inf,-0.0,0.0,0.5,NaN]"),
        ("sort [[1,2],[4,3]] --axis -1 --reverse", "[[2,1],[4,3]]"),
        ("sortperm [[1,2],[4,3]] --axis 1", "[[0,1],[3,2]]"),
        ("sortperm [[1,2],[4,3]] --axis 1 --along-axis --reverse --out-type i32", "[[1,0],[0,1]]"),
        ("sequence-bounds [4,4,0,7]", "[[0,0,4,3],[2,2,-1,4]]"),
        ("sequence-bounds [[1,2]] --out-type f32", "[[[0.0,1.0],[1.0,2.0]]]"),
    ]);
}

#[test]
fn top_k_and_the_places_of_extremes() {
    prints(&[
        ("top-k [1,8,3,8,5] --k 3", "[8,8,5]"),
        ("top-k [1,8,3,8,5] -k 3 --indices", "[1,3,4]"),
        ("top-k [[4,1],[2,3],[0,5]] -k 2 --axis -2 --least", "[[0,1],[2,3]]"),
        ("top-k [[4,1],[2,3],[0,5]] -k 2 --axis 0 --least --indices", "[[2,0],[1,1]]"),
        ("argmax [[1,7,7],[9,2,3]]", "[[3]]"),
        ("argmax [[1,7,7],[9,2,3]] --axis -1", "[[1],[0]]"),
        ("argmin [[1,7,7],[9,2,3]] --axis 0", "[[0,1,1]]"),
        ("argmin [2,nan,-1]", "[1]"),
        ("argmax [9007199254740992,9007199254740993]", "[1]"),
    ]);
    Folder::new().fails("run top-k [1,2] -k 3", 2, &["`k`"]);
}

#[test]
fn booleans_are_counted_and_print_as_they_are_typed() {
    prints(&[
        (&format!("reduce [{}false]", "true,".repeat(1000)), "[1000]"),
        ("accumulate [True,false,true]", "[1,1,2]"),
        ("accumulate [false,true,false] --combine max", "[false,true,true]"),
        ("reduce [1,0] --dtype bool --combine min --init true", "[false]"),
        ("argmax [false,true,true]", "[1]"),
        ("sort [true,-2]", "[-2,1]"),
        ("matmul [[true,true]] [[true],[true]]", "[[2.0]]"),
    ]);
}

#[test]
fn products() {
    prints(&[
        ("matmul [[1,2]] [[3.0],[4]]", "[[11.0]]"),
        ("matmul [[1,2]] [[3,4]] --ta t --dtype i8", "[[3.0,4.0],[6.0,8.0]]"),
        ("matmul [[1,2]] [[3,4]] [[100]] --tb T --alpha -2 --beta 0.5 --dtype i8 --out-type f16", "[[28.0]]"),
        ("matmul [[1+2i]] [[1]] --ta c --alpha 2i", "[[4.0+2.0i]]"),
        ("matvecmul [[1,2],[3,4]] [1,1] [10,20] --beta 1 --ta t --dtype f64", "[14.0,26.0]"),
    ]);
}

#[test]
fn attention() {
    // The scores are all 0, so each result is the mean of the values that its query sees.
    let cases = [
        ("", "[[[4.0],[4.0],[4.0]]]"),
        ("--causal", "[[[1.0],[2.0],[4.0]]]"),
        ("--causal --window 2 --scale -3", "[[[1.0],[2.0],[5.5]]]"),
        ("[[0,1,2],[2,3,0]]", "[[[2.0],[5.5],[0.0]]]"),
        ("--bias [true,false,true]", "[[[4.5],[4.5],[4.5]]]"),
        ("[[0,0,0],[1,2,3]] --bias [-1000,0,0]", "[[[1.0],[3.0],[5.5]]]"),
    ];
    for (rest, expected) in cases {
        prints(&[(
            format!("attention [[[0],[0],[0]]] [[[1],[2],[3]]] [[[1],[3],[8]]] {rest}").trim_end(),
            expected,
        )]);
    }
    prints(&[("attention [[[1]]] [[[1],[2]]] [[[3],[5]]] --scale -1000", "[[[3.0]]]")]);
    Folder::new().fails("run attention [[[1]]] [[[1]]] [[[1]]] [[0],[2]]", 2, &["attention"]);
}

#[test]
fn softmax() {
    prints(&[
        ("softmax [[0,0],[7,-inf]]", "[[0.5,0.5],[1.0,0.0]]"),
        ("softmax [[0,0],[0,-inf]] --axis -2", "[[0.5,1.0],[0.5,0.0]]"),
        ("logsoftmax [0,200] --dtype bf16", "[-200.0,0.0]"),
        ("softmax-grad [1,0] [0.5,0.5]", "[0.25,-0.25]"),
        ("logsoftmax-grad [1,2] [0,-inf]", "[-2.0,2.0]"),
    ]);
}

#[test]
fn windows() {
    prints(&[
        ("conv [[[[1.0,2,3]]]] [[[[1,10]]]]", "[[[[12.0,23.0]]]]"),
        ("conv [[[[1.0,2,3]]]] [[[[1,10]]]] --cross-correlation --dilation 1,2", "[[[[31.0]]]]"),
        ("conv [[[[1.0,2,3]]]] [[[[1]]]] --padding 0,0,1,0 --stride 2", "[[[[0.0,2.0]]]]"),
        ("conv [[[[1.0]],[[2]]]] [[[[3]]],[[[4]]]] --groups 2", "[[[[3.0]],[[8.0]]]]"),
        ("conv-data-grad [[[[2.0]]]] [[[[1,10]]]] --shape 1,1,1,3 --stride 1,2", "[[[[20.0,2.0,0.0]]]]"),
        (
            "conv-filter-grad [[[[1.0,2,3]]]] [[[[1,10]]]] --shape 1,1,1,2 --cross-correlation",
            "[[[[21.0,32.0]]]]",
        ),
        ("maxpool [[[[1.0,5,2,0]]]] --kernel 1,2", "[[[[5.0,2.0]]]]"),
        (
            "maxpool-grad [[[[1.0,10,100]]]] [[[[1,5,2,0]]]] --kernel 1,2 --stride 1",
            "[[[[0.0,11.0,100.0,0.0]]]]",
        ),
        ("meanpool [[[[2.0,4,6]]]] --kernel 1,2 --padding 0,0,0,1", "[[[[3.0,3.0]]]]"),
        ("meanpool [[[[2.0,4,6]]]] --kernel 1,2 --padding 0,0,0,1 --exclude-padding", "[[[[3.0,6.0]]]]"),
        ("meanpool-grad [[[[2.0]]]] [[[[0,0,0]]]] --kernel 1,2 --dilation 1,2", "[[[[1.0,0.0,1.0]]]]"),
    ]);
}

#[test]
fn typed_numbers_are_exact_and_print_as_they_read() {
    prints(&[
        (
            "sort [18446744073709551615,9007199254740993] --dtype u64",
            "[9007199254740993,18446744073709551615]",
        ),
        ("sort [0.1,2048,1e-7] --dtype f16", "[1e-7,0.1,2048.0]"),
        ("sort [0.1,1e30]", "[0.1,1e30]"),
        ("reduce 7", "7"),
        ("sort [[],[]] --axis 1", "[[],[]]"),
    ]);
}

#[test]
fn whole_numbers_neither_wrap_nor_round() {
    prints(&[
        ("reduce [2000000000,2000000000]", "[4000000000]"),
        ("accumulate [100000,100000] --combine product", "[100000,10000000000]"),
        ("matmul [[1,2]] [[3],[4]]", "[[11.0]]"),
        ("matmul [[4097]] [[4097]]", "[[16785409.0]]"),
        ("matvecmul [[1]] [1] [16777216] --beta 1", "[16777217.0]"),
        ("conv [[[[4097]]]] [[[[4097]]]]", "[[[[16785409.0]]]]"),
        ("maxpool [[[[16777217]]]] --kernel 1", "[[[[16777217.0]]]]"),
        ("softmax [3,3]", "[0.5,0.5]"),
    ]);
}

#[test]
fn a_typed_array_takes_the_type_of_a_file_beside_it() {
    let folder = Folder::new();
    folder.run("sort [[1,2]] --axis 1 --dtype f64 -o a.npy");
    assert_eq!(folder.run("matmul a.npy [[0.1],[0.1]]"), "[[0.30000000000000004]]");
}

#[test]
fn nothing_that_is_given_is_ignored() {
    let folder = Folder::new();
    folder.fails("run matmul [[1]] [[1]] [[5]]", 2, &["--beta"]);
    folder.fails("run matvecmul [[1]] [1] [5]", 2, &["--beta"]);
    assert_eq!(folder.run("matmul [[1]] [[1]] [[nan]] --beta 0"), "[[1.0]]");
    for (flag, value) in [("--output", "a.npy"), ("--dtype", "u8"), ("--device", "cpu")] {
        folder.fails(&format!("run {flag} {value} sort [1] {flag} {value}"), 2, &[flag, "multiple times"]);
    }
    assert_eq!(folder.run("--dtype f32 sort [1] --device cpu"), "[1.0]");
    folder.run("sort [[1.0]] --axis 0 -o c.npy");
    folder.fails("run matmul c.npy c.npy c.npy --beta 1 --out-type c64", 2, &["c64", "f32"]);
}

#[test]
fn a_matrix_prints_in_columns_and_a_large_one_is_abridged() {
    let folder = Folder::new();
    assert_eq!(folder.wootz("run sort [[1,200],[30,-4]] --axis 1").stdout, "[[  1, 200],\n [ -4,  30]]\n");
    let outcome = folder.wootz(&format!("run accumulate [{}1]", "1,".repeat(1999)));
    assert_eq!(outcome.stdout, "[1, 2, 3, ..., 1998, 1999, 2000]\n");
    assert!(outcome.stderr.contains("i64 [2000]"), "{outcome:?}");
}

#[test]
fn bad_arguments_have_status_2_and_name_the_cause() {
    let cases: &[(&str, &[&str])] = &[
        ("median [1]", &["median"]),
        ("sort", &["<A>"]),
        ("sort [1] [2]", &["[2]"]),
        ("sort [1] --exclusive", &["--exclusive"]),
        ("sort [[1,2],[3,4]]", &["`axis`"]),
        ("sort [1] --axis 1", &["`axis`"]),
        ("sort [[1],[2,3]]", &["ragged"]),
        ("sort [1,2", &["missing"]),
        ("sort [1,x]", &["`x`"]),
        ("sort [[[[[[[[[1]]]]]]]]]", &["8 axes"]),
        ("sort [9223372036854775808]", &["i64", "--dtype"]),
        ("sort [1e999]", &["too large"]),
        ("reduce [1.0] --init 1e999", &["too large"]),
        ("sort [2] --dtype bool", &["bool", "2"]),
        ("sort [1.5] --dtype u8", &["u8", "1.5"]),
        ("sort [1] --dtype float", &["float", "f32"]),
        ("softmax [1i]", &["c64", "--dtype"]),
        ("reduce [1] --init 0.5", &["`init`"]),
        ("matmul [[1.0]] [[1.0]] --beta 2", &["--beta"]),
        ("maxpool [[[[1.0]]]] --kernel 1,1 --stride 0,1", &["`stride`"]),
        ("conv [[[[1.0]]]] [[[[1.0]]]] --padding 1,1", &["--padding", "4"]),
        ("sequence-bounds [1,-1]", &["segment id"]),
    ];
    let folder = Folder::new();
    for (line, words) in cases {
        folder.fails(&format!("run {line}"), 2, words);
    }
}
