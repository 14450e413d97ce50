"""Runs the earlier versions of changed tests against the new code, and flags those that fail."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from braidwork.core.text import few, one_line
from braidwork.workspaces.git import nul_separated
from braidwork.workspaces.merging import blame
from braidwork.workspaces.merging.landing import Flag
from braidwork.workspaces.merging.weakening.batch import Batch, Step
from braidwork.workspaces.merging.weakening.source import (
    belongs_to_tests,
    definitions,
    supports_tests,
)
from braidwork.workspaces.patches import Line, Patch
from braidwork.workspaces.runners.results import Case

MOST_LINES = 12
_RUST_TESTS = re.compile(rb"^#\[cfg\(test\)\]\s*mod \w+ \{.*?^\}", re.MULTILINE | re.DOTALL)
"""Rust's unit tests are a module inside the file that they test."""


async def flag_old_tests(batch: Batch, steps: Sequence[Step], lost: Collection[str]) -> None:
    """Add the flags to the steps' audits. The `lost` tests have a flag already."""
    old = await _OldVersions.of(batch)
    affected = await old.affected()
    if not (
        tests := [case for name, case in (affected | old.exposed()).items() if name not in lost]
    ):
        return
    verdict = await batch.checker.run(batch.check, await old.on_new_code(), only=tests)
    results = verdict.results
    unloadable = tuple(case.prefix for case in results.failed.values() if case.prefix)

    def fails(case: Case) -> bool:
        if case.name in results.cases:
            return case.name in results.failed
        return not (case.prefix or verdict.exited_ok) or case.name.startswith(unloadable)

    if not (suspects := list(filter(fails, tests))):
        return
    # A test that cannot pass without the others, or that still fails, says nothing of the change.
    passed_alone = (await batch.run(batch.head, suspects)).named("passed")
    fixed = batch.before.failed.keys() - batch.after.failed.keys()
    groups = defaultdict[tuple[Step, Patch], list[Case]](list)
    lines = defaultdict[tuple[Step, Patch], dict[Line, None]](dict)
    suspects = [case for case in suspects if case.name in passed_alone or case.name in fixed]
    failing = [case for case in suspects if case.name in results.failed]
    # A run of some tests may not load the added files. A changed test is flagged in any case.
    only = failing if all(case.name in affected for case in failing) else None
    hidden = await _flag_added_files(batch, steps, old, failing, only)
    for case in suspects:
        if case.name in affected and case.name not in hidden:
            for place, changed in (await _changes_to(case, batch, steps, old.paths)).items():
                groups[place].append(case)
                lines[place] |= dict.fromkeys(changed)
    for (step, patch), cases in groups.items():
        if any(case.name in results.cases for case in cases):
            what = "fails on the new code"
        elif any(case.name.startswith(unloadable) for case in cases):
            what = "does not build or load with the new code"
        else:  # a build and a linter look the same from here
            what = "could not be run on the new code: another step fails, such as a build or linter"
        step.audit.flags.append(_flag(cases, patch, list(lines[step, patch]), what))


async def _flag_added_files(
    batch: Batch,
    steps: Sequence[Step],
    old: "_OldVersions",
    failing: Sequence[Case],
    only: Sequence[Case] | None,
) -> set[str]:
    """Flag each added file that makes some of the failing tests pass, and name those tests."""
    if not (failing and old.added):
        return set()

    async def passing_with(index: int) -> set[str]:
        commit = await old.on_new_code(keeping=old.added[: index + 1])
        passed = (await batch.run(commit, only)).named("passed")
        return {case.name for case in failing if case.name in passed}

    async def all_fail_with(index: int) -> bool:
        return left.isdisjoint(await passing_with(index))

    left = hidden = await passing_with(len(old.added) - 1)
    while left:
        index = await blame.first_failure(len(old.added), all_fail_with)
        path, names = old.added[index], (left & await passing_with(index)) or left
        text = f"Without the added file {path}, the new code fails {few(sorted(names))}."
        adders = (step for step in steps if any(patch.path == path for patch in step.patches))
        next(adders, steps[-1]).audit.flags.append(Flag(text, path))
        left = left - names
    return hidden


