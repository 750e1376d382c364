"""Runs `ranks.py` under `mpirun`, or under the command in `WOOTZ_TEST_MPIRUN`, whose absence is then a failure."""

import functools
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import wootz

RANKS = [sys.executable, str(Path(__file__).with_name("ranks.py"))]
SETTINGS = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "WOOTZ_DEVICE": "cpu"}


@functools.cache
def launcher() -> tuple[list[str], bool]:
    """The command, and whether it is Open MPI's."""
    command = shlex.split(os.environ.get("WOOTZ_TEST_MPIRUN", "mpirun"))
    if "WOOTZ_TEST_MPIRUN" not in os.environ and not shutil.which(command[0]):
        pytest.skip("mpirun is not installed")
    version = subprocess.run([command[0], "--version"], capture_output=True, text=True, check=True).stdout
    return ([*command, "--oversubscribe"], True) if "HYDRA" not in version else (command, False)


def run(command: list[str], check: bool = True, **settings: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=os.environ | SETTINGS | settings)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done.stdout


def on_ranks(size: int, name: str, **settings: str) -> str:
    return run([*launcher()[0], "-n", str(size), *RANKS, name], **settings)


def test_alone_it_needs_no_library(device: wootz.Device) -> None:
    assert run([*RANKS, "operations"], WOOTZ_MPI="absent", WOOTZ_DEVICE=device.kind) == "rank 0 of 1\n"


def test_operations() -> None:
    assert sorted(on_ranks(3, "operations").splitlines()) == [f"rank {rank} of 3" for rank in range(3)]


def test_a_slow_rank_is_waited_for() -> None:
    assert on_ranks(2, "slow", WOOTZ_TIMEOUT="1") == "sum 2.0\n" * 2


def test_a_rank_that_exits_is_an_error_at_once() -> None:
    output = on_ranks(3, "exits", WOOTZ_TIMEOUT="1000")
    assert output.count("rank 2 has exited") == output.count("still alone") == 2, output


def test_a_rank_that_dies_is_an_error_in_time() -> None:
    command, is_open_mpi = launcher()
    # MPICH's launcher does not reliably outlive a rank that is killed.
    options, fate = (["--enable-recovery"], "killed") if is_open_mpi else ([], "freezes")
    output = run([*command, *options, "-n", "3", *RANKS, fate], check=False, WOOTZ_TIMEOUT="2")
    assert len(re.findall("rank [01] after .*cannot go on", output)) == output.count("still alone") == 2, output


def test_a_forked_child_is_no_member() -> None:
    output = on_ranks(2, "forks")
    assert output.count("forked child") == output.count("sum 4.0") == 2, output


def test_beside_mpi4py() -> None:
    if not importlib.util.find_spec("mpi4py"):
        pytest.skip("mpi4py is not installed")
    assert on_ranks(2, "beside_mpi4py") == "sum 4.0\n" * 2


def test_a_missing_library_says_what_to_install() -> None:
    output = on_ranks(2, "joins", WOOTZ_MPI="absent")
    assert output.count("absent could not be loaded; install") == 2, output


def test_a_launcher_that_mpi_does_not_see_is_an_error() -> None:
    launcher()
    output = run([*RANKS, "joins"], SLURM_STEP_NUM_TASKS="4")
    assert "MPI sees 1 of the processes" in output


def test_ranks_on_different_kinds_of_device_are_an_error(wgpu: wootz.Device) -> None:
    apart = ["-n", "1", *RANKS, "joins", ":", "-n", "1", "env", "WOOTZ_DEVICE=wgpu", *RANKS, "joins"]
    assert run([*launcher()[0], *apart]).count("rank 0 runs on cpu, but rank 1 runs on wgpu") == 2
