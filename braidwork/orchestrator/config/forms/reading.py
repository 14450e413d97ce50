"""What a reader makes of a plan file: its tasks, and an account of what it passed over."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from braidwork.core.errors import UserError

WHOLE_PLAN = (
    "\n\n---\nThe rest is about the whole plan. Follow its rules, but do only your task.\n\n"
)
MAX_SHARED = 64 * 2**20


@dataclass(frozen=True)
class Reading:
    document: Any
    """In the structure that a TOML plan has."""
    notes: tuple[str, ...] = ()
    """Which form was read and what was passed over. Empty for braidwork's own form."""


@dataclass
class Draft:
    id: str
    title: str
    text: str
    left_out: str | None = None
    """Why it will not run, such as "done"."""
    needs: list[str] = field(default_factory=list)
    done_when: list[str] = field(default_factory=list)


def wait_for_earlier(draft: Draft, drafts: Sequence[Draft]) -> None:
    """Make a task wait for all that come before it, naming only those that none of them needs."""
    earlier: list[Draft] = []
    for one in drafts:
        if one is draft:
            break
        if not one.left_out:
            earlier.append(one)
    covered = {need for one in earlier for need in one.needs}
    draft.needs += [one.id for one in earlier if one.id not in covered]


def assemble(
    form: str, drafts: Sequence[Draft], source: str, goal: str | None = None, shared: str = ""
) -> Reading:
    """Make a plan of the tasks that are still to do. Each prompt ends with the `shared` text."""
    if twice := [id for id, count in Counter(one.id for one in drafts).items() if count > 1]:
        raise UserError(f"{source}: two tasks have the id {twice[0]!r}.", hint="Renumber one.")
    left_out = {one.id: one.left_out for one in drafts if one.left_out}
    if len(left_out) == len(drafts):
        why = " or ".join(dict.fromkeys(left_out.values())) or "missing"
        raise UserError(f"{source}: every task is {why}.", hint="Mark those that are to be done.")
    if len(shared) * len(drafts) > MAX_SHARED:
        cause = f"{source}: there is too much text outside the tasks to give to each of them."
        raise UserError(cause, hint="Move some to another file.")
    tasks = []
    for draft in drafts:
        if draft.left_out:
            continue
        for need in draft.needs:
            if (why := left_out.get(need, "done")) != "done":
                cause = f"{source}: task {draft.id!r} needs {need!r}, which is {why}."
                raise UserError(cause, hint="Remove that need, or mark the task as one to do.")
        tasks.append(
            {
                "id": draft.id,
                "title": draft.title,
                "needs": [need for need in dict.fromkeys(draft.needs) if need not in left_out],
                "prompt": draft.text.strip() + (WHOLE_PLAN + shared if shared else ""),
                "done_when": draft.done_when,
            }
        )
    notes = [f"Read as {form}."]
    for why in dict.fromkeys(left_out.values()):
        ids = [id for id in left_out if left_out[id] == why]
        notes.append(f"Passed over as {why}: {', '.join(ids)}.")
    return Reading({"goal": goal, "tasks": tasks}, tuple(notes))
