//! Compiles the built-in shaders, and keeps those that were used most recently.

use std::sync::{Arc, Mutex};

use hashlink::LruCache;
use wootz_queue::{Fault, FaultKind, Stream};

use super::stream::{Binding, Command};
use super::{Buffer, CommandStream, Gpu, lock, memory_model};
use crate::recipe::Shader;

/// Lengths are run-time parameters, so a shader serves many shapes and a program meets few. A guess.
const CAPACITY: usize = 512;

/// A compiled shader, with the layout of its one bind group.
pub(super) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

/// A place for one pipeline. Threads that want the same shader wait here for the first to compile it.
type Slot = Arc<Mutex<Option<Arc<Pipeline>>>>;

/// An evicting cache. A plan keeps its own pipelines alive.
pub(crate) struct Pipelines(Mutex<LruCache<Shader, Slot>>);

impl Pipelines {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::new(CAPACITY)))
    }

    fn slot(&self, shader: &Shader) -> Slot {
        let mut cached = lock(&self.0);
        cached.get(shader).cloned().unwrap_or_else(|| {
            let slot = Slot::default();
            cached.insert(shader.clone(), Arc::clone(&slot));
            slot
        })
    }

    pub(super) fn get(&self, gpu: &Arc<Gpu>, shader: &Shader) -> Result<Arc<Pipeline>, Fault> {
        let slot = self.slot(shader);
        let mut slot = lock(&slot);
        if let Some(pipeline) = &*slot {
            return Ok(Arc::clone(pipeline));
        }
        let module = shader_module(gpu, shader)?;
        let pipeline = Arc::new(gpu.create(FaultKind::Compile, |device| compile(device, shader, &module))?);
        let immediate_bytes = shader.immediate_bytes();
        let views = shader.bindings().map(|_| Need::Storage(16));
        let params = immediate_bytes.is_none().then(|| Need::Uniform(shader.param_bytes()));
        finish_compiling(gpu, &pipeline, (0..).zip(views.chain(params)), immediate_bytes.unwrap_or(0))?;
        Ok(Arc::clone(slot.insert(pipeline)))
    }
}

fn shader_module(gpu: &Gpu, shader: &Shader) -> Result<wgpu::ShaderModule, Fault> {
    let (label, source) = (Some(shader.name()), shader.source(&gpu.card));
    if !(shader.uses_matrices() && gpu.is_vulkan) {
        let module = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(source.into()) };
        // SAFETY: only this crate's kernels come here. Their loops end, they divide by extents that are at least 1, and
        // their indices are bounded by the shapes that core checked, whatever the arrays hold.
        return gpu.create(FaultKind::Compile, |device| unsafe {
            device.create_shader_module_trusted(module, wgpu::ShaderRuntimeChecks::unchecked())
        });
    }
    let spirv = memory_model::spirv(&source).map_err(|error| {
        Fault::new(FaultKind::Compile, format!("`{}` did not compile: {error}", shader.name()))
    })?;
    // Only Metal is told the size of a workgroup here.
    let entry_points =
        vec![wgpu::PassthroughShaderEntryPoint { name: "main".into(), workgroup_size: (0, 0, 0) }].into();
    let module = wgpu::ShaderModuleDescriptorPassthrough {
        label,
        entry_points,
        spirv: Some(spirv.into()),
        ..Default::default()
    };
    // SAFETY: as above, and naga has validated the kernel. Its bindings count from 0, as those of its layout do.
    gpu.create(FaultKind::Compile, |device| unsafe { device.create_shader_module_passthrough(module) })
}

fn compile(device: &wgpu::Device, shader: &Shader, module: &wgpu::ShaderModule) -> Pipeline {
    let label = Some(shader.name());
    // wgpu refuses one buffer bound both read-only and writable, and operands may be ranges of one buffer.
    let views = shader.bindings().map(|_| wgpu::BufferBindingType::Storage { read_only: false });
    let params = shader.immediate_bytes().is_none().then_some(wgpu::BufferBindingType::Uniform);
    let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    };
    let entries: Vec<_> = (0..).zip(views.chain(params)).map(entry).collect();
    let layout =
        device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
    let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&layout)],
        immediate_size: shader.immediate_bytes().unwrap_or(0) as u32,
    });
    let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&pipeline_layout),
        module,
        entry_point: Some("main"),
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            zero_initialize_workgroup_memory: false,
        },
        cache: None,
    });
    Pipeline { raw, layout }
}

/// Compiles a shader with every check that WGSL promises, and with a layout of the bindings that it uses.
pub(super) fn checked_pipeline(device: &wgpu::Device, source: &str, entry: &str) -> wgpu::ComputePipeline {
    let label = Some(entry);
    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label,
        source: wgpu::ShaderSource::Wgsl(source.into()),
    });
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: None,
        module: &module,
        entry_point: Some(entry),
        compilation_options: Default::default(),
        cache: None,
    })
}

/// A binding, with the fewest bytes that it takes.
pub(super) enum Need {
    Storage(usize),
    Uniform(usize),
}

/// On a software adapter, dispatches no workgroups of a new pipeline and waits. lavapipe makes machine code at the first
/// dispatch, in a thread of its own, and crashes if the process has begun to exit by then.
pub(super) fn finish_compiling(
    gpu: &Arc<Gpu>,
    pipeline: &Arc<Pipeline>,
    needs: impl Iterator<Item = (u32, Need)>,
    immediate_bytes: usize,
) -> Result<(), Fault> {
    if !gpu.is_software {
        return Ok(());
    }
    let mut stream = CommandStream::new(gpu);
    let stand_in = |(number, need)| match need {
        Need::Uniform(bytes) => Ok((number, stream.uniform(&vec![0; bytes]))),
        Need::Storage(bytes) => {
            let bytes = bytes.next_multiple_of(4);
            Buffer::new(gpu, bytes)
                .map(|buffer| (number, Binding::Range { buffer: buffer.raw, offset: 0, bytes }))
        }
    };
    let bindings = needs.map(stand_in).collect::<Result<_, _>>()?;
    let immediates = vec![0; immediate_bytes / size_of::<u32>()];
    stream.push(Command { pipeline: Arc::clone(pipeline), bindings, immediates, groups: [0; 3], work: 0 });
    stream.commit(false).wait().map(drop)
}

#[test]
fn threads_that_want_one_shader_share_its_pipeline() {
    let Some(backend) = crate::tests::backend() else { return };
    let recipe = crate::backend::recipe(&crate::tests::samples::moves()[0], &backend.gpu.card).unwrap();
    let pipelines = Pipelines::new();
    let get = || pipelines.get(&backend.gpu, &recipe.dispatches[0].shader).unwrap();
    std::thread::scope(|scope| {
        let other = scope.spawn(get);
        assert!(Arc::ptr_eq(&get(), &other.join().unwrap()));
    });
}
