//! From a case's call to the library's operation.

use wootz::{Array, ConvOptions, Expr, Operation, PoolOptions, Transpose, op};

use super::case::{Call, Conv, Pass, Pool, Pooling, Product, Window};

impl Call {
    pub fn operation<'a>(&self, inputs: &'a [Array]) -> Box<dyn Operation + 'a> {
        let (a, b) = (&inputs[0], &inputs[inputs.len() - 1]);
        match *self {
            Self::Copy => Box::new(a),
            Self::Map { ref formulas, .. } => {
                let rows = formulas.iter().map(|formula| (formula.build)(inputs)).enumerate();
                let pick = |(_, rest), (row, expr)| (row, Expr::index(0).eq(row).select(expr, rest));
                Box::new(rows.reduce(pick).expect("a formula").1)
            }
            Self::Gather { axis } => {
                Box::new(axis.into_iter().fold(op::gather(a, b), |op, axis| op.axis(axis as isize)))
            }
            Self::ScatterAdd { axis, ref shape, from_zero } => {
                let op = axis.into_iter().fold(op::scatter_add(a, b), |op, axis| op.axis(axis as isize));
                Box::new(if from_zero { op.shape(shape) } else { op })
            }
            Self::SegmentSoftmax { causal, grad } => {
                let op =
                    if grad { op::segment_softmax_grad(a, &inputs[1], b) } else { op::segment_softmax(a, b) };
                Box::new(op.causal(causal))
            }
            Self::Reduce { combine, ref axes, init } => {
                let axes: Vec<_> = axes.iter().map(|&axis| axis as isize).collect();
                Box::new(init.into_iter().fold(op::reduce(combine, a).axes(&axes), op::Reduce::init))
            }
            Self::Accumulate { combine, axis, init, exclusive, reverse } => {
                let op = op::accumulate(combine, a).axis(axis as isize).exclusive(exclusive).reverse(reverse);
                Box::new(init.into_iter().fold(op, op::Accumulate::init))
            }
            Self::Sort { axis, reverse } => Box::new(op::sort(a).axis(axis as isize).reverse(reverse)),
            Self::Sortperm { axis, reverse, along_axis, out } => Box::new(
                op::sortperm(a).axis(axis as isize).reverse(reverse).along_axis(along_axis).out_type(out),
            ),
            Self::Bounds { out } => Box::new(op::sequence_bounds(a).out_type(out)),
            Self::Product(Product { vector, ta, tb, alpha, beta, out, tf32 }) => {
                let op = if vector { op::matvecmul(a, b) } else { op::matmul(a, b) };
                Box::new(
                    op.ta(transpose(ta)).tb(transpose(tb)).alpha(alpha).beta(beta).out_type(out).tf32(tf32),
                )
            }
            Self::Softmax { axis, log, grad } => {
                let op = match (log, grad) {
                    (false, false) => op::softmax(a),
                    (true, false) => op::logsoftmax(a),
                    (false, true) => op::softmax_grad(a, b),
                    (true, true) => op::logsoftmax_grad(a, b),
                };
                Box::new(op.axis(axis as isize))
            }
            Self::Conv(Conv { pass, window: Window { stride, padding, dilation, .. }, groups, flip }) => {
                let options =
                    if flip { ConvOptions::convolution() } else { ConvOptions::cross_correlation() };
                let options = options.stride(stride).padding(padding).dilation(dilation).groups(groups);
                Box::new(match pass {
                    Pass::Forward => op::conv(a, b, options),
                    Pass::DataGrad(shape) => op::conv_data_grad(a, b, &shape, options),
                    Pass::FilterGrad(shape) => op::conv_filter_grad(a, b, &shape, options),
                })
            }
            Self::Pool(Pool { kind, grad, window: Window { kernel, stride, padding, dilation } }) => {
                let options = PoolOptions::new(kernel).stride(stride).padding(padding).dilation(dilation);
                let options = options.exclude_padding(kind == Pooling::MeanInside);
                Box::new(match (kind, grad) {
                    (Pooling::Max, false) => op::maxpool(a, options),
                    (Pooling::Max, true) => op::maxpool_grad(a, b, options),
                    (_, false) => op::meanpool(a, options),
                    (_, true) => op::meanpool_grad(a, b, options),
                })
            }
        }
    }
}

fn transpose(how: char) -> Transpose {
    match how {
        'n' => Transpose::None,
        't' => Transpose::Plain,
        _ => Transpose::Conjugate,
    }
}
