"""PyTorch's fused attention kernels, on a workload of `wootz bench`."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, cycle, takewhile
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

DOCUMENTS = Path(__file__).resolve().parent.parent / "crates/wootz-cli/src/bench/documents.json"
Attend = Callable[[Any, Any, Any], Any]


def document_edges(documents: str | list[int], tokens: int) -> list[int]:
    lengths = json.loads(DOCUMENTS.read_text())[documents] if isinstance(documents, str) else documents
    return [0, *takewhile(lambda edge: edge < tokens, accumulate(cycle(lengths))), tokens]


def batched(backend: SDPBackend, causal: bool, q: Any, k: Any, v: Any) -> Any:
    with sdpa_kernel(backend):
        return scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)


def for_batches(causal: bool, on_gpu: bool) -> Iterator[tuple[str, Attend]]:
    """Each takes [batch, heads, tokens, width]."""
    yield "FlashAttention-2" if on_gpu else "PyTorch", partial(batched, SDPBackend.FLASH_ATTENTION, causal)
    if on_gpu:
        yield "cuDNN", partial(batched, SDPBackend.CUDNN_ATTENTION, causal)


def for_documents(edges: list[int], causal: bool, on_gpu: bool) -> Iterator[tuple[str, Attend]]:
    """Each takes [tokens, heads, width]."""
    lengths = [end - start for start, end in zip(edges, edges[1:], strict=False)]

    def in_equal_parts(attend: Attend, parts: int, *arrays: Any) -> Any:
        return attend(*(x.unflatten(0, (parts, -1)).transpose(1, 2) for x in arrays)).transpose(1, 2).flatten(0, 1)

    if len(set(lengths)) == 1:
        for peer, attend in for_batches(causal, on_gpu):
            yield peer, partial(in_equal_parts, attend, len(lengths))
    elif not on_gpu:
        alone = partial(in_equal_parts, partial(batched, SDPBackend.FLASH_ATTENTION, causal), 1)
        yield "PyTorch", lambda *arrays: torch.cat(list(map(alone, *(x.split(lengths) for x in arrays))))
    else:
        from torch.nn.attention.varlen import varlen_attn

        starts, longest = torch.tensor(edges, dtype=torch.int32, device="cuda"), max(lengths)
        flash = partial(varlen_attn, window_size=(-1, 0) if causal else (-1, -1))
        yield "FlashAttention-2", lambda q, k, v: flash(q, k, v, starts, starts, longest, longest)

        owners = torch.repeat_interleave(starts.diff())

        def sees(_batch: Any, _head: Any, query: Any, key: Any) -> Any:
            together = owners[query] == owners[key]
            return together & (key <= query) if causal else together

        torch.compiler.reset()
        mask = flex_attention.create_block_mask(sees, None, None, edges[-1], edges[-1], device="cuda")
        compiled = torch.compile(flex_attention.flex_attention, dynamic=False)
        yield "FlexAttention", partial(in_equal_parts, partial(compiled, block_mask=mask, enable_gqa=True), 1)


def calls(workload: dict[str, Any], inputs: list[Any]) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each peer's name, and its call."""
    options, on_gpu = workload.get("options", {}), inputs[0].is_cuda
    if options.keys() - {"causal"}:
        raise ValueError(f"of attention's options the peers take only `causal`, but {workload['name']} has {options}")
    causal, gradient = options.get("causal", False), workload.get("gradient", False)
    if "documents" in workload:
        inputs = [x.transpose(0, 1).contiguous() for x in inputs]
        ways = for_documents(document_edges(workload["documents"], len(inputs[0])), causal, on_gpu)
    else:
        ways = for_batches(causal, on_gpu)
    inputs, dy = [x.requires_grad_(gradient) for x in inputs], torch.randn_like(inputs[0])

    def with_gradient(attend: Attend) -> Any:
        return torch.autograd.grad(attend(*inputs), inputs, dy)

    for peer, attend in ways:
        yield peer, partial(with_gradient, attend) if gradient else partial(attend, *inputs)
