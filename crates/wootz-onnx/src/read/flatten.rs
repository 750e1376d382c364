//! Writing out a model's graphs and functions as one list of nodes, and collecting all that is unsupported in them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use prost::Message;
use wootz_core::{ErrorKind, MAX_RANK, Result};
use wootz_file::excerpt;

use super::Source;
use super::constant::constant;
use crate::attributes::{Attribute, Attributes, missing};
use crate::error::{damaged, declined};
use crate::graph::{Action, Graph, Id, Node};
use crate::proto::{self, attribute_type};
use crate::tensor::{self, Tensor};
use crate::{Dim, Port, Summary, op};

/// How deep functions and branches may nest.
const MAX_DEPTH: usize = 64;

/// How many bytes the calls of a model's functions may come to, since a small file can make them grow exponentially.
const MAX_EXPANSION: usize = 32 << 20;

/// What a node counts as there, besides its encoding.
const NODE_BYTES: usize = 64;

pub fn flatten(model: &proto::Model, source: &Source) -> Result<(Summary, Graph)> {
    let main = model.graph.as_ref().ok_or_else(|| damaged!("it is not an ONNX model: it has no graph"))?;
    let mut flattener = Flattener {
        source,
        functions: model
            .functions
            .iter()
            .map(|own| ([&*own.domain, &own.name, &own.overload], own))
            .collect(),
        graph: Graph::default(),
        summary: Summary { opset: opset(&model.opset_import).unwrap_or(0), ..Summary::default() },
        unsupported: BTreeSet::new(),
        expansion: 0,
    };
    flattener.main(main)?;
    let Flattener { graph, summary, unsupported, .. } = flattener;
    Ok((Summary { unsupported: unsupported.into_iter().collect(), ..summary }, graph))
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn opset(imports: &[proto::OperatorSet]) -> Option<i64> {
    imports.iter().find(|import| is_standard(&import.domain)).map(|import| import.version)
}

struct Flattener<'m> {
    source: &'m Source,
    functions: HashMap<[&'m str; 3], &'m proto::Function>,
    graph: Graph,
    summary: Summary,
    unsupported: BTreeSet<String>,
    expansion: usize,
}

/// A node's attributes by name, as they are in the file.
type Given<'m> = BTreeMap<&'m str, &'m proto::Attribute>;

/// What the nodes of one graph or one call of a function can see.
#[derive(Default)]
struct Scope<'m, 'outer> {
    /// An optional input that a call leaves out is `None`.
    names: HashMap<&'m str, Option<Id>>,
    outer: Option<&'outer Scope<'m, 'outer>>,
    /// In a function, the attributes of its call.
    arguments: Option<&'outer Given<'m>>,
    opset: i64,
    guard: Option<Id>,
    depth: usize,
}

impl<'m> Scope<'m, '_> {
    fn declare(&mut self, name: &'m str, value: Option<Id>) -> Result<()> {
        match name.is_empty() || self.names.insert(name, value).is_none() {
            true => Ok(()),
            false => Err(damaged!("`{}` is defined twice", excerpt(name))),
        }
    }

    fn find(&self, name: &str) -> Result<Option<Id>> {
        match (self.names.get(name), self.outer) {
            _ if name.is_empty() => Ok(None),
            (Some(&value), _) => Ok(value),
            (None, Some(outer)) => outer.find(name),
            (None, None) => Err(damaged!("nothing defines `{}`", excerpt(name))),
        }
    }

    fn require(&self, name: &str) -> Result<Id> {
        self.find(name)?.ok_or_else(|| damaged!("the output `{}` has no value", excerpt(name)))
    }

    fn find_all(&self, names: &[String]) -> Result<Vec<Option<Id>>> {
        let used = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        names[..used].iter().map(|name| self.find(name)).collect()
    }
}

