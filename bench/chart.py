"""A bar chart of speed-ups, as SVG."""

import math
from html import escape

LABELS, PLOT, TOP, ROW = 150, 520, 52, 16


def bars(title: str, speed_ups: dict[str, float]) -> str:
    """Bars grow from 1x on a logarithmic axis, so a loss and a gain of the same factor look alike."""
    least = math.floor(math.log2(min(0.5, *speed_ups.values())))
    most = math.ceil(math.log2(max(2.0, *speed_ups.values())))
    width, height = LABELS + PLOT + 50, TOP + ROW * len(speed_ups) + 8

    def x(speed_up: float) -> float:
        return round(LABELS + PLOT * (math.log2(speed_up) - least) / (most - least), 1)

    parts = [f'<text x="8" y="20" font-size="14">{escape(title)}</text>']
    for tick in (2.0**power for power in range(least, most + 1)):
        parts.append(f'<path d="M{x(tick)} {TOP - 4}V{height - 6}" stroke="{"#444" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x(tick)}" y="{TOP - 9}" text-anchor="middle">{tick:g}x</text>')
    for index, (name, speed_up) in enumerate(speed_ups.items()):
        y = TOP + ROW * index
        left, right = sorted((x(1), x(speed_up)))
        colour = "#2b6cb0" if speed_up >= 1 else "#c05621"
        parts.append(f'<text x="{LABELS - 10}" y="{y + 10}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<rect x="{left}" y="{y}" width="{right - left:.1f}" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{right + 4:.1f}" y="{y + 10}">{speed_up:.2f}</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="11">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
