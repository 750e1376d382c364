"""What a workload gives the driver, and what workloads share."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import wootz

T = TypeVar("T")
Call = Callable[[], Any]


@dataclass
class Program:
    """The same work in wootz and in its peers."""

    ours: Any
    """A compiled function with no arguments, which returns a list of arrays."""
    reference: Call
    """The same list, from eager PyTorch."""
    peers: dict[str, Callable[[], Call]]
    """By name, what prepares each peer's call."""
    tolerance: float | None = None


@dataclass
class Machine:
    """The device, and the sizes and types that go with it."""

    device: str

    @property
    def is_gpu(self) -> bool:
        return self.device == "cuda"

    @property
    def dtype(self) -> Any:
        return self.pick(torch.bfloat16, torch.float32)

    @property
    def our_dtype(self) -> str:
        return self.pick("bfloat16", "float32")

    @property
    def tolerance(self) -> float:
        return self.pick(2e-2, 1e-3)

    def pick(self, gpu: T, cpu: T) -> T:
        return gpu if self.is_gpu else cpu

    def normal(self, *shape: int, dtype: Any = None) -> Any:
        return torch.randn(shape, device=self.device, dtype=dtype or self.dtype)

    def integers(self, below: int, count: int) -> Any:
        return torch.randint(below, (count,), device=self.device)

    def replayed(self, call: Call) -> Call:
        """On CUDA, `call` as a graph, which spares the peer its time on the host."""
        if not self.is_gpu:
            return call
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            for _ in range(3):
                call()
        with torch.cuda.graph(graph, stream=side):
            call()
        return graph.replay

    def eager_and_compiled(self, build: Callable[[Callable[[Any], Any]], Call]) -> dict[str, Callable[[], Call]]:
        """`build` gives a call, in which it has passed what can be compiled through its argument."""
        return {
            "PyTorch": lambda: self.replayed(build(lambda function: function)),
            "torch.compile": lambda: self.replayed(build(lambda function: torch.compile(function, dynamic=False))),
        }

    def training_step(self, wrap: Callable[[Any], Any], find_loss: Call, optimiser: Any) -> Call:
        """PyTorch's, with bfloat16 products on CUDA. `wrap` may compile the loss."""

        @wrap
        def mixed() -> Any:
            with torch.autocast(self.device, torch.bfloat16, enabled=self.is_gpu):
                return find_loss()

        def step() -> Any:
            optimiser.zero_grad()
            (loss := mixed()).backward()
            optimiser.step()
            return [loss.detach()]

        return step


def our_training_step(find_loss: Callable[[Any], Any], model: Any, optimiser: Any, rate: float) -> Any:
    @wootz.compile
    def step() -> Any:
        loss, gradients = wootz.value_and_grad(find_loss)(model)
        optimiser.update(model, gradients, rate)
        return [loss]

    return step


def copy(tensor: Any) -> Any:
    """A tensor's elements, in wootz's own memory."""
    return wootz.asarray(wootz.from_dlpack(tensor.detach().contiguous()), copy=True)


def weights(module: Any) -> dict[str, Any]:
    return {name: copy(tensor) for name, tensor in module.named_parameters()}


def lengths(tokens: int, median: int, longest: int) -> list[int]:
    """Documents of log-normal lengths, which have so many tokens together."""
    source, sizes, left = random.Random(tokens + median), [], tokens
    while left:
        sizes.append(min(max(round(median * source.lognormvariate(0, 0.9)), 1), longest, left))
        left -= sizes[-1]
    return sizes


def owners(machine: Machine, sizes: list[int]) -> Any:
    """The segment id of each token, for wootz."""
    return copy((torch.repeat_interleave(torch.tensor(sizes, device=machine.device)) + 1).int())
