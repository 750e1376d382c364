//! Several processes, each with one device, that `mpirun` or `srun` has started.
//!
//! ```
//! use wootz::{Array, Combine, DType};
//!
//! # fn main() -> wootz::Result<()> {
//! let world = wootz::distributed::world()?;
//! let own = Array::full(world.device(), DType::I32, &[], world.rank() + 1)?;
//! let total: i32 = world.all_reduce(Combine::Sum, &own)?.item()?;
//! assert_eq!(total as usize, world.size() * (world.size() + 1) / 2);
//! # Ok(()) }
//! ```
//!
//! Every rank makes the same calls on its [`Group`], in the same order. They are operations on the thread's default
//! queue, which [`compile`](crate::compile) and [`grad`](crate::grad) accept. If the ranks disagree on a call, or any
//! gives it a spoiled array, its result is spoiled on all of them, and the group goes on working. If a rank dies,
//! the others' calls fail within `WOOTZ_TIMEOUT` seconds, which is 30 by default.
//!
//! MPI, and on CUDA also NCCL, are loaded at run time. With no launcher the group has one member and needs neither.

mod collectives;
mod gradients;
mod message;
mod sharded;
mod sort;

use std::fmt;
use std::sync::OnceLock;

use wootz_collective::{Communicator, Launcher};
use wootz_core::raw;

use crate::{Device, Error, ErrorKind, Result};

/// The processes that work together, as one of them sees them. It comes from [`world`].
#[derive(Clone)]
pub struct Group {
    /// Absent for a process that is alone.
    communicator: Option<&'static Communicator>,
    device: Device,
}

/// The group of all the processes that the launcher started, or of this one alone. Each has its
/// [default device](crate::default_device).
///
/// The first call connects them, so it waits until each has made it. They part as they exit.
///
/// # Errors
/// As [`default_device`](crate::default_device). Under a launcher, [`ErrorKind::Unsupported`] if MPI or NCCL is missing
/// on any rank, with what to install, or if the ranks' devices differ in kind.
pub fn world() -> Result<Group> {
    joined(crate::default_device)
}

/// As [`world`], with `device` as this rank's.
///
/// # Errors
/// As `world`, or an earlier call has settled on another device.
pub fn world_on(device: &Device) -> Result<Group> {
    let group = joined(|| Ok(device.clone()))?;
    if group.device != *device {
        return Err(message::invalid(format!("world: this rank has joined with {} already", group.device)));
    }
    Ok(group)
}

fn joined(device: impl FnOnce() -> Result<Device>) -> Result<Group> {
    static WORLD: OnceLock<Result<Group>> = OnceLock::new();
    let join = || {
        let launcher = Launcher::find().map_err(|why| Error::new(ErrorKind::Unsupported, why))?;
        // A rank with no device still joins, to tell the others.
        let device = device();
        let own = device.as_ref().map(|device| (device.kind().to_string(), raw::any_backend(device)));
        let joined = launcher.map(|launcher| Communicator::join(&launcher, own.map_err(Error::to_string)));
        Ok(Group { device: device?, communicator: joined.transpose().map_err(raw::error)? })
    };
    WORLD.get_or_init(|| join().map_err(|error: Error| error.within("world"))).clone()
}

impl Group {
    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.communicator.map_or(0, Communicator::rank)
    }

    /// How many processes there are.
    pub fn size(&self) -> usize {
        self.communicator.map_or(1, Communicator::size)
    }

    /// This rank's device. Arrays on the CPU and on wgpu can take part in collectives whichever it is.
    pub fn device(&self) -> &Device {
        &self.device
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Group(rank {} of {}, on {})", self.rank(), self.size(), self.device)
    }
}
