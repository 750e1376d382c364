//! A loaded model, and calling it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wootz_core::trace::{located, paused};
use wootz_core::{Array, Device, Result};
use wootz_file::excerpt;
use wootz_graph::{Arrays, Compiled, Explanation, Profile, Visitor};

use crate::error::{declined, invalid};
use crate::evaluate::Values;
use crate::graph::{Graph, Id};
use crate::pass::deciding::{self, Reads};
use crate::pass::{self, fold};
use crate::value::{Devices, Value};
use crate::{Port, Summary};

/// A trace is kept for each value of the inputs that decide shapes. Larger ones are data, and unlikely to come again.
const MAX_DECIDING_BYTES: usize = 1024;

/// An ONNX model with its weights on a device: a function from arrays to arrays.
///
/// It is compiled once for each set of shapes that it is called with. Inside `compile` or `grad` it becomes a part of
/// the traced function. As [`Arrays`] it is its weights after constants are folded, so it can be trained too.
/// Clones share the weights and the compiled code, and threads may share a model.
#[derive(Clone)]
pub struct Model {
    program: Arc<Program>,
    weights: Arc<Vec<Array>>,
    compiled: Arc<Compiled<Arguments, Vec<Array>, Function>>,
}

/// The inputs, and the bytes of each that decides a shape.
type Arguments = (Vec<Array>, Vec<Option<Vec<u8>>>);

type Function = Box<dyn Fn(&Arguments) -> Result<Vec<Array>> + Send + Sync>;

/// All of a model but its weights.
struct Program {
    /// Tells it from every other.
    id: u64,
    summary: Summary,
    devices: Devices,
    graph: Graph,
    weights: Vec<Id>,
    known: Vec<(Id, Array)>,
    reads: Reads,
}

impl Model {
    pub(crate) fn new(summary: Summary, mut graph: Graph, devices: Devices) -> Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        summary.expect_supported()?;
        pass::rewrite(&mut graph);
        let fold::Constants { weights, known } = paused(|| fold::fold(&mut graph, &devices))?;
        let (weights, arrays): (Vec<_>, _) = weights.into_iter().unzip();
        let (id, reads) =
            (NEXT.fetch_add(1, Ordering::Relaxed), deciding::reads(&graph, weights.iter().copied()));
        Ok(Self::with(Arc::new(Program { id, summary, devices, graph, weights, known, reads }), arrays))
    }

    fn with(program: Arc<Program>, weights: Vec<Array>) -> Self {
        let weights = Arc::new(weights);
        let captured = (Arc::clone(&program), Arc::clone(&weights));
        let function: Function = Box::new(move |arguments| captured.0.evaluate(&captured.1, arguments));
        Self { program, weights, compiled: Arc::new(wootz_graph::compile(function)) }
    }

    /// Its inputs, outputs and operators.
    pub fn summary(&self) -> &Summary {
        &self.program.summary
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.program.devices.device
    }

    /// Queues the model on `inputs`, and gives its outputs. Both are in the order of its [`Summary`].
    ///
    /// # Errors
    /// An input has the wrong type, shape or device; a node does not suit the shapes that reach it; or the device
    /// declines some of the work. In a traced function, an input that decides a shape cannot be read.
    pub fn call(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let arguments = self.program.arguments(inputs)?;
        if self.program.is_compiled(&arguments) {
            return self.compiled.call(&arguments);
        }
        self.program.evaluate(&self.weights, &arguments)
    }

    /// As [`Self::call`], with the inputs and outputs by name.
    ///
    /// # Errors
    /// An input is missing, unknown or given twice, or as [`Self::call`].
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = (&'a str, &'a Array)>,
    ) -> Result<BTreeMap<String, Array>> {
        let Summary { inputs: ports, outputs, .. } = self.summary();
        let all = || ports.iter().map(Port::to_string).collect::<Vec<_>>().join("; ");
        let mut ordered = vec![None; ports.len()];
        for (name, array) in inputs {
            let slot = ports.iter().position(|port| port.name == name);
            let slot = slot
                .ok_or_else(|| invalid!("there is no input `{}`; the inputs are {}", excerpt(name), all()))?;
            if ordered[slot].replace(array.clone()).is_some() {
                return Err(invalid!("the input `{}` is given twice", excerpt(name)));
            }
        }
        let given = |(array, port): (Option<Array>, &Port)| {
            array.ok_or_else(|| {
                invalid!("the input `{}` is missing; the inputs are {}", excerpt(&port.name), all())
            })
        };
        let results = self.call(&ordered.into_iter().zip(ports).map(given).collect::<Result<Vec<_>>>()?)?;
        Ok(outputs.iter().map(|port| port.name.clone()).zip(results).collect())
    }

    /// The kernels that [`Self::call`] would launch, and the memory planned for them. Nothing runs.
    ///
    /// # Errors
    /// As [`Self::call`], or the model's shapes depend on its data, so that it runs node by node.
    pub fn explain(&self, inputs: &[Array]) -> Result<Explanation> {
        self.compiled.explain(&self.program.compiled_arguments(inputs)?)
    }

    /// As [`Self::call`], but it waits, and gives [the time of each kernel](Compiled::profile) too.
    ///
    /// # Errors
    /// As [`Self::explain`].
    pub fn profile(&self, inputs: &[Array]) -> Result<(Vec<Array>, Profile)> {
        self.compiled.profile(&self.program.compiled_arguments(inputs)?)
    }
}

