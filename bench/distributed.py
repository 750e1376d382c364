#!/usr/bin/env python3
"""Times `all_reduce` beside mpi4py on the CPU, and beside torch.distributed on CUDA, and weighs a sharded sort.

    mpirun -n 2 python bench/distributed.py

Each call starts after a barrier and is waited for, and the slowest rank's time counts. The two sides take turns.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable

import numpy as np
import wootz
from mpi4py import MPI
from wootz.distributed import Group, world

Call = Callable[[], object]


def mpi4py_sum(values: np.ndarray) -> Call:
    sums = np.zeros_like(values)
    return lambda: MPI.COMM_WORLD.Allreduce(values, sums)


def torch_sum(group: Group, values: np.ndarray) -> Call:
    import torch
    import torch.distributed as peer

    if not peer.is_initialized():
        torch.cuda.set_device(str(group.device))
        address = f"tcp://{os.environ.get('MASTER_ADDR', '127.0.0.1')}:{os.environ.get('MASTER_PORT', '29500')}"
        peer.init_process_group("nccl", address, rank=group.rank, world_size=group.size)
    tensor = torch.from_numpy(values).cuda()

    def call() -> None:
        peer.all_reduce(tensor)
        torch.cuda.synchronize()

    return call


def wootz_sum(group: Group, values: np.ndarray) -> Call:
    x = wootz.asarray(values, copy=True)

    def call() -> None:
        group.all_reduce(x)
        group.device.synchronize()

    return call


def medians(calls: list[Call], rounds: int) -> list[float]:
    def seconds(call: Call) -> float:
        MPI.COMM_WORLD.Barrier()
        start = time.perf_counter()
        call()
        return MPI.COMM_WORLD.allreduce(time.perf_counter() - start, MPI.MAX)

    times = [[seconds(call) for call in calls] for _ in range(rounds + 3)]
    return [statistics.median(column) for column in zip(*times[3:], strict=True)]


def sort_memory(group: Group, values: np.ndarray) -> float:
    """The most that any rank holds after a sort, the shard and the pool included, in shards."""
    group.device.synchronize()
    group.device.trim()
    before = group.device.counters()["allocated_bytes"]
    group.sort(wootz.asarray(values, copy=True))
    return MPI.COMM_WORLD.allreduce(group.device.counters()["allocated_bytes"] - before, MPI.MAX) / values.nbytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kib", type=int, nargs="+", default=[4, 1024, 65536], help="the sizes of the array")
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    if wootz.default_device().kind == "cuda":
        import torch  # Both sides then use the NCCL that it loads.
    group = world()
    is_cuda, random = group.device.kind == "cuda", np.random.default_rng(group.rank)
    lines = [f"{group.size} ranks on {group.device.name}"]
    for kib in options.kib:
        values = random.standard_normal(kib * 256, np.float32)
        peer = torch_sum(group, values) if is_cuda else mpi4py_sum(values)
        ours, theirs = medians([wootz_sum(group, values), peer], options.rounds)
        name = "torch.distributed" if is_cuda else "mpi4py"
        lines.append(
            f"{kib:6} KiB: {ours * 1e3:8.3f} ms, {name} {theirs * 1e3:8.3f} ms, {ours / theirs:.2f} times as long"
        )
    keys = random.integers(0, 1000, 1 << 23).astype(np.float32)
    lines.append(f"a sort of {keys.nbytes >> 20} MiB on each rank holds {sort_memory(group, keys):.2f} times that")
    if group.rank == 0:
        print("\n".join(lines))
    if is_cuda:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
