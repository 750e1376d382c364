//! A node's attributes. Reading one takes it out, so whatever is left afterwards is known to be unsupported.

use std::collections::BTreeMap;

use wootz_core::{DType, Error, Result};
use wootz_file::excerpt;

use crate::error::{damaged, declined};
use crate::tensor::{self, Tensor};

#[derive(Clone)]
pub enum Attribute {
    Int(i64),
    Float(f64),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    Tensor(Tensor),
    /// A graph, or another sort that no operator takes.
    Other,
}

#[derive(Clone, Default)]
pub struct Attributes {
    /// The version of the standard that the node follows.
    pub opset: i64,
    pub values: BTreeMap<String, Attribute>,
}

macro_rules! readers {
    ($($method:ident $variant:ident $type:ty, $sort:literal;)*) => {$(
        pub fn $method(&mut self, name: &str) -> Result<Option<$type>> {
            match self.values.remove(name) {
                None => Ok(None),
                Some(Attribute::$variant(value)) => Ok(Some(value)),
                Some(_) => Err(damaged!("the attribute `{name}` is not {}", $sort)),
            }
        }
    )*};
}

impl Attributes {
    readers! {
        int Int i64, "an integer";
        float Float f64, "a float";
        text Text String, "a string";
        ints Ints Vec<i64>, "a list of integers";
        floats Floats Vec<f32>, "a list of floats";
        texts Texts Vec<String>, "a list of strings";
        tensor Tensor Tensor, "a tensor";
    }

    pub fn int_or(&mut self, name: &str, default: i64) -> Result<i64> {
        Ok(self.int(name)?.unwrap_or(default))
    }

    pub fn float_or(&mut self, name: &str, default: f64) -> Result<f64> {
        Ok(self.float(name)?.unwrap_or(default))
    }

    pub fn flag(&mut self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int_among(name, default.into(), &[0, 1])? == 1)
    }

    pub fn int_among(&mut self, name: &str, default: i64, known: &[i64]) -> Result<i64> {
        let value = self.int_or(name, default)?;
        if known.contains(&value) { Ok(value) } else { Err(declined!("{name} = {value}")) }
    }

    /// An integer that is at least 1.
    pub fn count(&mut self, name: &str) -> Result<Option<usize>> {
        let checked = |value: i64| {
            let count = usize::try_from(value).ok().filter(|&count| count > 0);
            count.ok_or_else(|| damaged!("the attribute `{name}` is {value}, expected at least 1"))
        };
        self.int(name)?.map(checked).transpose()
    }

    /// What goes with the string among `choices`, whose first is the default.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(text) = self.text(name)? else { return Ok(choices[0].1) };
        let chosen = choices.iter().find(|(known, _)| *known == text);
        chosen.map(|&(_, value)| value).ok_or_else(|| declined!("{name} = {}", excerpt(&text)))
    }

    /// An element type. Its number is 0 where it is left to a default.
    pub fn dtype(&mut self, name: &str) -> Result<Option<DType>> {
        self.int(name)?.filter(|&code| code != 0).map(tensor::dtype).transpose()
    }

    /// The precision of the inner steps, where it is `f32`: wootz never computes in less.
    pub fn stash_type(&mut self) -> Result<()> {
        self.int_among("stash_type", 1, &[1]).map(drop)
    }
}

pub fn missing(name: &str) -> Error {
    damaged!("the attribute `{name}` is missing")
}
