"""`pr`: pushes a run's work, and opens pull requests. No other command does that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from braidwork.core import redaction
from braidwork.core.errors import FatalError, UserError
from braidwork.core.text import few, one_line
from braidwork.orchestrator import leaving_out, recheck, starting_point
from braidwork.orchestrator.backend import Warn
from braidwork.orchestrator.leaving_out import Selection
from braidwork.orchestrator.review.findings import added_secrets
from braidwork.orchestrator.review.markdown import description
from braidwork.orchestrator.review.review import Review, known_secrets, review_of
from braidwork.orchestrator.storage import acceptances
from braidwork.orchestrator.storage.runs import StoredRun
from braidwork.workspaces.forge import Forge
from braidwork.workspaces.merging.rebuild import Rebuilder
from braidwork.workspaces.patches import patches
from braidwork.workspaces.refs import ref_name

LONGEST_BODY = 60_000
"""GitHub refuses a description of over 65,536 characters."""
LEFT_OUT = (
    "The run started with your uncommitted changes to {files}, which are not pushed. "
    "If its work needs them, commit them and run `pr` again."
)
PART = "This is one task of a run. The check and the verdict below are for all of them together."


@dataclass(frozen=True)
class Request:
    remote: str | None
    draft: bool
    without: Sequence[str]
    per_task: bool


@dataclass(frozen=True)
class PullRequest:
    remote: str
    branch: str
    base: str
    commit: str
    tasks: tuple[str, ...]
    url: str | None = None
    """None if neither `gh` nor `glab` is installed, so that the branch was only pushed."""


async def publish(run: StoredRun, request: Request, warn: Warn) -> list[PullRequest]:
    header, head = run.journal.header, await run.head()
    if not header.target:
        cause = "The run started on a detached HEAD, so a pull request would have no base."
        raise UserError(cause, hint=f"Push it yourself: `git push REMOTE {run.names.branch}`.")
    footing = await starting_point.for_pull_request(run.repo, header)
    forge = await Forge.of(run.repo, request.remote, header.target)
    theirs = await run.repo.resolve(f"refs/remotes/{forge.remote}/{header.target}")
    since = await leaving_out.last_merged(run, header.base, head, theirs or header.base)
    without = [*request.without, *await _still_left_out(run, since)]
    selection = await leaving_out.select(run, since, head, without, None)
    if not (selection.kept or selection.removed):
        raise FatalError(f"Run {run.id} has no merged work for a pull request.")
    # With a fixed date, the same work gives the same commits, and a second `pr` pushes nothing.
    git = run.repo.git.with_env(GIT_COMMITTER_DATE=f"{int(header.started)} +0000")
    rebuilder = await recheck.rebuilder_for(replace(run, repo=replace(run.repo, git=git)))
    pool = rebuilder.pool
    whole = PullRequest(forge.remote, run.names.branch, header.target, "", tuple(selection.kept))
    if footing.missing:
        warn(LEFT_OUT.format(files=few(footing.missing)))
    onto = footing.commit if since == header.base else since
    whole = replace(whole, commit=await selection.rebuild(rebuilder, onto))
    if onto != since and await run.repo.contains(whole.commit, header.base):
        cause = "A branch in this run has your uncommitted work in its history."
        raise UserError(cause, hint="Nothing was pushed. Accept the run, and push your branch.")
    if await recheck.is_due(run, whole.commit):
        await recheck.ensure_green(run, pool, whole.commit, footing.commit, "the pull request")
    if request.per_task and selection.removed:
        cause = f"{few(selection.removed)} must be taken out of {header.target} again."
        raise UserError(cause, hint="Leave out --per-task.")
    requests = [whole]
    if request.per_task:
        start = await _newest_sync(run) if footing.commit == header.base else footing.commit
        requests = await _stacked(run, whole, selection, rebuilder, start)

    # All that can be refused is refused before the first push.
    await _ensure_no_secret(run, forge, [one.commit for one in requests])
    tips = [await _replaceable_tip(run, forge, one) for one in requests]
    if theirs and not await run.repo.contains(theirs, footing.commit):
        warn(f"The run is built on commits that {forge.remote}/{header.target} lacks. They go too.")
    review, opened = await review_of(run, in_full=()), []
    for one, tip in zip(requests, tips, strict=True):
        await run.repo.put(run.names.pushed(one.commit), one.commit)
        if tip != one.commit:
            await forge.push(one.branch, one.commit, replacing=tip)
        if forge.program:
            title, body = _text(review, one, selection, is_part=request.per_task)
            url = await forge.propose(one.branch, one.base, title, body, draft=request.draft)
            one = replace(one, url=url)
        opened.append(one)
    return opened


async def _still_left_out(run: StoredRun, since: str) -> list[str]:
    """The tasks after `since` that `accept` left out, and that no follow-up has brought back."""
    if not (earlier := await acceptances.in_effect(run)):
        return []
    tasks = run.state().tasks
    amended = {task.amends for task in tasks.values() if task.commit}
    commits = {id: tasks[id].commit for id in earlier.left_out if id not in amended}
    return [id for id, one in commits.items() if one and not await run.repo.contains(since, one)]


async def _stacked(
    run: StoredRun, whole: PullRequest, selection: Selection, rebuilder: Rebuilder, start: str
) -> list[PullRequest]:
    """A request for each task, on the branch of its last need. Any other needs come along."""
    state, made = run.state(), dict[str, PullRequest]()
    contents: dict[str, set[str]] = {}
    for id in (id for id in selection.kept if not state.tasks[id].is_sync):
        needs = [need for need in made if id in state.needing(need)]
        under = made[needs[-1]] if needs else None
        has = contents[needs[-1]] if needs else set()
        tip = under.commit if under else start
        tasks = tuple(one for one in (*needs, id) if one not in has)
        for commit in (selection.kept[one] for one in tasks):
            parent = await run.repo.require_commit(f"{commit}^")
            try:
                tip = await rebuilder.replay(parent, commit, tip, {})
            except FatalError:
                cause = (
                    f"{id} cannot stand alone: it builds on lines of a task that it does not need."
                )
                raise FatalError(cause, hint="Nothing was pushed. Leave out --per-task.") from None
        branch, base = f"{whole.branch}-{ref_name(id)}", under.branch if under else whole.base
        made[id], contents[id] = PullRequest(whole.remote, branch, base, tip, tasks), {*has, *tasks}
    return list(made.values())


async def _newest_sync(run: StoredRun) -> str:
    """The newest of the target's commits that the run has."""
    header = run.journal.header
    target = await run.repo.resolve(f"refs/heads/{header.target}") or header.base
    start = await run.repo.git("merge-base", await run.head(), target, header.base)
    return start if await run.repo.contains(start, header.base) else header.base


