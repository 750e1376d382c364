//! The operations with their arguments, as `wootz run` and `wootz bench` both take them.

use std::path::PathBuf;

use wootz::{Array, DType, Operation, Scalar, Transpose, op};

use crate::failure::{Failure, Result};
use crate::options::{self, Along, Attend, Axes, Conv, ConvGrad, Fold, Line, Mean, Pool, Product, Search};

#[derive(clap::Subcommand)]
pub enum Request {
    /// Combine the elements along some axes, which stay with extent 1
    Reduce {
        a: PathBuf,
        /// The axes, from the end if negative [default: all]
        #[arg(long, value_name = "AXIS,…", allow_hyphen_values = true)]
        axes: Option<Axes>,
        #[command(flatten)]
        fold: Fold,
    },
    /// Running sums, products, maxima or minima along an axis
    Accumulate {
        a: PathBuf,
        #[command(flatten)]
        fold: Fold,
        #[command(flatten)]
        along: Along,
        /// Leave each element out of its own result
        #[arg(long)]
        exclusive: bool,
    },
    /// Sort along an axis, with NaNs as the greatest
    Sort {
        a: PathBuf,
        #[command(flatten)]
        along: Along,
    },
    /// The indices that sort stably along an axis
    Sortperm {
        a: PathBuf,
        #[command(flatten)]
        along: Along,
        /// Count along the axis, not through the whole array
        #[arg(long)]
        along_axis: bool,
        /// i32 or i64
        #[arg(long, value_name = "TYPE", default_value = "i64")]
        out_type: DType,
    },
    /// The greatest K along an axis, with the greatest first
    TopK {
        a: PathBuf,
        /// How many
        #[arg(short, long)]
        k: usize,
        #[command(flatten)]
        line: Line,
        /// The least instead, with the least first
        #[arg(long)]
        least: bool,
        /// Give their positions along the axis instead of their values
        #[arg(long)]
        indices: bool,
    },
    /// The position of the first greatest element, or of the first NaN
    Argmax {
        a: PathBuf,
        #[command(flatten)]
        search: Search,
    },
    /// The position of the first least element, or of the first NaN
    Argmin {
        a: PathBuf,
        #[command(flatten)]
        search: Search,
    },
    /// alpha A B + beta C, for matrices or batches of them
    Matmul {
        a: PathBuf,
        b: PathBuf,
        c: Option<PathBuf>,
        #[command(flatten)]
        product: Product,
        /// The same as --ta, for B
        #[arg(long, default_value = "n", ignore_case = true, value_parser = options::choice(options::TRANSPOSES))]
        tb: Transpose,
    },
    /// alpha A B + beta C, for a matrix A and vectors B and C
    Matvecmul {
        a: PathBuf,
        b: PathBuf,
        c: Option<PathBuf>,
        #[command(flatten)]
        product: Product,
    },
    /// exp(X) / sum(exp(X)) along an axis
    Softmax {
        x: PathBuf,
        #[command(flatten)]
        line: Line,
    },
    /// X - log(sum(exp(X))) along an axis
    Logsoftmax {
        x: PathBuf,
        #[command(flatten)]
        line: Line,
    },
    /// The gradient of softmax, from its output Y and the gradient DY for that
    SoftmaxGrad {
        dy: PathBuf,
        y: PathBuf,
        #[command(flatten)]
        line: Line,
    },
    /// The gradient of logsoftmax, from its output Y and the gradient DY for that
    LogsoftmaxGrad {
        dy: PathBuf,
        y: PathBuf,
        #[command(flatten)]
        line: Line,
    },
    /// Convolve NCHW images X with OIHW filters W
    Conv {
        x: PathBuf,
        w: PathBuf,
        #[command(flatten)]
        conv: Conv,
    },
    /// The gradient of conv for its images
    ConvDataGrad {
        dy: PathBuf,
        w: PathBuf,
        #[command(flatten)]
        grad: ConvGrad,
    },
    /// The gradient of conv for its filters
    ConvFilterGrad {
        x: PathBuf,
        dy: PathBuf,
        #[command(flatten)]
        grad: ConvGrad,
    },
    /// The maximum of each window of NCHW images
    Maxpool {
        x: PathBuf,
        #[command(flatten)]
        pool: Pool,
    },
    /// The mean of each window of NCHW images
    Meanpool {
        x: PathBuf,
        #[command(flatten)]
        mean: Mean,
    },
    /// The gradient of maxpool for its images
    MaxpoolGrad {
        dy: PathBuf,
        x: PathBuf,
        #[command(flatten)]
        pool: Pool,
    },
    /// The gradient of meanpool for its images
    MeanpoolGrad {
        dy: PathBuf,
        x: PathBuf,
        #[command(flatten)]
        mean: Mean,
    },
    /// softmax(scale Q K' + bias) V, for [..., heads, tokens, width] arrays
    Attention {
        q: PathBuf,
        k: PathBuf,
        v: PathBuf,
        #[command(flatten)]
        attend: Attend,
    },
    /// Where the segment of each position of packed sequences starts and ends
    SequenceBounds {
        ids: PathBuf,
        /// i32, i64 or f32 [default: that of the ids]
        #[arg(long, value_name = "TYPE")]
        out_type: Option<DType>,
    },
}

