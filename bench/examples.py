#!/usr/bin/env python3
"""PyTorch's side of the examples: the same networks, in true f32, timed in the same way.

    examples.py digits [--device cuda]
    examples.py resnet [--device cuda] [--weights FOLDER] [--batch 1 64]
    examples.py logits --weights FOLDER INPUT.npy OUTPUT.npy

Timing warms up, queues a run of calls, waits for the device, and gives the median of five runs. On CUDA it also
times the same work as a CUDA graph. Without --weights, ResNet-18 gets random ones, which take the same time.
"""

import argparse
import functools
import json
import pathlib
from collections import OrderedDict
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from compare import microseconds
from spellings import Timed
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

DIGITS = pathlib.Path(__file__).resolve().parent.parent / "crates/wootz/examples/digits/digits.safetensors"
BATCH, STEPS, RATE, MOMENTUM = 64, 600, 0.05, 0.9


def load_safetensors(path: pathlib.Path) -> dict[str, Tensor]:
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    types = {"U8": "u1", "I64": "<i8", "F32": "<f4"}
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = entry["data_offsets"]
            values = np.frombuffer(data[start + begin : start + end], types[entry["dtype"]])
            tensors[name] = torch.tensor(values.reshape(entry["shape"]))
    return tensors


def report(name: str, call: Callable[[], object], device: str) -> None:
    def each(call: Callable[[], object]) -> float:
        return microseconds(Timed(call, lambda _: device == "cuda" and torch.cuda.synchronize()))

    line = f"{name}: eager {each(call):.1f} us"
    if device == "cuda":
        # A capture needs its warm-up on a stream other than the default.
        with torch.cuda.stream(torch.cuda.Stream()):
            each(call)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            call()
        line += f", CUDA graph {each(graph.replay):.1f} us"
    print(line, flush=True)


def digits(device: str) -> None:
    data = {name: tensor.to(device) for name, tensor in load_safetensors(DIGITS).items()}
    images, labels = data["train.images"] / 16, data["train.labels"].flatten().long()
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU()),
        *(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(512, 10)),
    ).to(device)
    optimiser = torch.optim.SGD(model.parameters(), RATE, MOMENTUM, fused=True)

    def step() -> None:
        rows = torch.randint(len(images), (BATCH,), device=device)
        optimiser.zero_grad()
        F.cross_entropy(model(images[rows]), labels[rows]).backward()
        optimiser.step()

    for _ in range(STEPS):
        step()
    right = model(data["test.images"] / 16).argmax(1) == data["test.labels"].flatten()
    print(f"digits: {100 * right.float().mean():.1f}% of the held-out digits are right")
    report("digits, one training step", step, device)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shrink = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*(shrink if stride > 1 else []))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


def resnet18(weights: pathlib.Path | None, device: str) -> nn.Module:
    """The network with timm's names for its parameters, and its batch normalisation folded in."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
    )
    for index, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        layers[f"layer{index}"] = nn.Sequential(Block(inputs, outputs), Block(outputs, outputs))
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 1000))
    model = nn.Sequential(layers)
    if weights:
        model.load_state_dict(load_safetensors(weights / "model.safetensors"))
    return fuse(model.eval()).requires_grad_(False).to(device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["digits", "resnet", "logits"])
    parser.add_argument("files", nargs="*")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--weights", type=pathlib.Path)
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 64])
    args = parser.parse_intermixed_args()
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    if args.what == "digits":
        digits(args.device)
        return
    model = resnet18(args.weights, args.device)
    with torch.inference_mode():
        if args.what == "logits":
            source, target = args.files
            np.save(target, model(torch.tensor(np.load(source), device=args.device)).cpu().numpy())
            return
        for batch in args.batch:
            images = torch.randn(batch, 3, 224, 224, device=args.device)
            report(f"ResNet-18, batch {batch}", functools.partial(model, images), args.device)


if __name__ == "__main__":
    main()
