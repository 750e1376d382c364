//! A refusal has the right kind, names its operation and argument, and is the same from `check` and from the call.

use wootz::Combine::{Max, Sum};
use wootz::DType::{self, C64, F16, F32, I8, I32, I64, U8};
use wootz::ErrorKind::{self, InvalidArgument, ShapeMismatch};
use wootz::{Array, ConvOptions, Device, Operation, PoolOptions, Transpose, op};

use crate::harness::{devices, on_each};

pub fn array(device: &Device, dtype: DType, shape: &[usize]) -> Array {
    Array::from_bytes(device, dtype, shape, &vec![0; dtype.size() * shape.iter().product::<usize>()]).unwrap()
}

/// `words` are the operation's name, with which the message starts, and what else it must mention.
#[track_caller]
pub fn refused(dst: &Array, operation: impl Operation, kind: ErrorKind, words: &[&str]) {
    let error = dst.assign(&operation).expect_err("it should be refused");
    assert_eq!(wootz::check(dst, &operation), Err(error.clone()));
    assert!(!wootz::supports(dst, &operation));
    let message = error.to_string();
    assert_eq!(error.kind(), kind, "{message}");
    assert!(message.starts_with(&format!("{}: ", words[0])), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "`{message}` should mention {words:?}");
}

#[test]
fn reduce_scan_and_sort() {
    on_each(|device| {
        let f32 = |shape: &[usize]| array(device, F32, shape);
        let (a, b, sums, bytes) = (f32(&[4, 8]), f32(&[4, 8]), f32(&[4, 1]), array(device, U8, &[4]));
        refused(&f32(&[4, 3]), op::reduce(Sum, &a), ShapeMismatch, &["reduce", "`dst`", "axis 1", "1 or 8"]);
        refused(&f32(&[4]), op::reduce(Sum, &a), ShapeMismatch, &["reduce", "`dst`", "rank"]);
        refused(&sums, op::reduce(Sum, &a).axes(&[2]), InvalidArgument, &["reduce", "`axes`"]);
        refused(&sums, op::reduce(Sum, &a).axes(&[1, -1]), InvalidArgument, &["reduce", "`axes`", "twice"]);
        refused(&sums, op::reduce(Max, &f32(&[4, 0])), InvalidArgument, &["reduce", "`init`"]);
        refused(
            &array(device, F16, &[4, 1]),
            op::reduce(Sum, &a),
            InvalidArgument,
            &["reduce", "`dst`", "f16"],
        );
        refused(&a.slice(1, ..1)?, op::reduce(Sum, &a), InvalidArgument, &["reduce", "overlaps", "`src`"]);

        refused(&b, op::accumulate(Sum, &a), InvalidArgument, &["accumulate", "`axis`"]);
        refused(&b, op::accumulate(Sum, &a).axis(-3), InvalidArgument, &["accumulate", "`axis`", "-3"]);
        refused(
            &bytes,
            op::accumulate(Sum, &bytes).init(256),
            InvalidArgument,
            &["accumulate", "`init`", "256"],
        );
        refused(
            &bytes.slice(0, 1..)?,
            op::accumulate(Sum, &bytes.slice(0, ..3)?),
            InvalidArgument,
            &["accumulate", "overlaps"],
        );
        refused(
            &sums.broadcast(&[4, 8])?,
            op::accumulate(Sum, &a).axis(0),
            InvalidArgument,
            &["accumulate", "broadcast"],
        );

        let complex = || array(device, C64, &[4]);
        refused(&complex(), op::sort(&complex()), InvalidArgument, &["sort", "`src`", "c64"]);
        refused(&a, op::sort(&a).axis(1), InvalidArgument, &["sort", "overlaps"]);
        // Interleaved views share no element, but their spans meet.
        refused(
            &a.step(1, 2)?,
            op::sort(&a.slice(1, 1..)?.step(1, 2)?).axis(1),
            InvalidArgument,
            &["sort", "overlaps"],
        );
        refused(&b, op::sortperm(&a).axis(1), InvalidArgument, &["sortperm", "`dst`", "i32 or i64"]);
        Ok(())
    });
}

#[test]
fn products_and_softmax() {
    on_each(|device| {
        let f32 = |shape: &[usize]| array(device, F32, shape);
        let (a, b, c, i8) = (f32(&[2, 3]), f32(&[3, 4]), f32(&[2, 4]), array(device, I8, &[2, 2]));
        refused(&c, op::matmul(&a, &b).tb(Transpose::Plain), ShapeMismatch, &["matmul", "`a`", "`b`"]);
        refused(&b, op::matmul(&a, &f32(&[3, 4])), ShapeMismatch, &["matmul", "`dst`", "[2, 4]"]);
        refused(&c, op::matmul(&f32(&[2, 2, 3]), &f32(&[3, 3, 4])), ShapeMismatch, &["matmul", "batch"]);
        refused(&c, op::matmul(&a, &array(device, F16, &[3, 4])), InvalidArgument, &["matmul", "`b`", "f16"]);
        refused(
            &array(device, I32, &[2, 2]),
            op::matmul(&i8, &i8),
            InvalidArgument,
            &["matmul", "`dst`", "f16 or f32"],
        );
        refused(
            &f32(&[2, 2]),
            op::matmul(&i8, &i8).alpha(1e39),
            InvalidArgument,
            &["matmul", "`alpha`", "f32"],
        );
        refused(&f32(&[2]), op::matvecmul(&a, &f32(&[4])), ShapeMismatch, &["matvecmul", "`x`"]);
        assert_eq!(op::matmul(&a, &b).beta(1).run().unwrap_err().kind(), InvalidArgument);

        refused(&i8, op::softmax(&i8), InvalidArgument, &["softmax", "`x`", "i8"]);
        refused(&a, op::logsoftmax(&a).axis(2), InvalidArgument, &["logsoftmax", "`axis`"]);
        refused(&a, op::softmax_grad(&a, &b), ShapeMismatch, &["softmax_grad", "`y`"]);
        Ok(())
    });
}

