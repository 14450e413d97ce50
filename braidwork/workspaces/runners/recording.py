"""Installs the hooks for one run of a check, and reads what they wrote.

The hooks find a temporary folder through $BRAIDWORK_RECORD:

    reports/RUNNER-*   one for each start of a runner: empty at first, and filled when it ends
    only/RUNNER        if `only/` exists, the tests to run. A runner with no file runs none
    root               the worktree's path
    keep-going         if it exists, a runner exits 0 when its only failures are tests

A hook removes the variable as its runner starts, so a runner that a test starts is left alone.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from braidwork.workspaces.runners import cargo, go, jest, junit, native
from braidwork.workspaces.runners.results import Case, Report, Results, by_name, numbered

ADAPTERS = {
    "pytest": native.ADAPTER,
    "unittest": native.ADAPTER,
    "node": native.ADAPTER,
    "jest": jest.ADAPTER,
    "vitest": jest.ADAPTER,
    "go": go.ADAPTER,
    "cargo": cargo.ADAPTER,
    "ctest": junit.ADAPTER,
}
FREE_TITLES = ("node", "jest", "vitest")
"""The runners that let two tests have one name."""
SHIMS = {name: name for name in ("go", "cargo", "ctest", "node")} | dict.fromkeys(
    ("python", "python3", "pytest"), "python"
)
"""Maps each program that is intercepted on PATH to its script."""
HOOKS = Path(__file__).with_name("hooks")
MOST_BYTES = 200_000_000
"""For all the reports of one check."""
_SETS_PYTHONPATH = re.compile(
    r"""\bPYTHONPATH=(?=["']?(?:[\w./:~]|\$\{?PWD\b|\$\(pwd\)|\$\{?\w+\}?[/:]))"""
)
"""Only to a value that cannot be empty: Python takes an empty entry for the current folder."""
_COLOUR = re.compile(r"(?:\x1b|\\u001b)(?:\[[0-9;]*m|\(B)")


@dataclass(frozen=True)
class Recording:
    """Records nothing. The subclasses say where results come from."""

    root: Path

    def command(self, command: str) -> str:
        return command

    def environment(self, env: dict[str, str]) -> dict[str, str]:
        return env

    def read(self) -> Results:
        return Results()


@dataclass(frozen=True)
class _Hooks(Recording):
    folder: Path
    keep_going: bool

    def install(self, only: Sequence[Case] | None) -> None:
        for language in ("python", "node"):
            skipped = shutil.ignore_patterns("__pycache__")
            shutil.copytree(HOOKS / language, self.folder / language, ignore=skipped)
        # pytest finds its plugin by this metadata. Unlike with -p, a missing plugin is no error.
        (plugin := self.folder / "python/braidwork_hook-1.dist-info").mkdir()
        (plugin / "METADATA").write_text(
            "Metadata-Version: 2.1\nName: braidwork-hook\nVersion: 1\n"
        )
        (plugin / "entry_points.txt").write_text("[pytest11]\nbraidwork = braidwork_pytest\n")
        (self.folder / "root").write_bytes(bytes(self.root))
        (self.folder / "bin").mkdir()
        (self.folder / "reports").mkdir()
        if self.keep_going:
            (self.folder / "keep-going").touch()
        if only is not None:
            (self.folder / "only").mkdir()
            for runner in {case.runner for case in only}:
                selection = ADAPTERS[runner].select([c for c in only if c.runner == runner])
                (self.folder / "only" / runner).write_text(selection, encoding="utf-8")

    def command(self, command: str) -> str:
        """Keep the hooks importable where the command sets PYTHONPATH itself."""
        if not re.fullmatch(r"[\w/.-]+", str(self.folder)):  # it would need quoting
            return command
        return _SETS_PYTHONPATH.sub(f"PYTHONPATH={self.folder}/python:", command)

    def environment(self, env: dict[str, str]) -> dict[str, str]:
        path = env.get("PATH", os.defpath)
        for program, script in SHIMS.items():
            if shutil.which(program, path=path):
                parts = (HOOKS / "shims" / f"{name}.sh" for name in ("common", script))
                (shim := self.folder / "bin" / program).write_bytes(
                    b"\n".join(map(Path.read_bytes, parts))
                )
                shim.chmod(0o755)
        preload = json.dumps(f"{self.folder}/node/preload.cjs", ensure_ascii=False)
        # With this set, the unittest hook takes its runner for one that a test has started.
        env = {name: value for name, value in env.items() if name != "PYTEST_CURRENT_TEST"}
        return env | {
            "BRAIDWORK_RECORD": str(self.folder),
            "PATH": f"{self.folder}/bin:{path}",
            "PYTHONPATH": ":".join(filter(None, [f"{self.folder}/python", env.get("PYTHONPATH")])),
            "NODE_OPTIONS": f"{env.get('NODE_OPTIONS', '')} --require {preload}".lstrip(),
        }

    def read(self) -> Results:
        reports = []
        for file, text in _texts(self.folder, _files(self.folder, "reports/*")):
            if (runner := file.name.partition("-")[0]) in ADAPTERS:
                reports.append(_parsed(text, runner, self.root))
        starts = [
            by_name(replace(case, start=start) for case in report.cases)
            for start, report in enumerate(reports)
        ]
        cases = by_name(case for start in starts for case in start.values())
        last = {name: case for start in starts for name, case in Results(start).ran.items()}
        recovered = {n: c for n, c in Results(cases).failed.items() if last[n].outcome == "passed"}
        return Results(cases, all(report.finished for report in reports), recovered)


@dataclass(frozen=True)
class _JUnitFiles(Recording):
    glob: str
    stale: Mapping[Path, int]
    """The files that were there before the check, such as committed ones."""

    def read(self) -> Results:
        files = _files(self.root, self.glob)
        new = {file: time for file, time in files.items() if self.stale.get(file) != time}
        reports = [_parsed(text, "", self.root) for _, text in sorted(_texts(self.root, new))]
        cases = by_name(numbered(case for report in reports for case in report.cases))
        return Results(cases, all(report.finished for report in reports))


@contextmanager
def record(
    root: Path,
    temporary: Path | None,
    *,
    test_report: str | None = None,
    only: Sequence[Case] | None = None,
    keep_going: bool = False,
) -> Iterator[Recording]:
    """Prepare to record a check that runs in `root`, and that can write to `temporary`."""
    if test_report is not None:
        yield (
            _JUnitFiles(root, test_report, _files(root, test_report))
            if test_report
            else Recording(root)
        )
        return
    with tempfile.TemporaryDirectory(
        prefix="braidwork-", dir=temporary, ignore_cleanup_errors=True
    ) as folder:
        hooks = _Hooks(root, Path(folder).resolve(), keep_going)
        hooks.install(only)
        yield hooks


def _files(folder: Path, glob: str) -> dict[Path, int]:
    """Find the regular files that match, with the times at which they last changed."""
    found = {}
    for file in folder.glob(f"{glob}/*" if glob.endswith("**") else glob):
        with suppress(OSError):
            if file.is_file():
                found[file] = file.stat().st_ctime_ns
    return found


def _texts(folder: Path, files: Mapping[Path, int]) -> Iterator[tuple[Path, str]]:
    """Read files, oldest first. One that is too large or links out of the folder reads as empty."""
    room = MOST_BYTES
    for file in sorted(files, key=files.__getitem__):
        data = b""
        with suppress(OSError):
            if file.resolve().is_relative_to(folder) and file.stat().st_size <= room:
                data = file.read_bytes()
        room -= len(data)
        yield file, _COLOUR.sub("", data.decode("utf-8-sig", errors="replace"))


def _parsed(text: str, runner: str, root: Path) -> Report:
    if text:
        with suppress(ValueError, RecursionError):
            report = ADAPTERS.get(runner, junit.ADAPTER).parse(text)
            cases = [case.cleaned(runner, root) for case in report.cases]
            return Report(numbered(cases) if runner in FREE_TITLES else cases, report.finished)
    return Report((), finished=False)
