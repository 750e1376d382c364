"""wootz's operations on PyTorch's tensors, with gradients, in eager code and inside `torch.compile`.

Each function calls an operator in `torch.ops.wootz`. Nothing is copied, and on CUDA the work is in order with the
current stream. The results are contiguous, and equal those of the functions of the same name in `wootz`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from . import _native
from ._native import Array
from ._operations import Pair, pooling

__all__ = [
    "argsort",
    "attention",
    "avg_pool2d",
    "cumulative_prod",
    "cumulative_sum",
    "max_pool2d",
    "scan",
    "sequence_bounds",
    "sort",
    "top_k",
]

_LIBRARY = torch.library.Library("wootz", "DEF")


def _operator(schema: str, fake: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Defines an operator from a function on arrays, whose first argument is one, and gives its caller."""
    name = schema.partition("(")[0]

    def define(function: Callable[..., Any]) -> Callable[..., Any]:
        def on_tensors(*args: Any) -> Any:
            stream = _enter_stream(args[0])
            results = function(*(_imported(arg) if isinstance(arg, Tensor) else arg for arg in args))
            if isinstance(results, Array):
                return _exported(results, stream)
            return tuple(_exported(result, stream) for result in results)

        _LIBRARY.define(schema, tags=(torch.Tag.cudagraph_unsafe, torch.Tag.pt2_compliant_tag))
        for key in ("CPU", "CUDA"):
            _LIBRARY.impl(name, on_tensors, key)
        torch.library.register_fake(f"wootz::{name}", fake, lib=_LIBRARY)
        operator = getattr(torch.ops.wootz, name).default

        def call(*args: Any) -> Any:
            # PyTorch would take the tangent of a Python operator to be zero.
            if any(isinstance(arg, Tensor) and unpack_dual(arg).tangent is not None for arg in args):
                raise NotImplementedError(f"wootz's `{name}` has no forward-mode derivative")
            return operator(*args)

        return call

    return define


def _enter_stream(x: Tensor) -> int:
    """Puts the current stream's work before the default stream's, which wootz follows, and gives its handle."""
    if not x.is_cuda:
        return 0
    stream = torch.cuda.current_stream(x.get_device())
    if stream.cuda_stream:
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("wootz's operators cannot be captured in a CUDA graph")
        torch.cuda.default_stream(x.device).wait_stream(stream)
    return int(stream.cuda_stream)


def _imported(x: Tensor) -> Array:
    return _native.import_capsule(torch.utils.dlpack.to_dlpack(x))


def _exported(x: Array, stream: int) -> Tensor:
    return torch.from_dlpack(_native.export_capsule(x, stream, False))


def _gradient(name: str, backward: Callable[..., Any], setup: Callable[..., None]) -> None:
    torch.library.register_autograd(f"wootz::{name}", backward, setup_context=setup, lib=_LIBRARY)


