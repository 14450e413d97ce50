"""A plan before it runs, and a report after, as text."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from rich.text import Text

from braidwork.agents.external.worker import ExternalAgent
from braidwork.cli.options import Common
from braidwork.cli.terminal.console import Exit, line, show, show_json
from braidwork.core.redaction import Redactor
from braidwork.core.text import few, one_line, plural
from braidwork.orchestrator.config.forms.reading import WHOLE_PLAN
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.config.settings import DEFAULT_MODEL
from braidwork.orchestrator.preflight import Launch
from braidwork.orchestrator.review.findings import is_running, way_out
from braidwork.orchestrator.review.format import (
    STYLES,
    acceptance,
    cost,
    dollars,
    duration,
    ruling,
    tally,
    verdict,
)
from braidwork.orchestrator.scheduling.facts import Verification
from braidwork.orchestrator.storage.report import Report, TaskReport

LISTED = 40
"""How many tasks of one kind are listed. The rest are only counted."""
OUTPUT_LINES = 8
SUBSCRIPTION_DOLLARS = "On a subscription, dollars are what the tokens would cost at API prices."


def settings_lines(launch: Launch, model: str | None = None) -> Iterator[Text]:
    header, settings = launch.header, launch.header.settings

    def command(name: str, value: str | None, otherwise: str) -> Text:
        note = "  (proposed)" if name in launch.proposed else ""
        return _field(name.title(), value or otherwise) + line((note, "dim"))

    if header.goal:
        yield _field("Goal", one_line(header.goal, 200))
    yield from (_field("Plan", note) for note in launch.plan_notes)
    base = "no commit yet" if header.empty_root else (header.committed or header.base)[:8]
    base += " and your uncommitted work" if header.committed else ""
    yield _field("Base", f"{base}, for {header.target or 'a detached HEAD'}")
    none = "none, so the branch will be unchecked"
    if header.awaits_check:
        none = "none yet. One is proposed once there are tests"
    yield command("check", settings.check, none)
    if settings.allow_red_base and (settings.check or header.awaits_check):
        yield _field("", "Work may land while it fails, since allow_red_base is on.")
    if settings.setup:
        yield command("setup", settings.setup, "")
    if settings.fix:
        yield command("fix", settings.fix, "")
    if header.linters:
        yield _field("Lint", ", ".join(header.linters)) + line(("  (told to workers)", "dim"))
    if settings.protect:
        yield _field("Protect", ", ".join(settings.protect))
    limits = [plural(settings.jobs, "job"), duration(settings.timeout or 0)]
    needed, usd = launch.requirements, settings.max_budget_usd
    agents = {one.name: one.account for one in needed if isinstance(one, ExternalAgent)}
    if not all(isinstance(one, ExternalAgent) for one in needed):
        planner = f", planned by {settings.planner_model}" if settings.planner_model else ""
        yield _field("Model", (model or settings.model or DEFAULT_MODEL) + planner)
    yield from (_field("Agent", f"{name}, {account}") for name, account in agents.items())
    if launch.verifies:
        what = "the goal" if header.kind == "goal" else "tasks with done_when"
        what += ", and every prompt task" if settings.verify == "tasks" else ""
        yield _field("Verify", what + (f", by {settings.verifier}" if settings.verifier else ""))
    if agents and usd:
        yield line((SUBSCRIPTION_DOLLARS, "dim"))
    if needed:
        limits += [f"{settings.max_turns} turns an agent", f"{settings.max_tokens:,} tokens"]
        limits.append(dollars(usd) if usd else "no dollar limit")
    if launch.planned or header.goal:  # `init` has no work to limit
        yield _field("Limits", ", ".join(limits))
    if cluster := header.cluster:
        yield _field("Workers", f"on the queue {cluster.queue} at {cluster.address}")
        yield _field("Remote", cluster.remote)
    if launch.sandbox:
        yield _field("Sandbox", launch.sandbox.summary)
    for warning in launch.warnings:
        yield line((warning, "yellow"))


def plan_lines(tasks: Sequence[PlanTask], *, whole: bool = False) -> Iterator[Text]:
    """With `whole`, every task and all of its prompt: for someone who is to judge the plan."""
    shown = tasks if whole else tasks[:LISTED]
    width = max((len(task.id) for task in shown), default=0)
    shared: dict[str, None] = {}
    for task in shown:
        needs = f"  (needs {few(task.needs)})" if task.needs else ""
        yield line("  ", (task.id.ljust(width), "bold"), f"  {task.headline}", (needs, "dim"))
        text, _, rest_of_plan = task.text.strip().partition(WHOLE_PLAN)
        shared[rest_of_plan] = None
        if whole and text != task.headline:
            yield line((textwrap.indent(text, " " * 6), "dim"))
        if whole:
            yield from (line((f"      Done when: {one}", "dim")) for one in task.done_when)
    if whole:
        for text in filter(None, shared):
            yield line("  ", ("For every task", "bold"))
            yield line((textwrap.indent(text, " " * 6), "dim"))
    if rest := len(tasks) - len(shown):
        yield line(f"  and {rest:,} more")


def source_lines(launch: Launch) -> Iterator[Text]:
    for source in launch.sources:
        yield line("  ", (source.name, "bold"), f"  {plural(len(source.files), 'file')}")
        for path in source.files:
            note = " (not committed)" if path in source.uncommitted else ""
            yield line(f"      {path}", (note, "dim"))


def show_report(report: Report, common: Common, redactor: Redactor) -> None:
    if common.as_json:
        show_json(asdict(report), indent=None if common.output_format == "stream-json" else 2)
    else:
        show(*report_lines(report, common, redactor))


def show_started(run: str, common: Common, **details: object) -> None:
    """For a run that goes on without this process."""
    if common.as_json:
        started = {"run": run, "status": "running", **details}
        show_json(started, indent=None if common.output_format == "stream-json" else 2)
    else:
        show(run)
        show(next_step(f"status --watch {run}", "see how it is going", common), stderr=True)


def exit_code(report: Report, *, interrupted: bool) -> Exit:
    codes = {"done": Exit.DONE, "waiting": Exit.WAITING}
    return Exit.INTERRUPTED if interrupted else codes.get(report.status, Exit.NOT_DONE)


def report_lines(report: Report, common: Common, redactor: Redactor) -> Iterator[Text]:
    done = [task for task in report.tasks if task.done]
    others = [task for task in report.tasks if not task.done]
    yield line(
        f"Run {report.run}: ",
        (report.status, f"bold {STYLES[report.status]}"),
        f", {tally(report)}",
    )
    width = max((len(task.id) for task in done[:LISTED] + others[:LISTED]), default=0)
    for tasks, kind in ((done, "done"), (others, "not done")):
        for task in tasks[:LISTED]:
            yield from _task_lines(redactor(task), width)
            if remedy := way_out(task, report):
                yield line((f"      {remedy}", "dim"))
        if len(tasks) > LISTED:
            yield line(f"  and {len(tasks) - LISTED:,} more {kind}")
    for task in report.tasks:
        if task.undone and task.done:
            warning = f"The repair of {task.id} took back others' lines in {few(task.undone)}."
            yield line((warning, "yellow"))
    for question in report.questions:
        yield _field("Asks", f"{question.task}: {question.command}")
    for warning in report.warnings:
        yield line((warning, "yellow"))
    if report.summary:
        yield _field("Planner", redactor(report.summary.strip()))
    if report.verdict:
        yield from verdict_lines(redactor(report.verdict), "Goal", evidence=False)
    if report.reason:
        label = "Stopped" if report.status == "stopped" else "Note"
        yield _field(label, redactor(report.reason).replace("\n ", "\n"))
    yield _field("Branch", f"{report.branch} at {report.head[:8]}, {verdict(report)}")
    if report.tests and (known := report.tests.known_failing):
        yield _field("Known", f"failing on the base too: {redactor(few(known))}")
    if accepted := acceptance(report):
        yield _field("Target", accepted)
    yield _field("Cost", cost(report.usage))
    for number, (command, purpose) in enumerate(_next_steps(report)):
        yield next_step(f"{command} {report.run}", purpose, common, "" if number else "Next")


def verdict_lines(verdict: Verification, label: str, *, evidence: bool) -> Iterator[Text]:
    yield _field(label, "") + line(ruling(verdict))
    if verdict.met is False:
        yield _field("Missing", verdict.shortfall)
    if verdict.evidence and (evidence or verdict.met is None):
        yield _field("", verdict.evidence)


def status_of(task: TaskReport) -> tuple[str, str]:
    """A task's status as it is shown, and its colour."""
    if task.left_out:
        return "left out", "yellow"
    return task.status, "green" if task.done else STYLES[task.status]


