//! From a JPEG file to the network's input: resized, cropped to its centre and normalised, on the device.

use std::error::Error;
use std::path::Path;

use wootz::{Array, DType, Device, Expr, Operation};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;

const SIDE: usize = 224;
/// How much of the shorter side is kept, and the colour statistics, as the weights' own configuration has them.
const CROP: f32 = 0.95;
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// A batch of one image.
pub fn load(device: &Device, path: &Path) -> Result<Array, Box<dyn Error>> {
    let bytes = std::fs::read(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
    let mut decoder = JpegDecoder::new(ZCursor::new(&bytes));
    let pixels =
        decoder.decode().map_err(|cause| format!("cannot decode {} as JPEG: {cause}", path.display()))?;
    let (width, height) = decoder.dimensions().ok_or("the photograph has no size")?;
    let pixels = Array::from_slice(device, &[height, width, pixels.len() / (height * width)], &pixels)?;
    let planes = (pixels.permute(&[2, 0, 1])? / 255.0).run()?;

    let scale = CROP * width.min(height) as f32 / SIDE as f32;
    let planes = resampler(device, height, scale)?.matmul(&planes)?;
    let planes = planes.matmul(&resampler(device, width, scale)?.transpose()?)?;
    let per_channel = |values: [f32; 3]| Array::from_slice(device, &[1, 3, 1, 1], &values);
    Ok(((planes.expr().clamp(0, 1) - per_channel(MEAN)?) / per_channel(DEVIATION)?).run()?)
}

/// The matrix that takes `len` pixels to the `SIDE` in their middle, `scale` apart, by a smoothing bicubic filter.
fn resampler(device: &Device, len: usize, scale: f32) -> wootz::Result<Array> {
    let centre = (Expr::index(0) - (SIDE - 1) as f32 / 2.0) * scale + (len - 1) as f32 / 2.0;
    let t = ((Expr::index(1) - centre).abs() / scale.max(1.0)).min(2);
    let (near, far) = ((&t * 1.5 - 2.5) * &t * &t + 1, ((&t * -0.5 + 2.5) * &t - 4) * &t + 2);
    let weights = Array::full(device, DType::F32, &[SIDE, len], t.lt(1).select(near, far))?;
    (&weights / weights.sum(1)?).run()
}