impl Program {
    fn arguments(&self, inputs: &[Array]) -> Result<Arguments> {
        let (ports, device) = (&self.summary.inputs, &self.devices.device);
        if inputs.len() != ports.len() {
            return Err(invalid!("there are {} inputs, but the model takes {}", inputs.len(), ports.len()));
        }
        let elements = |((array, port), &decides): ((&Array, &Port), &bool)| {
            let name = || excerpt(&port.name);
            port.check_type(array).and_then(|()| port.check_shape(array))?;
            if array.device() != device {
                return Err(invalid!("`{}` is on {}, but the model is on {device}", name(), array.device()));
            }
            let bytes = decides.then(|| array.to_bytes()).transpose();
            bytes.map_err(|error| error.within(&format!("`{}` decides a shape", name())))
        };
        let elements = inputs.iter().zip(ports).zip(&self.reads.inputs).map(elements);
        Ok((inputs.into(), elements.collect::<Result<_>>()?))
    }

    fn compiled_arguments(&self, inputs: &[Array]) -> Result<Arguments> {
        let arguments = Some(self.arguments(inputs)?).filter(|arguments| self.is_compiled(arguments));
        arguments.ok_or_else(|| declined!("the model's shapes depend on its data, so it runs node by node"))
    }

    fn is_compiled(&self, (_, elements): &Arguments) -> bool {
        !self.reads.results && elements.iter().flatten().map(Vec::len).sum::<usize>() <= MAX_DECIDING_BYTES
    }

    fn evaluate(&self, weights: &[Array], (inputs, elements): &Arguments) -> Result<Vec<Array>> {
        let Self { graph, devices, .. } = self;
        let mut values = Values::new(graph.values, devices);
        self.known.iter().for_each(|(id, array)| values.set(*id, Value::new(array.clone(), true)));
        self.weights
            .iter()
            .zip(weights)
            .for_each(|(&id, array)| values.set(id, Value::new(array.clone(), false)));
        for ((&id, array), bytes) in graph.inputs.iter().zip(inputs).zip(elements) {
            let on_host = |bytes: &Vec<u8>| {
                paused(|| Array::from_bytes(&devices.host, array.dtype(), array.shape(), bytes))
            };
            let array = bytes.as_ref().map_or_else(|| Ok(array.clone()), on_host)?;
            values.set(id, Value::new(array, bytes.is_some()));
        }
        let last_uses = graph.last_uses();
        for (position, node) in graph.nodes.iter().enumerate() {
            // An error names its node. The line of the operator that met it would be of no use.
            located(|| Ok(values.run(node)))??;
            let spent = node.reads().chain(node.makes()).filter(|&id| last_uses[id] <= Some(position));
            spent.for_each(|id| values.forget(id));
        }
        // An output may be a view of an input or a weight. The graph drops the copies that it does not need.
        let output = |(&id, port): (&Id, &Port)| {
            let array = values.get(id)?.on(&devices.device)?;
            port.check_type(array).and_then(|()| array.copy())
        };
        graph.outputs.iter().zip(&self.summary.outputs).map(output).collect()
    }
}

impl Arrays for Model {
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        visitor.setting(&self.program.id);
        Ok(Self::with(Arc::clone(&self.program), visitor.field("weights", &*self.weights)?))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |ports: &[Port]| ports.iter().map(Port::to_string).collect::<Vec<_>>().join(", ");
        let Summary { inputs, outputs, .. } = self.summary();
        write!(f, "Model({} -> {} on {})", list(inputs), list(outputs), self.device())
    }
}
