#!/usr/bin/env python3
"""Print further workloads for `wootz bench` and compare.py, as JSON.

    shapes.py odd large|small      the built-in set, with odd lengths and unaligned rows
    shapes.py attention            attention of other lengths, head counts and widths, for a large card
    shapes.py aspects ELEMENTS     arrays of about that many elements, from tall to wide
    shapes.py sizes ELEMENTS       arrays of up to that many elements, in steps of ten

Within an operation's rows of the last two, a dip in GB/s is a cliff between strategies.
"""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

BUILT_IN = Path(__file__).resolve().parent.parent / "crates/wootz-cli/src/bench"
Workload = dict[str, Any]

# Image sides are chosen so that the two operands of a gradient still fit each other.
ODD_SIDES = {56: 55, 112: 109, 224: 221}


def odd(workload: Workload) -> Workload:
    def shape(extents: list[int]) -> list[int]:
        if len(extents) == 4:
            return extents[:2] + [ODD_SIDES.get(side, side if side < 16 else side - 3) for side in extents[2:]]
        return [extent - 3 if extent > 16 else extent + 1 for extent in extents]

    options = {key: shape(value) if key == "shape" else value for key, value in workload["options"].items()}
    return workload | {"inputs": [shape(extents) for extents in workload["inputs"]], "options": options}


def along_axes(rows: int, columns: int) -> Iterator[Workload]:
    """Each operation that works along an axis of a matrix."""

    def entry(op: str, axis: int, inputs: list[list[int]], options: dict[str, Any], dtype: str = "f32") -> Workload:
        name = f"{op}-axis{axis}-{rows}x{columns}"
        return {"name": name, "op": op, "dtype": dtype, "inputs": inputs, "options": options}

    matrix = [rows, columns]
    for axis in (0, 1):
        yield entry("reduce", axis, [matrix], {"combine": "sum", "axes": [axis]})
        yield entry("accumulate", axis, [matrix], {"combine": "sum", "axis": axis})
        yield entry("softmax", axis, [matrix], {"axis": axis})
        yield entry("sort", axis, [matrix], {"axis": axis})
    yield entry("sortperm", 1, [matrix], {"axis": 1, "along-axis": True})
    yield entry("softmax-grad", 1, [matrix, matrix], {"axis": 1})
    yield entry("matvecmul", 1, [matrix, [columns]], {})
    yield entry("sequence-bounds", 1, [matrix], {}, "i32")


def by_operation(matrices: list[tuple[int, int]]) -> list[Workload]:
    tables = [list(along_axes(*matrix)) for matrix in matrices]
    return [workload for same_operation in zip(*tables, strict=True) for workload in same_operation]


def attention() -> Iterator[Workload]:
    def entries(documents: str | int, tokens: int, heads: int, kv_heads: int, width: int) -> Iterator[Workload]:
        name = f"{str(documents).split('-')[0]}-{tokens}x{heads}/{kv_heads}x{width}"
        inputs = [[count, tokens, width] for count in (heads, kv_heads, kv_heads)]
        lengths = documents if isinstance(documents, str) else [documents]
        forward: Workload = {"name": name, "op": "attention", "dtype": "bf16", "inputs": inputs}
        forward |= {"documents": lengths, "options": {"causal": documents != "short-65536"}}
        yield from (forward, forward | {"name": f"{name}-grad", "gradient": True})

    for width in (32, 64, 80, 96, 128):
        yield from entries("short-65536", 65536, 16, 16, width)
        yield from entries(4096, 32768, 16, 16, width)
    yield from entries("short-65536", 1 << 20, 16, 16, 64)
    yield from entries("short-65536", 50001, 12, 12, 64)
    yield from entries("mixed-32768", 25013, 28, 4, 128)
    yield from entries(1024, 16384, 12, 12, 64)
    yield from entries(3001, 15005, 32, 8, 128)
    yield from entries(16384, 16384, 7, 7, 128)
    caches = [(1, 32, 8, 100003, 128), (7, 28, 4, 30001, 128), (96, 12, 12, 1021, 64)]
    for batch, heads, kv_heads, keys, width in caches:
        inputs = [[batch, heads, 1, width], *2 * [[batch, kv_heads, keys, width]]]
        name = f"decode-{batch}x{keys}x{heads}/{kv_heads}x{width}"
        yield {"name": name, "op": "attention", "dtype": "bf16", "inputs": inputs}


def main() -> None:
    match sys.argv[1:]:
        case ["odd", "large" | "small" as size]:
            workloads = [odd(each) for each in json.loads((BUILT_IN / f"{size}.json").read_text())]
        case ["attention"]:
            workloads = list(attention())
        case ["aspects", count] if count.isdigit():
            widths = [3, 10, 33, 130, 515, 2050, 8195, 33001, 131075, 1048583, int(count) // 7]
            workloads = by_operation([(int(count) // width, width) for width in widths if 0 < width < int(count)])
        case ["sizes", count] if count.isdigit():
            sides = [math.isqrt(int(count) // 10**step) for step in (3, 2, 1, 0)]
            workloads = by_operation([(side, side) for side in sides])
        case _:
            sys.exit(__doc__)
    print("[", ",\n".join(map(json.dumps, workloads)), "]", sep="\n")


if __name__ == "__main__":
    main()
