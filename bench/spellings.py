"""Each workload as the users of each peer would write it."""

import ctypes
import importlib
import math
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import attention
import torch
from torch.nn import functional

Workload = dict[str, Any]
Function = Callable[..., Any]

DTYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "i32": "int32", "i64": "int64"}


@dataclass
class Timed:
    """A call, and how to wait for what it returned."""

    call: Callable[[], Any]
    wait: Callable[[Any], Any]


class Options:
    """A workload's options, with the defaults of `wootz run`. Peers pad both sides of an axis alike."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.axis: int = given.get("axis", -1)
        self.axes = tuple(given["axes"]) if "axes" in given else None
        self.combine: str = given.get("combine", "sum")
        self.reverse: bool = given.get("reverse", False)
        self.k: int = given.get("k", 1)
        self.least: bool = given.get("least", False)
        self.transposes_b: bool = given.get("tb") == "t"
        self.kernel: list[int] = given.get("kernel", [1, 1])
        self.stride: list[int] = given.get("stride", self.kernel)
        self.padding: list[int] = given.get("padding", [0, 0, 0, 0])[::2]
        self.groups: int = given.get("groups", 1)
        self.shape: list[int] = given.get("shape", [])


def configure() -> None:
    """Gives the peers their best settings, short of rounding f32 to TF32."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    if sys.platform == "linux":
        # The peers allocate each result. With the heap never unmapped, that costs them no page faults.
        trim_threshold, mmap_max = -1, -4
        for setting, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0)):
            ctypes.CDLL(None).mallopt(setting, value)


