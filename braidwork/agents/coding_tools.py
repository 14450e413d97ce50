"""The tools with which a model reads and changes a workspace."""

import os
import re
import shlex
from collections import Counter
from contextlib import suppress
from difflib import get_close_matches
from heapq import nlargest
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from braidwork.agents.guides import guides_above
from braidwork.core.context import Context
from braidwork.core.errors import ToolError
from braidwork.core.images import Image
from braidwork.core.text import plural
from braidwork.core.tool import Finish, tool
from braidwork.core.workspace import require_workspace

MAX_CHARACTERS = 30_000
"""Of one tool result."""
MAX_LINE = 2_000
MAX_COMPARED_LINES = 20_000
MAX_FILE_BYTES = 20_000_000
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
STRAY_BYTE = re.compile("[\udc80-\udcff]")
"""How a byte that is not UTF-8 appears in a file's text."""
Positive = Annotated[int, Field(ge=1)]


def read(path: str, ctx: Context, offset: Positive = 1, limit: Positive = 2000) -> str | Image:
    """Read a text file, with line numbers, look at an image, or list a folder.

    Args:
        path: Relative to the repository's root.
        offset: The first line to show.
        limit: How many lines to show at most.
    """
    file = _inside(ctx, path)
    if file.suffix.lower() in IMAGE_SUFFIXES and file.is_file():
        with suppress(ValueError):  # it may be text, such as a pointer of Git LFS
            return Image(file)
    if file.is_dir():
        entries = sorted(entry for entry in file.iterdir() if entry.name != ".git")
        lines = [entry.name + "/" * entry.is_dir() for entry in entries]
    else:
        text = _text_of(file, path).removesuffix("\n")
        rows = text.split("\n") if text else []
        lines = [f"{number}\t{row.rstrip(chr(13))}" for number, row in enumerate(rows, 1)]
    shown, room = [], MAX_CHARACTERS
    for line in islice(lines, offset - 1, offset - 1 + limit):
        if (room := room - len(line := _shorten(line)) - 1) < 0:
            break
        shown.append(line)
    if (last := offset - 1 + len(shown)) < len(lines):
        shown.append(f"[{plural(len(lines) - last, 'more line')}: read on with offset={last + 1}]")
    if shown and (guides := guides_above(require_workspace(ctx).root, file)):
        shown.append(f"[The rules in {', '.join(guides)} apply here. Read any that you have not.]")
    return "\n".join(shown) or f"[Nothing to show: {path} has {plural(len(lines), 'line')}.]"


def write(path: str, content: str, ctx: Context) -> str:
    """Create a file, with its folders, or replace all that it holds.

    Args:
        path: Relative to the repository's root.
    """
    file = _inside(ctx, path)
    if file.exists() and not file.is_file():
        raise ToolError(f"{path} is not an ordinary file.")
    if file.exists() and _ends_lines_with_crlf(_start_of(file)):
        content = _with_crlf(content)
    data = content.encode()  # before the file is emptied, in case this fails
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    return f"Wrote {path}."


def edit(path: str, old: str, new: str, ctx: Context, replace_all: bool = False) -> str:
    """Replace a piece of a file.

    Args:
        path: Relative to the repository's root.
        old: The exact text, without line numbers. It must occur once, unless replace_all is set.
    """
    file = _inside(ctx, path)
    text = _text_of(file, path)
    if "\r" not in old + new and _is_on_crlf_lines(old, text):
        old, new = _with_crlf(old), _with_crlf(new)  # `read` hides the CRs
    count = text.count(old) if old else 0
    if count == 0:
        raise ToolError(f"That text is not in {path}.", hint=_nearest_match(old, text))
    if count > 1 and not replace_all:
        hint = "Include more of what surrounds it, or set replace_all."
        raise ToolError(f"That text is in {path} {count} times.", hint=hint)
    edited = text.replace(old, new)
    brings_utf8 = any(not character.isascii() and character not in text for character in new)
    if brings_utf8 and STRAY_BYTE.search(edited):
        hint = "Use only ASCII in the new text, or convert the whole file first, as with iconv."
        raise ToolError(f"{path} is not UTF-8, so this edit would mix two encodings.", hint=hint)
    file.write_bytes(edited.encode(errors="surrogateescape"))
    return f"Edited {path} in {plural(count, 'place')}."


async def search(pattern: str, ctx: Context, glob: str | None = None) -> str:
    """Find lines in the repository's text files, leaving out those that git ignores.

    Args:
        pattern: A regular expression.
        glob: Search only this file or folder, or files that match, as in *.py.
    """
    found = await require_workspace(ctx).search(pattern, glob)
    if found.ok:
        return "\n".join(_shorten(line, 300) for line in found.output.splitlines())
    if found.code == 1:
        return "No matches."
    raise ToolError(f"The search {found.ending}: {found.output.strip()}")


