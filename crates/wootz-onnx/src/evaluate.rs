//! Running nodes. One whose inputs are all known runs at once on the host, and any other on the model's device.

use wootz_core::Result;
use wootz_core::trace::paused;

use crate::error::invalid;
use crate::graph::{Action, Id, Node};
use crate::op::Call;
use crate::value::{Devices, Value};

/// The values of a graph that have been made.
pub struct Values<'a> {
    devices: &'a Devices,
    slots: Vec<Option<Value>>,
}

impl<'a> Values<'a> {
    pub fn new(count: usize, devices: &'a Devices) -> Self {
        Self { devices, slots: vec![None; count] }
    }

    pub fn get(&self, id: Id) -> Result<&Value> {
        self.slots[id].as_ref().ok_or_else(|| invalid!("a value is missing"))
    }

    pub fn set(&mut self, id: Id, value: Value) {
        self.slots[id] = Some(value);
    }

    pub fn forget(&mut self, id: Id) {
        self.slots[id] = None;
    }

    pub fn run(&mut self, node: &Node) -> Result<()> {
        if node.guard.is_none_or(|guard| self.slots[guard].is_some()) {
            let results = self.results(node).map_err(|error| node.blame(error))?;
            let wanted = node.outputs.iter().zip(results).filter_map(|(&id, value)| Some((id?, value)));
            wanted.for_each(|(id, value)| self.set(id, value));
        }
        Ok(())
    }

    fn results(&self, node: &Node) -> Result<Vec<Value>> {
        let Devices { device, host } = self.devices;
        let inputs: Vec<_> = node.inputs.iter().map(|&id| self.slots[id?].as_ref()).collect();
        let mut call = Call { device, host, inputs: &inputs, outputs: &node.outputs };
        match &node.action {
            Action::Constant(tensor) => Ok(vec![Value::new(tensor.load(host)?, true)]),
            Action::Branch(when) => {
                let is_taken = (call.int(0)? != 0) == *when;
                Ok(inputs[0].filter(|_| is_taken).cloned().into_iter().collect())
            }
            Action::Merge => Ok(inputs.chunks(2).filter_map(|pair| pair[0].and(pair[1])).cloned().collect()),
            Action::Operator(operator, _) => {
                let is_known = inputs.iter().take(operator.sources).flatten().all(|input| input.is_known)
                    && node.deciding().all(|id| self.get(id).is_ok_and(|value| value.is_known));
                let arrays = if is_known {
                    call.device = host;
                    paused(|| (operator.function)(&call))?
                } else {
                    (operator.function)(&call)?
                };
                if arrays.len() < node.outputs.len() {
                    return Err(invalid!("it has {} outputs, expected {}", node.outputs.len(), arrays.len()));
                }
                Ok(arrays.into_iter().map(|array| Value::new(array, is_known)).collect())
            }
        }
    }
}
