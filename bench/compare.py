#!/usr/bin/env python3
"""Time wootz beside PyTorch, JAX and CuPy on a GPU, or PyTorch and NumPy on the CPU.

    bench/compare.py target/release/wootz --device cuda [--chart speed.svg]

Peers that are not installed are left out. Everyone is timed as `wootz bench` does it: after a
warm-up, a run queues about 30 ms of calls and waits once, and the figure is the median of five runs.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import chart
import spellings
from spellings import Timed, Workload

BUILT_IN = Path(__file__).resolve().parent.parent / "crates/wootz-cli/src/bench"


@dataclass
class Row:
    """One workload's result, in microseconds a call."""

    name: str
    ours: float
    peer: str
    theirs: float

    @property
    def speed_up(self) -> float:
        return self.theirs / self.ours


def microseconds(timed: Timed) -> float:
    def seconds_each(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count - 1):
            timed.call()
        timed.wait(timed.call())
        return (time.perf_counter() - began) / count

    seconds_each(2)
    estimate = seconds_each(1)
    count = min(2000, round(0.03 / estimate)) or 1
    return 1e6 * statistics.median(seconds_each(count) for _ in range(5))


def time_wootz(binary: str, device: str, workloads: list[Workload]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        listed = Path(folder, "workloads.json")
        listed.write_text(json.dumps(workloads))
        printed = subprocess.check_output([binary, "bench", str(listed), "--device", device, "--json"])
    return [entry["microseconds"] for entry in json.loads(printed)]


def fastest_peer(workload: Workload, on_gpu: bool) -> tuple[float, str]:
    times = []
    for peer, timed in spellings.candidates(workload, on_gpu):
        time.sleep(0.2)  # Lets the last peer's threads stop spinning, and a GPU cool.
        times.append((microseconds(timed), peer))
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", help="a release build of wootz")
    parser.add_argument("--device", default="cpu", help="for any GPU, the peers run on CUDA")
    parser.add_argument("--workloads", type=Path, help="by default, the built-in set for the device")
    parser.add_argument("--only", default="", help="parts of names, separated by commas")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the speed-ups in")
    parser.add_argument("--rounds", type=int, default=1, help="repeats it all, and keeps everyone's least times")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    on_gpu = arguments.device != "cpu"
    source = arguments.workloads or BUILT_IN / ("large.json" if on_gpu else "small.json")
    wanted = arguments.only.split(",")
    workloads = [each for each in json.loads(source.read_text()) if any(part in each["name"] for part in wanted)]
    if not workloads:
        sys.exit(f"no workload in {source} matches {arguments.only!r}")

    spellings.configure()
    ours, peers = [math.inf] * len(workloads), [(math.inf, "")] * len(workloads)
    for _ in range(arguments.rounds):
        ours = list(map(min, ours, time_wootz(arguments.binary, arguments.device, workloads)))
        for index, workload in enumerate(workloads):
            if sys.stderr.isatty():
                print(f"\r\033[KThe peers: {workload['name']}", end="", file=sys.stderr, flush=True)
            peers[index] = min(peers[index], fastest_peer(workload, on_gpu))
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr, flush=True)

    print("| Workload | wootz, µs | Fastest peer, µs | Speed-up |\n|---|--:|--:|--:|")
    rows = []
    for workload, our_time, (theirs, peer) in zip(workloads, ours, peers, strict=True):
        row = Row(workload["name"], our_time, peer, theirs)
        rows.append(row)
        print(f"| {row.name} | {row.ours:.1f} | {row.peer} {row.theirs:.1f} | {row.speed_up:.2f} |")
    print(f"\nGeometric mean: {statistics.geometric_mean(row.speed_up for row in rows):.2f}")
    if arguments.chart:
        title = f"wootz on {arguments.device}: speed-up over the fastest peer"
        arguments.chart.write_text(chart.bars(title, {row.name: row.speed_up for row in rows}))


if __name__ == "__main__":
    main()
