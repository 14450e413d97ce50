"""A plan: its tasks, their dependencies, and any settings."""

import json
import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
import tomli_w
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt

from braidwork.core.errors import UserError
from braidwork.core.model import Effort
from braidwork.core.text import one_line
from braidwork.orchestrator.config.forms import task_master
from braidwork.orchestrator.config.loader import (
    Strict,
    brief,
    format_of,
    nearest,
    read_document,
    read_unfenced,
    validate,
)
from braidwork.orchestrator.config.placeholder import FILES, Filler, Names, command_filler
from braidwork.orchestrator.config.runnable import LONGEST_COMMAND, ensure_runnable
from braidwork.orchestrator.config.settings import ModelName, Settings, ShellCommand
from braidwork.workspaces.refs import clash_among, ref_name_problem
from braidwork.workspaces.repository import Repository

MAX_TASKS = 10_000
MAX_ATTEMPTS = 16


def _as_list(needs: Any) -> Any:
    """Accept a single id or "a, b" as a list. Splitting is safe, as ids contain no spaces."""
    if isinstance(needs, str):
        return [word.removesuffix(",") for word in needs.split()]
    return [needs] if isinstance(needs, int) else needs


Id = Annotated[str, AfterValidator(str.strip)]
Needs = Annotated[tuple[Id, ...], BeforeValidator(_as_list)]
Conditions = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given or ""]),
    AfterValidator(lambda lines: tuple(filter(None, map(str.strip, lines)))),
]


class PlanTask(Strict):
    id: Id
    title: str | None = None
    needs: Needs = ()
    prompt: str | None = None
    command: Annotated[ShellCommand, Field(max_length=LONGEST_COMMAND)] | None = None
    done_when: Conditions = ()
    worker: str | None = None
    model: ModelName | None = None
    effort: Effort | None = None
    check: ShellCommand | None = None
    timeout: PositiveFloat | None = None
    attempts: Annotated[int, Field(ge=1, le=MAX_ATTEMPTS)] = 1
    read_only: bool = False
    for_each: str | None = None
    batch: PositiveInt = 1

    @pydantic.model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if bool(self.prompt and self.prompt.strip()) == bool(self.command):
            has = "both a prompt and a command" if self.command else "neither prompt nor command"
            raise ValueError(f"it has {has}, and needs one of the two")
        if self.batch > 1 and not self.for_each:
            raise ValueError("it has `batch` without `for_each`")
        if self.for_each and FILES not in self.text:
            raise ValueError("it has `for_each`, but no {files} to fill in")
        return self

    @property
    def text(self) -> str:
        return self.command or self.prompt or ""

    @property
    def headline(self) -> str:
        return one_line(self.title or self.text, 72)


Tasks = tuple[PlanTask, ...]


class Plan(Settings):
    goal: str | None = None
    tasks: Annotated[tuple[PlanTask, ...], Field(fail_fast=True)]

    @pydantic.field_validator("tasks", mode="before")
    @classmethod
    def _check_task_list(cls, tasks: Any) -> Any:
        if isinstance(tasks, dict):
            raise ValueError("it must be a list (in TOML, write [[tasks]] with double brackets)")
        if isinstance(tasks, list) and len(tasks) > MAX_TASKS:
            raise ValueError(f"there are {len(tasks):,}, and a plan may have {MAX_TASKS:,}")
        return tasks

    def as_document(self) -> dict[str, Any]:
        """Return the plan in the structure that a plan file has."""
        document = self.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        tasks = [
            {"id": task.id, "needs": [], **task.model_dump(mode="json", exclude_defaults=True)}
            for task in self.tasks
        ]
        return ({"goal": self.goal} if self.goal else {}) | document | {"tasks": tasks}


def read_plan(path: Path, earlier: Collection[str] = ()) -> Plan:
    return read_plan_with_notes(path, earlier)[0]


def read_plan_with_notes(path: Path, earlier: Collection[str] = ()) -> tuple[Plan, tuple[str, ...]]:
    """Read a plan of any form. The notes say which form it has, and what was passed over."""
    source = str(path)
    if path.exists() and not path.is_dir() and format_of(path) == "Markdown":
        from braidwork.orchestrator.config.forms.markdown import read_markdown  # slow to import

        text = read_unfenced(path)
        with _offering_the_planner(path):
            reading = read_markdown(text, source)
            return parse_plan(reading.document, source, earlier), reading.notes
    document = read_document(path) or {}
    with _offering_the_planner(path):
        if found := task_master.read(document, source):
            return parse_plan(found.document, source, earlier), found.notes
    return parse_plan(document, source, earlier), ()


