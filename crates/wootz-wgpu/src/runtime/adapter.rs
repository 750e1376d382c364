//! Finds the adapters, and works out what the kernels may use on each.

use std::sync::OnceLock;

use wgpu::{Backend, DeviceType, Features};

use crate::recipe::{Card, IMMEDIATE_BYTES, MAX_BINDINGS, MAX_THREADS, MatrixUnits, WORKGROUP_BYTES};

const NVIDIA: u32 = 0x10de;
/// Some drivers name no real limit.
const MAX_BUFFER_BYTES: u64 = 1 << 40;
/// On an H200 the plain kernel takes about as long over this many multiply-adds as turning bf16 into f16 does.
const LEAST_SCALED_WORK: usize = 1 << 30;

/// A GPU, or a driver that imitates one, as reached through one graphics API.
#[derive(Debug)]
pub struct Adapter {
    pub(super) raw: wgpu::Adapter,
    info: wgpu::AdapterInfo,
}

/// Every adapter, best first: discrete GPUs, integrated ones, and software last. `WGPU_BACKEND` narrows the search.
pub fn adapters() -> &'static [Adapter] {
    static ADAPTERS: OnceLock<Vec<Adapter>> = OnceLock::new();
    ADAPTERS.get_or_init(|| {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        // The default would switch on the drivers' validation layers in a user's debug build.
        descriptor.flags = wgpu::InstanceFlags::empty();
        let descriptor = descriptor.with_env();
        let backends = descriptor.backends;
        let found = pollster::block_on(instance(descriptor).enumerate_adapters(backends));
        let mut found: Vec<_> = found.into_iter().map(|raw| Adapter { info: raw.get_info(), raw }).collect();
        found.sort_by_key(|adapter| match adapter.info.device_type {
            _ if adapter.is_software() => 3,
            DeviceType::DiscreteGpu => 0,
            DeviceType::IntegratedGpu => 1,
            _ => 2,
        });
        found
    })
}

#[cfg(not(target_os = "linux"))]
fn instance(descriptor: wgpu::InstanceDescriptor) -> wgpu::Instance {
    wgpu::Instance::new(descriptor)
}

/// A Vulkan instance that cannot draw in windows. Mesa connects to the desktop for one that can, and where there is none
/// it prints "error: XDG_RUNTIME_DIR is invalid".
#[cfg(target_os = "linux")]
fn instance(descriptor: wgpu::InstanceDescriptor) -> wgpu::Instance {
    use wgpu::hal::vulkan;
    const WINDOWS: [&std::ffi::CStr; 3] =
        [c"VK_KHR_wayland_surface", c"VK_KHR_xcb_surface", c"VK_KHR_xlib_surface"];
    let mut builder = wgpu::wgc::instance::InstanceBuilder::new("wootz", descriptor, None);
    builder.try_add_custom_hal(vulkan::Api, |descriptor| {
        let headless: Box<vulkan::CreateInstanceCallback<'_>> =
            Box::new(|arguments| arguments.extensions.retain(|name| !WINDOWS.contains(name)));
        // SAFETY: wgpu asks a callback to remove no extension, lest it call one that is off. It drops these three itself
        // where a driver lacks them, and checks its list before their only use, making a surface, which we never do.
        unsafe { vulkan::Instance::init_with_callback(descriptor, Some(headless)) }
    });
    wgpu::Instance::from_core(builder.build())
}

impl Adapter {
    /// The adapter's name and its graphics API, for a person.
    pub fn description(&self) -> String {
        format!("{} ({:?})", self.info.name, self.info.backend)
    }

    /// Whether it runs on the host's processor, as lavapipe and WARP do.
    pub fn is_software(&self) -> bool {
        self.info.device_type == DeviceType::Cpu
    }

    pub(super) fn is_vulkan(&self) -> bool {
        self.info.backend == Backend::Vulkan
    }

    /// Whether submissions are [marked](super::marks). Vulkan and DX12 report a reset themselves. A software adapter
    /// has no need of it either, but there it costs nothing that matters, and so is tested wherever the tests run.
    pub(super) fn needs_marks(&self) -> bool {
        self.info.backend == Backend::Metal || self.is_software()
    }