async def _ensure_no_secret(run: StoredRun, forge: Forge, tips: Sequence[str]) -> None:
    """Search each commit that the remote lacks. A secret that was removed later is still pushed."""
    repo, known = run.repo, known_secrets(run)
    header = run.journal.header
    unpushed = (*tips, "--not", header.committed or header.base, f"--remotes={forge.remote}")
    commits = (await repo.git("rev-list", "--min-parents=1", *unpushed)).split()
    changes = await patches(repo, {commit: (f"{commit}^", commit) for commit in commits})
    for commit in commits:
        places = [
            f"{found.path}:{found.line}"
            for patch in changes.get(commit, ())
            for found in added_secrets("", patch, known)
        ]
        message = await repo.git("show", "--no-patch", "--format=%B", commit)
        if any(redaction.find(message)) or any(value in message for value in known):
            places.append("its message")
        if places:
            raise UserError(
                f"Commit {commit[:8]} has what looks like a secret, in {few(places)}.",
                hint="Nothing was pushed. Drop that task, or use --without. If it is no secret, "
                f"push it yourself: `git push {forge.remote} {run.names.branch}`.",
            )


async def _replaceable_tip(run: StoredRun, forge: Forge, request: PullRequest) -> str | None:
    tip = await forge.tip(request.branch)
    is_ours = tip and await run.repo.resolve(run.names.pushed(tip))
    if tip and not (is_ours or await run.repo.contains(request.commit, tip)):
        there = f"{forge.remote}/{request.branch}"
        raise UserError(
            f"{there} has commits that this run did not make.",
            hint=f"Nothing was pushed. Fetch, then `braidwork sync {run.id} --from {there}`.",
        )
    return tip


def _text(
    review: Review, request: PullRequest, selection: Selection, *, is_part: bool
) -> tuple[str, str]:
    titles = [review.tasks[id].report.title for id in request.tasks]
    drops = [f"Drop {id}" for id in selection.removed]
    title = titles[-1] if is_part else review.report.goal or few([*titles, *drops])
    body = description(review.of_only(request.tasks, selection.left_out))
    return one_line(title, 200), (f"{PART}\n\n{body}" if is_part else body)[:LONGEST_BODY]
