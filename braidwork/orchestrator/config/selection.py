"""Selects the tasks that `--only` asks for."""

import re
from collections.abc import Sequence

from braidwork.core.errors import UserError
from braidwork.orchestrator.config.loader import nearest
from braidwork.orchestrator.config.plan import Plan, PlanTask, Tasks


def _expanded(ids: Sequence[str], plan: Plan, tasks: Sequence[PlanTask]) -> list[str]:
    """Replace the id of each `for_each` task with the ids of the tasks that it generates."""
    generated = {task.id for task in tasks} - {task.id for task in plan.tasks if not task.for_each}
    parts = {
        task.id: [id for id in generated if re.fullmatch(rf"{re.escape(task.id)}-\d+", id)]
        for task in plan.tasks
        if task.for_each
    }
    return [part for id in ids for part in parts.get(id, [id])]


def select(only: Sequence[str], plan: Plan, tasks: Tasks) -> Tasks:
    """Return the named ones of the plan's expanded `tasks`, and all that they need; or all."""
    by_id = {task.id: task for task in tasks}
    wanted, waiting = set(), _expanded(only, plan, tasks) if only else list(by_id)
    while waiting:
        if (id := waiting.pop()) not in by_id:
            raise UserError(f"--only: there is no task {id!r}.", hint=nearest(id, by_id, "ids"))
        if id not in wanted:
            wanted.add(id)
            waiting += by_id[id].needs
    return tuple(task for task in tasks if task.id in wanted)