async def bash(
    command: str, ctx: Context, timeout: Annotated[float, Field(gt=0, le=3600)] = 600
) -> str:
    """Run a shell command at the repository's root, with no terminal and no input.

    Each call is a new shell, and what it leaves running in the background ends with it.

    Args:
        timeout: Seconds.
    """
    # Where there is a bash, use it: models write its syntax whatever they are told.
    script = f'exec "$(command -v bash || echo sh)" -c {shlex.quote(command)}'
    ran = await require_workspace(ctx).run(script, timeout=timeout, keep_whole=True)
    return f"{ran.output.rstrip()}\n[{ran.ending}]".lstrip("\n")


def give_up(reason: str, finished: str = "") -> Finish:
    """End the task as not done, in whole or in part. Your edits are kept but not merged.

    Args:
        reason: What is missing, what stands in the way, and what you tried.
        finished: The part that is done and works, if any.
    """
    if finished.strip():
        return Finish(finished, "failed", f"It did only part of the task. Missing: {reason}")
    return Finish(reason, "failed", f"Gave up: {reason}")


def _nearest_match(wanted: str, text: str) -> str:
    """Quote the lines of a text that are most like `wanted`, whatever their indentation."""
    lines, sought = text.split("\n"), [line.strip() for line in wanted.strip().split("\n")]
    stripped, starts = [line.strip() for line in lines], Counter[int]()
    # Each of the longest lines votes for where the whole would start.
    for offset, line in nlargest(5, enumerate(sought), key=lambda pair: len(pair[1])):
        close = set(get_close_matches(line[:MAX_LINE], set(stripped[:MAX_COMPARED_LINES]), n=1))
        starts.update(
            max(at - offset, 0) for at, one in enumerate(stripped) if one and one in close
        )
    if not starts:
        return "Nothing in it is similar. Read the file, and copy the text exactly."
    start = starts.most_common(1)[0][0]
    quoted = "\n".join(_shorten(line.rstrip("\r")) for line in lines[start : start + len(sought)])
    return f"The nearest match starts at line {start + 1}:\n{quoted[:MAX_CHARACTERS]}"


def _inside(ctx: Context, path: str) -> Path:
    root = require_workspace(ctx).root.resolve()
    if Path(path).is_absolute():
        raise ToolError(f"{path} is an absolute path.", hint="Give it from the repository's root.")
    file = Path(os.path.realpath(root / path))
    if not file.is_relative_to(root):
        raise ToolError(f"{path} leads out of the repository.")
    if any(part.lower() == ".git" for part in file.relative_to(root).parts):
        raise ToolError(f"{path} is git's own, and not for these tools.")
    return file


def _text_of(file: Path, path: str) -> str:
    """Bytes that are not UTF-8 survive the round trip, so an edit changes only what it names."""
    if not file.is_file():
        raise ToolError(f"There is no file {path}.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ToolError(f"{path} is too large for this tool.", hint="Use search.")
    data = file.read_bytes()
    if b"\0" in data[:8000]:
        raise ToolError(f"{path} is a binary file.")
    return data.decode(errors="surrogateescape")


def _start_of(file: Path) -> str:
    with file.open("rb") as stream:
        return stream.read(MAX_FILE_BYTES).decode(errors="surrogateescape")


def _ends_lines_with_crlf(text: str) -> bool:
    """Check whether most of a text's lines end so."""
    return 2 * text.count("\r\n") > text.count("\n")


def _is_on_crlf_lines(piece: str, text: str) -> bool:
    """Check the lines where a piece is, since a file can have both endings."""
    if (start := text.find(piece)) < 0:
        return "\r\n" in text
    end = text.find("\n", start + max(len(piece) - 1, 0))
    lines = text[text.rfind("\n", 0, start) + 1 : end + 1]
    return _ends_lines_with_crlf(text if end < 0 else lines) and _with_crlf(piece) in text


def _with_crlf(text: str) -> str:
    """A text that has a CR of its own means its line endings as they are."""
    return text if "\r" in text else text.replace("\n", "\r\n")


def _shorten(line: str, width: int = MAX_LINE) -> str:
    return line if len(line) <= width else line[:width] + " [line cut]"


READ, SEARCH, GIVE_UP = tool(read), tool(search), tool(give_up)
WRITE, EDIT, BASH = (tool(function, writes=True) for function in (write, edit, bash))
