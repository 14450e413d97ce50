"""A whole run on a sample repository. Only the model is scripted."""

import shlex
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import anyio

from braidwork.cli import attach
from braidwork.cli.commands import demo_script
from braidwork.cli.confirm import AtTerminal
from braidwork.cli.options import COMMON, Common
from braidwork.cli.terminal.console import Exit, show
from braidwork.core.messages import text_of
from braidwork.core.model import Request
from braidwork.orchestrator.config.settings import Settings
from braidwork.orchestrator.execution.python_objects import PythonObjects
from braidwork.orchestrator.preflight import Launch
from braidwork.orchestrator.run import Run
from braidwork.orchestrator.storage.header import Header
from braidwork.testing import Reply, ScriptedModel
from braidwork.workspaces.repository import Repository

THINKING_SECONDS = 0.3


async def demo(*, common: Common = COMMON) -> Exit:
    """See a whole run on a sample repository. Needs no key and no network.

    Example: `braidwork demo`
    """
    inside = common.directory.resolve() if common.directory.parts else None
    root = Path(tempfile.mkdtemp(prefix="braidwork-demo-", dir=inside)).resolve()
    for name, text in demo_script.FILES.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    repo = await Repository.create(root, "Start textstats")
    check = f"{shlex.quote(sys.executable)} -m unittest -q"
    script = demo_script.turns(check)

    async def reply(request: Request) -> Reply:
        await anyio.sleep(THINKING_SECONDS)
        brief = text_of(request.messages[0])
        who = next((id for id in script if f"Your task ({id})" in brief), "planner")
        who = "verifier" if brief.startswith("The goal to verify") else who
        return script[who][sum(message["role"] == "assistant" for message in request.messages)]

    # Made by hand, so that none of the user's settings can put a real model or agent in the demo.
    header = Header(
        kind="goal",
        goal=demo_script.GOAL,
        base=await repo.require_commit("HEAD"),
        target="main",
        settings=Settings(check=check),
        python_settings=("model",),
    )
    launch = Launch(repo, header, objects=PythonObjects(settings={"model": ScriptedModel(reply)}))
    show(
        "The model in this demo is scripted. The worktrees, tools, merges and tests are real.",
        f"The sample repository is {root}",
        "",
        stderr=True,
    )
    run = await Run.start(launch, AtTerminal(asking=False, model="scripted"))
    return await attach.execute(run, replace(common, directory=root), ask=False)
