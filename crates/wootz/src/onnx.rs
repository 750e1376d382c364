//! ONNX models, as functions on arrays.
//!
//! ```no_run
//! use wootz::{Array, DType, onnx};
//!
//! # fn main() -> wootz::Result<()> {
//! let device = wootz::default_device()?;
//! let model = onnx::load(&device, "resnet50.onnx")?;
//! let images = Array::zeros(&device, DType::F32, &[8, 3, 224, 224])?;
//!
//! let logits = &model.run([("images", &images)])?["logits"];
//! let saliency = wootz::grad(&images, |images| model.call(std::slice::from_ref(images))?[0].amax(..))?;
//! # Ok(()) }
//! ```

use std::path::Path;

use wootz_onnx::Devices;
pub use wootz_onnx::{Dim, Model, Port, Summary};

use crate::{Device, Result};

/// Reads what a model takes, gives and needs, including all in it that is unsupported. No device is touched.
///
/// # Errors
/// [`Io`](crate::ErrorKind::Io) if a file cannot be read. [`BadFile`](crate::ErrorKind::BadFile) if the model is
/// damaged or cyclic, or has external data outside its folder.
pub fn inspect(path: impl AsRef<Path>) -> Result<Summary> {
    wootz_onnx::inspect(path.as_ref())
}

/// Loads a model, folds its constants, and puts its weights on `device`.
///
/// # Errors
/// As [`inspect`]. [`Unsupported`](crate::ErrorKind::Unsupported) names every operator, attribute and type that is
/// missing, before any weight is loaded.
pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Model> {
    wootz_onnx::load(with_host(device), path.as_ref())
}

/// As [`load`], for a model in memory. It cannot have external data.
///
/// # Errors
/// As [`load`].
pub fn from_bytes(device: &Device, bytes: &[u8]) -> Result<Model> {
    wootz_onnx::from_bytes(with_host(device), bytes)
}

fn with_host(device: &Device) -> Devices {
    Devices { device: device.clone(), host: crate::cpu() }
}
