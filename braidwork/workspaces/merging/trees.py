"""Merging in the object store, with no checkout."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from braidwork.workspaces.git import failure, is_object_id, nul_separated, readable
from braidwork.workspaces.repository import Repository

FILE_MODES = ("100644", "100755")
# `conflict-marker-size` can make them longer. Git then labels them, unlike a ruled line in a text.
MARKER = r"^((<{7}|\|{7}|>{7})( |$)|(<{8,}|>{8,}) [^ ]+$)"
# As a driver, the rules would merge a file with no record of it, and perhaps with no check.
_WITHOUT_OUR_DRIVER = (
    "merge.braidwork.driver=git merge-file --zdiff3 -L ours -L base -L theirs %A %O %B"
)


@dataclass(frozen=True)
class Version:
    mode: str
    blob: str


@dataclass(frozen=True)
class UnmergedPath:
    """A path that git could not merge. A side that does not have the file is None."""

    path: str
    base: Version | None = None
    ours: Version | None = None
    theirs: Version | None = None


@dataclass(frozen=True)
class Merge:
    tree: str
    """The merged tree, with conflict markers in the unmerged files."""
    unmerged: tuple[UnmergedPath, ...] = ()

    @property
    def clean(self) -> bool:
        return not self.unmerged

    @property
    def paths(self) -> list[str]:
        return [readable(entry.path) for entry in self.unmerged]


async def merge(repo: Repository, ours: str, theirs: str) -> Merge:
    """Merge two commits with `git merge-tree`."""
    git = repo.git.with_config("merge.conflictStyle=zdiff3", _WITHOUT_OUR_DRIVER)
    ran = await git.run("merge-tree", "--write-tree", "-z", "--messages", ours, theirs)
    tree, *records = os.fsdecode(ran.stdout).split("\0")
    if not is_object_id(tree):  # exit code 1 can mean either a conflict or an error
        raise failure("merge-tree", ran)
    if ran.ok:
        return Merge(tree)

    end = records.index("")
    stages: dict[str, dict[str, Version]] = {}
    for record in records[:end]:
        entry, _, path = record.partition("\t")
        mode, blob, stage = entry.split()
        stages.setdefault(path, {})[stage] = Version(mode, blob)
    # Other kinds of conflict, such as between two renames, cannot be resolved by merging content.
    messages = iter(records[end + 1 :])
    for count in filter(None, messages):
        paths = [next(messages) for _ in range(int(count))]
        kind, _ = next(messages), next(messages)
        if kind.startswith("CONFLICT") and kind != "CONFLICT (contents)":
            stages |= {path: {} for path in paths}
    unmerged = (UnmergedPath(path, *map(side.get, "123")) for path, side in stages.items())
    return Merge(tree, tuple(unmerged) or (UnmergedPath("."),))


async def sides(repo: Repository, old: str, new: str, *, onto: str) -> tuple[str, str]:
    """Create two commits whose merge applies the change from `old` to `new` on top of `onto`."""
    # The oldest supported git has no --merge-base option, so build history for it to find one in.
    base = await repo.commit(f"{old}^{{tree}}", [], "base")
    ours = await repo.commit(f"{onto}^{{tree}}", [base], "ours")
    return ours, await repo.commit(f"{new}^{{tree}}", [base], "theirs")


async def with_files(repo: Repository, tree: str, files: Mapping[str, Version]) -> str:
    """Return a copy of a tree with some of its files replaced. A mode of zeros deletes one."""
    if not files:
        return tree
    entries = (f"{version.mode} {version.blob}\t{path}" for path, version in files.items())
    with repo.git.scratch_index() as (git, _):
        await git("read-tree", tree)
        await git("update-index", "-z", "--index-info", stdin=nul_separated(entries))
        return await git("write-tree")


async def files_with_new_markers(repo: Repository, old: str, new: str) -> list[str]:
    """List the files that gained conflict markers. Existing markers are assumed to be test data."""
    suspects = await repo.git.records(
        "diff-tree", "-r", "-z", "--name-only", f"-G{MARKER}", old, new
    )

    async def count(tree: str, path: str) -> int:
        text = await repo.read_file(tree, path) or b""
        return len(re.findall(MARKER.encode(), text, re.MULTILINE))

    return [readable(p) for p in suspects if await count(new, p) > await count(old, p)]
