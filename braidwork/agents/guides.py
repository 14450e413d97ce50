"""A repository's own notes for agents, found where Codex and Claude Code look for them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from braidwork.core.text import clip, count_tokens

NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
RULES = ".claude/rules/**/*.md"
MAX_TOKENS = 12_000
MAX_IMPORT_DEPTH = 5
_CODE = re.compile(r"^ *(```|~~~).*?^ *\1|`[^`\n]*`", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<!\S)@([^\s\0]*[^\s\0.,;:)])")


def read_guide(root: Path) -> str:
    """The guides at the root, its rules, and the files that those import, ready for a prompt."""
    root, texts = root.resolve(), dict[Path, str]()

    def add(path: Path, depth: int) -> None:
        if (file := _own_file(root, path)) and file not in texts:
            texts[file] = file.read_text("utf-8-sig", errors="replace").strip()
            if depth < MAX_IMPORT_DEPTH:
                for name in _IMPORT.findall(_CODE.sub("", texts[file])):
                    add(file.parent / name, depth + 1)

    for path in (*(root / name for name in NAMES), *sorted(root.glob(RULES))):
        add(path, 0)
    return "\n\n".join(_sections(root, texts))


def guides_above(root: Path, file: Path) -> list[str]:
    """The guides in the folders between the root and a file, outermost first."""
    root = root.resolve()
    folders = reversed(file.relative_to(root).parents[:-1])
    found = (_own_file(root, root / folder / name) for folder in folders for name in NAMES)
    return [str(one.relative_to(root)) for one in dict.fromkeys(found) if one and one != file]


def _own_file(root: Path, path: Path) -> Path | None:
    """A link or an import must not send some other file of the user's to the model."""
    file = Path(os.path.realpath(path))
    is_inside = file.is_relative_to(root) and ".git" not in file.relative_to(root).parts
    return file if is_inside and os.path.isfile(file) else None  # noqa: PTH113 (any name is safe)


def _sections(root: Path, texts: dict[Path, str]) -> Iterator[str]:
    """Files that there is no room for are named, so that a worker can read them."""
    room, seen = MAX_TOKENS, set[str]()
    for file, text in texts.items():
        if text and text not in seen:  # CLAUDE.md is often a copy of AGENTS.md
            seen.add(text)
            title = f"The repository's {file.relative_to(root)}"
            if room < 100:
                yield f"{title} is a guide too. Read it."
            else:
                yield f"{title}:\n\n{(shown := clip(text, room))}"
                room -= count_tokens(shown)