    /// What the adapter lacks that the kernels cannot do without.
    pub(super) fn shortcoming(&self) -> Option<String> {
        let limits = self.raw.limits();
        let immediates =
            if self.raw.features().contains(Features::IMMEDIATES) { limits.max_immediate_size } else { 0 };
        let threads = limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
        let needs = [
            ("threads in a workgroup", threads, MAX_THREADS),
            ("bytes of workgroup memory", limits.max_compute_workgroup_storage_size, WORKGROUP_BYTES),
            ("storage buffers in a shader", limits.max_storage_buffers_per_shader_stage, MAX_BINDINGS),
            ("bytes of immediate data", immediates, IMMEDIATE_BYTES),
        ];
        let (what, has, needed) = needs.into_iter().find(|&(_, has, needed)| (has as usize) < needed)?;
        Some(format!("{} allows {has} {what}, and wootz needs {needed}", self.description()))
    }

    /// The features to open the device with: those that the built-in kernels use, and those that users' kernels may.
    pub(super) fn features(&self) -> Features {
        let mut wanted = Features::IMMEDIATES
            | Features::TIMESTAMP_QUERY
            | Features::SUBGROUP
            | Features::SUBGROUP_BARRIER
            | Features::SHADER_F16
            | Features::SHADER_I16
            | Features::SHADER_INT64;
        if switched_off("WOOTZ_WGPU_SUBGROUPS") {
            wanted.remove(Features::SUBGROUP | Features::SUBGROUP_BARRIER);
        }
        if switched_off("WOOTZ_WGPU_16BIT") {
            wanted.remove(Features::SHADER_F16 | Features::SHADER_I16);
        }
        let mut matrices = Features::EXPERIMENTAL_COOPERATIVE_MATRIX;
        matrices.set(Features::PASSTHROUGH_SHADERS, self.is_vulkan());
        let needed = matrices | Features::SUBGROUP | Features::SUBGROUP_BARRIER | Features::SHADER_F16;
        let usable =
            ((wanted | matrices) & self.raw.features()).contains(needed) && self.matrix_units().is_some();
        wanted.set(matrices, usable && !switched_off("WOOTZ_WGPU_MATRICES"));
        wanted & self.raw.features()
    }

    /// The cooperative matrices that it claims to have, if the kernels can use them.
    fn matrix_units(&self) -> Option<MatrixUnits> {
        use wgpu::CooperativeScalarType::{F16, F32};
        let shapes = self.raw.cooperative_matrix_properties().into_iter().filter(|shape| {
            let is_square = shape.m_size == shape.k_size && shape.n_size == shape.k_size;
            is_square && (shape.ab_type, shape.cr_type, shape.saturating_accumulation) == (F16, F32, false)
        });
        let side = shapes.map(|shape| shape.k_size as usize).filter(|side| [8, 16].contains(side)).max()?;
        let is_metal = self.info.backend == Backend::Metal;
        let lanes = match is_metal {
            // wgpu gives one range for every Mac, and claims matrices for the AMD and Intel GPUs of older ones too.
            true => self.info.name.starts_with("Apple").then_some([32; 2])?,
            false => [self.info.subgroup_min_size, self.info.subgroup_max_size].map(|width| width as usize),
        };
        let units = MatrixUnits { side, lanes, loads_quads: !is_metal, least_scaled_work: LEAST_SCALED_WORK };
        (lanes[0] >= 8 && lanes[1] <= 64).then_some(units)
    }

    pub(super) fn card(&self) -> Card {
        let (limits, features, info) = (self.raw.limits(), self.features(), &self.info);
        let buffer_bytes =
            usize::try_from(limits.max_buffer_size.min(MAX_BUFFER_BYTES)).unwrap_or(usize::MAX);
        let binding_bytes =
            limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(i32::MAX as u64);
        let widths = info.subgroup_min_size as usize..=info.subgroup_max_size as usize;
        Card {
            subgroups: (features.contains(Features::SUBGROUP) && *widths.start() >= 4).then_some(widths),
            short_integers: features.contains(Features::SHADER_I16),
            long_integers: features.contains(Features::SHADER_INT64),
            packs_to_nearest: info.backend == Backend::Metal || (self.is_vulkan() && info.vendor == NVIDIA),
            matrices: self
                .matrix_units()
                .filter(|_| features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX)),
            binding_bytes: binding_bytes as usize & !15,
            binding_align: (limits.min_storage_buffer_offset_alignment as usize).max(16),
            buffer_bytes,
            bindings: limits.max_storage_buffers_per_shader_stage as usize,
            cuts_loops: self.is_software(),
        }
    }
}

fn switched_off(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| value == "0")
}
