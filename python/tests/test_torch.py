"""`wootz.torch`, against PyTorch's own operators."""

from collections.abc import Callable
from typing import Any

import pytest
import wootz

torch = pytest.importorskip("torch")
F, ours, ops = torch.nn.functional, wootz.torch, torch.ops.wootz


def plain_attention(x: Any) -> Any:
    return F.scaled_dot_product_attention(x, x[:, :2].sin(), x[:, 2:], is_causal=True, enable_gqa=True)


def packed_attention(x: Any, is_ours: bool) -> Any:
    ids = (torch.arange(6, device=x.device) // 4 + 1).int()
    if is_ours:
        return ours.attention(x, x.cos(), x, bounds=ours.sequence_bounds(ids), scale=0.3)
    return F.scaled_dot_product_attention(x, x.cos(), x, attn_mask=ids[:, None] == ids, scale=0.3)


PAIRS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "attention": (lambda x: ours.attention(x, x[:, :2].sin(), x[:, 2:], causal=True), plain_attention),
    "packed attention": (lambda x: packed_attention(x, True), lambda x: packed_attention(x, False)),
    "sort": (lambda x: ours.sort(x, axis=1, descending=True), lambda x: x.sort(1, descending=True).values),
    "argsort": (lambda x: x.gather(-1, ours.argsort(x)), lambda x: x.sort().values),
    "top_k": (lambda x: ours.top_k(x.mT, 3)[0], lambda x: x.mT.topk(3).values),
    "cumulative_sum": (lambda x: ours.cumulative_sum(x, axis=2), lambda x: x.cumsum(2)),
    "cumulative_prod": (lambda x: ours.cumulative_prod(x), lambda x: x.cumprod(-1)),
    "scan": (lambda x: ours.scan(x, "max", reverse=True), lambda x: x.flip(-1).cummax(-1).values.flip(-1)),
    "max_pool2d": (lambda x: ours.max_pool2d(x, 3, 2, 1), lambda x: F.max_pool2d(x, 3, 2, 1)),
    "avg_pool2d": (lambda x: ours.avg_pool2d(x, (2, 3)), lambda x: F.avg_pool2d(x, (2, 3))),
}


def images(device: wootz.Device, batch: int = 2) -> Any:
    return torch.randn(batch, 4, 6, 8, generator=torch.Generator().manual_seed(0)).to(device.kind).requires_grad_()


def with_gradient(function: Callable[[Any], Any], x: Any) -> tuple[Any, Any]:
    y = function(x)
    return y, torch.autograd.grad(y, x, torch.arange(y.numel(), device=x.device).view(y.shape).cos())[0]


@pytest.mark.parametrize("name", PAIRS)
def test_results_and_gradients(sharing: wootz.Device, name: str) -> None:
    found, expected = (with_gradient(function, images(sharing)) for function in PAIRS[name])
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


ARGUMENTS: dict[str, Callable[[Any], tuple[Any, ...]]] = {
    "attention": lambda x: (x, x, x, None, True, 3, None, x.detach()[0, 0, :, :6]),
    "sequence_bounds": lambda x: (x[0, 0].detach().abs().int(),),
    "sort": lambda x: (x.mT, 1, True),
    "argsort": lambda x: (x.detach(), -1, False),
    "top_k": lambda x: (x, 2, 2, False),
    "scan": lambda x: (x, "prod", 3, True, True),
    "pool": lambda x: (x, True, [3, 2], [2, 1], [1, 0, 1, 1], [1, 2], False),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_opcheck(sharing: wootz.Device, name: str) -> None:
    arguments = ARGUMENTS[name](images(sharing))
    leaves = [each.detach().requires_grad_(each.requires_grad) if torch.is_tensor(each) else each for each in arguments]
    torch.library.opcheck(getattr(ops, name), leaves)


def test_inside_torch_compile(sharing: wootz.Device) -> None:
    def all_of_them(x: Any) -> Any:
        return torch.cat([pair[0](x).flatten() for pair in PAIRS.values()])

    x = images(sharing)
    compiled = torch.compile(all_of_them, fullgraph=True)
    torch.testing.assert_close(with_gradient(compiled, x), with_gradient(all_of_them, x), rtol=1e-4, atol=1e-4)


def test_work_is_in_order_with_the_current_stream(cuda: wootz.Device) -> None:
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 20, device="cuda")
        for count in range(1, 9):
            torch.cuda._sleep(10_000_000)
            assert ours.cumulative_sum(x.add_(1))[-1].item() == count << 20


def test_mistakes_raise(sharing: wootz.Device) -> None:
    x = images(sharing)
    with pytest.raises(ValueError, match="top_k"):
        ours.top_k(x, 9)
    with pytest.raises(wootz.DataError):
        ours.sequence_bounds(torch.tensor([1, -1], device=x.device))
    with pytest.raises(NotImplementedError, match="bias"):
        ours.attention(x, x, x, bias=x[..., :6]).sum().backward()


@pytest.mark.parametrize("name", [name for name in PAIRS if name != "argsort"])
def test_forward_mode_is_refused_and_never_zero(sharing: wootz.Device, name: str) -> None:
    x = images(sharing).detach()
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(PAIRS[name][0], (x,), (x,))
