//! What a model takes, gives and needs.

use std::collections::BTreeMap;
use std::fmt;

use wootz_core::{Array, DType, Error, ErrorKind, Result};
use wootz_file::excerpt;

use crate::error::{declined, invalid};

/// What a model's file says of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The version of the standard's operators.
    pub opset: i64,
    /// What a call must give, in order. An input that has an initializer is a constant, and is not among them.
    pub inputs: Vec<Port>,
    /// What a call returns, in order.
    pub outputs: Vec<Port>,
    /// How many nodes there are of each operator.
    pub operators: BTreeMap<String, usize>,
    /// The size of the tensors that it stores, in its own file and in others.
    pub stored_bytes: u64,
    /// Each operator, attribute and type that keeps it from loading.
    pub unsupported: Vec<String>,
}

impl Summary {
    pub(crate) fn expect_supported(&self) -> Result<()> {
        match &*self.unsupported {
            [] => Ok(()),
            all => Err(declined!("the model needs what is not supported: {}", all.join("; "))),
        }
    }
}

/// An input or an output of a model. It prints as `name: f32[batch, 3]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Its name.
    pub name: String,
    /// The type of its elements, unless the model leaves that open or it is unsupported.
    pub dtype: Option<DType>,
    /// Its axes, unless the model leaves their number open.
    pub shape: Option<Vec<Dim>>,
}

/// The extent of an axis, as a model declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dim {
    /// Just this.
    Fixed(usize),
    /// Any. The name, such as `batch`, may be empty.
    Symbolic(String),
}

impl Port {
    pub(crate) fn check_type(&self, array: &Array) -> Result<()> {
        match self.dtype.filter(|&dtype| dtype != array.dtype()) {
            Some(dtype) => {
                Err(invalid!("`{}` holds {}, expected {dtype}", excerpt(&self.name), array.dtype()))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn check_shape(&self, array: &Array) -> Result<()> {
        let fits = |(dim, &extent): (&Dim, &usize)| !matches!(*dim, Dim::Fixed(fixed) if fixed != extent);
        match &self.shape {
            Some(dims) if dims.len() != array.rank() || !dims.iter().zip(array.shape()).all(fits) => {
                let (name, found) = (excerpt(&self.name), array.shape());
                let message = format!("`{name}` has shape {found:?}, expected {}", list(dims));
                Err(Error::new(ErrorKind::ShapeMismatch, message))
            }
            _ => Ok(()),
        }
    }
}

fn list(dims: &[Dim]) -> String {
    format!("[{}]", dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(", "))
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = self.shape.as_deref().map_or_else(|| " of any shape".into(), list);
        write!(f, "{}: {}{shape}", excerpt(&self.name), self.dtype.map_or("?", DType::name))
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(extent) => extent.fmt(f),
            Self::Symbolic(name) if name.is_empty() => f.write_str("?"),
            Self::Symbolic(name) => excerpt(name).fmt(f),
        }
    }
}
