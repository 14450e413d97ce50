"""Starts a run in the background: the one place where a process outlives its parent on purpose."""

import subprocess
from collections.abc import Sequence

import anyio

from braidwork.core.errors import FatalError
from braidwork.core.text import tail
from braidwork.orchestrator.storage.runs import StoredRun

LOG = "progress.log"


async def start(run: StoredRun, program: Sequence[str], *, retry_failed: bool) -> dict[str, object]:
    """Hand a run to `program`, and return once it prints something, to say that it has begun."""
    log = run.folder / LOG
    with log.open("ab") as stderr:
        child = subprocess.Popen(
            [*program, str(run.repo.root), run.id, "retry" if retry_failed else ""],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,  # so that closing the terminal sends it no signal
        )
    assert child.stdout
    with child.stdout as pipe:
        try:
            await anyio.wait_readable(pipe)
        except BaseException:  # nobody has been told its id, so it must not go on
            child.terminate()
            raise
        if not pipe.read(1):
            child.wait()
            said = tail(log.read_text(errors="replace"), 500)
            hint = f"Run `braidwork resume {run.id}` to try it in the foreground."
            raise FatalError(f"Run {run.id} did not start in the background. {said}", hint=hint)
    return {"pid": child.pid, "log": str(log)}
