"""Passes a worker's inbox to Claude Code while it runs, by a hook after each tool call."""

import json
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

NOTE = "note.json"
POLL_SECONDS = 0.1


def hook_command(mailbox: Path) -> str:
    """It moves the note away before it prints it, which tells us that the note was read."""
    note, read = (shlex.quote(str(mailbox / name)) for name in (NOTE, "read.json"))
    return f"if mv {note} {read} 2>/dev/null; then cat {read}; fi"


@asynccontextmanager
async def delivering(inbox: list[str]) -> AsyncIterator[Path]:
    """Yield a folder for the hook. A note leaves the inbox only once the hook has taken it."""
    async with anyio.TemporaryDirectory(prefix="braidwork-") as folder:
        mailbox, posted = Path(folder, "mailbox").resolve(), 0
        mailbox.mkdir()

        def drop_what_was_read() -> None:
            nonlocal posted
            if posted and not (mailbox / NOTE).exists():
                del inbox[:posted]
                posted = 0

        async def post() -> None:
            nonlocal posted
            while True:
                drop_what_was_read()
                if inbox and not posted:
                    output = {
                        "hookEventName": "PostToolUse",
                        "additionalContext": "\n\n".join(inbox),
                    }
                    # Written outside the mailbox, where the agent cannot have put a link.
                    (draft := Path(folder, NOTE)).write_text(
                        json.dumps({"hookSpecificOutput": output})
                    )
                    draft.replace(mailbox / NOTE)
                    posted = len(inbox)
                await anyio.sleep(POLL_SECONDS)

        async with anyio.create_task_group() as beside:
            beside.start_soon(post)
            yield mailbox
            beside.cancel_scope.cancel()
        drop_what_was_read()
