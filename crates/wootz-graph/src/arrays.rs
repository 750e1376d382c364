//! Nested structures of arrays.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{Display, Write};
use std::hash::{BuildHasher, Hash};

use wootz_core::raw::Key;
use wootz_core::{
    Array, Combine, ConvOptions, DType, Device, Expr, PoolOptions, Result, Scalar, Transpose, raw,
};

use crate::invalid;

/// A structure of arrays, such as a model or a batch: what `compile`, `grad`, optimisers and checkpoints work on.
///
/// It holds for [`Array`], and for tuples, arrays, `Vec`, `Option`, `Box` and maps of such structures. Derive it for
/// your own. Each array has a path, such as `blocks.0.up.weight`, which names it in a file.
///
/// Plain numbers, strings and options are *settings*: they are passed on as they are, and a compiled function is traced
/// again for each value. A number that changes at each call, such as a learning rate, goes in an [`Expr`].
///
/// | On a field | Meaning |
/// |---|---|
/// | `#[arrays(frozen)]` | Its arrays get no gradient and optimisers leave them alone, as for running statistics |
/// | `#[arrays(setting)]` | It is a setting of your own type, which has `Clone` and `Hash` |
/// | `#[arrays(rename = "name")]` | Its part of the path, which may be empty |
///
/// ```
/// # use wootz::{Array, Arrays, DType, Result};
/// #[derive(Arrays)]
/// struct Layer { weight: Array, bias: Option<Array>, slope: f32 }
///
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let layers = vec![Layer { weight: Array::zeros(&device, DType::F32, &[4, 4])?, bias: None, slope: 0.1 }];
/// assert_eq!(layers.named_arrays()?[0].0, "0.weight");
/// let halves = layers.map_arrays(|_, array| array.cast(DType::F16))?;
/// assert_eq!(halves[0].weight.dtype(), DType::F16);
/// # Ok(()) }
/// ```
pub trait Arrays: Sized {
    /// Builds the same structure again from what `visitor` gives for each part, always in the same order.
    ///
    /// # Errors
    /// What the visitor returned.
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self>;

    /// The same structure with what `map` gives for each path and array.
    ///
    /// # Errors
    /// What `map` returned.
    fn map_arrays(&self, mut map: impl FnMut(&str, &Array) -> Result<Array>) -> Result<Self> {
        self.visit(&mut Visitor::new(&mut |leaf| map(leaf.path, leaf.array)).with_paths())
    }

    /// Each array, with its path.
    ///
    /// # Errors
    /// What a hand-written [`visit`](Self::visit) returned.
    fn named_arrays(&self) -> Result<Vec<(String, Array)>> {
        named(self, |_| true)
    }

    /// Those that are trained: the floating-point ones that are not frozen.
    ///
    /// # Errors
    /// As [`Self::named_arrays`].
    fn parameters(&self) -> Result<Vec<(String, Array)>> {
        named(self, |leaf| leaf.is_parameter())
    }
}

fn named(structure: &impl Arrays, is_wanted: impl Fn(&Leaf<'_>) -> bool) -> Result<Vec<(String, Array)>> {
    let mut found = Vec::new();
    let mut collect = |leaf: Leaf<'_>| {
        found.extend(is_wanted(&leaf).then(|| (leaf.path.to_owned(), leaf.array.clone())));
        Ok(leaf.array.clone())
    };
    structure.visit(&mut Visitor::new(&mut collect).with_paths())?;
    Ok(found)
}

/// The arrays of a function's result, in order.
pub(crate) fn flatten(result: &impl Arrays) -> Result<Vec<Array>> {
    let mut found = Vec::new();
    let mut collect = |leaf: Leaf<'_>| {
        found.push(leaf.array.clone());
        Ok(leaf.array.clone())
    };
    let mut expect_known = |expr: &Expr| known_number(expr).map(|_| expr.clone());
    result.visit(&mut Visitor::new(&mut collect).with_numbers(&mut expect_known))?;
    Ok(found)
}

/// The structure of `template`, with `arrays` in order.
pub(crate) fn unflatten<T: Arrays>(template: &T, arrays: Vec<Array>) -> Result<T> {
    let mut arrays = arrays.into_iter();
    template.visit(&mut Visitor::new(&mut |_| {
        arrays.next().ok_or_else(|| invalid!("`visit` does not give the same arrays each time"))
    }))
}

pub(crate) fn known_number(expr: &Expr) -> Result<Scalar> {
    raw::number(expr).ok_or_else(|| {
        invalid!("an expression that goes into or out of a traced function must be a plain number; `run` it")
    })
}

/// One array of a structure.
pub(crate) struct Leaf<'a> {
    pub array: &'a Array,
    /// Empty unless it was asked for.
    pub path: &'a str,
    pub is_frozen: bool,
}

impl Leaf<'_> {
    pub fn is_parameter(&self) -> bool {
        !self.is_frozen && self.array.dtype().is_float()
    }
}

type OnNumber<'a> = &'a mut dyn FnMut(&Expr) -> Result<Expr>;

