//! The graph of a traced function.
//!
//! A [`Graph`] is in single-assignment form. A [`Value`] is the contents of a whole buffer at one time, so a write
//! in place makes a new value, and a view is only a way to read or write one.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::layout::Layout;
use crate::line::Line;
use crate::primitive::Primitive;
use crate::{Array, DType, Device, Error};

/// The position of a value in its graph.
pub type Value = usize;

/// What a traced function does.
#[derive(Clone, Default)]
pub struct Graph {
    /// The device of all its arrays, unless it has none.
    pub device: Option<Device>,
    /// Each value's type and size.
    pub values: Vec<ValueType>,
    /// The work, in an order in which it can run.
    pub nodes: Vec<Node>,
    /// The memory from outside that it reads or writes.
    pub variables: Vec<Variable>,
    /// What it returns.
    pub results: Vec<View>,
}

/// What is known of a value before it is computed.
#[derive(Clone, Copy, Debug)]
pub struct ValueType {
    /// The type of its elements.
    pub dtype: DType,
    /// How many there are.
    pub count: usize,
    /// The variable of which it is a version.
    pub variable: Option<usize>,
}

/// An argument or a captured array.
#[derive(Clone, Debug)]
pub struct Variable {
    /// A captured array's whole buffer. Arguments have none, and come first.
    pub captured: Option<Array>,
    /// Its contents at the call.
    pub first: Value,
    /// What it must hold afterwards.
    pub last: Value,
}

impl Variable {
    /// Whether the function assigns to it.
    pub fn is_written(&self) -> bool {
        self.first != self.last
    }
}

/// Some elements of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// The value.
    pub value: Value,
    /// Where the elements lie in it.
    pub layout: Layout,
}

/// A checked operation.
#[derive(Clone, Debug)]
pub struct Node {
    /// What it computes.
    pub primitive: Arc<dyn Primitive>,
    /// What it reads.
    pub inputs: SmallVec<[View; 2]>,
    /// What it writes. Each value is written by one node, perhaps in several parts.
    pub outputs: SmallVec<[Output; 1]>,
    /// Whether it reads what its outputs replace.
    pub reads_base: bool,
    /// The calls that it does the work of. A traced node has one.
    pub sources: SmallVec<[Source; 1]>,
}

/// A call in a traced function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    /// The user's line.
    pub line: Line,
    /// The operation.
    pub name: &'static str,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.name, self.line)
    }
}

/// A value that a node makes.
#[derive(Clone, Debug)]
pub struct Output {
    /// The value, and the part of it that the node writes.
    pub view: View,
    /// The value that it starts as a copy of. Without one, any other elements are arbitrary.
    pub base: Option<Value>,
}

impl Node {
    /// The values that it needs: its inputs, and its outputs' bases.
    pub fn reads(&self) -> impl Iterator<Item = Value> {
        self.inputs
            .iter()
            .map(|input| input.value)
            .chain(self.outputs.iter().filter_map(|output| output.base))
    }

    /// `error`, as this node's.
    pub fn blame(&self, error: Error) -> Error {
        error.within(&self.sources.first().map_or_else(|| self.primitive.name().into(), Source::to_string))
    }

    /// Its primitive, if that is a `P`.
    pub fn as_a<P: Primitive>(&self) -> Option<&P> {
        (&*self.primitive as &dyn std::any::Any).downcast_ref()
    }
}

impl Graph {
    /// Adds a value that no node makes yet.
    pub fn add_value(&mut self, dtype: DType, count: usize, variable: Option<usize>) -> Value {
        self.values.push(ValueType { dtype, count, variable });
        self.values.len() - 1
    }

    /// The size of a value.
    pub fn bytes(&self, value: Value) -> usize {
        self.values[value].count * self.values[value].dtype.size()
    }

    /// The values that must exist at the end: the results, and what the variables are left with.
    pub fn roots(&self) -> impl Iterator<Item = Value> {
        self.results.iter().map(|view| view.value).chain(self.variables.iter().map(|variable| variable.last))
    }
}
