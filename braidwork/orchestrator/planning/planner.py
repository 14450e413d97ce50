"""The top tier: a read-only agent that splits a goal into tasks, and delegates by `run_plan`."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from braidwork.agents.coding_tools import READ, SEARCH
from braidwork.agents.external.text_tools import Relay
from braidwork.agents.guides import read_guide
from braidwork.core.context import Context
from braidwork.core.errors import ToolError, UserError
from braidwork.core.text import clip, one_line
from braidwork.core.tool import Finish, tool
from braidwork.core.worker import Worker
from braidwork.orchestrator.config.loader import Strict, validate
from braidwork.orchestrator.config.plan import (
    MAX_ATTEMPTS,
    Conditions,
    Needs,
    PlanTask,
    ensure_sound,
    expand,
)
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.scheduling.facts import Planned, PlannerAnswered
from braidwork.orchestrator.scheduling.state import State
from braidwork.workspaces.git import readable
from braidwork.workspaces.slots.slot import Slot

PROMPT = """\
You plan work on a git repository. You cannot change files: workers do, side by side, each in its \
own worktree, and their work is merged onto one branch.

Read enough of the repository to plan well, then call run_plan once with all the tasks.
- Make each task one that a single worker can finish and verify alone, with its tests. A small \
goal is one task.
- Settle shared interfaces first: spell them out in the prompts, or make them a task that the \
others need.
- Keep files apart. Tasks that run side by side should not edit the same lines; where they must, \
make one need the other. Add no need without a reason, for it makes a task wait.
- A worker sees the goal, its own prompt and the summaries of the tasks it needs, and nothing of \
this conversation. Name the files.
- Give each task `done_when`: what must be true at its end, in statements that someone can check \
by running something. Together they must cover every requirement of the goal.
- Each task must leave the check passing by itself.

