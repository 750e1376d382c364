//! The operations and views.

use pyo3::prelude::*;
use wootz::{
    Array, Combine, ConvOptions, DType, DeviceKind, Error, ErrorKind, Expr, Operation, PoolOptions, Result,
    op,
};
use wootz_core::raw;

use crate::add_functions;
use crate::array::{PyArray, array};
use crate::call::{call, exception};
use crate::device::On;
use crate::dtype::Type;
use crate::operand::Operand;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module:
        full, ramp, random, reshape, permute, broadcast, concatenate, flip, packed, stop_gradient,
        reduce, arg_reduce, scan, sort, top_k, positions, gather, scatter, matmul, softmax, conv, conv_grad, pool,
        sequence_bounds, segment_softmax, cumulative_lengths, segment_ids, attention, attention_grad,
    );
    Ok(())
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

#[pyfunction]
fn full(py: Python<'_>, shape: Vec<usize>, value: Operand, dtype: Type, device: On) -> PyResult<PyArray> {
    array(py, || Array::full(&device.0, dtype.0, &shape, value.expr()))
}

/// `start`, `start + step` and so on.
#[pyfunction]
fn ramp(
    py: Python<'_>,
    count: usize,
    start: Operand,
    step: Operand,
    dtype: Type,
    device: On,
) -> PyResult<PyArray> {
    let is_precise = (start.is_float() || step.is_float()) && device.0.kind() != DeviceKind::Wgpu;
    let index = Expr::flat_index().cast(if is_precise { DType::F64 } else { DType::I64 });
    array(py, || {
        Array::full(&device.0, dtype.0, &[count], (index * step.expr() + start.expr()).cast(dtype.0))
    })
}

#[pyfunction]
fn random(
    py: Python<'_>,
    name: &str,
    shape: Vec<usize>,
    seed: Operand,
    dtype: Type,
    device: On,
) -> PyResult<PyArray> {
    let value = match name {
        "uniform" => Expr::uniform(seed.expr()),
        "normal" => Expr::normal(seed.expr()),
        _ => Expr::random_bits(seed.expr()),
    };
    array(py, || Array::full(&device.0, dtype.0, &shape, value))
}

#[pyfunction]
fn reshape(py: Python<'_>, x: &PyArray, shape: Vec<usize>, may_copy: bool) -> PyResult<PyArray> {
    array(py, || if may_copy { x.0.reshaped(&shape) } else { x.0.reshape(&shape) })
}

#[pyfunction]
fn permute(x: &PyArray, order: Vec<isize>) -> PyResult<PyArray> {
    x.0.permute(&order).map(PyArray).map_err(exception)
}

#[pyfunction]
fn broadcast(x: &PyArray, shape: Vec<usize>) -> PyResult<PyArray> {
    x.0.broadcast(&shape).map(PyArray).map_err(exception)
}

#[pyfunction]
fn concatenate(py: Python<'_>, parts: Vec<Bound<'_, PyArray>>, axis: isize) -> PyResult<PyArray> {
    let parts: Vec<_> = parts.iter().map(|part| &part.get().0).collect();
    array(py, || wootz::concatenate(&parts, axis))
}

#[pyfunction]
fn flip(py: Python<'_>, x: &PyArray, axis: isize) -> PyResult<PyArray> {
    array(py, || x.0.flip(axis))
}

#[pyfunction]
fn packed(py: Python<'_>, x: &PyArray) -> PyResult<PyArray> {
    array(py, || if x.0.is_packed() { x.0.reshape(x.0.shape()) } else { x.0.copy() })
}

#[pyfunction]
fn stop_gradient(py: Python<'_>, x: &PyArray) -> PyResult<PyArray> {
    array(py, || wootz::stop_gradient(&x.0))
}

/// The type in which the standard sums elements of `dtype`.
pub fn widened(dtype: DType) -> DType {
    match dtype {
        _ if dtype.is_unsigned() => DType::U64,
        _ if dtype.is_integer() || dtype == DType::Bool => DType::I64,
        _ => dtype,
    }
}

pub fn combine(name: &str) -> Result<Combine> {
    match name {
        "sum" => Ok(Combine::Sum),
        "prod" => Ok(Combine::Product),
        "max" => Ok(Combine::Max),
        "min" => Ok(Combine::Min),
        _ => Err(invalid(format!("`combine` is {name:?}, expected sum, prod, max or min"))),
    }
}

