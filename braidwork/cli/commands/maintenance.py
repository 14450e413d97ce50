"""The commands that look after the machine: clean and doctor."""

from dataclasses import asdict

from braidwork.cli.options import COMMON, Common, Flags, Model
from braidwork.cli.terminal.console import Exit, line, show, show_json
from braidwork.core.model import Effort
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


async def doctor(
    *,
    live: bool = False,
    model: Model = None,
    effort: Effort | None = None,
    common: Common = COMMON,
) -> Exit:
    """Check git, keys, sandbox, agents and disk, and say how to fix each.

    Example: `braidwork doctor`

    Args:
        live: Also try tools, thinking, caching, resume and compaction on the model. This uses
            your key, and costs a few cents.
        model: The model to check, in place of the one in your settings.
        effort: How hard it thinks.
    """
    findings = await examine(
        common.directory, Flags(model=model, effort=effort).settings(), live=live
    )
    if common.as_json:
        show_json({"findings": [asdict(finding) for finding in findings]})
    else:
        for one in findings:
            state, name = (f"{one.state:<8}", STYLES[one.state]), (f"{one.name:<11}", "bold")
            show(line(state, name, one.detail, f"\n{'':19}{one.remedy}" if one.remedy else ""))
    return Exit.NOT_DONE if any(one.state == "problem" for one in findings) else Exit.DONE
