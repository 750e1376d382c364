"""What Python programs expect: exceptions, pickles, threads, processes and signals."""

import contextlib
import inspect
import itertools
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import wootz
from wootz import Array


def python(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)


def test_importing_loads_no_framework_and_an_exit_with_work_pending_is_clean() -> None:
    program = """if True:
        import sys, numpy, wootz
        assert not {"torch", "jax", "cupy"} & set(sys.modules)
        lent = numpy.asarray(wootz.from_dlpack(numpy.ones(9)))
        x = wootz.sort(wootz.random.normal(1 << 20, seed=0, device="cpu"))"""
    ended = python("-c", program)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_the_command() -> None:
    assert python("-m", "wootz", "run", "sort", "[3,1,2]", "--device", "cpu").stdout.strip() == "[1, 2, 3]"
    assert python("-m", "wootz", "run", "nothing").returncode == 2


def test_everything_public_has_a_docstring() -> None:
    modules = [wootz, wootz.io, wootz.kernel, wootz.metal, wootz.nn, wootz.onnx, wootz.optim, wootz.random]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    public += [getattr(kind, name) for kind in public if inspect.isclass(kind) for name in vars(kind) if name[0] != "_"]
    assert [each for each in public if callable(each) and not inspect.getdoc(each)] == []


def test_text() -> None:
    assert repr(wootz.asarray([[1, 2], [3, 4]])) == "Array([[1, 2],\n       [3, 4]], dtype=int64, device='cpu')"
    assert "shape=(100000,)" in repr(wootz.zeros(100_000))
    assert f"{wootz.asarray(0.25):.1%} {wootz.asarray([True])}" == "25.0% [True]"
    assert repr(wootz.nn.Linear(2, 3)) == "Linear(weight=float32[3, 2], bias=float32[3])"


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (ValueError, lambda x: x + wootz.ones(4)),
        (ValueError, lambda x: wootz.sum(x, axis=2)),
        (ValueError, lambda x: bool(x)),
        (ValueError, lambda x: wootz.zeros(-1)),
        (ValueError, lambda x: wootz.Device("tpu")),
        (TypeError, lambda x: x + "a"),
        (TypeError, lambda x: wootz.zeros(1, dtype="float128")),
        (OverflowError, lambda x: x + 2**64),
        (MemoryError, lambda x: wootz.zeros(2**60, dtype="int8")),
        (FileNotFoundError, lambda x: wootz.io.load("absent.npy")),
    ],
)
def test_exceptions_have_the_usual_types(kind: type[Exception], call: Any) -> None:
    with pytest.raises(kind):
        call(wootz.ones((2, 3)))


def test_no_arguments_make_a_function_panic() -> None:
    """A panic would come as an exception that is no `Exception`."""
    arrays = [wootz.ones(shape, dtype=dtype) for shape, dtype in [((), "float32"), ((0, 2), "int32"), ((2, 2), "bool")]]
    arrays += [
        wootz.ones(2, dtype="complex64"),
        wootz.ones((1, 1, 2, 2), dtype="float16"),
        wootz.ones(2, dtype="int64"),
    ]
    odd = [None, 0, -1, 2**62, float("nan"), (), (2**62, 2**62), "a"]
    functions = [getattr(module, name) for module in (wootz, wootz.nn) for name in module.__all__]
    for function in filter(inspect.isfunction, functions):
        if function in (wootz.set_default_device, wootz.synchronize, wootz.split, wootz.nn.seed):
            continue
        takes_axis = "axis" in inspect.signature(function).parameters
        for x, other in itertools.product(arrays, [*arrays, *odd]):
            calls = [((x,), {}), ((other,), {}), ((x, other), {}), ((x, x, other), {})]
            for args, kwargs in calls + [((x,), {"axis": other})] * takes_axis:
                with contextlib.suppress(Exception):
                    function(*args, **kwargs).wait()


def test_pickling_keeps_the_type_and_the_device(device: wootz.Device) -> None:
    x = wootz.astype(wootz.arange(6).reshape(2, 3), "bfloat16").T
    back = pickle.loads(pickle.dumps(x))
    assert (back.dtype, back.device, back.tolist()) == (x.dtype, device, x.tolist())


def test_files(tmp_path: Path) -> None:
    wootz.io.save(tmp_path / "x.npy", wootz.arange(3))
    assert np.load(tmp_path / "x.npy").tolist() == wootz.io.load(tmp_path / "x.npy").tolist() == [0, 1, 2]
    np.savez(tmp_path / "all.npz", a=np.ones(1))
    wootz.io.save(tmp_path / "all.npz", wootz.zeros(1), "b")
    assert {name: x.tolist() for name, x in wootz.io.load_all(tmp_path / "all.npz").items()} == {"a": [1], "b": [0]}
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\x01")
    with pytest.raises(ValueError):
        wootz.io.load(tmp_path / "x.npy")


def test_queues_events_and_recordings(device: wootz.Device) -> None:
    x, other = wootz.zeros(4), wootz.Queue(device)
    start = device.queue.record_event()
    with other:
        other.run_after(start)
        x += 1
    assert other.record_event().elapsed_since(start) >= 0 and start.is_done()
    recording, doubled = device.record(lambda: x * 2)
    x += 1
    recording.replay()
    assert doubled.tolist() == [4] * 4


@wootz.compile
def total(x: Array) -> Array:
    return (x * x).sum()


def test_threads_share_arrays_and_compiled_functions(device: wootz.Device) -> None:
    count = wootz.zeros(1, dtype="int32")

    def work(value: int) -> float:
        count[...] += 1
        return float(total(wootz.full(1 + value % 2, float(value))))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(64))) == [value**2 * (1 + value % 2) for value in range(64)]
    assert int(count) == 64


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_processes(method: str) -> None:
    arrays = [wootz.full(1 << 16, value) for value in (1.0, 2.0)]
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert [float(each) for each in pool.map_async(total, arrays).get(120)] == [1 << 16, 1 << 18]


def test_a_wait_lets_threads_run_and_ends_on_ctrl_c() -> None:
    # A background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # However quick the machine is, the work must outlast the signal.
    x = wootz.ones((256, 256))
    while min(timeit.repeat("(x @ x).wait()", number=1, repeat=2, globals={"x": x})) < 0.05:
        x = wootz.ones((len(x) * 4 // 3,) * 2)
    with wootz.Queue("cpu") as queue:
        products = [x @ x for _ in range(24)]
        end = queue.record_event()
    # The signal comes from a thread, which can only run if the wait has let go of the interpreter.
    timer = threading.Timer(0.01, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        end.wait()
    assert not end.is_done()
    assert float(products[-1][0, 0]) == len(x)