def next_step(command: str, purpose: str, common: Common, label: str = "Next") -> Text:
    place = f" -C {shlex.quote(str(common.directory))}" if common.directory.parts else ""
    return _field(label, f"braidwork {command}{place}") + line((f"  # {purpose}", "dim"))


def _task_lines(task: TaskReport, width: int) -> Iterator[Text]:
    status, colour = status_of(task)
    detail = task.title if task.done else one_line(task.reason, 300) or task.title
    if task.verdict and task.verdict.met is None:
        detail += " (unverified)"
    yield line("  ", (status.ljust(12), colour), " ", (task.id.ljust(width), "bold"), f"  {detail}")
    if task.verdict and task.verdict.met is False:
        yield line((textwrap.indent(task.verdict.shortfall, " " * 6), "dim"))
    said = task.summary if task.status in ("failed", "empty") else task.check_output
    if (not task.done or not task.files) and said.strip() not in task.reason:
        rows = [row[:200] for row in said.strip().split("\n")]
        shown = rows[:OUTPUT_LINES] if task.failing_tests else rows[-OUTPUT_LINES:]
        yield line((textwrap.indent("\n".join(shown), " " * 6), "dim"))
    if task.ref and (task.status != "merged" or task.left_out):
        yield line((f"      its work: {task.ref}", "dim"))


def _next_steps(report: Report) -> Iterator[tuple[str, str]]:
    if report.discarded:
        return
    if report.questions:
        yield "approve", "or deny"
    if is_running(report):
        yield "status --watch", "see how it is going"
        return
    if report.tasks and not report.accepted:
        yield "review", "see what it did"
    if report.head != report.base and not report.accepted:
        although = ", although the goal is not met" if report.is_unmet else ""
        although = ", although the check fails" if report.check == "failed" else although
        yield "accept", f"bring it into {report.target or 'HEAD'}{although}"
    if report.status in ("stopped", "waiting"):
        spent = any(task.stop == "budget" and task.status == "stopped" for task in report.tasks)
        larger = "go on, with a larger --max-budget-usd or --max-tokens"
        yield "resume", larger if spent else "go on from here"
    elif any(task.is_wanting for task in report.tasks):
        yield "resume --retry-failed", "try the others again"


def _field(name: str, value: str) -> Text:
    return line((f"{name:<8}", "bold"), value.replace("\n", "\n" + " " * 8))
