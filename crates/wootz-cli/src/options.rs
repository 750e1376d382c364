//! The flags that several operations share, and how their values are read.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use wootz::{Array, Combine, ConvOptions, PoolOptions, Scalar, Transpose, op};

use crate::number::Number;

#[derive(clap::Args)]
#[group(skip)]
pub struct Fold {
    /// How elements combine
    #[arg(long, default_value = "sum", value_parser = choice(COMBINES))]
    pub combine: Combine,
    /// A value that is combined with each result exactly once
    #[arg(long, allow_hyphen_values = true, value_parser = scalar)]
    pub init: Option<Scalar>,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Along {
    /// The axis, from the end if negative; only a vector may leave it out
    #[arg(long, allow_negative_numbers = true)]
    pub axis: Option<isize>,
    /// Go the other way
    #[arg(long)]
    pub reverse: bool,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Line {
    /// The axis, from the end if negative
    #[arg(long, allow_negative_numbers = true, default_value_t = -1)]
    pub axis: isize,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Search {
    /// The axis, which stays with extent 1; from the end if negative [default: the whole array, row-major]
    #[arg(long, allow_negative_numbers = true)]
    pub axis: Option<isize>,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Product {
    /// The factor of the product
    #[arg(long, allow_hyphen_values = true, default_value = "1", value_parser = scalar)]
    pub alpha: Scalar,
    /// The factor of C, which needs one
    #[arg(long, allow_hyphen_values = true, value_parser = scalar)]
    pub beta: Option<Scalar>,
    /// Read A as it is, transposed, or transposed and conjugated
    #[arg(long, default_value = "n", ignore_case = true, value_parser = choice(TRANSPOSES))]
    pub ta: Transpose,
    /// The result's type [default: that of C, else of A, or f32 for integers]
    #[arg(long, value_name = "TYPE")]
    pub out_type: Option<wootz::DType>,
}

#[derive(clap::Args)]
#[group(skip)]
struct Border {
    /// The border around each image
    #[arg(long, value_name = "TOP,BOTTOM,LEFT,RIGHT", default_value = "0", value_parser = sizes::<4>)]
    padding: [usize; 4],
    /// The distance between a window's taps
    #[arg(long, value_name = "H,W", default_value = "1", value_parser = sizes::<2>)]
    dilation: [usize; 2],
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Conv {
    /// The distance between windows
    #[arg(long, value_name = "H,W", default_value = "1", value_parser = sizes::<2>)]
    stride: [usize; 2],
    #[command(flatten)]
    border: Border,
    /// Split the channels into this many groups
    #[arg(long, default_value_t = 1)]
    groups: usize,
    /// Do not flip the filters, as weights from PyTorch and ONNX need
    #[arg(long)]
    cross_correlation: bool,
}

impl Conv {
    pub fn options(&self) -> ConvOptions {
        let start = if self.cross_correlation {
            ConvOptions::cross_correlation()
        } else {
            ConvOptions::convolution()
        };
        start
            .stride(self.stride)
            .padding(self.border.padding)
            .dilation(self.border.dilation)
            .groups(self.groups)
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct ConvGrad {
    /// The shape of the result
    #[arg(long, required = true, value_name = "N,C,H,W", value_delimiter = ',', action = clap::ArgAction::Set)]
    pub shape: Vec<usize>,
    #[command(flatten)]
    pub conv: Conv,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Pool {
    /// The size of a window
    #[arg(long, value_name = "H,W", value_parser = sizes::<2>)]
    kernel: [usize; 2],
    /// The distance between windows [default: the kernel]
    #[arg(long, value_name = "H,W", value_parser = sizes::<2>)]
    stride: Option<[usize; 2]>,
    #[command(flatten)]
    border: Border,
}

impl Pool {
    pub fn options(&self) -> PoolOptions {
        let stride = self.stride.unwrap_or(self.kernel);
        PoolOptions::new(self.kernel)
            .stride(stride)
            .padding(self.border.padding)
            .dilation(self.border.dilation)
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Mean {
    #[command(flatten)]
    pool: Pool,
    /// Divide by the taps inside the image, not by all
    #[arg(long)]
    exclude_padding: bool,
}

impl Mean {
    pub fn options(&self) -> PoolOptions {
        self.pool.options().exclude_padding(self.exclude_padding)
    }
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Attend {
    /// The start and the end of the keys that each query sees: [..., 2, n]
    bounds: Option<PathBuf>,
    /// The queries are the last positions, and see no key after their own
    #[arg(long)]
    pub causal: bool,
    /// With --causal, how many positions a query sees, its own among them
    #[arg(long, requires = "causal")]
    pub window: Option<usize>,
    /// The factor of the scores [default: 1/sqrt(width)]
    #[arg(long, allow_hyphen_values = true)]
    scale: Option<f64>,
    /// An input that is added to the scores, or booleans that say which keys are seen
    #[arg(long, value_name = "INPUT", allow_hyphen_values = true)]
    bias: Option<PathBuf>,
}

impl Attend {
    /// The arguments that name the inputs after q, k and v, and whether each is the bias.
    pub fn masks(&self) -> impl Iterator<Item = (&PathBuf, bool)> {
        self.bounds.iter().map(|bounds| (bounds, false)).chain(self.bias.iter().map(|bias| (bias, true)))
    }

    /// The operation on q, k, v and one array for each of [`Self::masks`].
    pub fn operation<'a>(&self, inputs: &'a [Array]) -> op::Attention<'a> {
        let op = op::attention(&inputs[0], &inputs[1], &inputs[2]).causal(self.causal);
        let op = self.window.into_iter().fold(op, op::Attention::window);
        let op = self.scale.into_iter().fold(op, op::Attention::scale);
        let masks = self.masks().zip(&inputs[3..]);
        masks.fold(op, |op, ((_, is_bias), array)| if is_bias { op.bias(array) } else { op.bounds(array) })
    }
}

const COMBINES: &[(&str, Combine)] =
    &[("sum", Combine::Sum), ("product", Combine::Product), ("max", Combine::Max), ("min", Combine::Min)];

pub const TRANSPOSES: &[(&str, Transpose)] =
    &[("n", Transpose::None), ("t", Transpose::Plain), ("c", Transpose::Conjugate)];

pub fn choice<T: Copy + Send + Sync>(choices: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0)).map(|text| {
        choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(&text)).expect("clap has checked it").1
    })
}

/// A number, spelled as in an array that is typed in place.
fn scalar(text: &str) -> Result<Scalar, String> {
    match text.trim().parse()? {
        Number::Bool(value) => Ok(u8::from(value).into()),
        _ => text.parse().map_err(|error: wootz::Error| error.to_string()),
    }
}

/// `N` sizes, or one for all of them.
fn sizes<const N: usize>(text: &str) -> Result<[usize; N], String> {
    match list(text)?[..] {
        [all] => Ok([all; N]),
        ref each => each.try_into().map_err(|_| format!("expected 1 or {N} numbers, found {}", each.len())),
    }
}

/// A list of axes, which may be empty.
#[derive(Clone)]
pub struct Axes(pub Vec<isize>);

impl std::str::FromStr for Axes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        list(text).map(Self)
    }
}

fn list<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<Vec<T>, String> {
    text.split_terminator(',')
        .map(|item| item.trim().parse().map_err(|cause| format!("`{item}`: {cause}")))
        .collect()
}
