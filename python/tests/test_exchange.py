"""Sharing memory with PyTorch, CuPy and JAX.

`WOOTZ_TEST_SEED` and `WOOTZ_TEST_CASES` give the stress test other steps, and more of them.
"""

import os
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import wootz

torch = pytest.importorskip("torch")

LENGTH = 1 << 16

STEPS: list[Callable[[Any, Any], Any]] = [
    lambda xp, x: x * 3 + 1,
    lambda xp, x: x ^ (x >> 3),
    lambda xp, x: x - x[:1],
    lambda xp, x: xp.sort(x).values if xp is torch else xp.sort(x),
    lambda xp, x: wootz.cumulative_sum(x) if xp is wootz else xp.cumsum(x, 0),
]


def delay(device: wootz.Device) -> None:
    """Holds up PyTorch's current stream, so that work which is not ordered after it comes too early."""
    if device.kind == "cuda":
        torch.cuda._sleep(1_000_000)


def test_tensors_handed_back_and_forth_give_the_sequential_result(sharing: wootz.Device) -> None:
    """Each step is a random library's, on a random stream. Nothing but the hand-over orders it after the last."""
    rng, is_cuda = random.Random(int(os.environ.get("WOOTZ_TEST_SEED", 0))), sharing.kind == "cuda"
    other = pytest.importorskip("cupy") if is_cuda else np
    queues = [sharing.queue, wootz.Queue(sharing)]
    streams = [torch.cuda.default_stream(), torch.cuda.Stream(), torch.cuda.Stream()] if is_cuda else []
    others = [other.cuda.Stream.null, other.cuda.Stream(non_blocking=True)] if is_cuda else []
    expected = np.arange(LENGTH)
    x, snapshots = wootz.asarray(expected), []
    try:
        for _ in range(int(os.environ.get("WOOTZ_TEST_CASES", 300))):
            xp, step = rng.choice([wootz, wootz, torch, other]), rng.choice(STEPS)
            start, shift, length = rng.randrange(9), rng.randrange(1, 9), LENGTH - rng.randrange(16, 99)
            with rng.choice(queues):
                # The exchange is always with wootz, and the producer is still on the stream that it worked on.
                x = wootz.from_dlpack(x)
                if is_cuda and xp is torch:
                    torch.cuda.set_stream(rng.choice(streams))
                elif is_cuda and xp is other:
                    rng.choice(others).use()
                x = xp.from_dlpack(x)
                if xp is torch and rng.random() < 0.5:
                    delay(sharing)
                match rng.randrange(3):
                    case 0:  # Into new memory. The old is freed while the work on it is queued.
                        x, expected = step(xp, x), step(np, expected)
                    case 1:  # In place, at an odd offset.
                        x[start : start + length] = step(xp, x[start : start + length])
                        expected[start : start + length] = step(np, expected[start : start + length])
                    case 2:  # Through two more imports, which overlap.
                        target, source = (wootz.from_dlpack(x[at : at + length]) for at in (start, start + shift))
                        target += source
                        expected[start : start + length] += expected[start + shift : start + shift + length]
                        x = wootz.from_dlpack(x)
                        del target, source
                # These would take the memory that was freed, if it were reused too early.
                wootz.full(LENGTH, -1)
                torch.full((LENGTH,), -1, device=sharing.kind)
                snapshots.append((wootz.from_dlpack(x).sum() if rng.random() < 0.2 else None, expected.sum()))
        assert wootz.from_dlpack(x).tolist() == expected.tolist()
        assert all(found is None or int(found) == total for found, total in snapshots)
    finally:
        if is_cuda:
            torch.cuda.set_stream(streams[0])
            others[0].use()


def test_an_exchange_makes_the_host_wait_for_nothing(cuda: wootz.Device) -> None:
    def exchange(tensor: Any) -> Any:
        return torch.from_dlpack(wootz.cumulative_sum(wootz.from_dlpack(tensor)))

    for stream in torch.cuda.default_stream(), torch.cuda.Stream():
        with torch.cuda.stream(stream):
            tensor = torch.zeros(1000, device="cuda")
            # Loading kernels and taking memory from the driver may wait.
            [exchange(tensor.add_(0)) for _ in range(4)]
            torch.cuda.synchronize()
            cuda.synchronize()
            torch.cuda._sleep(500_000_000)
            result = exchange(tensor.add_(1))
            assert not stream.query()
            assert result[-1].item() == 1000


def test_each_type_is_shared_with_pytorch(sharing: wootz.Device) -> None:
    for name in "bool", "uint8", "int16", "int64", "float16", "bfloat16", "float64", "complex64":
        tensor = torch.ones(3, 5, dtype=getattr(torch, name), device=sharing.kind)[1:, 1:].T
        x = wootz.from_dlpack(tensor)
        back = torch.from_dlpack(x)
        assert (x.dtype.name, back.data_ptr(), back.stride()) == (name, tensor.data_ptr(), tensor.stride())
        x[0] = 0
        assert tensor[:2].tolist() == [[0, 0], [1, 1]]


def test_kernels_take_tensors_that_start_anywhere(sharing: wootz.Device) -> None:
    for dtype, offset in (torch.float32, 1), (torch.float16, 3):
        tensor = torch.rand(offset + 64 * 72, device=sharing.kind).to(dtype)[offset:].view(64, 72)
        x, exact, images = wootz.from_dlpack(tensor), tensor.cpu().double(), (2, 4, 8, 72)
        for found, expected in [
            (x @ x.T, exact @ exact.T),
            (wootz.softmax(x), exact.softmax(-1)),
            (x.sum(0), exact.sum(0)),
            (wootz.sort(x), exact.sort().values),
            (wootz.max_pool2d(x.reshape(images), 2), torch.max_pool2d(exact.view(images), 2)),
        ]:
            torch.testing.assert_close(torch.from_dlpack(found).cpu().double(), expected, rtol=2e-3, atol=1e-4)


def test_jax_arrays_go_both_ways(sharing: wootz.Device) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    theirs = jax.device_put(np.arange(1024, dtype=np.float32), jax.devices(sharing.kind)[0]) * 2
    ours = wootz.from_dlpack(theirs)
    assert ours.device == sharing
    back = jax.dlpack.from_dlpack(wootz.flip(ours) + 1)
    assert back.device == theirs.device and (back - 1).tolist() == theirs.tolist()[::-1]
    with pytest.raises(ValueError, match="read-only"):
        ours += 1
