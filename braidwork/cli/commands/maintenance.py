"""The commands that look after the machine: clean and doctor."""

from dataclasses import asdict

from braidwork.cli.options import COMMON, Common
from braidwork.cli.terminal.console import Exit, line, show, show_json
from braidwork.core.text import plural
from braidwork.orchestrator import clean as cleaning
from braidwork.orchestrator.doctor import examine
from braidwork.orchestrator.run import refresh_all

STYLES = {"ok": "green", "warning": "yellow", "problem": "red"}


async def clean(run: str | None = None, /, *, force: bool = False, common: Common = COMMON) -> None:
    """Free idle worktrees, and runs whose work has all been accepted.

    Example: `braidwork clean`

    Args:
        run: Remove only this run.
        force: Remove runs even if they have unmerged work. That work is then lost.
    """
    repo = await common.repository()
    await refresh_all(repo)
    cleaned = await cleaning.clean(repo, run, force=force)
    if common.as_json:
        show_json(asdict(cleaned))
        return
    show(f"Removed {plural(cleaned.worktrees, 'worktree')} and {plural(len(cleaned.runs), 'run')}.")
    show(*(f"Kept {what}: {why}." for what, why in cleaned.kept.items()))


async def doctor(*, common: Common = COMMON) -> Exit:
    """Check git, keys, sandbox, agents and disk, and say how to fix each.

    Example: `braidwork doctor`
    """
    findings = await examine(common.directory)
    if common.as_json:
        show_json({"findings": [asdict(finding) for finding in findings]})
    else:
        for one in findings:
            state, name = (f"{one.state:<8}", STYLES[one.state]), (f"{one.name:<10}", "bold")
            show(line(state, name, one.detail, f"\n{'':18}{one.remedy}" if one.remedy else ""))
    return Exit.NOT_DONE if any(one.state == "problem" for one in findings) else Exit.DONE
