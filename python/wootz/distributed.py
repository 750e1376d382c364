"""Several processes, each with one device, that `mpirun` or `srun` has started.

MPI, and on CUDA also NCCL, are loaded at run time. With no launcher the group has one member and needs neither.
"""

import functools

from . import _native
from ._devices import default_device
from ._native import Group

__all__ = ["Group", "world"]


@functools.cache
def world() -> Group:
    """The group of all the processes that the launcher started, or of this one alone.

    The first call connects them, each with its default device, so it waits until all have made it.
    """
    return _native.world(default_device())
