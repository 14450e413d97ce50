"""What a benchmark gives: our measure, another from the same run, and the ratio we aim for."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).resolve().parents[2] / ".peers"


@dataclass(frozen=True)
class Figure:
    work: str
    beside: str
    ours: float
    theirs: float
    unit: str
    at_most: float | None = None
    """The aim for ours / theirs, where theirs is a limit."""
    times_less: float | None = None
    """The aim for theirs / ours, where theirs is a rival."""

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if self.at_most else self.theirs / self.ours

    @property
    def met(self) -> bool:
        return self.ratio <= self.at_most if self.at_most else self.ratio >= (self.times_less or 0)


def peer(name: str, *requirements: str) -> Path:
    """The `bin` folder of an environment that holds these pinned packages and nothing of ours."""
    home = PEERS / name
    stamp, wanted = home / "requirements", "\n".join(requirements)
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *requirements], check=True)
        stamp.write_text(wanted)
    return home / "bin"


def clean_environment(home: Path) -> dict[str, str]:
    """With no key, setting or cache of the user's."""
    who = {"NAME": "bench", "EMAIL": "bench@localhost"}
    identity = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in who.items()}
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", **identity}
