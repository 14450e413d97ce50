"""A Python environment for each slot, so that tests import the slot's code.

An editable install points at the user's checkout. With the user's environment, a slot's tests would
pass on the wrong code, and an install in a slot would repoint the user's install. So each slot gets
a thin environment that borrows the user's packages, with editable installs pointed at the slot.
"""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

USUAL_NAMES = (".venv", "venv")
LONGEST_SCRIPT = 100_000


@dataclass(frozen=True)
class PythonEnv:
    path: Path
    checkout: Path

    @classmethod
    def find(cls, checkout: Path, env: Mapping[str, str]) -> "PythonEnv | None":
        """Find the virtual environment in which the user runs this project."""
        places = [checkout / name for name in USUAL_NAMES]
        places += [Path(env["VIRTUAL_ENV"])] if env.get("VIRTUAL_ENV") else []
        found = [cls(place, checkout) for place in places if _site_packages(place)]
        return max(found, key=lambda one: one._has_editable_install(), default=None)

    @property
    def name(self) -> str:
        """The folder name under which the project's commands expect the environment."""
        return self.path.name if self.path.parent == self.checkout else USUAL_NAMES[0]

    @property
    def version(self) -> str:
        """A fingerprint that changes when a package is installed or removed."""
        return f"{self.path} {[site.stat().st_mtime_ns for site in _site_packages(self.path)]}"

    def has(self, package: str) -> bool:
        return any((site / package).is_dir() for site in _site_packages(self.path))

    def create_thin_copy(self, target: Path, slot: Path) -> None:
        """Create the thin environment at `target`, for the worktree at `slot`."""
        moves = {self.checkout: slot, self.path: self.path}
        for site in _site_packages(self.path):
            thin = target / site.relative_to(self.path)
            thin.mkdir(parents=True)
            # Add the user's site-packages first, since .pth files import from it (Python skips the
            # .pth files inside it). Then move it last, so that the slot's code takes precedence.
            (thin / "!borrow.pth").write_bytes(os.fsencode(site) + b"\n")
            to_the_end = f"import sys; sys.path.sort(key=lambda path: path == {str(site)!a})\n"
            (thin / "~borrow.pth").write_text(to_the_end)
            for link in _editables(site):
                (thin / link.name).write_bytes(_rewrite_paths(link.read_bytes(), moves))
        shutil.copy(self.path / "pyvenv.cfg", target)
        (target / "bin").mkdir()
        for program in (self.path / "bin").iterdir():
            copy = target / "bin" / program.name
            if _is_script(program):
                copy.write_bytes(_rewrite_paths(program.read_bytes(), {self.path: target}))
                shutil.copymode(program, copy)
            else:
                copy.symlink_to(program.resolve())

    def _has_editable_install(self) -> bool:
        moves = {self.checkout: Path("/"), self.path: self.path}
        texts = (one.read_bytes() for lib in _site_packages(self.path) for one in _editables(lib))
        return any(_rewrite_paths(text, moves) != text for text in texts)


def alias(target: Path, place: Path) -> None:
    """Let commands such as `.venv/bin/pytest` find the environment at `target` under `place`."""
    place.mkdir()
    (place / ".gitignore").write_text("*\n")
    for entry in target.iterdir():
        (place / entry.name).symlink_to(entry)


def activated(env: Mapping[str, str], checkout: Path, slot: Path, thin: Path) -> dict[str, str]:
    """Return `env` with the slot's Python environment activated instead of the checkout's."""
    result = dict(env)
    if "PYTHONPATH" in env:
        moved = _rewrite_paths(os.fsencode(env["PYTHONPATH"]), {checkout: slot})
        result["PYTHONPATH"] = os.fsdecode(moved)
    slot_venvs = (slot / name for name in USUAL_NAMES)
    venv = next((place for place in (*slot_venvs, thin) if (place / "pyvenv.cfg").exists()), None)
    if venv:
        outer = [checkout / name for name in USUAL_NAMES] + [Path(env.get("VIRTUAL_ENV", thin))]
        path = env.get("PATH", os.defpath).split(os.pathsep)
        others = [entry for entry in path if Path(entry).parent not in outer]
        result |= {"VIRTUAL_ENV": str(venv), "PATH": os.pathsep.join([str(venv / "bin"), *others])}
        result.pop("UV_PROJECT_ENVIRONMENT", None)
    return result


def _site_packages(venv: Path) -> list[Path]:
    return sorted(venv.glob("lib/*/site-packages")) if (venv / "pyvenv.cfg").is_file() else []


def _editables(site: Path) -> list[Path]:
    """List the files that build tools use to implement editable installs."""
    return [*site.glob("*.pth"), *site.glob("_*editable*.py")]


def _is_script(program: Path) -> bool:
    if program.is_symlink() or not program.is_file() or program.stat().st_size > LONGEST_SCRIPT:
        return False
    return b"\0" not in program.read_bytes()


def _rewrite_paths(text: bytes, moves: Mapping[Path, Path]) -> bytes:
    """Replace whole paths in a text. If one path contains another, the longer match wins."""
    table = {os.fsencode(old): os.fsencode(new) for old, new in moves.items()}
    olds = b"|".join(map(re.escape, sorted(table, key=len, reverse=True)))
    return re.sub(rb"(?<![\w./-])(%s)(?![\w.-])" % olds, lambda match: table[match[1]], text)
