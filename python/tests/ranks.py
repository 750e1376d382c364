"""What each rank runs for `test_distributed.py`: the function that the first argument names."""

import os
import signal
import sys
import time

import numpy as np
import wootz
from wootz.distributed import world


def say(*words: object) -> None:
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


def assert_equal(got: wootz.Array, want: np.ndarray) -> None:
    np.testing.assert_array_equal(np.asarray(got), want, strict=True)


def operations() -> None:
    group = world()
    rank, size = group.rank, group.size
    every = np.random.default_rng(0).integers(-9, 9, (size, 2 * size, 3)).astype(np.float32)
    x, own = wootz.asarray(every[rank]), slice(2 * rank, 2 * rank + 2)
    assert x.device == group.device
    assert_equal(group.all_reduce(x), every.sum(0))
    assert_equal(group.all_reduce(x, "max"), every.max(0))
    assert_equal(group.reduce_scatter(x), every.sum(0)[own])
    assert_equal(group.all_gather(x), np.concatenate(every))
    assert_equal(group.broadcast(x, root=size - 1), every[-1])
    assert_equal(group.all_to_all(x), np.concatenate(every[:, own]))
    assert_equal(group.all_reduce(wootz.from_dlpack(every[rank].copy())), every.sum(0))
    group.barrier()

    starts = [0, *(40 * later * later for later in range(size - 1)), 1000]
    whole, own = np.random.default_rng(1).integers(0, 100, 1000).astype(np.int8), slice(*starts[rank : rank + 2])
    shard = wootz.asarray(whole[own])
    assert_equal(group.reduce(shard), np.asarray(whole.sum()))
    assert_equal(group.cumulative_sum(shard), whole.cumsum()[own])
    assert_equal(group.scan(shard, "min"), np.minimum.accumulate(whole)[own])
    assert_equal(group.sort(shard), np.sort(whole)[own])
    assert_equal(group.sort(shard, descending=True), np.sort(whole)[::-1][own])

    step = wootz.compile(lambda w: group.average_gradients(wootz.grad(lambda w: wootz.sum(w["a"] * x))(w)))
    np.testing.assert_allclose(np.asarray(step({"a": wootz.ones_like(x)})["a"]), every.mean(0), rtol=1e-6)
    say("rank", rank, "of", size)


def slow() -> None:
    """Rank 1 is later than the time limit, but alive."""
    group = world()
    time.sleep(1.5 * group.rank)
    say("sum", float(group.all_reduce(wootz.ones(()))))


def _until_it_fails(fate: str) -> None:
    group = world()
    step, x = wootz.compile(lambda x: group.average_gradients(x * 2)), wootz.ones(1 << 20)
    try:
        for number in range(1000):
            start = time.monotonic()
            if number == 3 and group.rank == group.size - 1 and fate == "exit":
                return
            y = step(x)
            if number == 3 and group.rank == group.size - 1:
                os.kill(os.getpid(), getattr(signal, fate))
            assert float(y[-1]) == 2
    except RuntimeError as error:
        say(f"rank {group.rank} after {time.monotonic() - start:.1f} s: {error}")
    try:
        group.barrier()
    except RuntimeError:
        say("still alone", float(wootz.sum(x)))


def exits() -> None:
    _until_it_fails("exit")


def killed() -> None:
    _until_it_fails("SIGKILL")


def freezes() -> None:
    _until_it_fails("SIGSTOP")


def forks() -> None:
    group = world()
    total = group.all_reduce(wootz.ones(()))
    if os.fork() == 0:
        try:
            group.all_reduce(total)
        except NotImplementedError as error:
            say(error)
        sys.exit()
    os.wait()
    say("sum", float(group.all_reduce(total)))


def beside_mpi4py() -> None:
    from mpi4py import MPI  # It starts MPI, and ends it before our exit handler runs.

    say("sum", float(world().all_reduce(wootz.asarray(MPI.COMM_WORLD.allreduce(1)))))


def joins() -> None:
    try:
        world()
    except (NotImplementedError, RuntimeError, ValueError) as error:
        say(error)


globals()[sys.argv[1]]()
