"""The `pr` command."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from braidwork.cli.options import COMMON, Common, RunName
from braidwork.cli.terminal.console import show, show_json


async def pr(
    run: RunName = None,
    /,
    *,
    remote: Annotated[str | None, Parameter(metavar="NAME")] = None,
    draft: bool = False,
    without: Annotated[tuple[str, ...], Parameter(metavar="TASK")] = (),
    per_task: bool = False,
    common: Common = COMMON,
) -> None:
    """Push a run's branch, and open or update its pull request with `gh` or `glab`.

    Example: `braidwork pr --draft`

    Args:
        remote: Where to push. Default: the remote that the target tracks, or origin.
        draft: Open it as a draft.
        without: Leave out this task, and those that need it. May be repeated.
        per_task: Make one for each task, stacked by their needs.
    """
    opened = await common.open_run(run)
    made = await opened.pr(remote=remote, draft=draft, without=without, per_task=per_task)
    if common.as_json:
        show_json(asdict(await opened.report()) | {"pull_requests": list(map(asdict, made))})
        return
    for one in made:
        by_hand = f"Open a pull request from it into {one.base}."
        show(f"Pushed {one.branch} to {one.remote}. {one.url or by_hand}")
    if not any(one.url for one in made):
        show(f"`braidwork review {opened.id} --markdown` prints its text. `gh` would do it all.")