/// Applies an option of a builder, if the user gave it.
fn maybe<B, T>(builder: B, value: Option<T>, set: fn(B, T) -> B) -> B {
    value.into_iter().fold(builder, set)
}

impl Request {
    /// The arguments that name the inputs, short of a product's C and attention's masks.
    pub fn inputs(&self) -> Vec<&PathBuf> {
        use Request::*;
        match self {
            Reduce { a, .. } | Accumulate { a, .. } | Sort { a, .. } | Sortperm { a, .. } => vec![a],
            TopK { a, .. } | Argmax { a, .. } | Argmin { a, .. } => vec![a],
            Matmul { a, b, .. } | Matvecmul { a, b, .. } => vec![a, b],
            Softmax { x, .. } | Logsoftmax { x, .. } | Maxpool { x, .. } | Meanpool { x, .. } => vec![x],
            SoftmaxGrad { dy, y, .. } | LogsoftmaxGrad { dy, y, .. } => vec![dy, y],
            Conv { x, w, .. } => vec![x, w],
            ConvDataGrad { dy, w, .. } => vec![dy, w],
            ConvFilterGrad { x, dy, .. } => vec![x, dy],
            MaxpoolGrad { dy, x, .. } | MeanpoolGrad { dy, x, .. } => vec![dy, x],
            Attention { q, k, v, .. } => vec![q, k, v],
            SequenceBounds { ids, .. } => vec![ids],
        }
    }

    /// The argument that names a product's C, which is its destination.
    pub fn addend(&self) -> Result<Option<&PathBuf>> {
        let (Self::Matmul { c, product, .. } | Self::Matvecmul { c, product, .. }) = self else {
            return Ok(None);
        };
        let is_zero = |beta: Scalar| [Scalar::from(0), Scalar::from(0.0)].contains(&beta);
        match (c, product.beta) {
            (Some(_), None) => {
                Err(Failure::bad_input("the third input, C, needs --beta; with 1 it is added"))
            }
            (None, Some(beta)) if !is_zero(beta) => {
                Err(Failure::bad_input("--beta scales a third input, C, which is missing"))
            }
            _ => Ok(c.as_ref()),
        }
    }

    /// Whether it computes in `i64`. The others take whole numbers that are typed in place as floats.
    pub fn takes_integers(&self) -> bool {
        use Request::*;
        matches!(
            self,
            Reduce { .. }
                | Accumulate { .. }
                | Sort { .. }
                | Sortperm { .. }
                | TopK { .. }
                | Argmax { .. }
                | Argmin { .. }
                | SequenceBounds { .. }
        )
    }