/// What [`Arrays::visit`] shows each part of a structure to.
pub struct Visitor<'a> {
    on_array: &'a mut dyn FnMut(Leaf<'_>) -> Result<Array>,
    on_number: Option<OnNumber<'a>>,
    path: Option<String>,
    settings: Option<&'a mut Key>,
    is_frozen: bool,
}

impl<'a> Visitor<'a> {
    pub(crate) fn new(on_array: &'a mut dyn FnMut(Leaf<'_>) -> Result<Array>) -> Self {
        Self { on_array, on_number: None, path: None, settings: None, is_frozen: false }
    }

    pub(crate) fn with_paths(self) -> Self {
        Self { path: Some(String::new()), ..self }
    }

    pub(crate) fn with_numbers(self, on_number: OnNumber<'a>) -> Self {
        Self { on_number: Some(on_number), ..self }
    }

    pub(crate) fn with_settings(self, settings: &'a mut Key) -> Self {
        Self { settings: Some(settings), ..self }
    }

    /// Visits a part, with `name` added to the path.
    ///
    /// # Errors
    /// What was done to one of its arrays failed.
    pub fn field<T: Arrays>(&mut self, name: impl Display, part: &T) -> Result<T> {
        let outer = self.path.as_mut().map(|path| {
            let outer = path.len();
            _ = write!(path, "{name}");
            if outer > 0 && path.len() > outer {
                path.insert(outer, '.');
            }
            outer
        });
        let visited = part.visit(self);
        self.path.iter_mut().zip(outer).for_each(|(path, outer)| path.truncate(outer));
        visited
    }

    /// Runs `visit`, whose arrays are not trained.
    pub fn frozen<T>(&mut self, visit: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.is_frozen, true);
        let visited = visit(self);
        self.is_frozen = outer;
        visited
    }

    /// Notes anything else that a function of the structure may depend on, its own lengths and keys among them.
    /// Values that differ must hash different bytes, as derived implementations do.
    pub fn setting<T: Clone + Hash>(&mut self, value: &T) -> T {
        self.settings.iter_mut().for_each(|settings| value.hash(settings));
        value.clone()
    }
}

impl Arrays for Array {
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        let is_frozen = visitor.setting(&{ visitor.is_frozen });
        (visitor.on_array)(Leaf { array: self, path: visitor.path.as_deref().unwrap_or(""), is_frozen })
    }
}

/// A plain number that a compiled function takes afresh at each call.
impl Arrays for Expr {
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        visitor.on_number.as_mut().map_or_else(|| Ok(self.clone()), |on_number| on_number(self))
    }
}

macro_rules! settings {
    ($($type:ty),* => |$value:ident| $hashed:expr) => {$(
        impl Arrays for $type {
            fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
                let $value = self;
                visitor.setting(&$hashed);
                Ok(self.clone())
            }
        }
    )*};
}

settings!(bool, char, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, String, &'static str => |value| value);
settings!(Combine, ConvOptions, DType, Device, PoolOptions, Scalar, Transpose => |value| value);
settings!(f32, f64 => |value| value.to_bits());

impl<T: Arrays> Arrays for Box<T> {
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        T::visit(self, visitor).map(Self::new)
    }
}

impl<T: Arrays> Arrays for Option<T> {
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        visitor.setting(&self.is_some());
        self.as_ref().map(|part| part.visit(visitor)).transpose()
    }
}

fn visit_each<T: Arrays>(parts: &[T], visitor: &mut Visitor<'_>) -> Result<Vec<T>> {
    visitor.setting(&parts.len());
    parts.iter().enumerate().map(|(position, part)| visitor.field(position, part)).collect()
}

impl<T: Arrays> Arrays for Vec<T> {
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        visit_each(self, visitor)
    }
}

impl<T: Arrays, const N: usize> Arrays for [T; N] {
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        Ok(visit_each(self, visitor)?.try_into().ok().expect("it has as many parts"))
    }
}

fn visit_entries<'a, K: Clone + Display + Hash + 'a, T: Arrays + 'a, Map: FromIterator<(K, T)>>(
    entries: impl ExactSizeIterator<Item = (&'a K, &'a T)>,
    visitor: &mut Visitor<'_>,
) -> Result<Map> {
    visitor.setting(&entries.len());
    entries.map(|(key, part)| Ok((visitor.setting(key), visitor.field(key, part)?))).collect()
}

impl<K: Clone + Display + Hash + Ord, T: Arrays> Arrays for BTreeMap<K, T> {
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        visit_entries(self.iter(), visitor)
    }
}

/// The entries are visited in the order of their keys.
impl<K: Clone + Display + Hash + Ord, T: Arrays, S: BuildHasher + Default> Arrays for HashMap<K, T, S> {
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        visit_entries(self.iter().collect::<BTreeMap<_, _>>().into_iter(), visitor)
    }
}

macro_rules! tuples {
    ($(($($part:ident $position:tt),*))*) => {$(
        impl<$($part: Arrays),*> Arrays for ($($part,)*) {
            fn visit(&self, _visitor: &mut Visitor<'_>) -> Result<Self> {
                Ok(($(_visitor.field($position, &self.$position)?,)*))
            }
        }
    )*};
}

tuples! {
    () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6) (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
