"""What a reviewer can do about a run: accept it, or send a task back and have the run go on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

import anyio
from anyio.abc import TaskGroup, TaskStatus

from braidwork.core.errors import UserError
from braidwork.core.events import Event
from braidwork.orchestrator.accept import Accepted, Confirm, accept
from braidwork.orchestrator.config.plan import PlanTask
from braidwork.orchestrator.config.settings import Settings
from braidwork.orchestrator.execution.registry import WorkerRegistry
from braidwork.orchestrator.local.runner import Observer, execute
from braidwork.orchestrator.resume import prepare_resume
from braidwork.orchestrator.review.review import require_task
from braidwork.orchestrator.scheduling.facts import Planned, SentBack
from braidwork.orchestrator.storage.report import report_of
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.orchestrator.temporal.backend import see_through
from braidwork.workspaces.refs import LONGEST_NAME, clash_among, ref_name

FOLLOW_UP = """\
A reviewer has read the work of task {id}, which is done, and asks:
{comment}

That task was:
{text}"""


@dataclass(frozen=True)
class Returned:
    id: str
    """The task that has the comment: the one sent back, or its follow-up."""
    obstacle: str = ""
    """Why the run cannot go on now, as for want of a key."""


@dataclass
class Desk:
    run: StoredRun
    group: TaskGroup
    """Owns the run while it goes on."""
    on_event: Callable[[Event], None]
    _under_way: set[anyio.CancelScope] = field(default_factory=set)
    _closed: bool = False

    @property
    def running(self) -> bool:
        return self.run.live and self.run.journal.header.ended is None

    async def accept(
        self, seen: str, without: Sequence[str], squash: bool, confirm: Confirm | None = None
    ) -> Accepted:
        """`seen` is the head that was reviewed. No other is accepted."""
        if await self.run.head() != seen:
            cause = "The branch has moved since this page was loaded."
            raise UserError(cause, hint="Reload it, and look again.")
        with self._stoppable() as scope, scope:
            return await accept(self.run, without=without, squash=squash, confirm=confirm)
        raise UserError("The review was stopped.", hint="Run `braidwork accept`.")

    async def send_back(self, id: str, comment: str) -> Returned:
        """Returns once the comment is in the journal. The run goes on behind."""
        returned: Returned = await self.group.start(self._go_on, id, comment)
        return returned

    def close(self) -> None:
        """Stop what is under way. A run saves its work, and can be resumed."""
        self._closed = True
        for scope in self._under_way:
            scope.cancel()

    async def _go_on(self, id: str, comment: str, task_status: TaskStatus[Returned]) -> None:
        run = self.run
        async with run.held():
            if id in (await report_of(run)).left_out:
                cause = f"{id} was left out, so no change to it could be accepted."
                raise UserError(cause, hint="Ask for the change in a new run.")
            spec = _record(run, id, comment.strip())
            try:
                await prepare_resume(run, Settings(), retry_failed=False)
                # Even a run of commands or branches needs a model to act on a comment.
                registry = WorkerRegistry(run.journal.header.settings)
                if not run.journal.header.cluster:
                    await registry.ensure_usable(registry.required_backends([spec], planning=False))
            except UserError as error:
                task_status.started(Returned(spec.id, str(error)))
                return
            task_status.started(Returned(spec.id))
            with self._stoppable() as scope:
                if run.journal.header.cluster:
                    with scope:
                        await see_through(run)
                else:
                    await execute(run, Observer(self.on_event, interrupt=scope))

    @contextmanager
    def _stoppable(self) -> Iterator[anyio.CancelScope]:
        self._under_way.add(scope := anyio.CancelScope())
        if self._closed:
            scope.cancel()
        try:
            yield scope
        finally:
            self._under_way.remove(scope)


def _record(run: StoredRun, id: str, comment: str) -> PlanTask:
    state = run.state()
    task = require_task(state, id)
    if not comment:
        raise UserError("The comment is empty.", hint="Say what should be different.")
    if task.status == "skipped":
        raise UserError(f"{id} never ran. {task.reason}", hint="Send that task back instead.")
    if not task.done:
        run.journal.append(SentBack(id, comment))
        return task.spec

    # What has merged stays on the branch, so the change to it is a task of its own.
    stem = ref_name(id).encode()[: LONGEST_NAME - 20].decode(errors="ignore")
    names = (f"{stem}-follow-up" + f"-{number}" * (number > 1) for number in count(1))
    taken = {ref_name(other) for other in state.tasks}
    follow_up = PlanTask(
        id=next(name for name in names if name not in taken and not clash_among([*taken, name])),
        title=comment,
        needs=(id,),
        prompt=FOLLOW_UP.format(id=id, comment=comment, text=task.spec.text),
        **task.spec.model_dump(include={"worker", "model", "check", "timeout", "read_only"}),
    )
    run.journal.append(Planned((follow_up,)))
    return follow_up
