"""Parses diffs between commits, file by file. Any number of diffs takes three git processes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from braidwork.workspaces.objects import look_up
from braidwork.workspaces.repository import Repository

LARGE_BYTES = 1_000_000
"""Git is told to treat a larger file as binary, so that its lines are never read."""
_PAIR = re.compile(rb"^[0-9a-f]{40,64} [0-9a-f]{40,64}\n", re.MULTILINE)
_FILE = re.compile(rb"^diff --git ", re.MULTILINE)
_HUNK = re.compile(rb"^@@ -(\d+)\S* \+(\d+)\S* @@ ?(.*)\n", re.MULTILINE)
_FIELD = re.compile(
    rb"^(index|rename from|rename to|(?:new file|deleted file|old|new) mode|Binary) (.*)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Line:
    sign: str
    """+, - or a space; or a backslash, for git's note that a file ends without a line break."""
    old: int | None
    new: int | None
    text: str


@dataclass(frozen=True)
class Hunk:
    old: int
    new: int
    heading: str
    text: str
    """Its lines, each with its sign."""

    def lines(self) -> Iterator[Line]:
        old, new = self.old, self.new
        for row in self.text.split("\n"):
            sign = row[:1] or " "
            in_old, in_new = sign in " -", sign in " +"
            yield Line(sign, old if in_old else None, new if in_new else None, row[1:])
            old, new = old + in_old, new + in_new


@dataclass(frozen=True)
class Patch:
    """The change to one file."""

    path: str
    old_path: str
    change: Literal["added", "deleted", "renamed", "modified"]
    hunks: tuple[Hunk, ...]
    binary: bool
    modes: tuple[str, str] | None
    """The old and new file modes, if the mode changed."""
    blob: str
    size: int = 0
    """In bytes, after the change."""

    def signed(self, sign: str) -> list[str]:
        """Return the added lines if `sign` is "+", or the removed lines if it is "-"."""
        rows = (row for hunk in self.hunks for row in hunk.text.split("\n"))
        return [row[1:] for row in rows if row.startswith(sign)]

    @property
    def added(self) -> int:
        return sum(f"\n{hunk.text}".count("\n+") for hunk in self.hunks)

    @property
    def removed(self) -> int:
        return sum(f"\n{hunk.text}".count("\n-") for hunk in self.hunks)


async def patches(
    repo: Repository, ranges: Mapping[str, tuple[str, str]]
) -> dict[str, tuple[Patch, ...]]:
    """Diff each (old, new) pair of commits. A key is omitted if either commit is missing."""
    trees = await look_up(repo, (f"{end}^{{tree}}" for ends in ranges.values() for end in ends))
    pairs = {
        key: f"{old.id} {new.id}\n"
        for key, (start, end) in ranges.items()
        if (old := trees.get(f"{start}^{{tree}}")) and (new := trees.get(f"{end}^{{tree}}"))
    }
    git = repo.git.with_config(f"core.bigFileThreshold={LARGE_BYTES}")
    options = ("-r", "-p", "-M", "--full-index", "--no-ext-diff", "--no-textconv")
    output = await git.read(
        "diff-tree", "--stdin", *options, stdin="".join(pairs.values()).encode()
    )
    parsed = {
        key: [_parse(file) for file in _FILE.split(diff)[1:]]
        for key, diff in zip(pairs, _PAIR.split(output)[1:], strict=True)
    }
    blobs = await look_up(repo, (p.blob for files in parsed.values() for p in files if p.blob))
    return {
        key: tuple(replace(p, size=blobs[p.blob].size) if p.blob in blobs else p for p in files)
        for key, files in parsed.items()
    }


async def fork_point(repo: Repository, commit: str, head: str) -> str | None:
    return await repo.git.maybe("merge-base", head, commit)


def _parse(file: bytes) -> Patch:
    header, *parts = _HUNK.split(file)
    names, _, rest = header.partition(b"\n")
    fields = {name.decode(): value for name, value in _FIELD.findall(rest)}
    change: Literal["added", "deleted", "renamed", "modified"] = "modified"
    if "rename to" in fields:
        change, old_path, path = "renamed", _path(fields["rename from"]), _path(fields["rename to"])
    else:  # the line has the same name twice, so split it in the middle: it may contain spaces
        old_path = path = _path(names[: len(names) // 2]).removeprefix("a/")
    if "new file mode" in fields:
        change = "added"
    elif "deleted file mode" in fields:
        change = "deleted"
    hunks = tuple(
        Hunk(int(old), int(new), _text(heading), _text(body).removesuffix("\n"))
        for old, new, heading, body in (parts[at : at + 4] for at in range(0, len(parts), 4))
    )
    modes = None
    if "old mode" in fields:
        modes = _text(fields["old mode"]), _text(fields["new mode"])
    blob = _text(fields.get("index", b"")).partition("..")[2].partition(" ")[0]
    return Patch(path, old_path, change, hunks, "Binary" in fields, modes, blob)


def _path(name: bytes) -> str:
    """Decode a path, undoing the C-style quoting that git applies to unusual names."""
    if name.startswith(b'"'):
        name = name[1:-1].decode("unicode_escape").encode("latin-1")
    return name.decode(errors="backslashreplace")


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