#[test]
fn windows() {
    on_each(|device| {
        let f32 = |shape: &[usize]| array(device, F32, shape);
        let (x, w, y) = (f32(&[1, 4, 5, 5]), f32(&[6, 4, 3, 3]), f32(&[1, 6, 3, 3]));
        let conv = ConvOptions::default();
        assert_eq!(conv.output_shape(x.shape(), w.shape())?, y.shape());
        refused(&y, op::conv(&x, &w, conv.stride([1, 0])), InvalidArgument, &["conv", "`stride`"]);
        refused(&y, op::conv(&x, &w, conv.dilation([0, 1])), InvalidArgument, &["conv", "`dilation`"]);
        refused(&y, op::conv(&x, &w, conv.padding([usize::MAX; 4])), InvalidArgument, &["conv", "`padding`"]);
        refused(&y, op::conv(&x, &w, conv.groups(0)), InvalidArgument, &["conv", "`groups`"]);
        refused(&y, op::conv(&x, &w, conv.groups(4)), ShapeMismatch, &["conv", "`groups`"]);
        refused(&y, op::conv(&x, &w, conv.groups(2)), ShapeMismatch, &["conv", "`x`", "channels"]);
        refused(&y, op::conv(&x, &w, conv.dilation([3, 1])), ShapeMismatch, &["conv", "`w`", "height"]);
        refused(&y, op::conv(&f32(&[4, 5, 5]), &w, conv), ShapeMismatch, &["conv", "`x`"]);
        refused(
            &x,
            op::conv_data_grad(&y, &w, x.shape(), conv.stride([2, 2])),
            ShapeMismatch,
            &["conv_data_grad", "`dy`"],
        );
        refused(
            &w,
            op::conv_filter_grad(&x, &y, &[6, 4, 2, 2], conv),
            ShapeMismatch,
            &["conv_filter_grad", "`dy`"],
        );

        let (pool, y) = (PoolOptions::new([2, 2]), f32(&[1, 4, 2, 2]));
        assert_eq!(pool.output_shape(x.shape())?, y.shape());
        refused(&y, op::maxpool(&x, PoolOptions::new([0, 2])), InvalidArgument, &["maxpool", "`kernel`"]);
        refused(
            &y,
            op::maxpool(&x, PoolOptions::new([2, 6])),
            ShapeMismatch,
            &["maxpool", "`kernel`", "width"],
        );
        refused(&y, op::meanpool(&x, pool.stride([0, 0])), InvalidArgument, &["meanpool", "`stride`"]);
        refused(
            &y,
            op::meanpool(&x, pool.padding([2, 0, 0, 0])),
            InvalidArgument,
            &["meanpool", "`padding`"],
        );
        refused(&f32(x.shape()), op::maxpool_grad(&w, &x, pool), ShapeMismatch, &["maxpool_grad", "`dy`"]);
        Ok(())
    });
}

#[test]
fn results_that_their_type_cannot_hold() {
    on_each(|device| {
        let long = |dtype, len| array(device, dtype, &[1]).broadcast(&[len]);
        let error = op::sequence_bounds(&long(F32, (1 << 24) + 1)?).run().unwrap_err();
        assert!(error.kind() == InvalidArgument && error.to_string().contains("f32"), "{error}");
        assert_eq!(op::sequence_bounds(&long(F32, 1 << 24)?).output()?, (F32, vec![2, 1 << 24]));
        let ids = array(device, I64, &[2, 2, 2]);
        refused(
            &array(device, I64, &[2, 2, 2, 2]),
            op::sequence_bounds(&ids),
            ShapeMismatch,
            &["sequence_bounds", "`ids`"],
        );
        Ok(())
    });
}

#[test]
fn impossible_sizes_are_refused_at_once_and_the_device_goes_on() {
    on_each(|device| {
        let kind = |shape: &[usize]| Array::zeros(device, F32, shape).unwrap_err().kind();
        assert_eq!(
            [kind(&[1 << 40, 1 << 40]), kind(&[1 << 40, 0, 1 << 40]), kind(&[1; 9])],
            [InvalidArgument; 3]
        );
        assert!(matches!(kind(&[1 << 50]), ErrorKind::OutOfMemory | ErrorKind::Unsupported), "{device}");
        assert_eq!(Array::full(device, I32, &[2], 7)?.to_vec::<i32>()?, [7, 7]);
        Ok(())
    });
}

#[test]
fn arrays_on_another_device() {
    let others: Vec<_> = devices::all().iter().filter(|device| **device != wootz::cpu()).collect();
    if others.is_empty() {
        devices::say("SKIPPED errors::arrays_on_another_device: it needs a GPU".into());
    }
    for device in others {
        let (here, there) = (array(device, F32, &[4]), array(&wootz::cpu(), F32, &[4]));
        refused(&here, op::softmax(&there), InvalidArgument, &["softmax", "`x`", "cpu"]);
    }
}

#[test]
fn asking_for_the_output_makes_the_checks_of_the_call() {
    let (floats, integers) = (array(&wootz::cpu(), F32, &[2, 3]), array(&wootz::cpu(), I32, &[2, 3]));
    let outputs = [
        op::softmax(&floats).axis(2).output(),
        op::softmax(&integers).output(),
        op::sort(&floats).axis(-3).output(),
        op::accumulate(Sum, &floats).output(),
    ];
    assert_eq!(
        outputs.map(|output| output.map_err(|error| error.kind())),
        [const { Err(InvalidArgument) }; 4]
    );
}
