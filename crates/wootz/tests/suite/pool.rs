//! `maxpool`, `meanpool` and their gradients.

use wootz::DType::{self, F16, F32};

use crate::harness::case::Pooling::{self, Max, Mean, MeanInside};
use crate::harness::case::{Pool, Window};
use crate::harness::*;
use crate::reference::window::windows;

/// The pooling and its gradient.
fn of(kind: Pooling, dtype: DType, shape: [usize; 4], window: Window, x: Values, dy: Values) -> [Case; 2] {
    let [rows, columns] = windows(&window, [shape[2], shape[3]]).unwrap_or([1, 1]);
    let (x, dy) = (operand(dtype, &shape, x), operand(dtype, &[shape[0], shape[1], rows, columns], dy));
    let call = |grad| Call::Pool(Pool { kind, grad, window });
    [Case::new(call(false), [x.clone()]), Case::new(call(true), [dy, x])]
}

pub fn cases(kind: Pooling, dtype: DType, shape: [usize; 4], window: Window) -> [Case; 2] {
    // Many ties, and many windows with only negative values, which padding must not beat.
    let x = if kind == Max { Values::Few(6) } else { Values::BELL };
    of(kind, dtype, shape, window, x, Values::BELL)
}

pub const KINDS: [Pooling; 3] = [Max, Mean, MeanInside];
pub const LOPSIDED: Window =
    Window { kernel: [3, 2], stride: [2, 1], padding: [2, 0, 1, 2], dilation: [1, 2] };
const OVERLAPPING: Window = Window::square(3, 2, 1);

#[test]
fn every_type_and_kind() {
    check(FLOATS.into_iter().enumerate().flat_map(|(t, dtype)| {
        (0..3)
            .flat_map(move |k| cases(KINDS[k], dtype, [2, 3, 13, 16], turn(&[LOPSIDED, OVERLAPPING], t + k)))
    }));
}

#[test]
fn usual_windows() {
    let layers = [
        (F32, [2, 5, 112, 112], OVERLAPPING),
        (F32, [3, 2, 57, 55], OVERLAPPING),
        (F16, [2, 5, 56, 64], Window::square(2, 2, 0)),
        (F32, [3, 7, 15, 17], Window::square(2, 2, 0)),
        (F32, [2, 3, 28, 28], Window::square(3, 1, 1)),
        (F32, [3, 70, 7, 7], Window::square(7, 7, 0)),
        (F32, [1, 1, 301, 530], OVERLAPPING),
        (F32, [260, 260, 2, 2], Window::square(2, 2, 0)),
    ];
    check(layers.into_iter().enumerate().flat_map(|(i, (dtype, shape, window))| {
        [Max, turn(&[Mean, MeanInside], i)]
            .into_iter()
            .flat_map(move |kind| cases(kind, dtype, shape, window))
    }));
}

#[test]
fn windows_side_by_side() {
    let windows = [[2, 2], [3, 2], [1, 4], [4, 1]].map(|kernel| Window {
        kernel,
        stride: kernel,
        ..Window::square(1, 1, 0)
    });
    check(FLOATS.into_iter().enumerate().flat_map(|(t, dtype)| {
        (0..3).flat_map(move |k| cases(KINDS[k], dtype, [3, 7, 36, 120], turn(&windows, t + k)))
    }));
    let specials = |kind| of(kind, F32, [2, 3, 12, 16], windows[0], Values::Special, Values::BELL);
    check([Max, Mean].into_iter().flat_map(specials));
    check(cases(Max, F16, [2, 3, 4, 8], windows[0])[0].clone().in_awkward_layouts());
}

#[test]
fn odd_windows() {
    let layers = [
        ([1, 1, 1, 1], Window::square(1, 1, 0)),
        ([2, 2, 11, 12], Window::square(2, 5, 0)),
        ([2, 2, 3, 4], Window::square(5, 1, 4)),
        ([1, 3, 20, 21], Window { dilation: [3, 4], ..Window::square(3, 2, 2) }),
        ([1, 2, 70, 65], Window::square(60, 3, 1)),
        ([2, 1, 1, 70_001], Window { kernel: [1, 4], padding: [0, 0, 1, 2], ..Window::square(1, 1, 0) }),
        ([1, 1, 70_001, 1], Window { kernel: [3, 1], ..Window::square(1, 1, 0) }),
    ];
    check(layers.into_iter().enumerate().flat_map(|(i, (shape, window))| {
        [Max, turn(&[MeanInside, Mean], i)].into_iter().flat_map(move |kind| cases(kind, F32, shape, window))
    }));
}

#[test]
fn nans_and_infinities() {
    let images = [
        Values::Special,
        Values::all(f64::NEG_INFINITY),
        Values::all(f64::NAN),
        Values::Cycle(vec![-0.0, 0.0, 0.0]),
    ];
    check(images.into_iter().flat_map(|x| {
        [(F32, OVERLAPPING), (F16, LOPSIDED)]
            .map(|(dtype, window)| of(Max, dtype, [2, 3, 13, 16], window, x.clone(), Values::BELL))
            .concat()
    }));
    // A gradient that is not finite goes to the winner alone.
    check(
        [Max, Mean]
            .map(|kind| of(kind, F32, [2, 3, 13, 16], OVERLAPPING, Values::Special, Values::Special))
            .concat(),
    );
}

#[test]
fn a_large_window_is_summed_in_f32() {
    let [mean, _] =
        of(Mean, F16, [1, 2, 64, 64], Window::square(64, 64, 0), Values::all(100.0), Values::BELL);
    check([mean.gives([100.0])]);
}

#[test]
fn layouts() {
    let pools = [
        cases(Max, F32, [2, 3, 16, 16], OVERLAPPING),
        cases(Mean, F16, [2, 3, 16, 16], Window::square(2, 2, 0)),
    ];
    check(pools.concat().into_iter().flat_map(Case::in_awkward_layouts));
}

#[test]
fn p14_overlapping_windows_add_up_and_the_first_maximum_wins() {
    let window = Window { kernel: [1, 2], ..Window::square(1, 1, 0) };
    let [_, shared] = of(
        Max,
        F32,
        [1, 1, 1, 4],
        window,
        Values::Cycle(vec![1., 5., 2., 0.]),
        Values::Cycle(vec![1., 10., 100.]),
    );
    let [_, tie] = of(Max, F32, [1, 1, 1, 2], window, Values::all(7.0), Values::all(1.0));
    check([shared.gives([0., 11., 100., 0.]), tie.gives([1., 0.])]);
}

#[test]
fn a_window_wholly_in_the_padding_is_refused() {
    // The second one's taps straddle the image.
    let layers = [
        ([1, 1, 4, 4], Window::square(2, 1, 2)),
        ([1, 1, 1, 1], Window { dilation: [2, 2], ..Window::square(2, 1, 1) }),
    ];
    check_refused(
        layers
            .into_iter()
            .flat_map(|(shape, window)| KINDS.map(|kind| cases(kind, F32, shape, window)).concat()),
    );
}

#[test]
fn empty() {
    check(
        [[0, 2, 4, 4], [2, 0, 4, 4]]
            .into_iter()
            .flat_map(|shape| KINDS.map(|kind| cases(kind, F32, shape, OVERLAPPING)).concat()),
    );
}
