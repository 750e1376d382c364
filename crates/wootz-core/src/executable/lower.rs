//! From nodes to the steps of an executable.

use rustc_hash::FxHashMap;

use super::Launchable;
use crate::call::{Lowered, Work};
use crate::graph::{Graph, Node, Value, View};
use crate::program::{Literal, Program};
use crate::storage::{MAX_ALIGN, Scope, Symbol};
use crate::task::{Product, Task};
use crate::{Array, Device, Result};

/// Where a value lies when an [`Executable`](super::Executable) is launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// The slot of its memory, or `None` for the arena.
    pub slot: Option<usize>,
    /// Bytes from the start of that.
    pub offset: usize,
    /// A power of two that divides the address of that start.
    pub align: usize,
}

impl Graph {
    /// A stand-in for a view, for asking a primitive about it.
    fn placeholder(&self, view: &View, align: usize) -> Array {
        let (device, dtype) = (self.device.as_ref().expect("it has a value"), self.values[view.value].dtype);
        let symbol = Symbol { scope: Scope::Placeholder, index: 0, bytes: self.bytes(view.value), align };
        Array::symbolic(device, dtype, view.layout.clone(), symbol)
    }

    fn ask<T>(&self, node: &Node, question: impl FnOnce(&[&Array], &Array) -> T) -> T {
        let inputs: Vec<_> = node.inputs.iter().map(|view| self.placeholder(view, MAX_ALIGN)).collect();
        question(&inputs.iter().collect::<Vec<_>>(), &self.placeholder(&node.outputs[0].view, MAX_ALIGN))
    }

    /// The most arrays that one fused kernel can read and write.
    pub fn max_operands(&self) -> usize {
        self.device.as_ref().map_or(0, Device::max_operands)
    }

    /// A node's [program](crate::ir::Primitive::program).
    pub fn program(&self, node: &Node) -> Option<Program> {
        self.ask(node, |inputs, dst| node.primitive.program(inputs, dst))
    }

    /// A node's [product](crate::ir::Primitive::product).
    pub fn product(&self, node: &Node) -> Option<(Product, Vec<Literal>)> {
        self.ask(node, |inputs, dst| node.primitive.product(inputs, dst))
    }
}

/// Lowers `node`, whose values lie where `address` says.
///
/// # Errors
/// The node does not pass its checks there.
pub fn lower(graph: &Graph, node: &Node, address: impl Fn(Value) -> Address) -> Result<Launchable> {
    // Values at one address are versions of one buffer, and the checks must see that they overlap.
    let mut buffers = FxHashMap::<Address, Array>::default();
    let mut array = |view: &View| {
        let address = address(view.value);
        let buffer = buffers.entry(address).or_insert_with(|| graph.placeholder(view, address.align));
        buffer.with_layout(view.layout.clone())
    };
    let inputs: Vec<_> = node.inputs.iter().map(&mut array).collect();
    let outputs: Vec<_> = node.outputs.iter().map(|output| array(&output.view)).collect();
    let mut lowered = Lowered::default();
    lowered.add(&*node.primitive, &inputs.iter().collect::<Vec<_>>(), &outputs.iter().collect::<Vec<_>>())?;
    let addresses = buffers.iter().map(|(&address, array)| (array.storage_id(), address)).collect();
    Ok(Launchable { name: node.primitive.name(), lowered, addresses })
}

/// The task for `node`, if it is only one and the graph's device takes it.
pub fn single_task(graph: &Graph, node: &Node) -> Option<Task> {
    let apart = |value| Address { slot: Some(value), offset: 0, align: MAX_ALIGN };
    let mut lowered = lower(graph, node, apart).ok().filter(|node| node.lowered.steps.len() == 1)?.lowered;
    graph.device.as_ref()?.accepts_all(&lowered).ok()?;
    if let Work::Task(task) = lowered.steps.pop()?.work { Some(task) } else { None }
}