impl<'m> Flattener<'m> {
    fn main(&mut self, main: &'m proto::Graph) -> Result<()> {
        let mut scope = Scope { opset: self.summary.opset, ..Scope::default() };
        self.initializers(main, &mut scope)?;
        let constants: BTreeSet<_> = scope.names.keys().copied().collect();
        for input in main.input.iter().filter(|input| !constants.contains(&*input.name)) {
            let (value, port) = (self.graph.add_value(), self.port(input)?);
            scope.declare(&input.name, Some(value))?;
            self.graph.inputs.push(value);
            self.summary.inputs.push(port);
        }
        self.nodes(&main.node, &mut scope)?;
        for output in &main.output {
            let port = self.port(output)?;
            self.graph.outputs.push(scope.require(&output.name)?);
            self.summary.outputs.push(port);
        }
        Ok(())
    }

    /// Notes it if `outcome` is something unsupported in `subject`, so that the rest can still be looked at.
    fn noting<T>(&mut self, subject: &str, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.unsupported.insert(format!("{subject} with {error}"));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn port(&mut self, info: &proto::ValueInfo) -> Result<Port> {
        let mut port = Port { name: info.name.clone(), dtype: None, shape: None };
        let Some(declared) = &info.r#type else { return Ok(port) };
        let mut describe = || {
            let tensor =
                declared.tensor_type.as_ref().ok_or_else(|| declined!("a type that is no tensor"))?;
            let dim = |dim: &proto::Dimension| {
                let extent = dim.dim_value.and_then(|extent| extent.try_into().ok());
                extent.map_or_else(|| Dim::Symbolic(dim.dim_param.clone()), Dim::Fixed)
            };
            if tensor.shape.as_ref().is_some_and(|shape| shape.dim.len() > MAX_RANK) {
                return Err(declined!("more than {MAX_RANK} axes"));
            }
            port.shape = tensor.shape.as_ref().map(|shape| shape.dim.iter().map(dim).collect());
            port.dtype =
                (tensor.elem_type != 0).then(|| tensor::dtype(tensor.elem_type.into())).transpose()?;
            Ok(())
        };
        self.noting(&format!("`{}`", excerpt(&info.name)), describe())?;
        Ok(port)
    }

    fn initializers(&mut self, graph: &'m proto::Graph, scope: &mut Scope<'m, '_>) -> Result<()> {
        for stored in &graph.initializer {
            let value = self.graph.add_value();
            scope.declare(&stored.name, Some(value))?;
            self.spend(scope, stored.encoded_len())?;
            if let Some(tensor) = self.noting("a tensor", self.source.tensor(stored))? {
                self.add_constant(format!("tensor `{}`", excerpt(&stored.name)), tensor, Some(value));
            }
        }
        for sparse in &graph.sparse_initializer {
            self.unsupported.insert("sparse tensors".into());
            scope.declare(
                sparse.values.as_ref().map_or("", |values| &values.name),
                Some(self.graph.add_value()),
            )?;
        }
        Ok(())
    }

    fn add_constant(&mut self, label: String, tensor: Tensor, value: Option<Id>) {
        let bytes = (tensor.count() * tensor.dtype.size()) as u64;
        self.summary.stored_bytes = self.summary.stored_bytes.saturating_add(bytes);
        let action = Action::Constant(tensor);
        self.graph.nodes.push(Node { label, action, inputs: Vec::new(), outputs: vec![value], guard: None });
    }

    fn spend(&mut self, scope: &Scope<'m, '_>, bytes: usize) -> Result<()> {
        self.expansion += if scope.arguments.is_some() { bytes + NODE_BYTES } else { 0 };
        match self.expansion <= MAX_EXPANSION {
            true => Ok(()),
            false => Err(damaged!("the calls of its functions come to more than {MAX_EXPANSION} bytes")),
        }
    }

    fn nodes(&mut self, nodes: &'m [proto::Node], scope: &mut Scope<'m, '_>) -> Result<()> {
        if scope.depth > MAX_DEPTH {
            return Err(damaged!("its functions call themselves, or nest more than {MAX_DEPTH} deep"));
        }
        for name in nodes.iter().flat_map(|node| &node.output) {
            scope.declare(name, Some(self.graph.add_value()))?;
        }
        nodes.iter().try_for_each(|node| self.node(node, scope))
    }

    fn node(&mut self, node: &'m proto::Node, scope: &Scope<'m, '_>) -> Result<()> {
        let name = match is_standard(&node.domain) {
            true => excerpt(&node.op_type).into_owned(),
            false => format!("{}.{}", excerpt(&node.domain), excerpt(&node.op_type)),
        };
        let own = [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty());
        let label = format!("{name} `{}`", excerpt(own.map_or("", |own| own)));
        let blame = |error: wootz_core::Error| error.within(&label);
        let (inputs, outputs) = (scope.find_all(&node.input).map_err(blame)?, scope.find_all(&node.output)?);
        let given = given(node, scope).map_err(blame)?;
        if scope.arguments.is_some() {
            self.spend(
                scope,
                node.encoded_len() + given.values().map(|own| own.encoded_len()).sum::<usize>(),
            )?;
        }
        let flat = Node { label, action: Action::Merge, inputs, outputs, guard: scope.guard };
        if let Some(&function) = self.functions.get(&[&*node.domain, &node.op_type, &node.overload]) {
            return self.call(function, &flat, given, scope);
        }
        *self.summary.operators.entry(name.clone()).or_default() += 1;
        if is_standard(&node.domain) && scope.opset <= 0 {
            return Err(damaged!("it does not say which opset it follows"));
        }
        if is_standard(&node.domain) && scope.opset > op::NEWEST_OPSET {
            self.unsupported.insert(format!(
                "opset {}, which is newer than {}",
                scope.opset,
                op::NEWEST_OPSET
            ));
        }
        match &*name {
            "If" => self.branches(&flat, given, scope),
            _ => self.operator(&name, flat, &given, scope),
        }
    }

    fn operator(&mut self, name: &str, node: Node, given: &Given<'m>, scope: &Scope<'m, '_>) -> Result<()> {
        let definition = op::find(name);
        if definition.is_none() && name != "Constant" {
            self.unsupported.insert(name.into());
            return Ok(());
        }
        let mut attributes = Attributes { opset: scope.opset, ..Attributes::default() };
        let mut build = || {
            for (&name, attribute) in given {
                attributes.values.insert(name.into(), self.attribute(attribute)?);
            }
            let Some(definition) = definition else { return constant(&mut attributes, &node) };
            let all = Arc::new(attributes.clone());
            Ok(Action::Operator(definition.build(&mut attributes, &node.inputs, node.outputs.len())?, all))
        };
        let built = build();
        let Some(action) = self.noting(name, built).map_err(|error| node.blame(error))? else {
            return Ok(());
        };
        self.note_unread(name, attributes.values.keys().map(|unread| &**unread));
        match action {
            Action::Constant(tensor) => self.add_constant(node.label, tensor, node.outputs[0]),
            action => self.graph.nodes.push(Node { action, ..node }),
        }
        Ok(())
    }

    fn note_unread<'a>(&mut self, name: &str, unread: impl Iterator<Item = &'a str>) {
        self.unsupported
            .extend(unread.map(|unread| format!("{name} with the attribute {}", excerpt(unread))));
    }