/// The result of a reduction of `axes`, or of all, without them.
fn without_axes(kept: &Array, axes: Option<&[isize]>) -> Result<Array> {
    let rank = kept.rank() as isize;
    let stays =
        |axis: &isize| axes.is_some_and(|axes| !axes.contains(axis) && !axes.contains(&(axis - rank)));
    kept.reshape(&Vec::from_iter((0..rank).filter(stays).map(|axis| kept.shape()[axis as usize])))
}

#[pyfunction]
fn reduce(
    py: Python<'_>,
    name: &str,
    x: &PyArray,
    axes: Option<Vec<isize>>,
    keepdims: bool,
    dtype: Option<Type>,
) -> PyResult<PyArray> {
    let (x, axes) = (&x.0, axes.unwrap_or_else(|| (0..x.0.rank() as isize).collect()));
    let fold = |dtype: Option<DType>| {
        raw::run_cached((name, &axes), None, &[x], || {
            Ok(dtype.into_iter().fold(op::reduce(combine(name)?, x).axes(&axes), op::Reduce::out_type))
        })
    };
    array(py, || {
        let kept = match (name, dtype) {
            ("mean", _) => x.mean(&*axes),
            ("var", _) => x.var(&*axes),
            ("any", _) => x.any(&*axes),
            ("all", _) => x.all(&*axes),
            ("max" | "min", _) => fold(None),
            (_, Some(Type(dtype))) => {
                x.expr().cast(dtype).reduce(combine(name)?).axes(&axes).out_type(dtype).run()
            }
            (_, None) => fold(Some(widened(x.dtype()))),
        }?;
        if keepdims { Ok(kept) } else { without_axes(&kept, Some(&axes)) }
    })
}

#[pyfunction]
fn arg_reduce(
    py: Python<'_>,
    x: &PyArray,
    axis: Option<isize>,
    keepdims: bool,
    least: bool,
) -> PyResult<PyArray> {
    array(py, || {
        let whole = if least { op::argmin(&x.0) } else { op::argmax(&x.0) };
        let kept = axis.into_iter().fold(whole, op::ArgReduce::axis).run()?;
        if keepdims { Ok(kept) } else { without_axes(&kept, axis.as_ref().map(std::slice::from_ref)) }
    })
}

/// `dtype` is the result's. By default, sums and products widen.
#[pyfunction]
fn scan(
    py: Python<'_>,
    name: &str,
    x: &PyArray,
    axis: Option<isize>,
    dtype: Option<Type>,
    reverse: bool,
    exclusive: bool,
) -> PyResult<PyArray> {
    array(py, || {
        let (combine, own) = (combine(name)?, x.0.dtype());
        let usual = if matches!(combine, Combine::Sum | Combine::Product) { widened(own) } else { own };
        let dtype = dtype.map_or(usual, |dtype| dtype.0);
        let x = if dtype == own { &x.0 } else { &x.0.cast(dtype)? };
        axis.into_iter()
            .fold(op::accumulate(combine, x), op::Accumulate::axis)
            .reverse(reverse)
            .exclusive(exclusive)
            .run()
    })
}

#[pyfunction]
fn sort(py: Python<'_>, x: &PyArray, axis: isize, descending: bool, indices: bool) -> PyResult<PyArray> {
    array(py, || match indices {
        true => op::sortperm(&x.0).axis(axis).reverse(descending).along_axis(true).run(),
        false => op::sort(&x.0).axis(axis).reverse(descending).run(),
    })
}

#[pyfunction]
fn top_k(py: Python<'_>, x: &PyArray, k: usize, axis: isize, least: bool) -> PyResult<(PyArray, PyArray)> {
    let (values, indices) = call(py, || op::top_k(&x.0, k).axis(axis).least(least).run_with_indices())?;
    Ok((PyArray(values), PyArray(indices)))
}

/// Indices that may count from the end of an axis, as ones that count from its start.
#[pyfunction]
fn positions(py: Python<'_>, indices: &PyArray, extent: usize) -> PyResult<PyArray> {
    let (dtype, index) = (indices.0.dtype(), indices.0.expr());
    array(py, || match dtype {
        _ if dtype.is_unsigned() => index.cast(DType::I64).run(),
        _ if dtype.is_integer() => {
            index.clone().lt(0).select(index.clone().cast(DType::I64) + extent, index).run()
        }
        _ => Err(invalid(format!("the indices hold {dtype}, expected integers"))),
    })
}

