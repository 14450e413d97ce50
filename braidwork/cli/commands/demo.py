"""A whole run on a sample repository. Only the model is scripted."""

import shlex
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import anyio

from braidwork.cli.commands import demo_script
from braidwork.cli.commands.run import start
from braidwork.cli.options import COMMON, Common
from braidwork.cli.terminal.console import Exit, show
from braidwork.cli.views.report import settings_lines
from braidwork.core.messages import text_of
from braidwork.core.model import Request
from braidwork.orchestrator.config.settings import Settings
from braidwork.orchestrator.preflight import Launch
from braidwork.orchestrator.storage.journal import Header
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
        return script[who][sum(message["role"] == "assistant" for message in request.messages)]

    base = await repo.require_commit("HEAD")
    header = Header(
        kind="goal", goal=demo_script.GOAL, base=base, target="main", settings=Settings(check=check)
    )
    launch = Launch(repo, header)
    show(
        "The model in this demo is scripted. The worktrees, tools, merges and tests are real.",
        f"The sample repository is {root}",
        "",
        *settings_lines(launch, "scripted"),
        stderr=True,
    )
    return await start(launch, replace(common, directory=root), model_override=ScriptedModel(reply))
