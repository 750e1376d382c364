//! What an optimiser keeps for each parameter, and matching that to a model and its gradients.

use std::collections::BTreeMap;

use wootz_core::{Array, Result, raw};

use crate::Arrays;
use crate::check::{expect_shape, invalid, wide_type};

/// A `T` for each parameter of a model, by its path.
#[derive(Arrays, Clone, Debug)]
pub struct State<T>(#[arrays(rename = "")] BTreeMap<String, Entry<T>>);

#[derive(Arrays, Clone, Debug)]
struct Entry<T> {
    #[arrays(rename = "")]
    kept: T,
    shape: Vec<usize>,
    weight_decay: f64,
}

/// One parameter, with what its update needs.
pub struct Update<'a, T> {
    pub parameter: Array,
    pub gradient: Array,
    pub kept: &'a T,
    pub weight_decay: f64,
}

impl<T> State<T> {
    /// `start` is given a way to make zeros that suit a parameter.
    pub fn new(model: &impl Arrays, start: impl Fn(&dyn Fn() -> Result<Array>) -> Result<T>) -> Result<Self> {
        let (mut parameters, mut entries) = (model.parameters()?, BTreeMap::new());
        for (path, parameter) in &parameters {
            let kept =
                start(&|| Array::zeros(parameter.device(), wide_type(path, parameter)?, parameter.shape()))?;
            if entries
                .insert(path.clone(), Entry { kept, shape: parameter.shape().into(), weight_decay: 0.0 })
                .is_some()
            {
                return Err(invalid(format!("two parameters have the path `{path}`")));
            }
        }
        parameters.sort_by_key(|(_, parameter)| (raw::storage(parameter), raw::layout(parameter).offset));
        let is_tied = |pair: &&[(String, Array)]| raw::share_elements(&pair[0].1, &pair[1].1);
        match parameters.windows(2).find(is_tied) {
            Some([(first, _), (second, _)]) => Err(invalid(format!(
                "`{first}` and `{second}` share their memory, which would be updated twice; to tie weights, keep one and use it in both places"
            ))),
            _ if entries.is_empty() => Err(invalid("the model has no parameters".into())),
            _ => Ok(Self(entries)),
        }
    }

    pub fn set_weight_decay(&mut self, weight_decay: impl Fn(&str, &[usize]) -> f64) {
        self.0.iter_mut().for_each(|(path, entry)| entry.weight_decay = weight_decay(path, &entry.shape));
    }

    pub fn updates<M: Arrays>(&self, model: &M, gradients: &M) -> Result<Vec<Update<'_, T>>> {
        let (parameters, mut gradients) = (model.parameters()?, BTreeMap::from_iter(gradients.parameters()?));
        if parameters.len() != self.0.len() {
            let (found, expected) = (parameters.len(), self.0.len());
            return Err(invalid(format!(
                "the model has {found} parameters, but the optimiser was made for {expected}"
            )));
        }
        let update = |(path, parameter): (String, Array)| {
            let missing = |owner| invalid(format!("the model has `{path}`, which is not in the {owner}"));
            let entry = self.0.get(&path).ok_or_else(|| missing("optimiser"))?;
            let gradient = gradients.remove(&path).ok_or_else(|| missing("gradients"))?;
            expect_shape(&path, &parameter, &entry.shape)?;
            expect_shape(&path, &gradient, &entry.shape).map_err(|error| error.within("the gradients"))?;
            Ok(Update { parameter, gradient, kept: &entry.kept, weight_decay: entry.weight_decay })
        };
        parameters.into_iter().map(update).collect()
    }
}

/// The setters of weight decay, for an optimiser whose `state` is a [`State`].
macro_rules! weight_decay_setters {
    () => {
        /// The weight decay of every parameter.
        #[must_use]
        pub fn weight_decay(self, weight_decay: f64) -> Self {
            self.weight_decay_by(|_, _| weight_decay)
        }

        /// The weight decay of each parameter, from its path and shape. Biases and norms often get none.
        #[must_use]
        pub fn weight_decay_by(mut self, weight_decay: impl Fn(&str, &[usize]) -> f64) -> Self {
            self.state.set_weight_decay(weight_decay);
            self
        }
    };
}

pub(super) use weight_decay_setters;