#[pyfunction]
fn gather(py: Python<'_>, x: &PyArray, indices: &PyArray, axis: isize) -> PyResult<PyArray> {
    array(py, || x.0.gather(axis, &indices.0))
}

#[pyfunction]
fn scatter(
    py: Python<'_>,
    x: &PyArray,
    indices: &PyArray,
    values: &PyArray,
    axis: isize,
    adds: bool,
) -> PyResult<()> {
    call(py, || {
        let values = if raw::overlap(&x.0, &values.0) { &values.0.copy()? } else { &values.0 };
        match adds {
            true => x.0.assign(op::scatter_add(values, &indices.0).axis(axis)),
            false => x.0.assign(op::scatter(values, &indices.0).axis(axis)),
        }
    })
}

#[pyfunction]
fn matmul(py: Python<'_>, a: Operand, b: Operand, tf32: bool) -> PyResult<PyArray> {
    array(py, || product(&a, &b, tf32))
}

/// The standard's matrix product, whose factors are promoted to one type, which the result has too.
pub fn product(a: &Operand, b: &Operand, tf32: bool) -> Result<Array> {
    let (a, b) = a.array().zip(b.array()).ok_or_else(|| invalid("matmul: a factor is a number".into()))?;
    let is_whole = |array: &Array| !array.dtype().is_float() && !array.dtype().is_complex();
    if is_whole(a) && is_whole(b) {
        return whole_product(a, b);
    }
    if a.dtype() == b.dtype() {
        return raw::run_cached(("matmul", tf32), None, &[a, b], || Ok(op::matmul(a, b).tf32(tf32)));
    }
    let element = |array: &Array| Expr::from(0).cast(array.dtype());
    let common = (a.expr().cast(DType::Bool).select(element(a), element(b))).output()?.0;
    let promoted =
        |array: &Array| if array.dtype() == common { Ok(array.clone()) } else { array.cast(common) };
    op::matmul(&promoted(a)?, &promoted(b)?).tf32(tf32).run()
}

/// An exact product of integers: a sum of terms that are never stored.
fn whole_product(a: &Array, b: &Array) -> Result<Array> {
    let left = if a.rank() == 1 { &a.unsqueeze(0)? } else { a };
    let right = if b.rank() == 1 { b.unsqueeze(0)? } else { b.transpose()? };
    if left.shape().last() != right.shape().last() {
        let message = format!("matmul: the shapes {:?} and {:?} do not fit together", a.shape(), b.shape());
        return Err(Error::new(ErrorKind::ShapeMismatch, message));
    }
    let mut sums = (left.unsqueeze(-2)? * right.unsqueeze(-3)?).sum(-1)?.squeeze(-1)?;
    if a.rank() == 1 {
        sums = sums.squeeze(-2)?;
    }
    if b.rank() == 1 { sums.squeeze(-1) } else { Ok(sums) }
}

#[pyfunction]
fn softmax(py: Python<'_>, x: &PyArray, axis: isize, log: bool) -> PyResult<PyArray> {
    let function = if log { op::logsoftmax } else { op::softmax };
    array(py, || raw::run_cached(("softmax", axis, log), None, &[&x.0], || Ok(function(&x.0).axis(axis))))
}

/// Stride, padding and dilation.
pub type Window = ([usize; 2], [usize; 4], [usize; 2]);

pub fn conv_options((stride, padding, dilation): Window, groups: usize, tf32: bool) -> ConvOptions {
    ConvOptions::cross_correlation()
        .stride(stride)
        .padding(padding)
        .dilation(dilation)
        .groups(groups)
        .tf32(tf32)
}

#[pyfunction]
fn conv(
    x: &Bound<'_, PyArray>,
    w: &PyArray,
    bias: Option<&PyArray>,
    window: Window,
    groups: usize,
    tf32: bool,
) -> PyResult<PyArray> {
    let (weight, bias) = (w.0.clone(), bias.map(|bias| bias.0.clone()));
    let (layer, images) =
        (wootz::nn::Conv2d { weight, bias, options: conv_options(window, groups, tf32) }, &x.get().0);
    array(x.py(), || layer.forward(images))
}

