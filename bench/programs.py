#!/usr/bin/env python3
"""Time whole programs in wootz beside PyTorch, eager and compiled, and beside JAX and ONNX Runtime where they compete.

    bench/programs.py --device cuda

It needs the wootz package, torch and torchvision. Both sides start from the same numbers, and a program is timed only
once its results agree with PyTorch's. On CUDA the work is in bfloat16, but for ResNet's inference, and the peers run as
CUDA graphs. On the CPU it is in float32, at smaller sizes. The timing is that of compare.py.
"""

import argparse
import gc
import json
import math
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import spellings
import torch
import wootz
from compare import microseconds
from workloads import WORKLOADS
from workloads.program import Machine, Program


def error(ours: list[Any], theirs: list[Any]) -> float:
    """The greatest relative error of any result, by its norm."""
    pairs = [(torch.from_dlpack(a).double(), b.detach().double()) for a, b in zip(ours, theirs, strict=True)]
    return float(torch.stack([(a - b).norm() / b.norm() for a, b in pairs]).max())


def time_call(machine: Machine, call: Callable[[], Any]) -> float:
    def wait(result: Any) -> None:
        if "jax" in sys.modules:
            sys.modules["jax"].block_until_ready(result)
        if machine.is_gpu:
            torch.cuda.synchronize()
        wootz.synchronize()

    time.sleep(0.2)  # Lets the last one's threads stop spinning.
    return microseconds(spellings.Timed(call, wait))


def time_peer(machine: Machine, prepare: Callable[[], Callable[[], Any]]) -> tuple[float, int]:
    """Its time, and its peak of memory on a GPU."""
    gc.collect()
    if machine.is_gpu:
        torch.cuda.reset_peak_memory_stats()
    return time_call(machine, prepare()), torch.cuda.max_memory_allocated() if machine.is_gpu else 0


def measure(machine: Machine, program: Program, arguments: argparse.Namespace) -> dict[str, Any]:
    device, began = wootz.default_device(), time.perf_counter()
    results = program.ours()
    wootz.synchronize()
    found: dict[str, Any] = {"first_call_s": time.perf_counter() - began, "bytes": device.counters()["allocated_bytes"]}
    # A step that changes its state is right only if the next one is too.
    errors = [error(results, program.reference()), error(program.ours(), program.reference())]
    found["error"] = float(torch.tensor(errors).max())
    if not found["error"] <= (program.tolerance or machine.tolerance):
        return found | {"speed_up": 0.0}
    ours, peers = [], dict[str, tuple[float, int]]()
    for _ in range(arguments.rounds):
        ours.append(time_call(machine, program.ours))
        for name, prepare in () if arguments.alone else program.peers.items():
            peers[name] = min(time_peer(machine, prepare), peers.get(name, (math.inf, 0)))
    found["wootz"] = min(ours)
    if arguments.profile:
        print(program.ours.profile()[1])
    if peers:
        best = min(peers, key=peers.__getitem__)
        found |= {"peers": peers, "peer": best, "speed_up": peers[best][0] / found["wootz"]}
    return found


def show(name: str, found: dict[str, Any]) -> str:
    if "wootz" not in found:
        return f"{name:22} WRONG: its relative error is {found['error']:.1e}"
    line = (
        f"{name:22} wootz {found['wootz']:10.1f} us {found['bytes'] >> 20:6} MiB, first {found['first_call_s']:4.1f} s"
    )
    if "peer" not in found:
        return line
    each, size = found["peers"][found["peer"]]
    line += f"  {found['peer']:>16} {each:10.1f} us" + (f" {size >> 20:6} MiB" if size else "")
    return f"{line}  speed-up {found['speed_up']:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", default="", help="parts of names, separated by commas")
    parser.add_argument("--alone", action="store_true", help="check and time wootz, and time no peer")
    parser.add_argument("--profile", action="store_true", help="print the time of each of wootz's kernels")
    parser.add_argument("--rounds", type=int, default=1, help="the sides take turns, and each keeps its least time")
    parser.add_argument("--json", type=Path, help="a file for every figure")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    names = [name for name in WORKLOADS if any(part in name for part in arguments.only.split(","))]
    if not names:
        sys.exit(f"no workload matches {arguments.only!r}")

    spellings.configure()
    wootz.set_default_device(arguments.device)
    machine, results = Machine(arguments.device), {}
    for name in names:
        torch.manual_seed(0)
        torch.compiler.reset()
        gc.collect()
        wootz.synchronize()
        wootz.default_device().trim()
        results[name] = measure(machine, WORKLOADS[name](machine), arguments)
        print(show(name, results[name]), flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))
    if speed_ups := {name: found["speed_up"] for name, found in results.items() if "speed_up" in found}:
        worst = min(speed_ups, key=speed_ups.__getitem__)
        mean = speed_ups[worst] and statistics.geometric_mean(speed_ups.values())
        print(f"speed-up over the fastest peer: geometric mean {mean:.2f}, worst {speed_ups[worst]:.2f} ({worst})")
        sys.exit(speed_ups[worst] == 0)


if __name__ == "__main__":
    main()
