//! Users' WGSL kernels. Each launch is checked against the shader's declarations first, since an error that wgpu found
//! later would fail the whole batch.

use std::sync::Arc;

use wootz_backend::Region;
use wootz_queue::{Fault, FaultKind, Stream, concrete, concrete_mut};

use super::pipeline::{Need, Pipeline, checked_pipeline, finish_compiling};
use super::stream::{Binding, Command};
use super::{Buffer, CommandStream, Gpu};

/// What a launch gives to one binding of a [`UserKernel`].
#[derive(Clone, Copy)]
pub enum UserArgument<'a> {
    /// An array, for a storage binding.
    Array {
        /// Where it lies.
        region: Region<'a>,
        /// Whether the launch declares that it is written.
        written: bool,
    },
    /// The bytes of a uniform.
    Value(&'a [u8]),
}

/// A binding that the entry point uses.
struct Parameter {
    binding: usize,
    name: String,
    space: Space,
    /// The size of its type, with one element in an array that has no fixed length.
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Space {
    Uniform,
    ReadOnly,
    Writable { written: bool },
}

/// A compiled entry point, whose arguments are the bindings of group 0 in order.
pub struct UserKernel {
    gpu: Arc<Gpu>,
    pipeline: Arc<Pipeline>,
    parameters: Vec<Parameter>,
    /// How many bindings the module declares, for this entry point or not.
    declared: usize,
}

impl UserKernel {
    pub(crate) fn compile(gpu: &Arc<Gpu>, source: &str, entry: &str) -> Result<Self, Fault> {
        let failed =
            |log: String| Fault::new(FaultKind::Compile, format!("`{entry}` did not compile: {log}"));
        let (parameters, declared) = reflect(source, entry).map_err(failed)?;
        let pipeline = gpu.create(FaultKind::Compile, |device| {
            let raw = checked_pipeline(device, source, entry);
            Pipeline { layout: raw.get_bind_group_layout(0), raw }
        });
        let pipeline = pipeline
            .map_err(|fault| if fault.kind == FaultKind::Compile { failed(fault.message) } else { fault })?;
        let pipeline = Arc::new(pipeline);
        let needs = parameters.iter().map(|&Parameter { binding, space, bytes, .. }| {
            (
                binding as u32,
                if space == Space::Uniform { Need::Uniform(bytes) } else { Need::Storage(bytes) },
            )
        });
        finish_compiling(gpu, &pipeline, needs, 0)?;
        Ok(Self { gpu: Arc::clone(gpu), pipeline, parameters, declared })
    }

