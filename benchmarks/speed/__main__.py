"""Runs the speed benchmarks that are named, or all, and prints a table in Markdown.

python -m benchmarks.speed [NAME ...] [--chart FILE.svg]
"""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.speed.showing import HEADING, chart, row

NAMES = (
    "whole_run",
    "graph",
    "merge_queue",
    "large_repository",
    "calls",
    "steps",
    "startup",
    "task_growth",
    "agent_growth",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed")
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
parser.add_argument("--chart", type=Path, metavar="FILE.svg")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(NAMES):
    parser.error(f"there is no {min(unknown)}. Choose from {', '.join(NAMES)}.")

figures = []
print(HEADING)
for name in arguments.names or NAMES:
    for figure in import_module(f"benchmarks.speed.{name}").measure():
        figures.append(figure)
        print(row(figure), flush=True)
if arguments.chart:
    arguments.chart.write_text(chart(figures))
