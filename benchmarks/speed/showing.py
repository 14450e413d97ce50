"""Figures as a table and as a chart."""

import math
from collections.abc import Sequence
from html import escape

from benchmarks.speed.figures import Figure

HEADING = "| Work | Ours | Beside | Theirs | Ratio | Aim |\n|---|---|---|---|---|---|"
LABELS, BARS, LINE = 520, 300, 22
"""In pixels."""


def row(figure: Figure) -> str:
    ours, theirs = (f"{_short(value)} {figure.unit}" for value in (figure.ours, figure.theirs))
    if figure.at_most:
        ratio, aim = f"{figure.ratio:.2f}x", f"at most {figure.at_most:g}x"
    else:
        ratio, aim = f"{figure.ratio:.3g}x less", f"{figure.times_less:g}x less"
    aim += "" if figure.met else ": **missed**"
    return f"| {figure.work} | {ours} | {figure.beside} | {theirs} | {ratio} | {aim} |"


def chart(figures: Sequence[Figure]) -> str:
    """A bar for each rival, on a log scale, with a tick at the aim."""
    rivals = [figure for figure in figures if figure.times_less]
    longest = max((max(one.ratio, one.times_less) for one in rivals), default=2)

    def x(ratio: float) -> float:
        return round(LABELS + BARS * math.log(max(ratio, 1)) / math.log(max(longest, 2)), 1)

    title = "How many times less braidwork takes (log scale; a tick marks the aim)"
    shapes = [f'<text x="10" y="{LINE}" font-weight="bold">{title}</text>']
    for number, figure in enumerate(rivals, start=2):
        y, end = number * LINE, x(figure.ratio)
        label, colour = f"{figure.work}: {figure.beside}", "#2a7f62" if figure.met else "#c9722a"
        shapes += [
            f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(label)}</text>',
            f'<path d="M{LABELS} {y - 4}H{end}" stroke="{colour}" stroke-width="14"/>',
            f'<path d="M{x(figure.times_less)} {y - 13}v18" stroke="black"/>',
            f'<text x="{max(end, x(figure.times_less)) + 6}" y="{y}">{figure.ratio:.3g}x</text>',
        ]
    size = f'width="{LABELS + BARS + 60}" height="{(len(rivals) + 2) * LINE}"'
    font = 'font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
