//! ResNet-18 for inference, from weights with timm's and torchvision's names.

use std::collections::BTreeMap;

use wootz::{Array, Combine, ConvOptions, Error, ErrorKind, Operation, PoolOptions, Result, op};

type Tensors = BTreeMap<String, Array>;

fn tensor<'a>(tensors: &'a Tensors, name: &str) -> Result<&'a Array> {
    let missing =
        || Error::new(ErrorKind::BadFile, format!("these weights are not ResNet-18's: `{name}` is missing"));
    tensors.get(name).ok_or_else(missing)
}

/// A convolution with the batch normalisation after it folded in.
struct Layer {
    weight: Array,
    bias: Array,
    options: ConvOptions,
}

impl Layer {
    fn new(tensors: &Tensors, conv: &str, norm: &str, stride: usize) -> Result<Self> {
        let weight = tensor(tensors, &format!("{conv}.weight"))?;
        let (channels, kernel) = (weight.shape()[0], weight.shape()[2]);
        let norm = |part: &str| tensor(tensors, &format!("{norm}.{part}"))?.reshape(&[channels, 1, 1, 1]);
        let scale = norm("weight")? / (norm("running_var")? + 1e-5).sqrt();
        Ok(Self {
            weight: (weight * &scale).run()?,
            bias: (norm("bias")? - norm("running_mean")? * &scale).run()?.reshape(&[channels, 1, 1])?,
            options: ConvOptions::cross_correlation().stride([stride; 2]).padding([kernel / 2; 4]),
        })
    }

    /// Leaves the bias to the caller, who adds it in the same pass as whatever comes next.
    fn convolve(&self, x: &Array) -> Result<Array> {
        op::conv(x, &self.weight, self.options).run()
    }
}

struct Block {
    first: Layer,
    second: Layer,
    shortcut: Option<Layer>,
}

impl Block {
    fn new(tensors: &Tensors, name: &str, stride: usize) -> Result<Self> {
        let layer = |conv, norm, stride| {
            Layer::new(tensors, &format!("{name}.{conv}"), &format!("{name}.{norm}"), stride)
        };
        Ok(Self {
            first: layer("conv1", "bn1", stride)?,
            second: layer("conv2", "bn2", 1)?,
            shortcut: (stride > 1).then(|| layer("downsample.0", "downsample.1", stride)).transpose()?,
        })
    }

    fn forward(&self, x: &Array) -> Result<Array> {
        let y = self.first.convolve(x)?;
        y.assign((&y + &self.first.bias).max(0))?;
        let y = self.second.convolve(&y)?;
        let shortcut = match &self.shortcut {
            Some(layer) => layer.convolve(x)? + &layer.bias,
            None => x.expr(),
        };
        y.assign((&y + &self.second.bias + shortcut).max(0))?;
        Ok(y)
    }
}

pub struct ResNet {
    stem: Layer,
    blocks: Vec<Block>,
    weight: Array,
    bias: Array,
}

impl ResNet {
    pub fn new(tensors: &Tensors) -> Result<Self> {
        // As many blocks as there are, so that a deeper network's weights are not cut short unnoticed.
        let mut blocks = Vec::new();
        for stage in 1..=4 {
            for index in 0.. {
                let name = format!("layer{stage}.{index}");
                if index >= 2 && !tensors.contains_key(&format!("{name}.conv1.weight")) {
                    break;
                }
                blocks.push(Block::new(tensors, &name, if stage > 1 && index == 0 { 2 } else { 1 })?);
            }
        }
        Ok(Self {
            stem: Layer::new(tensors, "conv1", "bn1", 2)?,
            blocks,
            weight: tensor(tensors, "fc.weight")?.transpose()?,
            bias: tensor(tensors, "fc.bias")?.clone(),
        })
    }

    /// From `[batch, 3, height, width]` images to `[batch, 1000]` logits.
    pub fn forward(&self, images: &Array) -> Result<Array> {
        // A maximum commutes with the bias and the rectifier, which leaves them a quarter of the pixels.
        let pool = PoolOptions::new([3, 3]).stride([2, 2]).padding([1; 4]);
        let x = op::maxpool(&self.stem.convolve(images)?, pool).run()?;
        x.assign((&x + &self.stem.bias).max(0))?;
        let x = self.blocks.iter().try_fold(x, |x, block| block.forward(&x))?;

        let sums = op::reduce(Combine::Sum, &x).axes(&[2, 3]).run()?.reshape(&x.shape()[..2])?;
        (op::matmul(&sums, &self.weight).run()? / (x.shape()[2] * x.shape()[3]) + &self.bias).run()
    }
}