    fn attribute(&self, attribute: &proto::Attribute) -> Result<Attribute> {
        let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
        Ok(match (attribute.r#type, &attribute.t) {
            (attribute_type::FLOAT, _) => Attribute::Float(attribute.f.into()),
            (attribute_type::INT, _) => Attribute::Int(attribute.i),
            (attribute_type::STRING, _) => Attribute::Text(text(&attribute.s)),
            (attribute_type::TENSOR, Some(tensor)) => Attribute::Tensor(self.source.tensor(tensor)?),
            (attribute_type::FLOATS, _) => Attribute::Floats(attribute.floats.clone()),
            (attribute_type::INTS, _) => Attribute::Ints(attribute.ints.clone()),
            (attribute_type::STRINGS, _) => Attribute::Texts(attribute.strings.iter().map(text).collect()),
            _ => Attribute::Other,
        })
    }

    /// Writes out the body of one of the model's own functions, in the place of `node`.
    fn call(
        &mut self,
        function: &'m proto::Function,
        node: &Node,
        mut arguments: Given<'m>,
        scope: &Scope<'m, '_>,
    ) -> Result<()> {
        if node.inputs.len() > function.input.len() || node.outputs.len() > function.output.len() {
            return Err(node.blame(damaged!("it has more inputs or outputs than its function")));
        }
        for default in &function.attribute_proto {
            arguments.entry(&default.name).or_insert(default);
        }
        let opset = opset(&function.opset_import).unwrap_or(scope.opset);
        let (guard, depth) = (scope.guard, scope.depth + 1);
        let mut body = Scope { arguments: Some(&arguments), opset, guard, depth, ..Scope::default() };
        self.spend(&body, NODE_BYTES * (function.input.len() + arguments.len()))?;
        for (slot, name) in function.input.iter().enumerate() {
            body.declare(name, node.inputs.get(slot).copied().flatten())?;
        }
        self.nodes(&function.node, &mut body)?;
        for (name, &output) in function.output.iter().zip(&node.outputs) {
            let (inputs, label) = (vec![Some(body.require(name)?)], node.label.clone());
            let identity = Node { label, action: Action::Merge, inputs, outputs: vec![output], guard };
            self.operator("Identity", identity, &Given::new(), scope)?;
        }
        Ok(())
    }

