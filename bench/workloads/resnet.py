"""ResNet-18."""

import io
from collections.abc import Callable
from typing import Any

import spellings
import torch
import torchvision
import wootz
from torch.fx.experimental.optimization import fuse
from torch.nn import functional

from .program import Call, Machine, Program, copy, our_training_step, weights


def forward(model: dict[str, Any], images: Any, norm: Callable[[str, Any], Any]) -> Any:
    """The logits, in wootz. `norm` applies the batch normalisation of that name."""

    def layer(conv: str, after: str, x: Any, stride: int) -> Any:
        filters = wootz.astype(model[f"{conv}.weight"], x.dtype, copy=False)
        return norm(after, wootz.conv2d(x, filters, model.get(f"{conv}.bias"), stride, filters.shape[2] // 2))

    relu = wootz.nn.relu
    x = wootz.max_pool2d(relu(layer("conv1", "bn1", images, 2)), 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in model else 1
        shortcut = x if stride == 1 else layer(f"{block}.downsample.0", f"{block}.downsample.1", x, stride)
        x = relu(layer(f"{block}.conv1", f"{block}.bn1", x, stride))
        x = relu(layer(f"{block}.conv2", f"{block}.bn2", x, 1) + shortcut)
    return wootz.nn.linear(wootz.mean(x, axis=(2, 3)), model["fc.weight"], model["fc.bias"])


def infer(machine: Machine, batch: int) -> Program:
    """In true float32, with the batch normalisation folded into the weights."""
    model = fuse(torchvision.models.resnet18().eval()).to(machine.device).requires_grad_(False)
    images = machine.normal(batch, 3, 224, 224, dtype=torch.float32)
    own, own_images = weights(model), copy(images)

    def build(wrap: Any) -> Call:
        network = wrap(model)
        return lambda: [network(images)]

    def exported() -> Call:
        file, options = io.BytesIO(), onnxruntime.SessionOptions()
        torch.onnx.export(model, (images,), file, input_names=["x"], dynamo=False)
        options.intra_op_num_threads = torch.get_num_threads()
        session, inputs = onnxruntime.InferenceSession(file.getvalue(), options), {"x": images.numpy()}
        return lambda: session.run(None, inputs)

    peers = machine.eager_and_compiled(build)
    if not machine.is_gpu and (onnxruntime := spellings.installed("onnxruntime")):
        peers["ONNX Runtime"] = exported
    ours = wootz.compile(lambda: [forward(own, own_images, lambda _, x: x)])
    return Program(ours, lambda: [model(images)], peers, 1e-3)


def train(machine: Machine) -> Program:
    """A step on 128 images, or 8 on the CPU: float32 weights, and SGD with momentum. PyTorch has its channels last."""
    batch, model = machine.pick(128, 8), torchvision.models.resnet18().to(machine.device)
    images, labels = machine.normal(batch, 3, 224, 224, dtype=torch.float32), machine.integers(1000, batch)
    own, own_images, own_labels = weights(model), copy(images), copy(labels)
    norms = {
        name: wootz.nn.BatchNorm(layer.num_features)
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.BatchNorm2d)
    }
    state = {name: array for name, array in own.items() if name.rpartition(".")[0] not in norms}, norms
    model, images = model.to(memory_format=torch.channels_last), images.to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), 1e-3, 0.9, fused=True)

    def our_loss(state: Any) -> Any:
        x = wootz.astype(own_images, machine.our_dtype, copy=False)
        return wootz.nn.cross_entropy(
            forward(state[0], x, lambda name, x: state[1][name](x, training=True)), own_labels
        )

    def build(wrap: Any) -> Call:
        return machine.training_step(wrap, lambda: functional.cross_entropy(model(images), labels), optimiser)

    peers = machine.eager_and_compiled(build)
    peers = peers if machine.is_gpu else {"PyTorch": peers["PyTorch"]}
    ours = our_training_step(our_loss, state, wootz.optim.SGD(state, momentum=0.9), 1e-3)
    return Program(ours, build(lambda function: function), peers, machine.pick(5e-3, 1e-3))
