"""What a verifier is told: what was asked, the diff and the flags, but not what a worker said."""

from collections.abc import Iterator, Sequence

from braidwork.core.text import few
from braidwork.orchestrator.execution.prompts import bullets, fit, titled
from braidwork.orchestrator.review.findings import RESOLVERS, change_concerns
from braidwork.orchestrator.scheduling.facts import AttemptEnded
from braidwork.orchestrator.scheduling.state import State, TaskState
from braidwork.orchestrator.storage.journal import Journal
from braidwork.workspaces.patches import Patch, patches
from braidwork.workspaces.repository import Repository

DIFF_TOKENS, LIST_TOKENS = 20_000, 3_000
EARLIER = "This was missing before, and is said to be fixed. Try it, and all the rest too"
FLAGS = "Flags that rules have raised. Look into each"


async def of_goal(repo: Repository, journal: Journal, state: State, head: str) -> str:
    header, tasks = journal.header, list(state.tasks.values())
    # After a sync, the target's own commits are no part of the work.
    synced = [task.work.commit for task in tasks if task.is_sync and task.done and task.work]
    base = await repo.git("merge-base", head, header.base, *filter(None, synced))
    changes = await _changes(repo, base, head)
    wanted = [task.spec for task in tasks if not task.fate]
    conditions = [f"- {spec.id}: {line}" for spec in wanted for line in spec.done_when]
    held = [f"- {one.spec.id}: {one.spec.headline}" for one in tasks if not one.done]
    dropped = [f"- {one.spec.id}: {one.spec.headline}" for one in tasks if one.fate == "dropped"]
    flags = [flag for task in tasks if task.done for flag in _flags_of(task)]
    check, earlier = header.settings.check, state.verified and state.verified.verdict
    last = journal.last_check(await repo.tree_of(head))
    if last and not last.passed:
        tests = f" These tests fail: {few(last.failing)}." if last.failing else ""
        flags.insert(0, f"- The check fails on this commit.{tests}")
    sections = {
        "The goal to verify": header.goal,
        "What its tasks were to make true. The goal counts, even where these leave something out": (
            fit(conditions, LIST_TOKENS)
        ),
        "Tasks that did not land": fit([one for one in held if one not in dropped], LIST_TOKENS),
        "The user has dropped these, so they are no longer part of the goal": fit(
            dropped, LIST_TOKENS
        ),
        "The user has since asked": fit(
            [f"- {said}" for one in tasks for said in one.comments], LIST_TOKENS
        ),
        EARLIER: earlier.shortfall if earlier and earlier.met is False else "",
        "The answer that was given": state.answer.text if state.answer and not changes else "",
        "The project's check, which the merge queue has run already": check or "",
        FLAGS: fit([*flags, *_flags_on(changes, check)], LIST_TOKENS),
    }
    return titled(sections | _diff(base, changes))


async def of_task(repo: Repository, journal: Journal, state: State, work: AttemptEnded) -> str:
    task, header = state.tasks[work.id], journal.header
    spec, check = task.spec, header.settings.quick_check or header.settings.check
    earlier = task.rejected and task.rejected.verdict
    changes = await _changes(repo, work.base, None if spec.read_only else work.commit)
    sections = {
        "The goal of the whole run, of which other tasks do the rest": header.goal,
        f"The task to verify ({spec.id})": spec.prompt or f"Run this command:\n{spec.text}",
        "It is done when all of this is true": bullets(spec.done_when),
        "A reviewer has also asked": bullets(task.comments),
        EARLIER: earlier.shortfall if earlier else "",
        "Its answer, which is its whole result": work.summary if spec.read_only else "",
        "The checks, which the merge queue will run next": bullets(
            filter(None, [check, spec.check])
        ),
        FLAGS: fit([*_flags_of(task), *_flags_on(changes, check)], LIST_TOKENS),
    }
    return titled(sections | _diff(work.base, changes))


async def _changes(repo: Repository, old: str, new: str | None) -> Sequence[Patch]:
    return (await patches(repo, {"": (old, new or old)})).get("", ())


def _flags_of(task: TaskState) -> Iterator[str]:
    id, landing = task.spec.id, task.landing
    for conflict in (*task.repaired, *(landing.conflicts if landing else ())):
        if conflict.resolved_by:
            how = RESOLVERS[conflict.resolved_by]
            yield f"- {id}: A conflict in {conflict.path} was resolved {how}."
        for doubt in conflict.doubts:
            yield f"- {id}: The merge of {conflict.path} is only plausible: {doubt}."
    yield from (f"- {id}: {flag.text}" for flag in (landing.flags if landing else ()))
    for path in task.undone:
        yield f"- {id}: Its repair took back lines of other tasks in {path}."
    yield from (f"- {id}: {warning}" for warning in task.warnings)


def _flags_on(changes: Sequence[Patch], check: str | None) -> Iterator[str]:
    return (f"- {one.path}: {one.text}" for one in change_concerns("", changes, [check or ""]))


def _diff(base: str, changes: Sequence[Patch]) -> dict[str, str]:
    """Small files come first, so that one generated file cannot crowd out the rest."""

    def render(patch: Patch) -> str:
        hunks = (f"@@ line {hunk.new} @@ {hunk.heading}\n{hunk.text}" for hunk in patch.hunks)
        return "\n".join([f"=== {patch.path} ({patch.change})", *hunks])

    title = f"The diff. Where it is cut, `git diff {base[:12]}` shows all of it"
    return {title: fit(sorted(map(render, changes), key=len), DIFF_TOKENS) or "No file changed."}
