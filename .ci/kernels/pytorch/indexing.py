"""Indexing, and the optimisers. Many of these take their tensors through argument buffers."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from launches import Array, Binding, Case, Out, Raw, normal
from numpy.random import Generator

from . import TYPES, padded, reference

# Where kernels leave messages about bad indices.
ERRORS = np.zeros(15364, np.uint8)


def advanced(kernel: str, out: Out, source: Array, indices: list[Array], indexed: Array, selects: bool) -> Case:
    """`indexed[i, j, :]` for two index arrays, as it is read or written. Axes are listed innermost first."""
    (count,), width, size = indices[0].shape, indexed.shape[2], indexed.itemsize
    packed, gathered = f"i64:{size},{width * size}", f"i64:{size},0"
    bindings: dict[int | str, Binding] = {
        "output": out,
        "input": Raw(source),
        **{f"indices[{axis}].indexArray": index for axis, index in enumerate(indices)},
        "sizes": f"i64:{width},{count}",
        "output_strides": packed if selects else gathered,
        "input_strides": gathered if selects else packed,
        "indices_strides": "i64:0,8",
        "index_sizes": "i64:{},{}".format(*indexed.shape),
        "index_strides": "i64:{},{}".format(*indexed.strides),
        "ndim_nindices_numel": f"u32:2,2,{count * width},0",
        "error_buffer": ERRORS,
    }
    return Case(kernel, "1" if "serial" in kernel else str(count * width), "64", bindings)


def advanced_indexing(rng: Generator) -> Iterator[Case]:
    def put(x: Any, i: Any, j: Any, values: Any, accumulate: bool = False) -> Any:
        return x.index_put((i, j), values, accumulate)

    repeating = [rng.integers(-9, 9, 30), rng.integers(-7, 7, 30)]
    distinct = list(np.divmod(rng.permutation(63)[:30], 7))
    for dtype in (np.int8, np.float16, np.float32, np.int64):
        x, values = (rng.integers(-99, 99, shape).astype(dtype) for shape in [(9, 7, 12), (30, 12)])
        bits = f"{8 * x.itemsize}bit"
        out = Out(reference(lambda x, i, j: x[i, j], x, *repeating), dtype)
        yield advanced(f"index_select_{bits}", out, x, repeating, x, selects=True)
        for name, indices in [("index_put", distinct), ("index_put_serial", repeating)]:
            out = Out(reference(put, x, *indices, values), dtype, initial=x, is_raw=True)
            yield advanced(f"{name}_{bits}", out, values, indices, x, selects=False)
    for metal, dtype in TYPES.items():
        x, values = (rng.integers(-99, 99, shape).astype(dtype) for shape in [(9, 7, 12), (30, 12)])
        out = Out(reference(partial(put, accumulate=True), x, *repeating, values), dtype, initial=x)
        yield advanced(f"index_put_accumulate_{metal}", out, values, repeating, x, selects=False)


def along_an_axis(rng: Generator, metal: str, index_type: str) -> Iterator[Case]:
    """The middle axis of [3, 10, 8]."""
    x, source = (rng.integers(-9, 9, (3, length, 8)).astype(TYPES[metal]) for length in (10, 6))
    every, rows = rng.integers(0, 10, source.shape), rng.integers(0, 10, 6)
    distinct, types = rng.permutation(10)[:6], f"{metal}_{index_type}"
    every_as, rows_as, distinct_as = (index.astype(TYPES[index_type]) for index in (every, rows, distinct))

    def updated(expected: Array) -> Out:
        # Atomics on halves work on whole words.
        return Out(expected, x.dtype, initial=x, is_raw=metal != "float")

    sizes: list[Binding] = ["i64:8", "i64:6", "i64:10", "i64:0", ERRORS]
    out = Out(reference(lambda x, index: x.gather(1, index), x, every), x.dtype)
    yield Case(f"gather_dense_{types}", "144", "64", [out, x, every_as, *sizes])
    out = updated(reference(lambda x, index, source: x.scatter_add(1, index, source), x, every, source))
    yield Case(f"scatter_add_dense_{types}", "144", "64", [out, source, every_as, *sizes])
    out = updated(reference(lambda x, index, source: x.index_copy(1, index, source), x, distinct, source))
    yield Case(f"index_copy_dense_{types}_32", "8,6,3", "8,6", [out, source, distinct_as, "i64:10", "i64:8", "i64:6"])

    shapes = ",".join(padded(values, 16) for values in [(80, 8, 1), x.shape, (48, 8, 1), source.shape])
    parameters = f"i32:3,1,u32:{shapes},1"
    out = updated(reference(lambda x, index, source: x.index_add(1, index, source, alpha=2), x, rows, source))
    yield Case(f"index_add_{types}", "144", "64", [out, rows_as, source, parameters, np.full(1, 2, x.dtype)])
    for how in ("amax", "amin"):
        expected = reference(lambda x, at, source, how=how: x.index_reduce(1, at, source, how), x, rows, source)
        yield Case(f"index_reduce_{how}_{types}", "144", "64", [updated(expected), rows_as, source, parameters])


def tensor_lists(rng: Generator) -> Iterator[Case]:
    """Kernels that update three tensors, with one threadgroup for each."""
    lengths = [5, 700, 64]
    metadata = f"u64:{padded(lengths, 32)},{padded([0, 1, 2], 32)},{padded([], 32)}"
    parameters, gradients = ([normal(rng, length) for length in lengths] for _ in range(2))
    one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)

    def stepped(optimiser: Any, **options: float) -> dict[int | str, Binding]:
        tensors = [torch.tensor(parameter, dtype=torch.float64) for parameter in parameters]
        for tensor, gradient in zip(tensors, gradients, strict=True):
            tensor.grad = torch.tensor(gradient, dtype=torch.float64)
        optimiser(tensors, **options).step()
        bindings: dict[int | str, Binding] = {"metadata_args": metadata, "maximize": "u8:0"}
        bindings |= {"grad_scale": one, "found_inf": zero}
        bindings |= {name: f"f32:{value}" for name, value in options.items()}
        for n, tensor in enumerate(tensors):
            bindings[f"args.params[{n}]"] = Out(tensor.numpy(), initial=parameters[n])
            bindings[f"args.grads[{n}]"] = gradients[n]
        return bindings

    yield Case("fused_sgd_float", "384", "128", stepped(torch.optim.SGD, lr=0.1, weight_decay=0.01))
    for name, optimiser in [("adam", torch.optim.Adam), ("adamw", torch.optim.AdamW)]:
        bindings = stepped(optimiser, lr=0.1, weight_decay=0.01, eps=1e-8) | {"beta1": "f32:0.9", "beta2": "f32:0.999"}
        for n, length in enumerate(lengths):
            bindings |= {f"args.{state}[{n}]": np.zeros(length, np.float32) for state in ("exp_avgs", "exp_avg_sqs")}
            bindings[f"args.state_steps[{n}]"] = one
        yield Case(f"fused_{name}_float_float", "384", "128", bindings)

    # Several threadgroups raise the same flag, which is no race.
    scaled = [gradient.copy() for gradient in gradients]
    scaled[0][1] = scaled[1][99] = scaled[1][600] = np.inf
    bindings = {"metadata": metadata, "foundInf": Out(one, initial=zero), "invScale": "f32:0.5"}
    bindings |= {f"pointerArgs.data[{n}]": Out(each / 2, initial=each) for n, each in enumerate(scaled)}
    yield Case("ampNonFiniteCheckAndUnscale_float", "384", "128", bindings)


def cases(rng: Generator) -> Iterator[Case]:
    yield from advanced_indexing(rng)
    for metal, index_type in [("float", "long"), ("half", "int"), ("int", "long")]:
        yield from along_an_axis(rng, metal, index_type)
    yield from tensor_lists(rng)