def _like(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return x.new_empty(x.shape, dtype=dtype)


_MASK = "Tensor? bounds, bool causal, int? window, float? scale, Tensor? bias"


def _fake_attention(q: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return _like(q), q.new_empty(q.shape[:-1], dtype=torch.promote_types(q.dtype, torch.float32))


@_operator(f"attention(Tensor q, Tensor k, Tensor v, {_MASK}) -> (Tensor, Tensor)", _fake_attention)
def _attention_op(q: Array, k: Array, v: Array, *mask: Any) -> Sequence[Array]:
    return _native.attention(q, k, v, mask, True)


@_operator(
    f"attention_backward(Tensor q, Tensor k, Tensor v, Tensor y, Tensor lse, Tensor dy, {_MASK})"
    " -> (Tensor, Tensor, Tensor)",
    lambda q, k, v, *_: (_like(q), _like(k), _like(v)),
)
def _attention_backward_op(*args: Any) -> Sequence[Array]:
    # These lie as their inputs do, and the operator promises contiguous ones.
    return [_native.packed(gradient) for gradient in _native.attention_grad(args[:6], args[6:])]


def _keep_attention(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    q, k, v, bounds, *ctx.options, bias = inputs
    ctx.save_for_backward(q, k, v, *output, bounds, bias)
    ctx.mark_non_differentiable(output[1])


def _attention_backward(ctx: Any, dy: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    *arrays, bounds, bias = ctx.saved_tensors
    if bias is not None and bias.requires_grad:
        raise NotImplementedError("wootz's attention has no gradient for `bias`; detach it")
    return *_attention_backward_op(*arrays, dy, bounds, *ctx.options, bias), *[None] * 5


_gradient("attention", _attention_backward, _keep_attention)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    bounds: Tensor | None = None,
    causal: bool = False,
    window: int | None = None,
    scale: float | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """`wootz.attention`, of `[…, heads, tokens, width]`."""
    return _attention_op(q, k, v, bounds, causal, window, scale, bias)[0]


@_operator("sequence_bounds(Tensor ids) -> Tensor", lambda ids: ids.new_empty((*ids.shape[:-1], 2, ids.shape[-1])))
def _sequence_bounds_op(ids: Array) -> Array:
    return _native.sequence_bounds(ids, None)


def sequence_bounds(ids: Tensor, /) -> Tensor:
    """`wootz.sequence_bounds`."""
    return _sequence_bounds_op(ids.detach())


@_operator("sort(Tensor x, int axis, bool descending) -> Tensor", lambda x, *_: _like(x))
def _sort_op(x: Array, axis: int, descending: bool) -> Array:
    return _native.sort(x, axis, descending, False)


@_operator("argsort(Tensor x, int axis, bool descending) -> Tensor", lambda x, *_: _like(x, torch.int64))
def _argsort_op(x: Array, axis: int, descending: bool) -> Array:
    return _native.sort(x, axis, descending, True)


def _keep_input(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    x, *ctx.options = inputs
    ctx.save_for_backward(x)


def _sort_backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    order = _argsort_op(ctx.saved_tensors[0].detach(), *ctx.options)
    return torch.zeros_like(dy).scatter(ctx.options[0], order, dy), None, None


_gradient("sort", _sort_backward, _keep_input)


def sort(x: Tensor, /, *, axis: int = -1, descending: bool = False) -> Tensor:
    """`wootz.sort`."""
    return _sort_op(x, axis, descending)


def argsort(x: Tensor, /, *, axis: int = -1, descending: bool = False) -> Tensor:
    """`wootz.argsort`."""
    return _argsort_op(x.detach(), axis, descending)


def _fake_top_k(x: Tensor, k: int, axis: int, _: bool) -> tuple[Tensor, Tensor]:
    shape = list(x.shape)
    shape[axis] = k
    return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)


@_operator("top_k(Tensor x, SymInt k, int axis, bool largest) -> (Tensor, Tensor)", _fake_top_k)
def _top_k_op(x: Array, k: int, axis: int, largest: bool) -> Sequence[Array]:
    return _native.top_k(x, k, axis, not largest)


def _keep_top_k(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.shape, ctx.axis = inputs[0].shape, inputs[2]
    ctx.save_for_backward(output[1])


def _top_k_backward(ctx: Any, dy: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    return dy.new_zeros(ctx.shape).scatter(ctx.axis, ctx.saved_tensors[0], dy), None, None, None


_gradient("top_k", _top_k_backward, _keep_top_k)


def top_k(x: Tensor, k: int, /, *, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    """`wootz.top_k`: the elements, and their positions."""
    return _top_k_op(x, k, axis, largest)


_SCAN = "str combine, int axis, bool reverse, bool exclusive"


def _fake_scan(x: Tensor, combine: str, *_: Any) -> Tensor:
    if x.is_floating_point() or combine in ("max", "min"):
        return _like(x)
    return _like(x, torch.int64 if x.dtype.is_signed or x.dtype is torch.bool else torch.uint64)


@_operator(f"scan(Tensor x, {_SCAN}) -> Tensor", _fake_scan)
def _scan_op(x: Array, combine: str, axis: int, reverse: bool, exclusive: bool) -> Array:
    return _native.scan(combine, x, axis, None, reverse, exclusive)


@_operator(f"scan_backward(Tensor x, Tensor dy, {_SCAN}) -> Tensor", lambda x, *_: _like(x))
def _scan_backward_op(x: Array, dy: Array, combine: str, axis: int, reverse: bool, exclusive: bool) -> Array:
    return _native.packed(_native.vjp(lambda x: _native.scan(combine, x, axis, None, reverse, exclusive), x, dy)[1])


def _scan_backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    combine, axis, reverse, exclusive = ctx.options
    if combine == "sum":
        return _scan_op(dy, combine, axis, not reverse, exclusive), *[None] * 4
    return _scan_backward_op(ctx.saved_tensors[0], dy, *ctx.options), *[None] * 4


def _keep_scan(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, *ctx.options = inputs
    ctx.save_for_backward(None if ctx.options[0] == "sum" else x)


_gradient("scan", _scan_backward, _keep_scan)


def scan(x: Tensor, combine: str, /, *, axis: int = -1, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """`wootz.scan`: the running "sum", "prod", "max" or "min"."""
    return _scan_op(x, combine, axis, reverse, exclusive)


def cumulative_sum(x: Tensor, /, *, axis: int = -1) -> Tensor:
    """`wootz.cumulative_sum`."""
    return scan(x, "sum", axis=axis)


def cumulative_prod(x: Tensor, /, *, axis: int = -1) -> Tensor:
    """`wootz.cumulative_prod`."""
    return scan(x, "prod", axis=axis)


_POOL = "bool is_max, int[2] kernel, int[2] stride, int[4] padding, int[2] dilation, bool exclude_padding"


def _fake_pool(x: Tensor, _: bool, kernel: Any, stride: Any, padding: Any, dilation: Any, __: bool) -> Tensor:
    spans = [dilation[axis] * (kernel[axis] - 1) + 1 - sum(padding[2 * axis : 2 * axis + 2]) for axis in range(2)]
    return x.new_empty((*x.shape[:2], *((x.shape[2 + axis] - spans[axis]) // stride[axis] + 1 for axis in range(2))))


@_operator(f"pool(Tensor x, {_POOL}) -> Tensor", _fake_pool)
def _pool_op(x: Array, is_max: bool, kernel: Any, *options: Any) -> Array:
    return _native.pool(x, None, is_max, kernel, options[:3], options[3])


@_operator(f"pool_backward(Tensor x, Tensor dy, {_POOL}) -> Tensor", lambda x, *_: _like(x))
def _pool_backward_op(x: Array, dy: Array, is_max: bool, kernel: Any, *options: Any) -> Array:
    return _native.pool(x, dy, is_max, kernel, options[:3], options[3])


_gradient("pool", lambda ctx, dy: (_pool_backward_op(*ctx.saved_tensors, dy, *ctx.options), *[None] * 6), _keep_input)


def _refuse_second_gradient(ctx: Any, *_: Tensor) -> None:
    raise NotImplementedError("this operator of wootz's has no second gradient")


for _name in ("attention_backward", "scan_backward", "pool_backward"):
    _gradient(_name, _refuse_second_gradient, lambda ctx, inputs, output: None)


def max_pool2d(
    x: Tensor, kernel_size: Pair, stride: Pair | None = None, padding: Pair = 0, dilation: Pair = 1
) -> Tensor:
    """`wootz.max_pool2d`."""
    kernel, moves = pooling(kernel_size, stride, padding, dilation)
    return _pool_op(x, True, kernel, *moves, False)


def avg_pool2d(
    x: Tensor,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    *,
    count_include_pad: bool = True,
) -> Tensor:
    """`wootz.avg_pool2d`."""
    kernel, moves = pooling(kernel_size, stride, padding, dilation)
    return _pool_op(x, False, kernel, *moves, not count_include_pad)