@contextmanager
def _offering_the_planner(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        command = f"braidwork run --goal-file {shlex.quote(str(path))}"
        hint = f"{error.hint} Or have the planner read the file: `{command}`."
        raise UserError(error.cause, hint=hint) from None


def parse_plan(document: Any, source: str, earlier: Collection[str] = ()) -> Plan:
    """`earlier` are the ids of a run's tasks, which tasks that are added to it may need."""
    plan = validate(Plan, document, source)
    if not plan.tasks:
        raise UserError(f"{source}: there are no tasks.", hint="Add one, with an id and a prompt.")
    ensure_sound(plan.tasks, source, dict.fromkeys(earlier, ()))
    return plan


def ensure_writable(path: Path) -> None:
    """Check that a plan can be written to this path, before any money is spent on planning."""
    if format_of(path) == "Markdown":
        cause = f"{path}: a checklist cannot hold all that a plan does."
        raise UserError(cause, hint="End its name in .toml, .json or .yaml.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot write {path}.", hint="Name a file in a folder that exists.")


def write_plan(plan: Plan, path: Path) -> None:
    document, format = plan.as_document(), format_of(path)
    if format == "TOML":
        text = _as_toml(document)
    elif format == "JSON":
        text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    else:
        import yaml

        text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
    path.write_text(text, encoding="utf-8")


def _as_toml(document: dict[str, Any]) -> str:
    """Format as TOML with a `[[tasks]]` table per task, which is easier to edit than one line."""
    top = {key: value for key, value in document.items() if key != "tasks"}
    tables = (tomli_w.dumps(task, multiline_strings=True) for task in document["tasks"])
    return "\n[[tasks]]\n".join([tomli_w.dumps(top, multiline_strings=True), *tables])


def ensure_sound(
    tasks: Sequence[PlanTask], source: str, earlier: Mapping[str, Collection[str]] | None = None
) -> None:
    """Raise UserError unless the tasks can run. `earlier` has the needs of the run's others."""
    needs: dict[str, Collection[str]] = {}
    for task in tasks:
        if why := ref_name_problem(task.id):
            cause = f"task {brief(repr(task.id))}: its id must be a valid git ref name, but {why}"
            raise UserError(f"{source}: {cause}.", hint="Use letters, digits, '-' and '_'.")
        ensure_runnable(task, f"{source}: task {task.id!r}")
        if task.id in needs:
            raise UserError(f"{source}: two tasks have the id {task.id!r}.", hint="Rename one.")
        needs[task.id] = task.needs
    needs = {**(earlier or {}), **needs}
    if len(needs) > MAX_TASKS:
        cause = f"{source}: there are {len(needs):,} tasks, and a run may have {MAX_TASKS:,}."
        raise UserError(cause, hint="Give each task more to do, as with `batch`.")
    if clash := clash_among(needs):
        raise UserError(f"{source}: the ids of two tasks clash: {clash}.", hint="Rename one.")
    for task in tasks:
        for need in task.needs:
            if need not in needs:
                cause = f"{source}: task {task.id!r} needs {brief(repr(need))}"
                cause += ", and there is no such task."
                raise UserError(cause, hint=nearest(need, needs, "ids"))
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = one_line(" needs ".join(reversed(error.args[1])), 300)
        cause = f"{source}: the tasks' needs form a cycle: {cycle}."
        raise UserError(cause, hint="Remove one of those needs.") from None


async def expand(
    tasks: Sequence[PlanTask], repo: Repository, commit: str, source: str
) -> tuple[PlanTask, ...]:
    """Expand each `for_each` into one task per batch. Its dependents then need all of those."""
    parts: dict[str, list[PlanTask]] = {}
    for task in tasks:
        if not task.for_each:
            continue
        if not (files := await repo.files(commit, task.for_each)):
            raise UserError(
                f"{source}: task {task.id!r}: no committed file matches "
                f"{brief(repr(task.for_each))}.",
                hint="Write it from the repository's root; ** matches any folders.",
            )
        try:
            parts[task.id] = _for_files(task, files)
        except ValueError as error:
            hint = f"""Rename the file, or pass the names on as in: sh -c 'tool "$@"' sh {FILES}"""
            raise UserError(f"{source}: task {task.id!r}: {error}.", hint=hint) from None
        for part in parts[task.id]:
            ensure_runnable(part, f"{source}: task {part.id!r}", hint="Make `batch` smaller.")

    def expand_needs(task: PlanTask) -> PlanTask:
        ids = (
            [part.id for part in parts[need]] if need in parts else [need] for need in task.needs
        )
        return task.model_copy(update={"needs": tuple(id for some in ids for id in some)})

    return tuple(expand_needs(part) for task in tasks for part in parts.get(task.id, [task]))


def _for_files(task: PlanTask, files: Names) -> list[PlanTask]:
    """Make one task per batch of files. Raises ValueError if a name could be run as code."""
    fillers = {
        key: command_filler(text) if key in ("command", "check") else _text_filler(text)
        for key in ("title", "prompt", "command", "check")
        if (text := getattr(task, key))
    }
    # A leading ./ keeps a name from being read as an option.
    names = [f"./{name}" if name.startswith("-") else name for name in files]

    def part(number: int, batch: Names) -> PlanTask:
        texts = {key: fill(batch) for key, fill in fillers.items()}
        conditions = tuple(_text_filler(text)(batch) for text in task.done_when)
        own = {"id": f"{task.id}-{number}", "for_each": None, "batch": 1, "done_when": conditions}
        return task.model_copy(update=texts | own)

    starts = range(0, len(names), task.batch)
    return [part(number, names[at : at + task.batch]) for number, at in enumerate(starts, 1)]


def _text_filler(text: str) -> Filler:
    return lambda names: text.replace(FILES, shlex.join(names))
