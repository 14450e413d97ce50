"""Figures as a table and as a chart."""

import math
from collections.abc import Sequence
from html import escape

from benchmarks.speed.figures import Figure

HEADING = "| Work | braidwork | Compared with | Its figure | Ratio |\n|---|---|---|---|---|"
LABELS, BARS, LINE = 520, 300, 22
"""In pixels."""


def row(figure: Figure) -> str:
    ours, theirs = (f"{_short(value)} {figure.unit}" for value in (figure.ours, figure.theirs))
    if not figure.rival:
        ratio = f"{figure.ratio:.2f}x"
    elif figure.ratio >= 1:
        ratio = f"{figure.ratio:.3g}x less"
    else:
        ratio = f"{1 / figure.ratio:.3g}x more"
    return f"| {figure.work} | {ours} | {figure.beside} | {theirs} | {ratio} |"


def chart(figures: Sequence[Figure]) -> str:
    """A bar for each rival, on a log scale."""
    rivals = [figure for figure in figures if figure.rival]
    longest = max((one.ratio for one in rivals), default=2)

    def x(ratio: float) -> float:
        return round(LABELS + BARS * math.log(max(ratio, 1)) / math.log(max(longest, 2)), 1)

    title = "How many times less braidwork takes (log scale)"
    shapes = [f'<text x="10" y="{LINE}" font-weight="bold">{title}</text>']
    for number, figure in enumerate(rivals, start=2):
        y, end = number * LINE, x(figure.ratio)
        label = f"{figure.work}: {figure.beside}"
        shapes += [
            f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(label)}</text>',
            f'<path d="M{LABELS} {y - 4}H{end}" stroke="#2a7f62" stroke-width="14"/>',
            f'<text x="{end + 6}" y="{y}">{figure.ratio:.3g}x</text>',
        ]
    size = f'width="{LABELS + BARS + 60}" height="{(len(rivals) + 2) * LINE}"'
    font = 'font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