    /// Why the kernel cannot be launched like this, if it cannot.
    pub fn misfit(&self, groups: [usize; 3], arguments: &[UserArgument<'_>]) -> Option<String> {
        let most = self.gpu.device.limits().max_compute_workgroups_per_dimension as usize;
        if groups.iter().any(|count| *count > most) {
            return Some(format!(
                "{groups:?} workgroups are too many; this adapter runs at most {most} along each axis"
            ));
        }
        let needed = self.parameters.iter().map(|parameter| parameter.binding + 1).max().unwrap_or(0);
        if !(needed..=self.declared).contains(&arguments.len()) {
            return Some(format!(
                "it takes {needed} arguments, one for each binding, but got {}",
                arguments.len()
            ));
        }
        self.parameters.iter().find_map(|parameter| {
            let Parameter { binding, name, .. } = parameter;
            let problem = parameter.misfit(arguments[*binding], self.gpu.card.binding_bytes)?;
            Some(format!("`args[{binding}]` does not suit `{name}`: {problem}"))
        })
    }

    /// Whether the array at `index` of arguments that [fit](Self::misfit) has to be bound by way of a copy.
    pub fn needs_copy(&self, arguments: &[UserArgument<'_>], index: usize) -> bool {
        let bound = |parameter: &Parameter| match arguments[parameter.binding] {
            UserArgument::Array { region, .. } => Some((parameter.space, region)),
            UserArgument::Value(_) => None,
        };
        let Some((space, region)) =
            self.parameters.iter().find(|parameter| parameter.binding == index).and_then(bound)
        else {
            return false;
        };
        // A binding is whole words, so writing the last one might change another array. And wgpu refuses one buffer
        // bound both read-only and writable.
        let clashes = |(other_space, other): (Space, Region<'_>)| {
            other_space != Space::ReadOnly && std::ptr::addr_eq(other.memory, region.memory)
        };
        !region.offset.is_multiple_of(self.gpu.card.binding_align)
            || (space == Space::Writable { written: true } && !region.bytes.is_multiple_of(4))
            || (space == Space::ReadOnly && self.parameters.iter().filter_map(bound).any(clashes))
    }

    /// Appends a launch that [fits](Self::misfit), and none of whose arrays [needs a copy](Self::needs_copy) any more.
    pub fn encode(&self, stream: &mut dyn Stream, groups: [usize; 3], arguments: &[UserArgument<'_>]) {
        let stream = concrete_mut::<CommandStream>(stream);
        let bind = |parameter: &Parameter| {
            let source = match arguments[parameter.binding] {
                UserArgument::Value(bytes) => stream.uniform(bytes),
                UserArgument::Array { region, .. } => {
                    let buffer = concrete::<Buffer>(region.memory).raw.clone();
                    Binding::Range { buffer, offset: region.offset, bytes: region.bytes.next_multiple_of(4) }
                }
            };
            (parameter.binding as u32, source)
        };
        let bindings = self.parameters.iter().map(bind).collect();
        let groups = groups.map(|count| count as u32);
        stream.push(Command {
            pipeline: Arc::clone(&self.pipeline),
            bindings,
            immediates: Vec::new(),
            groups,
            // Unknown.
            work: 0,
        });
    }
}

impl Parameter {
    fn misfit(&self, argument: UserArgument<'_>, binding_bytes: usize) -> Option<String> {
        let size = self.bytes;
        let (region, declared_written) = match (argument, self.space) {
            (UserArgument::Value(bytes), Space::Uniform) => {
                return (bytes.len() != size)
                    .then(|| format!("it has {} bytes, and the type has {size}", bytes.len()));
            }
            (UserArgument::Value(_), _) => return Some("a storage binding takes an array".into()),
            (_, Space::Uniform) => return Some("a uniform binding takes a value".into()),
            (UserArgument::Array { region, written }, _) => (region, written),
        };
        match (self.space == Space::Writable { written: true }, declared_written) {
            (true, false) => Some("the kernel writes it, so pass it with `write` or `read_write`".into()),
            (false, true) => Some("the kernel never writes it, so pass it with `read`".into()),
            _ if region.bytes.next_multiple_of(4) < size => {
                Some(format!("it has {} bytes, and the type needs {size}", region.bytes))
            }
            _ if region.bytes > binding_bytes => {
                Some(format!("it has {} bytes, and this adapter binds at most {binding_bytes}", region.bytes))
            }
            _ => None,
        }
    }
}

/// The bindings that `entry` uses and the number that the module declares, or the compiler's log.
fn reflect(source: &str, entry: &str) -> Result<(Vec<Parameter>, usize), String> {
    use naga::front::wgsl::{Frontend, Options};
    use naga::valid::{Capabilities, GlobalUse, ValidationFlags, Validator};
    // Nothing keeps the loads and stores of a cooperative matrix inside their binding.
    let capabilities = Capabilities::all() - Capabilities::COOPERATIVE_MATRIX;
    let mut frontend = Frontend::new_with_options(Options { capabilities, ..Options::new() });
    let module = frontend.parse(source).map_err(|error| error.emit_to_string(source))?;
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
    let info = info.map_err(|error| error.emit_to_string(source))?;
    let index = module
        .entry_points
        .iter()
        .position(|point| point.name == entry && point.stage == naga::ShaderStage::Compute);
    let uses = info.get_entry_point(index.ok_or("the source has no `@compute` function of that name")?);

    let (mut parameters, mut declared) = (Vec::new(), 0);
    for (handle, variable) in module.global_variables.iter() {
        let binding = variable.binding.as_ref().filter(|at| at.group == 0).map(|at| at.binding as usize);
        declared = declared.max(binding.map_or(0, |binding| binding + 1));
        let space = match variable.space {
            _ if uses[handle].is_empty() => continue,
            naga::AddressSpace::Private | naga::AddressSpace::WorkGroup => continue,
            naga::AddressSpace::Uniform => Some(Space::Uniform),
            naga::AddressSpace::Storage { access } if access == naga::StorageAccess::LOAD => {
                Some(Space::ReadOnly)
            }
            naga::AddressSpace::Storage { .. } => Some(Space::Writable {
                written: uses[handle].intersects(GlobalUse::WRITE | GlobalUse::ATOMIC),
            }),
            _ => None,
        };
        let name = variable.name.clone().unwrap_or_default();
        let (binding, space) = binding
            .zip(space)
            .ok_or_else(|| format!("`{name}` is not a storage or uniform binding of group 0"))?;
        let bytes = module.types[variable.ty].inner.size(module.to_ctx()) as usize;
        parameters.push(Parameter { binding, name, space, bytes });
    }
    if parameters.is_empty() {
        return Err("it uses no binding, so it could have no effect".into());
    }
    Ok((parameters, declared))
}
