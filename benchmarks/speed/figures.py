"""A benchmark's result: braidwork's measurement, and another from the same run to compare."""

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
    rival: bool = False
    """Whether `theirs` is another way to do the work. Otherwise it is a baseline or lower bound."""

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours if self.rival else self.ours / self.theirs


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
