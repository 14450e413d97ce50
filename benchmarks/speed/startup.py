"""How long it takes to start, beside importing two of the libraries that it stands on."""

import subprocess
import sys

from benchmarks.speed.figures import Figure
from benchmarks.speed.sample import BRAIDWORK, seconds

FLOOR = "import pydantic, trio"
COMMANDS = {
    FLOOR: [sys.executable, "-c", FLOOR],
    "braidwork --help": [BRAIDWORK, "--help"],
    "import braidwork": [sys.executable, "-c", "import braidwork"],
}


def measure() -> list[Figure]:
    rounds = [{name: _milliseconds(argv) for name, argv in COMMANDS.items()} for _ in range(10)]
    best = {name: min(one[name] for one in rounds) for name in COMMANDS}
    floor = best.pop(FLOOR)
    return [Figure(f"`{name}`", f"`{FLOOR}`", best[name], floor, "ms") for name in best]


def _milliseconds(argv: list) -> float:
    return 1000 * seconds(lambda: subprocess.run(argv, check=True, capture_output=True))