class _OldVersions:
    """The head's versions of the test files that a batch changes."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._entries: dict[str, str] = {}
        """For `git update-index`. Added files are removed, as a test may have moved there."""
        self.paths: set[str] = set()
        """The files that the head has too."""
        self.added: list[str] = []

    @classmethod
    async def of(cls, batch: Batch) -> "_OldVersions":
        # A module with doctests is code, so its old version would bring back the old code.
        old, files = (
            cls(batch),
            {
                case.file
                for case in batch.before.cases.values()
                if not case.file.endswith(".py") or case.title.startswith("test")
            },
        )
        raw = await batch.repo.git.records("diff-tree", "-r", "-z", batch.head, batch.top)
        for header, path in zip(raw[::2], raw[1::2], strict=True):
            mode, _, blob, _, change = header.removeprefix(":").split()
            if belongs_to_tests(path) or path in files:
                old._entries[path] = f"{mode} {blob}\t{path}"
            elif change == "M" and (spliced := await old._with_old_rust_tests(path)):
                old._entries[path] = f"{mode} {spliced}\t{path}"
            else:
                continue
            if change == "A":
                old.added.append(path)
            else:
                old.paths.add(path)
        return old

    async def affected(self) -> dict[str, Case]:
        """Find the tests that those files define, or support from a folder above or beside them."""
        batch, found = self._batch, dict[str, Case]()
        ran = batch.before.ran.values()
        for path in sorted(self.paths):
            text, folder = await batch.text(batch.head, path), path.rpartition("/")[0]
            titles = {
                t for t in {case.title for case in ran if not case.file} if definitions(text, t)
            }
            own = [c for c in ran if c.file == path or (not c.file and c.title in titles)]
            beside = [case for case in ran if case.file.startswith(folder)]
            found |= {case.name: case for case in own or beside or ran}
        return found

    def exposed(self) -> dict[str, Case]:
        """Find the tests to run without the added files, any of which could patch the code.

        Nearly every task adds a test file, so only `protect` is worth a whole run for that.
        """
        ran = self._batch.before.ran
        if self.added and self._batch.protected:
            return ran
        folders = tuple(path.rpartition("/")[0] for path in self.added if supports_tests(path))
        return {name: case for name, case in ran.items() if case.file.startswith(folders)}

    async def on_new_code(self, keeping: Collection[str] = ()) -> str:
        repo, top = self._batch.repo, self._batch.top
        entries = [entry for path, entry in self._entries.items() if path not in keeping]
        with repo.git.scratch_index() as (git, _):
            await git("read-tree", top)
            await git("update-index", "-z", "--index-info", stdin=nul_separated(entries))
            return await repo.commit(await git("write-tree"), [top], "Old tests on new code")

    async def _with_old_rust_tests(self, path: str) -> str | None:
        if not path.endswith(".rs"):
            return None
        batch, repo = self._batch, self._batch.repo
        old, new = [await repo.read_file(commit, path) or b"" for commit in (batch.head, batch.top)]
        if (modules := _RUST_TESTS.findall(old)) in ([], _RUST_TESTS.findall(new)):
            return None
        spliced = b"\n".join([_RUST_TESTS.sub(b"", new), *modules])
        return await repo.git("hash-object", "-w", "--stdin", stdin=spliced)


async def _changes_to(
    case: Case, batch: Batch, steps: Sequence[Step], paths: Collection[str]
) -> dict[tuple[Step, Patch], list[Line]]:
    """Find the lines that changed a test: in its body, or else its file, or else other files."""
    in_body, in_file, elsewhere = {}, {}, {}
    for step in steps:
        for patch in (patch for patch in step.patches if patch.old_path in paths):
            lines = [line for hunk in patch.hunks for line in hunk.lines() if line.sign in "+-"]
            old = definitions(await batch.text(step.parent, patch.old_path), case.title)
            if patch.old_path != case.file and (case.file or not old):
                elsewhere[step, patch] = lines
                continue
            in_file[step, patch] = lines
            new = definitions(await batch.text(step.commit, patch.path), case.title)
            if own := [
                line
                for line in lines
                if any(line.old in one.lines for one in old)
                or any(line.new in one.lines for one in new)
            ]:
                in_body[step, patch] = own
    return in_body or in_file or elsewhere


def _flag(cases: Sequence[Case], patch: Patch, lines: Sequence[Line], what: str) -> Flag:
    names = few([case.name for case in cases])
    subject = f"The earlier version of {names}"
    shown = [f"{line.sign} {one_line(line.text, 1_000)}" for line in lines[:MOST_LINES]]
    more = [f"and {len(lines) - MOST_LINES:,} more lines"] if len(lines) > MOST_LINES else []
    first = next((line.new for line in lines if line.new), None)
    return Flag("\n".join([f"{subject} {what}.", *shown, *more]), patch.path, first)
