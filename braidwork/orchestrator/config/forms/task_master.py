"""Reads task-master's tasks.json."""

from dataclasses import replace
from typing import Any

import pydantic

from braidwork.core.errors import UserError
from braidwork.core.text import few
from braidwork.orchestrator.config.forms.reading import Draft, Reading, assemble

LEFT_OUT = {"done": "done", "completed": "done", "cancelled": "cancelled", "deferred": "deferred"}
TO_DO = ("pending", "in-progress", "review", "blocked")


class _Task(pydantic.BaseModel, coerce_numbers_to_str=True):
    id: str
    title: str
    description: str | None = None
    details: str | None = None
    test_strategy: str | None = pydantic.Field(None, alias="testStrategy")
    criteria: str | list[str] | None = pydantic.Field(None, alias="acceptanceCriteria")
    status: str = "pending"
    dependencies: list[str] | None = None
    subtasks: list["_Task"] | None = None

    @property
    def text(self) -> str:
        tests = self.test_strategy and f"How to test it: {self.test_strategy}"
        return "\n\n".join(filter(None, (self.title, self.description, self.details, tests)))


def read(document: Any, source: str) -> Reading | None:
    if not isinstance(document, dict):
        return None
    tagged = {"": document} if "tasks" in document else document
    if not (tags := {name: tag["tasks"] for name, tag in tagged.items() if _has_signs(tag)}):
        return None
    drafts = {name: [_draft(task, source) for task in tasks] for name, tasks in tags.items()}
    to_do = [name for name in tags if not all(draft.left_out for draft in drafts[name])]
    if len(to_do) > 1:
        cause = f"{source}: more than one tag has tasks to do: {few(to_do)}."
        raise UserError(cause, hint="Copy one tag to a file of its own.")
    chosen = (to_do or list(tags))[0]
    reading = assemble("task-master tasks, with subtasks as their steps", drafts[chosen], source)
    if others := [name for name in tagged if name != chosen]:
        return replace(reading, notes=(*reading.notes, f"Passed over the tags {few(others)}."))
    return reading


def _has_signs(tag: Any) -> bool:
    tasks = tag.get("tasks") if isinstance(tag, dict) else None
    if not isinstance(tasks, list) or not all(isinstance(task, dict) for task in tasks):
        return False
    keys = {key for task in tasks for key in task}
    return {"status", "dependencies"} <= keys and not keys & {"prompt", "command", "needs"}


def _draft(given: dict[str, Any], source: str) -> Draft:
    try:
        task = _Task.model_validate(given)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        where = f"task {given.get('id')!r}: {'.'.join(map(str, problem['loc']))}"
        raise UserError(f"{source}: {where}: {problem['msg']}.", hint="Correct it.") from None
    if task.status not in (*LEFT_OUT, *TO_DO):
        cause = f"{source}: task {task.id!r}: cannot tell whether {task.status!r} means done."
        raise UserError(cause, hint="Write pending or done.")
    text, needs = task.text, list(task.dependencies or ())
    for step in task.subtasks or ():
        if step.status in LEFT_OUT:
            text += f"\n\nStep {step.id} is {step.status}, so skip it: {step.title}"
        else:
            text += f"\n\nStep {step.id}: {step.text}"
            # A bare number names another step of this task, and 3.2 names a step of task 3.
            needs += [need for need in step.dependencies or () if "." in need]
    needs = [id for need in needs if (id := need.partition(".")[0]) != task.id]
    criteria = task.criteria or task.test_strategy or []
    done_when = [criteria] if isinstance(criteria, str) else criteria
    return Draft(task.id, task.title, text, LEFT_OUT.get(task.status), needs, done_when)