run_plan tells you how the tasks ended, and your own files then show the merged result. If the \
goal is met, answer with a short summary. If not, plan again for what is left. To try a task \
again, reuse its id with a better prompt: it goes on from its earlier work and is told why that \
failed, and the tasks that were skipped because of it then run too. An answer says that the goal \
is met. If it is not, and you cannot or may not plan again, call give_up."""
VERIFIED = {
    "auto": "After you answer, a verifier tries the goal. What is missing comes back to you.",
    "tasks": "A verifier tries each task before it merges, and the goal after you answer.",
    "off": "Nobody else verifies the goal, so read the result before you answer.",
}
NEW_PROJECT = (
    "There is no project here yet. Make the first task set one up, with a .gitignore, the "
    "language's usual test runner and a passing test, and make the other tasks need it."
)
TITLES = "Give each task a title in the style of the repository's latest commit subjects:"
FILE_LIST_TOKENS, SUBJECTS = 3_000, 10


class Step(Strict):
    """One task."""

    id: str = Field(description="Short, of letters, digits and '-'.")
    prompt: str
    done_when: Conditions = Field((), description="What must be true when it is done.")
    title: str | None = Field(None, description="The subject of its commit.")
    needs: Needs = Field((), description="Ids of tasks that must merge before it starts.")
    worker: str | None = None
    attempts: int = Field(1, ge=1, le=MAX_ATTEMPTS, description="Copies to race, for a hard task.")
    read_only: bool = Field(False, description="It reports findings, and changes nothing.")
    for_each: str | None = Field(
        None, description="A glob such as src/**/*.py. Makes many tasks, filling in {files}."
    )
    batch: int = Field(1, ge=1, description="Files for each task, with for_each.")
    fresh: bool = Field(False, description="If its id is reused: drop the earlier work.")


def give_up(reason: str) -> Finish:
    """End the run as not done, because the goal is not met. What has merged stays on the branch.

    Args:
        reason: What is missing, and what stands in the way.
    """
    return Finish(PlannerAnswered(reason, gave_up=True), "failed", f"It gave up: {reason}")


@dataclass(frozen=True)
class Planner:
    registry: WorkerRegistry
    slot: Slot
    """A worktree of the branch's head, for it to read."""
    head: Callable[[], str]
    """The branch's newest commit. The slot's `base` stays the one that it was leased at."""
    state: Callable[[], State]
    on_plan: Callable[[Planned, Context], Awaitable[object]]
    """Gets each valid plan, and gives the value of the `run_plan` call."""
    interview: Callable[[str], Awaitable[str | None]] | None = None
    """Puts a question to the user, if one is there."""
    start: str | None = None
    """The commit whose files the prompt lists. It must be the same after a resume, or the model
    loses its thinking and its cache. By default, the head."""

    async def agent(self) -> Worker:
        async def run_plan(
            tasks: Annotated[list[Step], Field(min_length=1)], ctx: Context
        ) -> object:
            """Run tasks in parallel, merge their work, and report how each ended."""
            try:
                valid = await self._validate(tasks)
            except UserError as error:  # here it is the model that wrote the plan
                raise ToolError(f"The plan was not run. {error}") from None
            fresh = [_ids_from(step) for step in tasks if step.fresh]
            reused = (task.id for task in valid if task.id in self.state().tasks)
            continued = tuple(id for id in reused if not re.fullmatch("|".join(fresh), id))
            return await self.on_plan(Planned(valid, continued=continued), ctx)

        async def ask_user(question: str) -> str:
            """Before you plan, ask the user what is unclear and cannot be read in the code."""
            if not self.interview or self.state().rounds:  # by now the user may have left
                raise ToolError("Nobody is there to answer.", hint="Use your own judgement.")
            return await self.interview(question) or "No answer. Use your own judgement."

        asking = [tool(ask_user, writes=True)] if self.interview else []
        own = [*asking, tool(run_plan, writes=True), tool(give_up, writes=True)]
        instructions = await self._instructions()
        if external := self.registry.planner:
            return Relay("planner", replace(external, instructions=instructions), own)
        return self.registry.planning_agent(instructions, [READ, SEARCH, *own])

    async def _instructions(self) -> str:
        settings, workers = self.registry.settings, self.registry.offered
        repo, start = self.slot.pool.repo, self.start or self.head()
        files = "\n".join(map(readable, await repo.files(start)))
        subjects = [f"- {one_line(one, 100)}" for one in await repo.subjects(start, SUBJECTS)]
        named = [
            f"- {name}: {one_line(worker.description, 600)}" for name, worker in workers.items()
        ]
        parts = [
            PROMPT,
            f"Up to {settings.jobs} tasks run at once. You may call run_plan "
            f"{settings.max_replans + 1} times in all.",
            f"The check: {settings.check}" if settings.check else "This run has no check.",
            VERIFIED[settings.verify],
            "\n".join([f"Workers (the default is {settings.worker}):", *named]),
            "" if self.registry.planner else read_guide(self.slot),  # others read it
            "\n".join([TITLES, *subjects]) if len(subjects) > 2 else "",
            f"The repository's files:\n{clip(files, FILE_LIST_TOKENS)}" if files else NEW_PROJECT,
        ]
        return "\n\n".join(filter(None, parts))

    async def _validate(self, steps: Sequence[Step]) -> tuple[PlanTask, ...]:
        state, source = self.state(), "The plan"
        if state.rounds > self.registry.settings.max_replans:
            raise UserError("You have used all your plans.", hint="Answer, or call give_up.")
        keys = [step.model_dump(exclude={"fresh"}) for step in steps]
        tasks = [validate(PlanTask, one, f"task {one['id']!r}") for one in keys]
        earlier = {id: task.spec.needs for id, task in state.tasks.items()}
        ensure_sound(tasks, source, earlier)
        self.registry.ensure_known(tasks, source)
        if stray := {task.worker for task in tasks} - {None, *self.registry.offered}:
            raise UserError(f"This run has no worker {stray.pop()}.", hint="Use those listed.")
        for task in tasks:
            if not self.registry.model_override and (agent := self.registry.external(task)):
                agent.ensure_usable(dollar_limit=bool(self.registry.settings.max_budget_usd))
        plan = await expand(tasks, self.slot.pool.repo, self.head(), source)
        ensure_sound(plan, source, earlier)

        new = {task.id for task in plan}
        for task in plan:
            if (old := state.tasks.get(task.id)) and old.status == "merged":
                raise UserError(f"Task {task.id!r} has merged.", hint="Give new work a new id.")
            if old and (old.fate == "dropped" or old.commit or old.status == "queued"):
                raise UserError(f"The user dropped {task.id!r}.", hint="Do not plan that again.")
            for need in (state.tasks[id] for id in task.needs if id not in new):
                if need.failed and need.status != "skipped":
                    cause = f"Task {task.id!r} needs {need.spec.id!r}, which is not done."
                    raise UserError(cause, hint="Plan that one again too, or do without it.")
        return plan


def _ids_from(step: Step) -> str:
    """A pattern for the ids of the tasks that a step makes."""
    return re.escape(step.id) + (r"-\d+" if step.for_each else "")