@cache
def installed(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        print(f"{name} is not installed, and is left out", file=sys.stderr)
        return None


def random_inputs(workload: Workload, device: str) -> Iterator[Any]:
    dtype = getattr(torch, DTYPES[workload["dtype"]])
    for shape in workload["inputs"]:
        empty = torch.empty(shape, dtype=dtype, device=device)
        if workload["op"] == "sequence-bounds":
            runs = empty.float().bernoulli_(0.005).cumsum(-1) + 1
            yield (runs * (runs % 10 != 0)).to(dtype)
        elif dtype.is_floating_point:
            yield empty.normal_()
        else:
            yield empty.random_(torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def bounds_with(xp: Any, running_max: Function) -> Function:
    """Sequence bounds from a running maximum along the last axis: once forwards, and once on the mirror image."""

    def starts(ids: Any, positions: Any) -> Any:
        return running_max(xp.where(ids != xp.roll(ids, 1, -1), positions, 0))

    def bounds(ids: Any, positions: Any) -> Any:
        n, is_padding = ids.shape[-1], ids == 0
        ends = n - xp.flip(starts(xp.flip(ids, (-1,)), positions), (-1,))
        return xp.stack([xp.where(is_padding, n, starts(ids, positions)), xp.where(is_padding, -1, ends)], -2)

    return bounds


def in_torch(op: str, o: Options, inputs: list[Any]) -> Function:
    aten, window = torch.ops.aten, (o.kernel, o.stride, o.padding)
    conv = {"stride": o.stride, "padding": o.padding, "groups": o.groups}
    match op:
        case "reduce":
            return lambda a: a.sum(o.axes, dtype=a.dtype) if o.combine == "sum" else getattr(a, f"a{o.combine}")(o.axes)
        case "accumulate":
            return lambda a: torch.cumsum(a, o.axis, dtype=a.dtype)
        case "sort" | "sortperm":
            return partial(torch.sort, dim=o.axis, descending=o.reverse, stable=op == "sortperm")
        case "top-k":
            return partial(torch.topk, k=o.k, dim=o.axis, largest=not o.least)
        case "matmul" | "matvecmul":
            return lambda a, b: torch.matmul(a, b.mT if o.transposes_b else b)
        case "softmax" | "logsoftmax":
            return partial(torch.softmax if op == "softmax" else torch.log_softmax, dim=o.axis)
        case "softmax-grad" | "logsoftmax-grad":
            backward = aten._softmax_backward_data if op == "softmax-grad" else aten._log_softmax_backward_data
            return lambda dy, y: backward(dy, y, o.axis, y.dtype)
        case "conv":
            return partial(functional.conv2d, **conv)
        case "conv-data-grad":
            return lambda dy, w: torch.nn.grad.conv2d_input(o.shape, w, dy, **conv)
        case "conv-filter-grad":
            return lambda x, dy: torch.nn.grad.conv2d_weight(x, o.shape, dy, **conv)
        case "maxpool" | "meanpool":
            return lambda x: (functional.max_pool2d if op == "maxpool" else functional.avg_pool2d)(x, *window)
        case "maxpool-grad":
            # PyTorch's forward pass hands the winners to its backward pass, so finding them is not timed.
            _, winners = functional.max_pool2d_with_indices(inputs[1], *window)
            return lambda dy, x: aten.max_pool2d_with_indices_backward(dy, x, *window, 1, False, winners)
        case "meanpool-grad":
            return lambda dy, x: aten.avg_pool2d_backward(dy, x, *window, False, True, None)
        case "sequence-bounds":
            positions = torch.arange(inputs[0].shape[-1]).to(inputs[0])
            return partial(bounds_with(torch, lambda a: torch.cummax(a, -1)[0]), positions=positions)
    raise ValueError(f"unknown operation {op}")


def in_numpy_style(xp: Any, op: str, o: Options) -> Function | None:
    """For NumPy, CuPy and JAX. They have no descending sort, so they get an ascending one."""
    match op:
        case "reduce":
            return partial(getattr(xp, o.combine), axis=o.axes)
        case "accumulate":
            return lambda a: a.cumsum(o.axis, a.dtype)
        case "sort" | "sortperm":
            return partial(xp.sort if op == "sort" else xp.argsort, axis=o.axis)
        case "matmul" | "matvecmul":
            return lambda a, b: xp.matmul(a, xp.swapaxes(b, -2, -1) if o.transposes_b else b)
    return None


def in_jax(jax: Any, op: str, o: Options) -> Function | None:
    sides = [(side, side) for side in o.padding]

    def pooled(x: Any) -> Any:
        start, fold = (-math.inf, jax.lax.max) if op.startswith("max") else (0.0, jax.lax.add)
        folded = jax.lax.reduce_window(x, start, fold, [1, 1, *o.kernel], [1, 1, *o.stride], [(0, 0), (0, 0), *sides])
        return folded if op.startswith("max") else folded / math.prod(o.kernel)

    match op:
        case "top-k":
            return lambda a: jax.lax.top_k(jax.numpy.moveaxis(-a if o.least else a, o.axis, -1), o.k)
        case "softmax" | "logsoftmax":
            return partial(jax.nn.softmax if op == "softmax" else jax.nn.log_softmax, axis=o.axis)
        case "softmax-grad":
            return lambda dy, y: (dy - jax.numpy.sum(y * dy, o.axis, keepdims=True)) * y
        case "logsoftmax-grad":
            return lambda dy, y: dy - jax.numpy.sum(dy, o.axis, keepdims=True) * jax.numpy.exp(y)
        case "conv":
            return partial(
                jax.lax.conv_general_dilated, window_strides=o.stride, padding=sides, feature_group_count=o.groups
            )
        case "maxpool" | "meanpool":
            return pooled
        case "maxpool-grad" | "meanpool-grad":
            return lambda dy, x: jax.vjp(pooled, x)[1](dy)
        case "sequence-bounds":
            bounds = bounds_with(jax.numpy, lambda a: jax.lax.cummax(a, a.ndim - 1))
            return lambda ids: bounds(ids, jax.numpy.arange(ids.shape[-1], dtype=ids.dtype))
    return in_numpy_style(jax.numpy, op, o)


def candidates(workload: Workload, on_gpu: bool) -> Iterator[tuple[str, Timed]]:
    """Every way that an installed peer has of doing `workload`, with the peer's name."""
    op, dtype, options = workload["op"], workload["dtype"], Options(workload.get("options", {}))
    inputs = list(random_inputs(workload, "cuda" if on_gpu else "cpu"))

    def wait(_: Any) -> None:
        if on_gpu:
            torch.cuda.synchronize()

    if op == "attention":
        yield from ((peer, Timed(call, wait)) for peer, call in attention.calls(workload, inputs))
        return

    plain = in_torch(op, options, inputs)
    yield "PyTorch", Timed(partial(plain, *inputs), wait)
    if op.startswith("conv"):
        last = partial(torch.Tensor.contiguous, memory_format=torch.channels_last)
        yield "PyTorch", Timed(lambda: plain(*map(last, inputs)).contiguous(), wait)

    name = "CuPy" if on_gpu else "NumPy"
    if dtype != "bf16" and (xp := installed(name.lower())) and (function := in_numpy_style(xp, op, options)):
        yield name, Timed(partial(function, *map(xp.from_dlpack, inputs)), wait)

    if on_gpu and (jax := installed("jax")) and (function := in_jax(jax, op, options)):
        jax.config.update("jax_enable_x64", dtype.endswith("64"))
        jax.config.update("jax_default_matmul_precision", "default" if dtype.endswith("16") else "highest")
        yield "JAX", Timed(partial(jax.jit(function), *map(jax.numpy.from_dlpack, inputs)), jax.block_until_ready)
