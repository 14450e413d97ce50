"""A run's events as plain lines, one for each thing that a person would want to know."""

import time

from rich.text import Text

from braidwork.cli.terminal import line, show
from braidwork.cli.wording import STYLES, duration
from braidwork.core.events import Checked, Event, Notice, TaskChanged, ToolStarted
from braidwork.core.text import one_line
from braidwork.workspaces.checks import Verdict


class Progress:
    def __init__(self) -> None:
        self._started = time.time()

    def __call__(self, event: Event) -> None:
        if said := describe(event):
            minutes, seconds = divmod(int(event.time - self._started), 60)
            show(line((f"{minutes:>3}:{seconds:02} ", "dim")) + said, stderr=True)


def describe(event: Event) -> Text | None:
    who = event.span.task_id or event.span.worker
    match event:
        case TaskChanged(task_id=id, status=status, detail=detail) if status != "queued":
            word = {"running": "started", "pending": "sent back"}.get(status, status)
            why = "" if status == "running" or not detail else f": {one_line(detail, 200)}"
            return line((id, "bold"), " ", (word, STYLES.get(status, "")), why)
        case ToolStarted(tool_name=name, arguments=arguments):
            subject = next((value for value in arguments.values() if isinstance(value, str)), "")
            return line((f"{who}: {name} {one_line(subject, 60)}".rstrip(), "dim"))
        case Checked():
            return check_line(event)
        case Notice(text=text):
            return line((f"{who}: {text}" if event.span.task_id else text, "yellow"))
    return None


def check_line(check: Checked | Verdict) -> Text:
    verdict = ("passed", "green") if check.passed else ("failed", "red")
    return line("check ", verdict, f" on {check.commit[:8]} in {duration(check.seconds)}")
