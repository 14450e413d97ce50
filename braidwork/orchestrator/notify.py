"""Runs the `notify` command when a run ends, or starts to wait for a person."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict

import anyio

from braidwork.core.processes.run import run_process
from braidwork.core.text import tail
from braidwork.orchestrator.backend import Warn
from braidwork.orchestrator.storage.journal import POLL_SECONDS, Question
from braidwork.orchestrator.storage.report import Report, report_of
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.environment import child_environment

SECONDS = 60


@asynccontextmanager
async def notifying(run: StoredRun, warn: Warn) -> AsyncIterator[None]:
    """Notify of each new question while the block executes the run, and then of its end."""
    if not (command := run.journal.header.settings.notify):
        yield
        return
    told = set[Question]()

    async def notify(report: Report) -> None:
        told.update(report.questions)
        data, env = json.dumps(asdict(run.redactor(report))).encode(), child_environment()
        with anyio.CancelScope(shield=True):
            ran = await run_process(
                ["/bin/sh", "-c", command],
                cwd=run.repo.root,
                env=env,
                stdin=data,
                timeout=SECONDS,
                keep=2000,
            )
            if not ran.ok:
                warn(f"The notify command {ran.ending}. {tail(ran.output, 300)}".strip())

    async def watch() -> None:
        while True:
            await anyio.sleep(POLL_SECONDS)
            if not told.issuperset(run.journal.open_questions()):
                await notify(await report_of(run))

    try:
        async with anyio.create_task_group() as beside:
            beside.start_soon(watch)
            yield
            beside.cancel_scope.cancel()
    finally:
        with anyio.CancelScope(shield=True):
            report = await report_of(run)
            is_known = report.status == "waiting" and told.issuperset(report.questions)
            if report.status != "running" and not is_known:
                await notify(report)