    /// Runs [`Self::operation`] into a new array.
    pub fn run(&self, inputs: &[Array]) -> wootz::Result<Array> {
        match *self {
            Self::TopK { k, ref line, least, indices: true, .. } => {
                Ok(op::top_k(&inputs[0], k).axis(line.axis).least(least).run_with_indices()?.1)
            }
            _ => self.operation(inputs).run(),
        }
    }

    /// The operation on `inputs`, one for each of [`Self::inputs`] and then of attention's masks.
    pub fn operation<'a>(&self, inputs: &'a [Array]) -> Box<dyn Operation + 'a> {
        let (a, b) = (&inputs[0], &inputs[inputs.len() - 1]);
        let multiply = |op: op::Matmul<'a>, &Product { alpha, beta, ta, out_type }: &Product| {
            maybe(maybe(op.alpha(alpha).ta(ta), beta, op::Matmul::beta), out_type, op::Matmul::out_type)
        };
        match self {
            Self::Reduce { axes, fold, .. } => {
                let op = maybe(op::reduce(fold.combine, a), fold.init, op::Reduce::init);
                Box::new(maybe(op, axes.as_ref(), |op, axes| op.axes(&axes.0)))
            }
            Self::Accumulate { fold, along, exclusive, .. } => {
                let op = op::accumulate(fold.combine, a).exclusive(*exclusive).reverse(along.reverse);
                Box::new(maybe(maybe(op, fold.init, op::Accumulate::init), along.axis, op::Accumulate::axis))
            }
            Self::Sort { along, .. } => {
                Box::new(maybe(op::sort(a).reverse(along.reverse), along.axis, op::Sort::axis))
            }
            Self::Sortperm { along, along_axis, out_type, .. } => {
                let op = op::sortperm(a).reverse(along.reverse).along_axis(*along_axis).out_type(*out_type);
                Box::new(maybe(op, along.axis, op::Sortperm::axis))
            }
            Self::TopK { k, line, least, .. } => Box::new(op::top_k(a, *k).axis(line.axis).least(*least)),
            Self::Argmax { search, .. } => Box::new(maybe(op::argmax(a), search.axis, op::ArgReduce::axis)),
            Self::Argmin { search, .. } => Box::new(maybe(op::argmin(a), search.axis, op::ArgReduce::axis)),
            Self::Matmul { product, tb, .. } => Box::new(multiply(op::matmul(a, b).tb(*tb), product)),
            Self::Matvecmul { product, .. } => Box::new(multiply(op::matvecmul(a, b), product)),
            Self::Softmax { line, .. } => Box::new(op::softmax(a).axis(line.axis)),
            Self::Logsoftmax { line, .. } => Box::new(op::logsoftmax(a).axis(line.axis)),
            Self::SoftmaxGrad { line, .. } => Box::new(op::softmax_grad(a, b).axis(line.axis)),
            Self::LogsoftmaxGrad { line, .. } => Box::new(op::logsoftmax_grad(a, b).axis(line.axis)),
            Self::Conv { conv, .. } => Box::new(op::conv(a, b, conv.options())),
            Self::ConvDataGrad { grad, .. } => {
                Box::new(op::conv_data_grad(a, b, &grad.shape, grad.conv.options()))
            }
            Self::ConvFilterGrad { grad, .. } => {
                Box::new(op::conv_filter_grad(a, b, &grad.shape, grad.conv.options()))
            }
            Self::Maxpool { pool, .. } => Box::new(op::maxpool(a, pool.options())),
            Self::Meanpool { mean, .. } => Box::new(op::meanpool(a, mean.options())),
            Self::MaxpoolGrad { pool, .. } => Box::new(op::maxpool_grad(a, b, pool.options())),
            Self::MeanpoolGrad { mean, .. } => Box::new(op::meanpool_grad(a, b, mean.options())),
            Self::Attention { attend, .. } => Box::new(attend.operation(inputs)),
            Self::SequenceBounds { out_type, .. } => {
                Box::new(maybe(op::sequence_bounds(a), *out_type, op::SequenceBounds::out_type))
            }
        }
    }
}
