"""A repository's own notes for agents, found where Codex and Claude Code look for them."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

from braidwork.agents.guide_text import is_scoped, parse_guide, without_import
from braidwork.core.text import clip, count_tokens

AGENTS = ("AGENTS.override.md", "AGENTS.md")
"""Codex reads only the first of these that a folder has."""
CLAUDE = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
RULES = ".claude/rules/**/*.md"
MAX_TOKENS = 12_000
LIST_TOKENS = 1_000
MAX_IMPORT_DEPTH = 4

Loaded = Literal["nothing", "AGENTS.md", "all"]
"""Which of the guides in its folder another vendor's agent loads by itself."""


class Folder(Protocol):
    @property
    def root(self) -> Path: ...


@runtime_checkable
class Worktree(Protocol):
    """A workspace that has only the committed files of the user's checkout."""

    def left_out(self) -> tuple[Path, Collection[Path]]: ...

    async def committed(self, glob: str) -> list[str]: ...


def read_guide(workspace: Folder, loaded: Loaded = "nothing") -> str:
    """The guides at the root and the untracked ones, with their imports, ready for a prompt."""
    root = workspace.root.resolve()
    files = _Files(root, *workspace.left_out()) if isinstance(workspace, Worktree) else _Files(root)
    # A worker cannot open a guide that is only in the checkout, so it gets those of any folder.
    nested = (one for folder in _folders(files.untracked) for one in files.guides_in(folder))
    texts = files.read([*files.guides_in(Path()), *(one for one in nested if not files.has(one))])
    own = [files.find(name) for name in AGENTS] if loaded == "AGENTS.md" else []
    seen = {texts[name] for name in texts if (loaded == "all" or name in own) and files.has(name)}
    return "\n\n".join(_sections(files, texts, seen))


async def name_nested_guides(workspace: Folder) -> str:
    """For an agent whose file tools are its own, and so do not point these out."""
    if not isinstance(workspace, Worktree):
        return ""
    files = _Files(workspace.root.resolve())
    folders = _folders(map(Path, await workspace.committed("*/**/*.md")))
    names = _listing(one for folder in folders for one in files.guides_in(folder))
    return names and f"Before you work in a folder, read its guides if you have not: {names}"


def guides_above(root: Path, file: Path) -> list[str]:
    """The guides in the folders between the root and a file, outermost first."""
    files = _Files(root.resolve())
    name = file.relative_to(files.root)
    found = (one for folder in reversed(name.parents[:-1]) for one in files.guides_in(folder))
    return [str(one) for one in dict.fromkeys(found) if one != name]


@dataclass(frozen=True)
class _Files:
    """A workspace's files by their paths from its root, and the checkout's untracked Markdown.

    The latter is read in place. With no copy in a worktree, no task can commit it.
    """

    root: Path
    checkout: Path | None = None
    untracked: Collection[Path] = ()

    def has(self, name: Path) -> bool:
        return _is_file(self.root / name)

    def path(self, name: Path) -> Path:
        return self.checkout / name if self.checkout and not self.has(name) else self.root / name

    def find(self, wanted: Path | str) -> Path | None:
        if not (name := _resolve(self.root, wanted)) or self.has(name):
            return name
        if self.checkout and any(one in self.untracked for one in (name, *name.parents)):
            name = _resolve(self.checkout, name)
            if name and name.suffix == ".md" and _is_file(self.path(name)):
                return name
        return None

    def guides_in(self, folder: Path) -> list[Path]:
        agents = [*filter(None, (self.find(folder / name) for name in AGENTS))][:1]
        bases = filter(None, (self.root, self.checkout))
        rules = {one.relative_to(base) for base in bases for one in (base / folder).glob(RULES)}
        others = map(self.find, (*(folder / name for name in CLAUDE), *sorted(rules)))
        return list(dict.fromkeys([*agents, *filter(None, others)]))

    def read(self, names: Iterable[Path]) -> dict[Path, str]:
        texts: dict[Path, str] = {}

        def add(name: Path, depth: int) -> None:
            text = self.path(name).read_text("utf-8-sig", errors="replace")
            texts[name], imports = parse_guide(text)
            for written in imports:
                found = self.find(name.parent / written)
                if found or _is_file(self.root / os.path.expanduser(written)):  # noqa: PTH111
                    texts[name] = without_import(texts[name], written)
                if found and found not in texts and depth < MAX_IMPORT_DEPTH:
                    add(found, depth + 1)

        for name in names:
            if name not in texts:
                add(name, 0)
        return texts


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (any name is safe)


def _resolve(root: Path, name: Path | str) -> Path | None:
    """A link or an import must not send some other file of the user's to the model."""
    file = Path(os.path.realpath(root / name))
    is_inside = file.is_relative_to(root) and ".git" not in file.relative_to(root).parts
    return file.relative_to(root) if is_inside else None


def _folder_of(path: Path) -> Path:
    """The folder that a path guides. It is the root if the path is not where guides are kept."""
    if ".claude" in path.parts:
        return Path(*path.parts[: path.parts.index(".claude")])
    return path.parent if path.name in (*AGENTS, *CLAUDE) else Path()


def _folders(paths: Iterable[Path]) -> list[Path]:
    return sorted({*map(_folder_of, paths)} - {Path()})


def _sections(files: _Files, texts: dict[Path, str], seen: set[str]) -> Iterator[str]:
    """What holds for all files comes first. Guides that there is no room for are named."""
    room, unread = MAX_TOKENS, []
    for name, text in sorted(texts.items(), key=lambda guide: is_scoped(guide[1])):
        if not text or text in seen:  # CLAUDE.md is often a copy of AGENTS.md
            continue
        seen.add(text)
        if room < 100:
            unread.append(name if files.has(name) else files.path(name))
            continue
        scope = f", for the files in {folder}" if (folder := _folder_of(name)).parts else ""
        yield (section := f"The repository's {name}{scope}:\n\n{clip(text, room)}")
        room -= count_tokens(section)
    if unread:
        yield f"These are guides too. Read them: {_listing(unread)}"


def _listing(names: Iterable[Path]) -> str:
    return clip(", ".join(map(str, names)), LIST_TOKENS)
