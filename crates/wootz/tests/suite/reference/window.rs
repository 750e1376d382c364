//! Convolution, pooling and their gradients.

use super::{Expected, Near, precision, rounding};
use crate::harness::case::{Conv, Operand, Pass, Pool, Pooling, Window};
use crate::harness::data::Data;

type Shape = [usize; 4];

fn four(shape: &[usize]) -> Option<Shape> {
    shape.try_into().ok()
}

/// How many windows fit down and across an image.
pub fn windows(window: &Window, size: [usize; 2]) -> Option<[usize; 2]> {
    let count = |axis: usize| {
        let span = window.kernel[axis].checked_sub(1)? * window.dilation[axis] + 1;
        let padded = size[axis] + window.padding[2 * axis] + window.padding[2 * axis + 1];
        (window.dilation[axis] > 0).then_some(padded.checked_sub(span)?.checked_div(window.stride[axis])? + 1)
    };
    Some([count(0)?, count(1)?])
}

/// For each window in row order, its taps inside the image, as (tap, pixel) in row order.
fn taps(window: &Window, size: [usize; 2]) -> Vec<Vec<(usize, usize)>> {
    let [rows, columns] = windows(window, size).expect("a valid window");
    let along = |axis: usize, at: usize, tap: usize| {
        let padded = at * window.stride[axis] + tap * window.dilation[axis];
        padded.checked_sub(window.padding[2 * axis]).filter(|&pixel| pixel < size[axis])
    };
    let width = window.kernel[1];
    let inside = |at: usize, tap: usize| {
        Some((tap, along(0, at / columns, tap / width)? * size[1] + along(1, at % columns, tap % width)?))
    };
    (0..rows * columns)
        .map(|at| (0..window.kernel[0] * width).filter_map(|tap| inside(at, tap)).collect())
        .collect()
}

/// The shapes of x, w and, for a gradient, dy.
fn roles(pass: Pass, first: &[usize], second: &[usize]) -> Option<(Shape, Shape, Option<Shape>)> {
    let (first, second) = (four(first)?, four(second)?);
    Some(match pass {
        Pass::Forward => (first, second, None),
        Pass::DataGrad(x) => (x, second, Some(first)),
        Pass::FilterGrad(w) => (first, w, Some(second)),
    })
}

pub fn conv_shape(conv: &Conv, inputs: &[Operand]) -> Option<Shape> {
    let (x, w, dy) = roles(conv.pass, &inputs[0].shape, &inputs[1].shape)?;
    let [rows, columns] = windows(&Window { kernel: [w[2], w[3]], ..conv.window }, [x[2], x[3]])?;
    let y = [x[0], w[0], rows, columns];
    let valid = conv.groups > 0
        && x[1] == w[1] * conv.groups
        && w[0] % conv.groups == 0
        && dy.is_none_or(|dy| dy == y);
    valid.then_some(match conv.pass {
        Pass::Forward => y,
        Pass::DataGrad(shape) | Pass::FilterGrad(shape) => shape,
    })
}

pub fn convolve(conv: &Conv, first: &Data, second: &Data, shape: &[usize]) -> Expected {
    let (x, w, _) = roles(conv.pass, &first.shape, &second.shape).expect("a valid call");
    let taps = taps(&Window { kernel: [w[2], w[3]], ..conv.window }, [x[2], x[3]]);
    let (a, b, area) = (first.reals(), second.reals(), w[2] * w[3]);
    // Each sum, with the sum of its terms' sizes.
    let mut sums = vec![(0.0, 0.0); shape.iter().product()];
    for plane in 0..x[0] * w[0] {
        let (image, filter) = (plane / w[0], plane % w[0]);
        for channel in 0..w[1] {
            let x_start = (image * x[1] + filter / (w[0] / conv.groups) * w[1] + channel) * x[2] * x[3];
            let w_start = (filter * w[1] + channel) * area;
            for (y, taps) in (plane * taps.len()..).zip(&taps) {
                for &(tap, pixel) in taps {
                    let x = x_start + pixel;
                    let w = w_start + if conv.flip { area - 1 - tap } else { tap };
                    let (target, term) = match conv.pass {
                        Pass::Forward => (y, a[x] * b[w]),
                        Pass::DataGrad(_) => (x, a[y] * b[w]),
                        Pass::FilterGrad(_) => (w, a[x] * b[y]),
                    };
                    let (sum, size): &mut (f64, f64) = &mut sums[target];
                    *sum += term;
                    *size += term.abs();
                }
            }
        }
    }
    // Winograd's method and Fourier transforms spread their errors over neighbours, hence the means.
    let mean = |of: fn(&(f64, f64)) -> f64| {
        sums.iter().map(of).filter(|v| v.is_finite()).sum::<f64>() / sums.len() as f64
    };
    let floor = precision(first.dtype) * mean(|sum| sum.1) + rounding(first.dtype) * mean(|sum| sum.0.abs());
    Expected::Near(
        sums.iter().map(|&(sum, size)| Near::real(sum, precision(first.dtype) * size + floor)).collect(),
    )
}

pub fn pool_shape(pool: &Pool, inputs: &[Operand]) -> Option<Shape> {
    let x = four(&inputs[inputs.len() - 1].shape)?;
    let [rows, columns] = windows(&pool.window, [x[2], x[3]])?;
    let y = [x[0], x[1], rows, columns];
    let valid =
        !taps(&pool.window, [x[2], x[3]]).iter().any(Vec::is_empty) && (!pool.grad || inputs[0].shape == y);
    valid.then_some(if pool.grad { x } else { y })
}

pub fn pool(pool: &Pool, inputs: &[Data]) -> Expected {
    let image = &inputs[inputs.len() - 1];
    let [images, channels, height, width] = four(&image.shape).expect("a valid call");
    let (taps, x, dy) = (taps(&pool.window, [height, width]), image.reals(), inputs[0].reals());
    let count = images * channels * taps.len();
    let mut results = vec![Near::default(); if pool.grad { x.len() } else { count }];
    for y in 0..count {
        let (start, taps) = (y / taps.len() * height * width, &taps[y % taps.len()]);
        let pixels = taps.iter().map(|&(_, pixel)| start + pixel);
        let mut link = |pixel: usize, share: f64| {
            let (target, term) = if pool.grad { (pixel, share * dy[y]) } else { (y, share * x[pixel]) };
            results[target].value.re += term;
            if pool.grad || pool.kind != Pooling::Max {
                results[target].slack += precision(image.dtype) * term.abs();
            }
        };
        let beats = |next: usize, best: usize| !x[best].is_nan() && (x[next].is_nan() || x[next] > x[best]);
        match pool.kind {
            Pooling::Max => {
                link(
                    pixels.reduce(|best, next| if beats(next, best) { next } else { best }).expect("a tap"),
                    1.0,
                );
            }
            Pooling::Mean => pixels
                .for_each(|pixel| link(pixel, 1.0 / pool.window.kernel.iter().product::<usize>() as f64)),
            Pooling::MeanInside => pixels.for_each(|pixel| link(pixel, 1.0 / taps.len() as f64)),
        }
    }
    Expected::Near(results)
}