/// The gradient of a convolution for its images, which is the transposed convolution.
#[pyfunction]
fn conv_grad(
    py: Python<'_>,
    dy: &PyArray,
    w: &PyArray,
    shape: Vec<usize>,
    window: Window,
    groups: usize,
) -> PyResult<PyArray> {
    array(py, || op::conv_data_grad(&dy.0, &w.0, &shape, conv_options(window, groups, false)).run())
}

/// The pooling of `x`, or its gradient if there is one for the result.
#[pyfunction]
fn pool(
    py: Python<'_>,
    x: &PyArray,
    dy: Option<&PyArray>,
    is_max: bool,
    kernel: [usize; 2],
    window: Window,
    exclude_padding: bool,
) -> PyResult<PyArray> {
    let (x, (stride, padding, dilation)) = (&x.0, window);
    let options = PoolOptions::new(kernel)
        .stride(stride)
        .padding(padding)
        .dilation(dilation)
        .exclude_padding(exclude_padding);
    array(py, || match (is_max, dy) {
        (true, None) => op::maxpool(x, options).run(),
        (false, None) => op::meanpool(x, options).run(),
        (true, Some(dy)) => op::maxpool_grad(&dy.0, x, options).run(),
        (false, Some(dy)) => op::meanpool_grad(&dy.0, x, options).run(),
    })
}

#[pyfunction]
fn sequence_bounds(py: Python<'_>, ids: &PyArray, dtype: Option<Type>) -> PyResult<PyArray> {
    array(py, || {
        dtype.into_iter().fold(op::sequence_bounds(&ids.0), |bounds, dtype| bounds.out_type(dtype.0)).run()
    })
}

#[pyfunction]
fn segment_softmax(py: Python<'_>, x: &PyArray, bounds: &PyArray, causal: bool) -> PyResult<PyArray> {
    array(py, || op::segment_softmax(&x.0, &bounds.0).causal(causal).run())
}

#[pyfunction]
fn cumulative_lengths(py: Python<'_>, ids: &PyArray, segments: usize) -> PyResult<PyArray> {
    array(py, || wootz::cumulative_lengths(&ids.0, segments))
}

#[pyfunction]
fn segment_ids(py: Python<'_>, lengths: &PyArray, length: usize) -> PyResult<PyArray> {
    array(py, || wootz::segment_ids(&lengths.0, length))
}

/// Attention's bounds, causality, window, scale and bias.
type Mask = (Option<Py<PyArray>>, bool, Option<usize>, Option<f64>, Option<Py<PyArray>>);

fn describe<'a>(
    [q, k, v]: [&'a PyArray; 3],
    (bounds, causal, window, scale, bias): &'a Mask,
) -> op::Attention<'a> {
    let mut attention = op::attention(&q.0, &k.0, &v.0).causal(*causal);
    attention = bounds.iter().fold(attention, |attention, bounds| attention.bounds(&bounds.get().0));
    attention = bias.iter().fold(attention, |attention, bias| attention.bias(&bias.get().0));
    attention = window.iter().fold(attention, |attention, &window| attention.window(window));
    scale.iter().fold(attention, |attention, &scale| attention.scale(scale))
}

/// The result, and then the log-sum-exp if it is wanted.
#[pyfunction]
fn attention(
    py: Python<'_>,
    q: &PyArray,
    k: &PyArray,
    v: &PyArray,
    mask: Mask,
    with_lse: bool,
) -> PyResult<Vec<PyArray>> {
    call(py, || match describe([q, k, v], &mask) {
        attention if with_lse => attention.run_with_lse().map(|(y, lse)| vec![PyArray(y), PyArray(lse)]),
        attention => attention.run().map(|y| vec![PyArray(y)]),
    })
}

#[pyfunction]
fn attention_grad(py: Python<'_>, arrays: [Py<PyArray>; 6], mask: Mask) -> PyResult<[PyArray; 3]> {
    let [q, k, v, y, lse, dy] = arrays.each_ref().map(Py::get);
    let gradients = call(py, || op::attention_grad(&dy.0, describe([q, k, v], &mask), &y.0, &lse.0).run())?;
    Ok(<[Array; 3]>::from(gradients).map(PyArray))
}
