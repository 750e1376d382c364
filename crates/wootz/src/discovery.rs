//! Finding and opening devices. No GPU driver is touched until a device of its kind is asked for.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use wootz_backend::Backend;
use wootz_core::raw;

use crate::{Device, DeviceKind, Error, ErrorKind, Result};

/// From best to worst.
const KINDS: [DeviceKind; 3] = [DeviceKind::Cuda, DeviceKind::Wgpu, DeviceKind::Cpu];

/// The host's processor, which is always there.
pub fn cpu() -> Device {
    static CPU: std::sync::LazyLock<Device> = std::sync::LazyLock::new(|| {
        let cpu = wootz_cpu::Cpu::default();
        raw::open(DeviceKind::Cpu, 0, cpu.name(), Arc::new(cpu))
    });
    CPU.clone()
}

/// The device called `cpu`, `cuda` or `wgpu`, with `:N` for one of several. Naming `wgpu` accepts a software
/// adapter if there is no other. Each call gives the same device.
///
/// # Errors
/// [`ErrorKind::InvalidArgument`] for any other name, and [`ErrorKind::DeviceAbsent`], with the reason, if
/// the device is not there.
pub fn device(name: &str) -> Result<Device> {
    let (kind, index) = parse(name)?;
    open(kind, index.unwrap_or(0))
}

fn parse(name: &str) -> Result<(DeviceKind, Option<usize>)> {
    let (kind, index) =
        name.trim().split_once(':').map_or((name.trim(), None), |(kind, index)| (kind, Some(index)));
    let kind = KINDS.into_iter().find(|known| known.to_string().eq_ignore_ascii_case(kind));
    kind.zip(index.map(str::parse).transpose().ok()).ok_or_else(|| {
        let message = format!("`{name}` is not a device; use cpu, cuda or wgpu, with :N for one of several");
        Error::new(ErrorKind::InvalidArgument, message)
    })
}

/// The device that `WOOTZ_DEVICE` names, or else the first that works of CUDA, a hardware wgpu adapter and
/// the CPU. Processes that `mpirun` or `srun` has started on one machine take its devices of that kind in turn, unless
/// the name has a number.
///
/// # Errors
/// Only when `WOOTZ_DEVICE` is set, as [`device`].
pub fn default_device() -> Result<Device> {
    let Some(name) = std::env::var_os("WOOTZ_DEVICE").filter(|name| !name.is_empty()) else {
        let first_working = |kind| hardware(kind).into_iter().find_map(|index| open(kind, index).ok());
        return Ok(KINDS.into_iter().find_map(first_working).unwrap_or_else(cpu));
    };
    let own = |kind| hardware(kind).first().copied().unwrap_or(0);
    (parse(&name.to_string_lossy()).and_then(|(kind, index)| open(kind, index.unwrap_or_else(|| own(kind)))))
        .map_err(|error| Error::new(error.kind(), format!("WOOTZ_DEVICE: {error}")))
}

/// The numbers of the devices of `kind` that are not emulated, from the one whose turn it is for this process.
fn hardware(kind: DeviceKind) -> Vec<usize> {
    let adapters = adapters(kind).unwrap_or_default();
    let mut found = Vec::from_iter((0..adapters.len()).filter(|&index| !adapters[index]));
    let turn = wootz_collective::local_rank().checked_rem(found.len());
    found.rotate_left(turn.unwrap_or(0));
    found
}

/// A device that [`devices`] found, or why a back end has none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Discovered {
    /// The back end.
    pub kind: DeviceKind,
    /// The device, or why it is missing.
    pub device: Result<Device>,
    /// Whether it is a GPU that is emulated on the CPU. Such a device is never chosen by default.
    pub is_software: bool,
}

/// Every device, best first, with one entry for each back end that has none. Each is opened as it is reached.
pub fn devices() -> impl Iterator<Item = Discovered> {
    KINDS.into_iter().flat_map(|kind| {
        // Trying device 0 of a back end that has none gives the reason.
        let adapters = adapters(kind).ok().filter(|found| !found.is_empty()).unwrap_or_else(|| vec![false]);
        (adapters.into_iter().enumerate()).map(move |(index, is_software)| Discovered {
            kind,
            device: open(kind, index),
            is_software,
        })
    })
}

fn open(kind: DeviceKind, index: usize) -> Result<Device> {
    static OPENED: Mutex<Vec<(DeviceKind, usize, Device)>> = Mutex::new(Vec::new());
    let absent =
        |reason| Error::new(ErrorKind::DeviceAbsent, format!("{kind}:{index} is not available: {reason}"));
    let count = adapters(kind).map_err(absent)?.len();
    if index >= count {
        return Err(absent(format!("this machine has {count} of that kind")));
    }
    if kind == DeviceKind::Cpu {
        return Ok(cpu());
    }
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((.., device)) = opened.iter().find(|known| (known.0, known.1) == (kind, index)) {
        return Ok(device.clone());
    }
    let (name, backend) = open_gpu(kind, index).map_err(absent)?;
    let device = raw::open(kind, index, name, backend);
    opened.push((kind, index, device.clone()));
    Ok(device)
}

/// For each device of a kind, whether it is a software one; or why the back end does not work.
fn adapters(kind: DeviceKind) -> Result<Vec<bool>, String> {
    if kind != DeviceKind::Cpu && !claim_driver(kind) {
        return Err("its driver was started before this process was forked, and does not survive that".into());
    }
    match kind {
        #[cfg(feature = "cuda")]
        DeviceKind::Cuda => wootz_cuda::device_count().map(|count| vec![false; count]),
        DeviceKind::Cpu => Ok(vec![false]),
        #[cfg(feature = "wgpu")]
        DeviceKind::Wgpu => match wootz_wgpu::adapters() {
            [] => Err("no Metal, Vulkan or DX12 adapter was found".into()),
            found => {
                static WATCHED: std::sync::Once = std::sync::Once::new();
                WATCHED.call_once(raw::watch_vulkan);
                Ok(found.iter().map(wootz_wgpu::Adapter::is_software).collect())
            }
        },
        _ => Err(left_out(kind)),
    }
}

/// Whether this is the first process in its line of forks to look for devices of `kind`.
fn claim_driver(kind: DeviceKind) -> bool {
    static OWNERS: [AtomicU32; KINDS.len()] = [const { AtomicU32::new(0) }; KINDS.len()];
    let (_, owner) =
        KINDS.iter().zip(&OWNERS).find(|(known, _)| **known == kind).expect("every kind is listed");
    let own = std::process::id();
    owner
        .compare_exchange(0, own, Ordering::Relaxed, Ordering::Relaxed)
        .err()
        .is_none_or(|first| first == own)
}

#[cfg_attr(
    not(any(feature = "cuda", feature = "wgpu")),
    allow(unused_variables, clippy::match_single_binding)
)]
fn open_gpu(kind: DeviceKind, index: usize) -> Result<(String, Arc<dyn Backend>), String> {
    match kind {
        #[cfg(feature = "cuda")]
        DeviceKind::Cuda => {
            wootz_cuda::Cuda::open(index).map(|cuda| (cuda.name().into(), Arc::new(cuda) as _))
        }
        #[cfg(feature = "wgpu")]
        DeviceKind::Wgpu => {
            let adapter = &wootz_wgpu::adapters()[index];
            let backend = wootz_wgpu::WgpuBackend::new(adapter).map_err(|fault| fault.message)?;
            Ok((adapter.description(), Arc::new(backend)))
        }
        _ => Err(left_out(kind)),
    }
}

fn left_out(kind: DeviceKind) -> String {
    format!("this build of wootz lacks the `{kind}` feature")
}