    /// Writes out both branches of an `If`, each under its guard.
    fn branches(&mut self, node: &Node, mut given: Given<'m>, scope: &Scope<'m, '_>) -> Result<()> {
        let [Some(_)] = *node.inputs else { return Err(node.blame(damaged!("it needs one input"))) };
        let part = |action, inputs, output| Node {
            label: node.label.clone(),
            action,
            inputs,
            outputs: vec![output],
            guard: node.guard,
        };
        let mut merged = vec![Vec::new(); node.outputs.len()];
        for (name, when) in [("then_branch", true), ("else_branch", false)] {
            let graph = given.remove(name).and_then(|attribute| attribute.g.as_deref());
            let graph = graph.ok_or_else(|| node.blame(missing(name)))?;
            if !graph.input.is_empty() || graph.output.len() < node.outputs.len() {
                return Err(node.blame(damaged!("`{name}` has inputs, or too few outputs")));
            }
            let guard = Some(self.graph.add_value());
            self.graph.nodes.push(part(Action::Branch(when), node.inputs.clone(), guard));
            let mut inner =
                Scope { names: HashMap::new(), outer: Some(scope), guard, depth: scope.depth + 1, ..*scope };
            self.initializers(graph, &mut inner)?;
            self.nodes(&graph.node, &mut inner)?;
            for (inputs, output) in merged.iter_mut().zip(&graph.output) {
                inputs.extend([guard, Some(inner.require(&output.name)?)]);
            }
        }
        self.note_unread("If", given.into_keys());
        let merges = merged.into_iter().zip(&node.outputs);
        self.graph.nodes.extend(merges.map(|(inputs, &output)| part(Action::Merge, inputs, output)));
        Ok(())
    }
}

/// The attributes of `node`, with those of its function's call in the place of references to them.
fn given<'m>(node: &'m proto::Node, scope: &Scope<'m, '_>) -> Result<Given<'m>> {
    let mut given = Given::new();
    for attribute in &node.attribute {
        let name = || excerpt(&attribute.name);
        let value = match (&*attribute.ref_attr_name, scope.arguments) {
            ("", _) => Some(attribute),
            (referred, Some(arguments)) => arguments.get(referred).copied(),
            (_, None) => {
                return Err(damaged!("the attribute `{}` is a reference, outside any function", name()));
            }
        };
        if value.and_then(|value| given.insert(&attribute.name, value)).is_some() {
            return Err(damaged!("the attribute `{}` is given twice", name()));
        }
    }
    Ok(given)
}
