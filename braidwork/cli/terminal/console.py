"""Terminal input and output. Results go to stdout, and everything else to stderr."""

import json
import os
import re
import sys
import termios
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import IO

import anyio
from rich.console import Console
from rich.text import Text

from braidwork.cli.terminal.screen import aside, in_background

Piece = str | tuple[str, str]
"""Text, or text and its style."""
# Control characters, bidirectional text overrides, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Exit(IntEnum):
    DONE = 0
    NOT_DONE = 1
    REFUSED = 2
    WAITING = 3
    INTERRUPTED = 130


class _Console(Console):
    def on_broken_pipe(self) -> None:
        hush(self.file)


def hush(stream: IO[str]) -> None:
    """Redirect a stream whose reader has gone to /dev/null, so that the run can continue."""
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def console(*, stderr: bool) -> Console:
    return _Console(stderr=stderr, soft_wrap=True, markup=False, highlight=False, emoji=False)


def safe(text: str) -> str:
    """Remove control sequences from untrusted text, such as a model's or a command's output."""
    return _UNSAFE.sub("\ufffd", _COLOUR.sub("", text).replace("\r\n", "\n"))


def line(*pieces: Piece) -> Text:
    styled = ((piece, "") if isinstance(piece, str) else piece for piece in pieces)
    return Text.assemble(*((safe(text), style) for text, style in styled))


def show(*lines: Text | str, stderr: bool = False) -> None:
    stream = console(stderr=stderr)
    for one in lines:
        text = line(one) if isinstance(one, str) else one
        text.plain = text.plain.encode(stream.encoding, "replace").decode(stream.encoding)
        try:
            stream.print(text)
        except OSError:  # for example, the terminal has hung up
            hush(stream.file)


def show_json(value: object, *, indent: int | None = 2) -> None:
    try:
        print(json.dumps(value, indent=indent), flush=True)
    except BrokenPipeError:
        hush(sys.stdout)


def complain(message: str) -> None:
    show(line(("error: ", "bold red"), message.replace("\n ", "\n")), stderr=True)


def warn(message: str) -> None:
    show(line((message, "yellow")), stderr=True)


def is_attended() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def forget_typing() -> None:
    """Discard pending input, so that a stray Enter does not answer the next question."""
    with suppress(termios.error):  # the terminal has hung up
        if not in_background(sys.stdin.fileno()):  # in the background, the input is the shell's
            termios.tcflush(sys.stdin.fileno(), termios.TCIFLUSH)


async def ask(question: str) -> str | None:
    """Ask a question and read a line, or return None at end of input. Can be cancelled."""
    async with aside():
        print(safe(question), end=" ", file=sys.stderr, flush=True)
        typed = b""
        try:
            await anyio.wait_readable(sys.stdin.fileno())
            typed = os.read(sys.stdin.fileno(), 4096)
        finally:
            if not typed:  # end the prompt's line, as no Enter did
                show("", stderr=True)
    return typed.decode(errors="replace").strip() if typed else None


async def agree(question: str) -> bool:
    while (answer := await ask(f"{question} [Y/n]")) is not None:
        if answer.lower() in ("", "y", "yes", "n", "no"):
            return not answer.lower().startswith("n")
    return False
