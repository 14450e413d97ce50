"""The part of a plan that `--only` asks for."""

import re
from collections.abc import Sequence

from braidwork.core.errors import UserError
from braidwork.orchestrator.config.loader import nearest
from braidwork.orchestrator.config.plan import Plan, PlanTask


def select(only: Sequence[str], plan: Plan, tasks: Sequence[PlanTask]) -> tuple[PlanTask, ...]:
    """`tasks` are the plan's, with each `for_each` expanded."""
    return _with_needs(tasks, _expanded(only, plan, tasks))


def _expanded(ids: Sequence[str], plan: Plan, tasks: Sequence[PlanTask]) -> list[str]:
    """The id of a `for_each` stands for all the tasks that it makes."""
    made = {task.id for task in tasks} - {task.id for task in plan.tasks if not task.for_each}
    parts = {
        task.id: [id for id in made if re.fullmatch(rf"{re.escape(task.id)}-\d+", id)]
        for task in plan.tasks
        if task.for_each
    }
    return [part for id in ids for part in parts.get(id, [id])]


def _with_needs(tasks: Sequence[PlanTask], only: Sequence[str]) -> tuple[PlanTask, ...]:
    """The tasks named and all that they need. With none named, all."""
    by_id = {task.id: task for task in tasks}
    wanted, waiting = set(), list(only or by_id)
    while waiting:
        if (id := waiting.pop()) not in by_id:
            raise UserError(f"--only: there is no task {id!r}.", hint=nearest(id, by_id, "ids"))
        if id not in wanted:
            wanted.add(id)
            waiting += by_id[id].needs
    return tuple(task for task in tasks if task.id in wanted)
