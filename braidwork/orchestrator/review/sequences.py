"""Finds new files that took the same number in a sequence, as parallel migrations do."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from braidwork.workspaces.patches import Patch

# Flyway writes V1_2__name. A date, or a month, is shared by files that are in no sequence.
_NUMBER = re.compile(r"V(\d+(?:[._]\d+)*)__|(?!(?:19|20)\d\d[-_.]\d\d\b)(\d+)[-_.]")


def same_numbers(changes: Mapping[str, Sequence[Patch]]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each number that was taken twice in a folder, with the task that added each file."""
    added = {
        patch.path: id
        for id, patches in changes.items()
        for patch in patches
        if patch.change in ("added", "renamed")
    }
    groups = defaultdict[tuple[str, str], dict[str, str]](dict)
    for path, id in sorted(added.items()):
        *folders, name = path.split("/")
        if match := _NUMBER.match(name):
            groups["/".join(folders), match[1] or match[2]][path] = id
        elif folders and (match := _NUMBER.match(folders[-1])):  # a folder for each migration
            groups["/".join(folders[:-1]), match[1] or match[2]]["/".join(folders)] = id
    for (_, number), paths in groups.items():
        # One task's 0002_a.up.sql and 0002_a.down.sql are one step.
        steps = {(id, path.rpartition("/")[2].partition(".")[0]) for path, id in paths.items()}
        if len(steps) > 1:
            yield number, paths
