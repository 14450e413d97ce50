"""A run's events as plain lines, one for each thing that a person would want to know."""

import time

from rich.text import Text

from braidwork.cli.terminal.console import line, show
from braidwork.cli.views.live.entries import entry_of
from braidwork.core.events import Event
from braidwork.core.redaction import Redactor
from braidwork.core.text import one_line
from braidwork.core.traces.records import Record
from braidwork.orchestrator.review.format import STYLES, clock, duration
from braidwork.orchestrator.scheduling.scheduler import VERIFYING
from braidwork.workspaces.merging.checks import Verdict


class ProgressLines:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._started = time.time()

    def __call__(self, event: Event) -> None:
        entry = entry_of(event, self._redactor)
        if entry["type"] == "span_started" and entry["parent_id"] is None:
            self._started = entry["time"]
        if said := describe(entry):
            show(line((f"{clock(entry['time'] - self._started):>6} ", "dim")) + said, stderr=True)


def describe(entry: Record) -> Text | None:
    task, gist = entry["task_id"], entry.get("gist", "")
    match entry:
        case {"type": "task_changed", "status": str(status)} if status != "queued":
            word = {"running": "started", "pending": "sent back"}.get(status, status)
            word = "is being verified" if gist == VERIFYING else word
            why = "" if status == "running" or not gist else f": {one_line(gist, 200)}"
            return line((task, "bold"), " ", (word, STYLES.get(status, "")), why)
        case {"type": "tool_started", "tool_name": name, "worker": worker}:
            return line((f"{task or worker}: {name} {one_line(gist, 60)}".rstrip(), "dim"))
        case {"type": "checked", "passed": passed, "commit": commit, "seconds": seconds}:
            return _verdict(passed, commit, seconds)
        case {"type": "notice"} if gist:
            return line((f"{task}: {gist}" if task else gist, "yellow"))
    return None


def check_line(check: Verdict) -> Text:
    if check.setup_failed:
        return line("setup ", ("failed", "red"), f" on {check.commit[:8]}")
    return _verdict(check.passed, check.commit, check.seconds)


def _verdict(passed: bool, commit: str, seconds: float) -> Text:
    verdict = ("passed", "green") if passed else ("failed", "red")
    return line("check ", verdict, f" on {commit[:8]} in {duration(seconds)}")
