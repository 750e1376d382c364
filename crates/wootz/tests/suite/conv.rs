//! `conv` and its gradients.

use wootz::DType::{self, BF16, F16, F32};

use crate::harness::case::{Conv, Pass, Window};
use crate::harness::*;
use crate::reference::window::windows;

/// Images of shape `x`, and `filters` filters of the window's size.
#[derive(Clone, Copy)]
pub struct Layer {
    pub x: [usize; 4],
    pub filters: usize,
    pub groups: usize,
    pub window: Window,
    pub flip: bool,
}

pub const fn layer(x: [usize; 4], filters: usize, window: Window) -> Layer {
    Layer { x, filters, groups: 1, window, flip: false }
}

impl Layer {
    const fn grouped(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// The convolution, its data gradient and its filter gradient.
    pub fn cases(self, dtype: DType) -> [Case; 3] {
        self.of(dtype, [Values::BELL; 3])
    }

    fn of(self, dtype: DType, [x_values, w_values, dy_values]: [Values; 3]) -> [Case; 3] {
        let Self { x, filters, groups, window, flip } = self;
        let [rows, columns] = windows(&window, [x[2], x[3]]).unwrap_or([1, 1]);
        let w = [filters, x[1] / groups.max(1), window.kernel[0], window.kernel[1]];
        let (images, weights) = (operand(dtype, &x, x_values), operand(dtype, &w, w_values));
        let dy = operand(dtype, &[x[0], filters, rows, columns], dy_values);
        let call = |pass| Call::Conv(Conv { pass, window, groups, flip });
        [
            Case::new(call(Pass::Forward), [images.clone(), weights.clone()]),
            Case::new(call(Pass::DataGrad(x)), [dy.clone(), weights]),
            Case::new(call(Pass::FilterGrad(w)), [images, dy]),
        ]
    }
}

/// Different in every respect along its two axes.
pub const LOPSIDED: Window =
    Window { kernel: [3, 2], stride: [2, 3], padding: [2, 0, 1, 2], dilation: [1, 2] };
const SAME: Window = Window::square(3, 1, 1);

#[test]
fn a_flipped_kernel_is_a_true_convolution() {
    let window = Window { kernel: [1, 2], ..Window::square(1, 1, 0) };
    check([(false, [21., 32.]), (true, [12., 23.])].map(|(flip, result)| {
        let values = [Values::Ramp(1.0, 1.0), Values::Cycle(vec![1., 10.]), Values::BELL];
        let [forward, ..] = Layer { flip, ..layer([1, 1, 1, 3], 1, window) }.of(F32, values);
        forward.gives(result)
    }));
}

#[test]
fn every_type() {
    check(FLOATS.into_iter().enumerate().flat_map(|(i, dtype)| {
        let layers = [layer([2, 16, 9, 10], 24, SAME), layer([2, 6, 11, 13], 4, LOPSIDED).grouped(2)];
        layers.into_iter().flat_map(move |layer| Layer { flip: i % 2 == 0, ..layer }.cases(dtype))
    }));
}

#[test]
fn dense_layers() {
    let layers = [
        layer([1, 1, 1, 1], 1, Window::square(1, 1, 0)),
        layer([2, 64, 14, 14], 64, SAME),
        layer([1, 33, 17, 19], 35, SAME),
        layer([3, 32, 15, 15], 48, Window::square(3, 2, 1)),
        layer([3, 70, 7, 9], 130, Window::square(1, 1, 0)),
        layer([2, 16, 9, 8], 32, Window::square(1, 2, 0)),
        layer([67, 8, 4, 4], 10, Window::square(4, 1, 0)),
        layer([1, 9, 1, 700], 9, Window { kernel: [1, 5], padding: [0, 0, 4, 0], ..SAME }),
    ];
    check(
        layers.into_iter().enumerate().flat_map(|(i, layer)| Layer { flip: i % 3 == 2, ..layer }.cases(F32)),
    );
}

#[test]
fn few_input_channels() {
    let stem = layer([2, 3, 37, 48], 64, Window::square(7, 2, 3));
    check([stem.cases(F32), stem.cases(F16), layer([33, 1, 8, 8], 16, SAME).cases(F32)].concat());
    check(Layer { flip: true, ..layer([1, 3, 130, 141], 5, SAME) }.cases(BF16));
}

#[test]
fn depthwise_and_grouped() {
    let layers = [
        (F32, layer([2, 19, 56, 56], 19, SAME).grouped(19)),
        (F16, layer([3, 8, 29, 31], 8, SAME).grouped(8)),
        (F32, layer([2, 5, 30, 27], 5, Window::square(5, 2, 2)).grouped(5)),
        (F32, layer([2, 4, 11, 13], 12, LOPSIDED).grouped(4)),
        (F32, layer([1, 2, 150, 301], 2, SAME).grouped(2)),
        (F32, layer([300, 230, 2, 2], 230, SAME).grouped(230)),
        (F16, layer([2, 32, 10, 10], 64, SAME).grouped(4)),
    ];
    check(
        layers
            .into_iter()
            .enumerate()
            .flat_map(|(i, (dtype, layer))| Layer { flip: i % 2 == 1, ..layer }.cases(dtype)),
    );
}

#[test]
fn odd_windows() {
    let windows = [
        Window { dilation: [3, 2], padding: [3, 3, 2, 2], ..SAME },
        Window { padding: [0, 1, 0, 1], ..Window::square(3, 2, 0) },
        // Some windows lie wholly in the padding; some pixels lie in no window; the kernel is larger than the image.
        Window::square(2, 1, 4),
        Window::square(2, 5, 0),
        Window::square(11, 1, 2),
    ];
    check(
        windows
            .into_iter()
            .flat_map(|window| Layer { flip: true, ..layer([2, 9, 9, 10], 7, window) }.cases(F32)),
    );
}

#[test]
fn layouts() {
    check(layer([2, 8, 8, 8], 8, SAME).cases(F16).into_iter().flat_map(Case::in_awkward_layouts));
    check(layer([2, 4, 12, 16], 4, SAME).grouped(4).cases(F32).map(|case| case.offsets(&[1, 3, 2])));
}

#[test]
fn p1_a_sliced_filter() {
    let values = [Values::Ramp(1.0, 1.0), Values::Ramp(1.0, 1.0), Values::BELL];
    let [forward, data, filter] = layer([1, 2, 1, 2], 2, Window::square(1, 1, 0)).of(F32, values);
    let sliced = |rank| {
        let mut layout = Layout::padded(rank);
        layout.axes[1].gap = 1;
        layout.axes[3].gap = 0;
        layout
    };
    check([
        forward.layout(2, sliced).gives([7., 10., 15., 22.]),
        data.layout(2, sliced),
        filter.layout(0, sliced),
    ]);
}

#[test]
fn p9_more_filters_than_a_grid_axis_holds() {
    let weights: Vec<_> = (1..=251).map(f64::from).collect();
    let values = [Values::all(1.0), Values::Cycle(weights.clone()), Values::Whole];
    let [forward, data, filter] = layer([1, 1, 1, 1], 65_537, Window::square(1, 1, 0)).of(F32, values);
    check([forward.gives(weights), data, filter]);
    check(layer([65_537, 1, 2, 2], 2, Window::square(2, 1, 0)).cases(F32));
}

#[test]
fn p15_inputs_that_no_window_reaches_get_a_zero_gradient() {
    let window = Window { kernel: [1, 4], ..Window::square(1, 4, 0) };
    let [_, data, _] =
        layer([1, 1, 1, 7], 1, window).of(F32, [Values::BELL, Values::Ramp(1.0, 1.0), Values::all(2.0)]);
    check([data.gives([2., 4., 6., 8., 0., 0., 0.])]);
}

#[test]
fn empty() {
    let layers = [layer([0, 2, 4, 4], 3, SAME), layer([2, 0, 4, 4], 3, SAME), layer([2, 2, 4, 4], 0, SAME)];
    check(layers.into_iter().flat_map(|layer| layer.cases(F32)));
}
