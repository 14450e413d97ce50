"""The local backend: what this machine must have for a run, and how one starts and stops here."""

import shlex
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

import anyio

from braidwork.core.errors import FatalError, UserError, innermost
from braidwork.core.processes.open_files import ensure_open_files
from braidwork.core.text import few
from braidwork.core.worker import Result
from braidwork.orchestrator.backend import Observer, Warn
from braidwork.orchestrator.config.settings import DEFAULT_MODEL, Settings
from braidwork.orchestrator.execution.external_agents import installed
from braidwork.orchestrator.execution.otel import ensure_exportable
from braidwork.orchestrator.execution.python_objects import PythonObjects
from braidwork.orchestrator.execution.registry import ANY_TASK, WorkerRegistry
from braidwork.orchestrator.local import background, runner
from braidwork.orchestrator.preflight import Consent, Launch
from braidwork.orchestrator.scheduling.commands import Stop
from braidwork.orchestrator.storage.journal import POLL_SECONDS, JournalError
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.git import readable
from braidwork.workspaces.sandbox.policy import Sandbox
from braidwork.workspaces.slots.submodules import submodules_of

WHO_WORKS = {"model", "planner_model", "worker", "planner"}


class LocalBackend:
    defaults = Settings()

    async def inspect(self, launch: Launch) -> Launch:
        repo, header = launch.repo, launch.header
        launch = replace(launch, sandbox=await Sandbox.choose(repo, header.settings.policy))
        if not header.replayed:
            launch.registry.ensure_consistent(launch.requirements)
        modules = await submodules_of(repo, header.base)
        if empty := [readable(module.path) for module in modules if not module.source]:
            return launch.with_warning(
                f"Workers will find {few(empty)} empty. To fill submodules, first run "
                "`git submodule update --init --recursive`."
            )
        return launch

    async def prepare(self, launch: Launch, consent: Consent) -> Launch:
        header = launch.header
        ensure_exportable(header.settings)
        ensure_open_files(min(header.settings.jobs, len(launch.tasks) or header.settings.jobs))
        if header.replayed:
            return launch
        has_chosen = launch.objects or WHO_WORKS & header.settings.given().keys()
        if header.kind == "goal" and header.answer is None and not has_chosen:
            launch = await _with_key_or_agent(launch, consent)
        await launch.registry.ensure_usable(launch.requirements)
        if header.kind == "goal" and (names := list(launch.registry.unsupported)):
            return launch.with_warning(
                f"These workers are disabled, as {launch.header.settings.worker} cannot enforce "
                f"their tool restrictions: {few(names)}."
            )
        return launch

    async def execute(
        self, run: StoredRun, objects: PythonObjects, observer: Observer, *, retry_failed: bool
    ) -> Result:
        async with run.held():
            try:
                return await runner.execute(run, objects, observer, retry_failed=retry_failed)
            except* JournalError as raised:  # as a UserError, it would say that no work had begun
                raise FatalError(str(innermost(raised))) from raised

    async def detach(
        self, run: StoredRun, program: Sequence[str], warn: Warn, *, retry_failed: bool
    ) -> dict[str, object]:
        return await background.start(run, program, retry_failed=retry_failed)

    def connected(self, run: StoredRun, warn: Warn | None) -> AbstractAsyncContextManager[None]:
        return nullcontext()  # whoever executes the run shares the journal with us

    async def stop(self, run: StoredRun) -> None:
        while run.is_running:
            if Stop() not in run.journal.pending_commands().values():  # a start drops old ones
                run.journal.add_command(Stop())
            await anyio.sleep(POLL_SECONDS)


async def _with_key_or_agent(launch: Launch, consent: Consent) -> Launch:
    """Someone with no key and no settings is offered the agents that they have installed."""
    try:
        await WorkerRegistry(Settings()).ensure_usable([DEFAULT_MODEL])
    except UserError as no_key:
        if not (names := installed()):
            raise
        agents = [agent for name in names if (agent := launch.registry.external(ANY_TASK, name))]
        if chosen := await consent.choose_agent(agents):
            return launch.with_settings(Settings(worker=chosen, planner=chosen))
        flags = (f"`{shlex.join(['--worker', name, '--planner', name])}`" for name in names)
        hint = f"{no_key.hint} Or use an agent that you have: add {' or '.join(flags)}."
        raise UserError(no_key.cause, hint=hint) from None
    return launch
