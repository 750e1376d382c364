"""Each test that takes `device` runs on every device present, or on those that `WOOTZ_TEST_DEVICES` names."""

import functools
import os

import pytest
import wootz

_NAMED = os.environ.get("WOOTZ_TEST_DEVICES")


@functools.cache
def _open(name: str) -> wootz.Device:
    if _NAMED is not None and name not in _NAMED.split(","):
        pytest.skip(f"WOOTZ_TEST_DEVICES leaves out {name}")
    try:
        return wootz.Device(name)
    except (RuntimeError, ValueError) as error:
        if _NAMED is not None:
            raise
        pytest.skip(f"no {name} device: {error}")


def _as_default(name: str) -> wootz.Device:
    wootz.set_default_device(_open(name))
    return wootz.default_device()


@pytest.fixture(autouse=True)
def _start_on_the_cpu() -> None:
    wootz.set_default_device("cpu")


@pytest.fixture(params=["cpu", "cuda", "wgpu"])
def device(request: pytest.FixtureRequest) -> wootz.Device:
    return _as_default(request.param)


@pytest.fixture(params=["cpu", "cuda"])
def sharing(request: pytest.FixtureRequest) -> wootz.Device:
    """A device whose memory other libraries can share."""
    return _as_default(request.param)


@pytest.fixture
def cuda() -> wootz.Device:
    return _as_default("cuda")


@pytest.fixture
def wgpu() -> wootz.Device:
    return _as_default("wgpu")
