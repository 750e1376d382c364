#!/usr/bin/env python3
"""What calling wootz from Python costs. It needs the installed package, and PyTorch.

    bench/from_python.py tiny|large|exchanges [--device cuda]

tiny       Eager operations on 4 x 32 elements, beside PyTorch's.
large      The workloads of `wootz bench`, from PyTorch tensors to new ones, beside their times in Rust.
exchanges  The memory in use over a million exchanges with PyTorch.
"""

import argparse
import json
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import wootz
from compare import BUILT_IN, microseconds, time_wootz
from spellings import DTYPES, Function, Options, Timed, Workload, random_inputs

TINY: dict[str, Callable[[Any, Any], Any]] = {
    "x + x": lambda xp, x: x + x,
    "x * 2": lambda xp, x: x * 2,
    "exp(x)": lambda xp, x: xp.exp(x),
    "sum(x, axis=1)": lambda xp, x: xp.sum(x, axis=1),
    "softmax(x, 1)": lambda xp, x: xp.softmax(x, 1),
    "x @ x.mT": lambda xp, x: x @ x.mT,
    "x[1:3]": lambda xp, x: x[1:3],
}


def wait(device: wootz.Device, _: object) -> None:
    device.synchronize()
    if device.kind == "cuda":
        torch.cuda.synchronize()


def tiny(device: wootz.Device, rounds: int) -> None:
    theirs = torch.randn(4, 32, device=str(device))
    sides = (wootz, wootz.from_dlpack(theirs, copy=True)), (torch, theirs)
    print("| Operation | wootz, µs | PyTorch, µs |\n|---|--:|--:|")
    for name, function in TINY.items():
        timed = [Timed(partial(function, *side), partial(wait, device)) for side in sides]
        times = zip(*(map(microseconds, timed) for _ in range(rounds)), strict=True)
        print(f"| `{name}` |", " | ".join(f"{min(each):.1f}" for each in times), "|", flush=True)


def on_arrays(function: Function) -> Function:
    return lambda *tensors: torch.from_dlpack(function(*map(wootz.from_dlpack, tensors)))


def on_tensors(workload: Workload) -> Function | None:
    """An operator of `wootz.torch` where one does the same work, and otherwise an exchange in each direction."""
    op, o = workload["op"], Options(workload["options"])
    conv: dict[str, Any] = {"stride": o.stride, "padding": o.padding, "groups": o.groups}
    match op:
        case "reduce":
            return on_arrays(partial(getattr(wootz, o.combine), axis=o.axes))
        case "accumulate" if workload["dtype"] == "i32":
            return on_arrays(partial(wootz.cumulative_sum, axis=o.axis, dtype=DTYPES["i32"]))
        case "accumulate":
            return partial(wootz.torch.cumulative_sum, axis=o.axis)
        case "sort" | "sortperm":
            return partial(wootz.torch.sort if op == "sort" else wootz.torch.argsort, axis=o.axis, descending=o.reverse)
        case "top-k":
            return lambda x: wootz.torch.top_k(x, o.k, axis=o.axis)
        case "matmul" | "matvecmul":
            return on_arrays(lambda a, b: a @ (b.mT if o.transposes_b else b))
        case "softmax" | "logsoftmax" if workload["name"] != "launch-overhead":
            return on_arrays(partial(wootz.softmax if op == "softmax" else wootz.log_softmax, axis=o.axis))
        case "conv":
            return on_arrays(partial(wootz.conv2d, **conv))
        case "conv-data-grad":
            return on_arrays(partial(wootz.conv_transpose2d, shape=o.shape, **conv))
        case "maxpool" | "meanpool":
            pool = wootz.torch.max_pool2d if op == "maxpool" else wootz.torch.avg_pool2d
            return lambda x: pool(x, o.kernel, o.stride, o.padding)
        case "maxpool-grad" | "meanpool-grad":
            window = o.kernel, o.stride, workload["options"]["padding"], [1, 1]
            return lambda dy, x: torch.ops.wootz.pool_backward(x, dy, op == "maxpool-grad", *window, False)
        case "sequence-bounds":
            return wootz.torch.sequence_bounds
    return None


def large(device: wootz.Device, rounds: int, command: str, only: list[str]) -> None:
    listed = json.loads((BUILT_IN / ("small.json" if device.kind == "cpu" else "large.json")).read_text())
    workloads = [each for each in listed if on_tensors(each) and any(part in each["name"] for part in only)]
    in_rust = zip(*(time_wootz(command, str(device), workloads) for _ in range(rounds)), strict=True)
    print("| Workload | Rust, µs | On tensors, µs | Speed kept |\n|---|--:|--:|--:|")
    for workload, rust in zip(workloads, map(min, in_rust), strict=True):
        function = on_tensors(workload)
        assert function
        timed = Timed(partial(function, *random_inputs(workload, str(device))), partial(wait, device))
        python = min(microseconds(timed) for _ in range(rounds))
        print(f"| {workload['name']} | {rust:.0f} | {python:.0f} | {rust / python:.0%} |", flush=True)


def exchanges(device: wootz.Device) -> None:
    print("| Exchanges | Seconds | Peak resident, MiB | wootz, bytes | PyTorch on CUDA, bytes |\n|--:|--:|--:|--:|--:|")
    source, began = torch.ones(256, device=str(device)), time.perf_counter()
    for count in range(2, 1_000_001, 2):
        torch.from_dlpack(wootz.from_dlpack(torch.to_dlpack(source.clone())) + 1)
        if count % 100_000 == 0:
            resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            held = f"{device.counters()['allocated_bytes']} | {torch.cuda.memory_reserved()}"
            print(f"| {count} | {time.perf_counter() - began:.1f} | {resident:.1f} | {held} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measures", nargs="+", choices=["tiny", "large", "exchanges"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--command", default=str(Path(sys.executable).with_name("wootz")), help="the wootz command")
    parser.add_argument("--only", default="", help="parts of workloads' names, separated by commas")
    parser.add_argument("--rounds", type=int, default=1, help="repeats each timing, and keeps the least")
    arguments = parser.parse_args()
    device = wootz.Device(arguments.device)
    if "tiny" in arguments.measures:
        tiny(device, arguments.rounds)
    if "large" in arguments.measures:
        large(device, arguments.rounds, arguments.command, arguments.only.split(","))
    if "exchanges" in arguments.measures:
        exchanges(device)


if __name__ == "__main__":
    main()
