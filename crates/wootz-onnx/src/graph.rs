//! A model as one list of nodes, with its functions and branches written out and its names turned into numbers.

use std::sync::Arc;

use wootz_core::Error;

use crate::attributes::Attributes;
use crate::op::Operator;
use crate::tensor::Tensor;
pub use crate::value::Id;

#[derive(Default)]
pub struct Graph {
    /// Each comes after those that make its inputs.
    pub nodes: Vec<Node>,
    pub inputs: Vec<Id>,
    pub outputs: Vec<Id>,
    /// How many values there are.
    pub values: usize,
}

#[derive(Clone)]
pub struct Node {
    /// What errors call it.
    pub label: String,
    pub action: Action,
    /// An optional input or output that is left out is `None`.
    pub inputs: Vec<Option<Id>>,
    pub outputs: Vec<Option<Id>>,
    /// In a branch of an `If`, the output of its [`Action::Branch`]. Without that value the node is skipped.
    pub guard: Option<Id>,
}

#[derive(Clone)]
pub enum Action {
    Constant(Tensor),
    /// With the attributes that it was made from.
    Operator(Operator, Arc<Attributes>),
    /// Has an output only if its input has this truth value.
    Branch(bool),
    /// An output of an `If`: whichever of its two inputs has a guard that holds. They follow their guards.
    Merge,
}

impl Graph {
    pub fn add_value(&mut self) -> Id {
        self.values += 1;
        self.values - 1
    }

    /// For each value, the position of the node that makes it.
    pub fn makers(&self) -> Vec<Option<usize>> {
        let mut makers = vec![None; self.values];
        for (position, node) in self.nodes.iter().enumerate() {
            node.makes().for_each(|value| makers[value] = Some(position));
        }
        makers
    }

    /// For each value, the position of the last node that reads it. That of an output is past the end.
    pub fn last_uses(&self) -> Vec<Option<usize>> {
        let mut last = vec![None; self.values];
        for (position, node) in self.nodes.iter().enumerate() {
            node.reads().for_each(|value| last[value] = Some(position));
        }
        self.outputs.iter().for_each(|&value| last[value] = Some(self.nodes.len()));
        last
    }

    /// For each value, whether it is the same on every run.
    pub fn constants(&self) -> Vec<bool> {
        let mut is_constant = vec![false; self.values];
        for node in &self.nodes {
            if matches!(node.action, Action::Constant(_) | Action::Operator(..))
                && node.reads().all(|value| is_constant[value])
            {
                node.makes().for_each(|value| is_constant[value] = true);
            }
        }
        is_constant
    }
}

impl Node {
    pub fn reads(&self) -> impl Iterator<Item = Id> {
        self.inputs.iter().flatten().copied().chain(self.guard)
    }

    pub fn makes(&self) -> impl Iterator<Item = Id> {
        self.outputs.iter().flatten().copied()
    }

    /// Its attributes, if it is the operator `name`.
    pub fn as_a(&self, name: &str) -> Option<Attributes> {
        match &self.action {
            Action::Operator(operator, attributes) if operator.name == name => Some((**attributes).clone()),
            _ => None,
        }
    }

    /// The inputs whose elements the host must know, since they decide a shape or a branch.
    pub fn deciding(&self) -> impl Iterator<Item = Id> {
        let slots: &[usize] = match &self.action {
            Action::Operator(operator, _) => operator.deciding,
            Action::Branch(_) => &[0],
            Action::Constant(_) | Action::Merge => &[],
        };
        slots.iter().filter_map(|&slot| *self.inputs.get(slot)?)
    }

    /// The inputs on whose elements its outputs depend.
    pub fn sources(&self) -> impl Iterator<Item = Id> {
        let count = match &self.action {
            Action::Operator(operator, _) => operator.sources,
            _ => usize::MAX,
        };
        self.inputs.iter().take(count).flatten().copied()
    }

    pub fn blame(&self, error: Error) -> Error {
        error.within(&self.label)
    }
}
