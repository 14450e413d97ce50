"""The one way to start a child process."""

import math
import os
import signal
import subprocess
from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, Process

from braidwork.core.processes.supervision import ProcessGroupChild, SubreaperChild

LONGEST_LINE = 32 * 2**20
OVERFLOW_BYTES = 50_000_000


class Splitter:
    """Passes on each line. One that is over the limit is left out whole."""

    def __init__(self, on_line: Callable[[bytes], None]) -> None:
        self._on_line = on_line
        self._line: bytearray | None = bytearray()

    def feed(self, chunk: bytes) -> None:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            self._add(end)
            self.flush()
        self._add(rest)

    def flush(self) -> None:
        line, self._line = self._line, bytearray()
        if line:
            self._on_line(bytes(line))

    def _add(self, piece: bytes) -> None:
        if self._line is not None and len(self._line) + len(piece) <= LONGEST_LINE:
            self._line += piece
        else:
            self._line = None


Input = bytes | AsyncIterable[bytes] | None
DRAIN_SECONDS = 0.5
"""How long to keep reading from a pipe that a runaway descendant still holds open."""


@dataclass(frozen=True, slots=True)
class Completed:
    code: int
    stdout: bytes
    stderr: bytes = b""
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.timed_out

    @property
    def output(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace")

    @property
    def ending(self) -> str:
        """How it ended, as the rest of a sentence."""
        if self.timed_out:
            return "timed out"
        return f"was killed by signal {-self.code}" if self.code < 0 else f"exited {self.code}"


async def run_process(
    argv: Sequence[str | Path],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: Input = None,
    on_line: Callable[[bytes], None] | None = None,
    timeout: float | None = None,
    keep: float = math.inf,
    overflow: Path | None = None,
    merge_output: bool = False,
    trusted: bool = False,
    ruleset: int | None = None,
) -> Completed:
    """Run a program to its end, then end whatever it left running. If we die, all of it does.

    Of each output stream at most `keep` bytes are kept, from its start and its end. The program
    has no terminal, so it cannot wait for a person. A `trusted` one, which keeps to its process
    group, is spared the cost of a guard. `ruleset` is the descriptor of Landlock rules to enforce.
    `on_line` gets each line of stdout as it comes. If stdout is cut, `overflow` gets all of it.
    """
    await anyio.lowlevel.checkpoint_if_cancelled()
    child = (
        ProcessGroupChild(argv)
        if trusted and ruleset is None
        else SubreaperChild(argv, cwd, env, ruleset)
    )
    with closing(child):
        with anyio.CancelScope(shield=True):  # a process that has started must reach the clean-up
            process = await anyio.open_process(
                child.argv,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
                stderr=subprocess.STDOUT if merge_output else subprocess.PIPE,
                start_new_session=True,
                pass_fds=child.fds,
            )
        child.attach(process.pid)
        stdout = _Ends(keep, on_line and Splitter(on_line), overflow)
        return await _attend(process, child, stdin, stdout, _Ends(keep), timeout)


async def _attend(
    process: Process,
    child: SubreaperChild | ProcessGroupChild,
    stdin: Input,
    stdout: "_Ends",
    stderr: "_Ends",
    timeout: float | None,
) -> Completed:
    async with process, anyio.create_task_group() as pipes:
        if process.stdin and stdin is not None:
            pipes.start_soon(_feed, process.stdin, stdin)
        for stream, ends in ((process.stdout, stdout), (process.stderr, stderr)):
            if stream:
                pipes.start_soon(ends.read, stream)
        try:
            with anyio.move_on_after(timeout) as clock:
                await process.wait()
            # If we were suspended past the limit, it may well have ended in time.
            timed_out = clock.cancelled_caught and process.returncode is None
        finally:
            with anyio.CancelScope(shield=True):
                code = child.exit_code(await _end(process, child.patience))
        pipes.cancel_scope.deadline = anyio.current_time() + DRAIN_SECONDS
    return Completed(code, stdout.value(), stderr.value(), timed_out)


async def _end(process: Process, patience: float) -> int:
    if process.returncode is None:
        _signal_group(process, signal.SIGTERM)
        with anyio.move_on_after(patience):
            await process.wait()
    _signal_group(process, signal.SIGKILL)
    return await process.wait()


def _signal_group(process: Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(process.pid, number)


async def _feed(stream: ByteSendStream, data: bytes | AsyncIterable[bytes]) -> None:
    with suppress(anyio.BrokenResourceError, ConnectionError):  # it need not read all of it
        if isinstance(data, bytes):
            await stream.send(data)
        else:
            async for piece in data:
                await stream.send(piece)
        await stream.aclose()


class _Ends:
    """The start and the end of a stream, in bounded memory."""

    def __init__(
        self, keep: float, lines: Splitter | None = None, overflow: Path | None = None
    ) -> None:
        self._overflow = overflow
        self._keep = keep
        self._lines = lines
        self._kept = bytearray()
        self._dropped = 0

    async def read(self, stream: ByteReceiveStream) -> None:
        async for chunk in stream:
            self._kept += chunk
            if len(self._kept) > self._keep:
                self._save(chunk if self._dropped else self._kept)
                half, excess = int(self._keep) // 2, len(self._kept) - int(self._keep)
                del self._kept[half : half + excess]
                self._dropped += excess
            if self._lines:
                self._lines.feed(chunk)
        if self._lines:
            self._lines.flush()

    def _save(self, data: bytes | bytearray) -> None:
        if self._overflow and self._dropped < OVERFLOW_BYTES:
            try:
                self._overflow.parent.mkdir(mode=0o700, exist_ok=True)
                with self._overflow.open("ab") as file:
                    file.write(data)
            except OSError:  # a full disk must not fail the command for the sake of its log
                self._overflow = None

    def value(self) -> bytes:
        if not self._dropped:
            return bytes(self._kept)
        half = int(self._keep) // 2
        part = "All of it" if self._dropped < OVERFLOW_BYTES else "Its start"
        where = f" {part} is in {self._overflow}, for grep or sed." if self._overflow else ""
        gap = os.fsencode(f"\n[... {self._dropped:,} bytes left out ...]{where}\n")
        return bytes(self._kept[:half] + gap + self._kept[half:])
