"""Sharing memory with NumPy. `test_exchange.py` has the libraries with streams."""

import gc
import sys
import weakref

import numpy as np
import pytest
import wootz
from numpy.lib.stride_tricks import as_strided
from reference import assert_same, normal


def test_writes_show_on_both_sides() -> None:
    host = np.arange(12.0).reshape(3, 4)
    x = wootz.from_dlpack(host[1:, ::2].T)
    x += 100
    assert host[:, 0].tolist() == [0, 104, 108]
    ours = wootz.zeros(1 << 20)
    ours += 1
    view = np.from_dlpack(ours[-3:])
    view[0] = 5
    ours *= 2
    assert view.tolist() == [10, 2, 2]


@pytest.mark.parametrize("offset", [1, 3, 5])
def test_memory_may_start_at_any_element(offset: int) -> None:
    host = normal(offset + 33 * 65)[offset:].reshape(33, 65)
    x = wootz.from_dlpack(host)
    assert_same([x.sum(0), wootz.sort(x), x @ x.T], [host.sum(0), np.sort(host), host @ host.T], 1e-4)


def test_two_imports_of_one_array_are_known_to_overlap() -> None:
    host = np.arange(100_000)
    for source in np.zeros(99_999, np.int64), host[:-1]:
        target = wootz.from_dlpack(host[1:])
        target -= wootz.from_dlpack(source)
    assert (host[1:] == 1).all()
    host = np.arange(100_000)
    wootz.from_dlpack(host[1:])[...] = wootz.from_dlpack(host[:-1])
    assert (host[1:] == np.arange(99_999)).all()


def test_what_must_not_be_written_is_not() -> None:
    frozen = np.ones(4)
    frozen.flags.writeable = False
    for host in frozen, as_strided(np.ones(5), (3, 3), (8, 8)):
        x = wootz.from_dlpack(host)
        with pytest.raises(ValueError, match="read-only"):
            x += 1
        assert not np.from_dlpack(x).flags.writeable and float(x.sum()) == host.size
    assert not np.from_dlpack(wootz.broadcast_to(wootz.ones(1), 3)).flags.writeable


def test_what_cannot_be_shared_is_copied_if_that_is_allowed() -> None:
    for host in np.arange(4.0)[::-1], np.frombuffer(bytes(17), np.float32, offset=1):
        assert wootz.from_dlpack(host).tolist() == host.tolist()
        with pytest.raises(BufferError):
            wootz.from_dlpack(host, copy=False)


def test_wgpu_exports_only_a_copy(wgpu: wootz.Device) -> None:
    with pytest.raises(BufferError):
        wootz.ones(2).__dlpack__(max_version=(1, 0))
    assert np.from_dlpack(wootz.ones(2), device="cpu").tolist() == [1, 1]


def test_a_spoiled_array_is_not_exported(sharing: wootz.Device) -> None:
    with pytest.raises(wootz.DataError):
        (wootz.take(wootz.ones(2), wootz.asarray([2])) * 2).__dlpack__()


def test_a_capsule_is_taken_once() -> None:
    capsule = wootz.arange(2).__dlpack__()
    assert wootz.from_dlpack(capsule).tolist() == [0, 1]
    with pytest.raises(ValueError, match="not been used"):
        wootz.from_dlpack(capsule)


def test_each_side_keeps_the_memory_alive_and_then_lets_go() -> None:
    host = np.ones(8)
    alive, x = weakref.ref(host), wootz.from_dlpack(host)
    back = np.from_dlpack(x)
    del host, x
    gc.collect()
    assert alive() is not None and back.sum() == 8
    del back
    assert alive() is None


def test_exchanges_leave_nothing_behind() -> None:
    host, cpu = np.ones(8), wootz.Device("cpu")

    def state_after(exchanges: int) -> tuple[int, int]:
        for _ in range(exchanges):
            np.from_dlpack(wootz.from_dlpack(host) + 1)
            wootz.from_dlpack(host).__dlpack__()
        return sys.getrefcount(host), cpu.counters()["allocated_bytes"]

    assert state_after(10) >= state_after(1000)
