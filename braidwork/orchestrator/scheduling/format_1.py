"""The repairs that format 1 chose and did not store. Never change this: change `policy.py`."""

from braidwork.orchestrator.scheduling.facts import NextRepair, RunOpened
from braidwork.orchestrator.scheduling.state import TaskState
from braidwork.workspaces.merging.landing import Landing


def implied_repair(
    options: RunOpened, task: TaskState, landing: Landing, failed_repair: str | None
) -> NextRepair:
    repair: NextRepair = "none"
    if task.repairs < options.max_repairs and landing.repairable and not task.spec.read_only:
        is_command = bool(task.spec.command)
        has_coder = options.has_model or not (is_command or task.brought)
        if is_command and (not task.repairs or (not has_coder and landing.status == "conflict")):
            repair = "rerun"
        elif has_coder:
            repair = "coder"
    return "none" if failed_repair in ("coder", repair) else repair
