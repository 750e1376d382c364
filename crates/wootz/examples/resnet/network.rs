//! ResNet-18 for inference, from weights with timm's and torchvision's names.

use std::collections::BTreeMap;

use wootz::nn::{BatchNorm, Conv2d, Init, Linear, relu};
use wootz::{Array, ConvOptions, Error, ErrorKind, Operation, PoolOptions, Result, op};

type Tensors = BTreeMap<String, Array>;

fn tensor(tensors: &Tensors, name: &str) -> Result<Array> {
    let missing =
        || Error::new(ErrorKind::BadFile, format!("these weights are not ResNet-18's: `{name}` is missing"));
    tensors.get(name).cloned().ok_or_else(missing)
}

/// A convolution with the batch normalisation that follows it.
fn layer(tensors: &Tensors, conv: &str, norm: &str, stride: usize) -> Result<Conv2d> {
    let (weight, part) =
        (tensor(tensors, &format!("{conv}.weight"))?, |part| tensor(tensors, &format!("{norm}.{part}")));
    let options = ConvOptions::cross_correlation().stride([stride; 2]).padding([weight.shape()[2] / 2; 4]);
    let norm = BatchNorm {
        weight: part("weight")?,
        bias: part("bias")?,
        running_mean: part("running_mean")?,
        running_var: part("running_var")?,
        ..Init::new(weight.device(), 0).batch_norm(0)?
    };
    norm.fold_into(&Conv2d { weight, bias: None, options })
}

struct Block {
    first: Conv2d,
    second: Conv2d,
    shortcut: Option<Conv2d>,
}

impl Block {
    fn new(tensors: &Tensors, name: &str, stride: usize) -> Result<Self> {
        let layer =
            |conv, norm, stride| layer(tensors, &format!("{name}.{conv}"), &format!("{name}.{norm}"), stride);
        Ok(Self {
            first: layer("conv1", "bn1", stride)?,
            second: layer("conv2", "bn2", 1)?,
            shortcut: (stride > 1).then(|| layer("downsample.0", "downsample.1", stride)).transpose()?,
        })
    }

    fn forward(&self, x: &Array) -> Result<Array> {
        let shortcut = self.shortcut.as_ref().map_or(Ok(x.clone()), |conv| conv.forward(x))?;
        relu(self.second.forward(&relu(self.first.forward(x)?).run()?)? + shortcut).run()
    }
}

pub struct ResNet {
    stem: Conv2d,
    blocks: Vec<Block>,
    head: Linear,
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
        let head = Linear { weight: tensor(tensors, "fc.weight")?, bias: Some(tensor(tensors, "fc.bias")?) };
        Ok(Self { stem: layer(tensors, "conv1", "bn1", 2)?, blocks, head })
    }

    /// From `[batch, 3, height, width]` images to `[batch, 1000]` logits.
    pub fn forward(&self, images: &Array) -> Result<Array> {
        let pool = PoolOptions::new([3, 3]).stride([2, 2]).padding([1; 4]);
        let x = op::maxpool(&relu(self.stem.forward(images)?).run()?, pool).run()?;
        let x = self.blocks.iter().try_fold(x, |x, block| block.forward(&x))?;
        self.head.forward(&x.mean([2, 3])?.reshape(&x.shape()[..2])?)
    }
}
