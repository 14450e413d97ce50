"""Flags the tests that ran before a task and no longer do, unless they only have new names."""

from collections import defaultdict
from collections.abc import Sequence

from braidwork.core.text import plural
from braidwork.workspaces.merging import blame
from braidwork.workspaces.merging.landing import Flag
from braidwork.workspaces.merging.weakening.batch import Batch, Step
from braidwork.workspaces.merging.weakening.source import definitions, resembles_any
from braidwork.workspaces.runners.results import Case

MOST_LISTED = 50


async def flag_lost_tests(batch: Batch, steps: Sequence[Step]) -> set[str]:
    """Add the flags to the steps' audits, and return the names of the flagged tests."""
    ran = batch.after.ran
    if not (missing := [case for name, case in batch.before.ran.items() if name not in ran]):
        return set()
    successors = await _Successors.find(batch, steps)
    lost = [case for case in missing if not await successors.include(case)]
    for step, cases in (await _by_culprit(batch, steps, lost)).items():
        gone = [case for case in cases if case.name not in batch.after.cases]
        skipped = [case for case in cases if case.name in batch.after.cases]
        for what, some in (("gone", gone), ("skipped", skipped)):
            if some:
                step.audit.flags.append(_flag(what, some, step))
    titles = {case.title for case in missing}
    for step in steps:
        removed = "\n".join(line for patch in step.patches for line in patch.signed("-"))
        step.audit.accounted_for.update(title for title in titles if title in removed)
    return {case.name for case in lost}


class _Successors:
    """The tests that a batch adds, any of which may be an old one under a new name."""

    def __init__(self, batch: Batch, changed: dict[str, str], new: list[Case]) -> None:
        self._batch, self._changed = batch, changed
        self._files_by_title = defaultdict[str, set[str]](set)
        for case in new:
            self._files_by_title[case.title].add(case.file)
        self._files = {case.file for case in new}
        self._bodies: set[tuple[str, ...]] = set()

    @classmethod
    async def find(cls, batch: Batch, steps: Sequence[Step]) -> "_Successors":
        changed = {p.old_path: p.path for step in steps for p in step.patches if not p.binary}
        new = [case for name, case in batch.after.ran.items() if name not in batch.before.cases]
        found = cls(batch, changed, new)
        for title, files in found._files_by_title.items():
            for path in set(changed.values()) & files or changed.values():
                text = await batch.text(batch.top, path)
                found._bodies.update(one.body for one in definitions(text, title))
        return found

    async def include(self, old: Case) -> bool:
        """Check whether a missing test was only moved, renamed or given new parameters."""
        if old.name in self._batch.after.cases:  # it is skipped
            return False
        if old.prefix:  # a file that did not load, and whose tests may now run
            return any(name.startswith(old.prefix) for name in self._batch.after.ran)
        is_edited = not old.file or old.file in self._changed
        files = self._files_by_title.get(old.title, set())
        if files and (is_edited or old.file in files):
            return True
        defined, kept = [], []
        for path in [old.file] if old.file else self._changed:
            defined += definitions(await self._batch.text(self._batch.head, path), old.title)
            kept += definitions(await self._batch.text(self._batch.top, path), old.title)
        if not defined:  # its title is made from its parameters
            return bool(old.file) and self._changed.get(old.file, old.file) in self._files
        removed = {one.body for one in defined} - {one.body for one in kept}
        return any(resembles_any(body, self._bodies) for body in removed)


async def _by_culprit(
    batch: Batch, steps: Sequence[Step], lost: list[Case]
) -> dict[Step, list[Case]]:
    """Bisect for the step at which each test stops running."""
    if not lost or len(steps) == 1:
        return {steps[0]: lost}
    names = {case.name for case in lost}
    runs_alone = names <= (await batch.run(batch.head, lost)).ran.keys()
    only = lost if runs_alone else None

    async def running_at(index: int) -> set[str]:
        if index == len(steps) - 1:
            return set()
        return set((await batch.run(steps[index].commit, only)).ran)

    async def has_all(index: int) -> bool:
        return names <= await running_at(index)

    found = defaultdict[Step, list[Case]](list)
    while names:
        index = await blame.first_failure(len(steps), has_all)
        stopped = names - await running_at(index)
        found[steps[index]] += [case for case in lost if case.name in stopped]
        names -= stopped
    return found


def _flag(what: str, cases: Sequence[Case], step: Step) -> Flag:
    names = [case.name for case in cases[:MOST_LISTED]]
    more = f" and {len(cases) - len(names):,} more" if len(cases) > len(names) else ""
    verb = "is" if len(cases) == 1 else "are"
    text = f"{plural(len(cases), 'test')} that ran before {verb} {what}: {', '.join(names)}{more}."
    files = {case.file for case in cases}
    return Flag(text, next((p.path for p in step.patches if {p.old_path} == files), None))
