"""What must hold for any tree of the patterns, whatever fails and whenever it is cancelled."""

import itertools
import json
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from braidwork import (
    Agent,
    Budget,
    Context,
    ToolError,
    UserError,
    as_tool,
    events,
    fork,
    guard,
    handoff,
    start,
    tool,
    worktree,
)
from braidwork.core.messages import text_of
from braidwork.testing import ScriptedModel, call
from tests.support.repos import Repo
from tests.support.workers import every_call_is_answered

LEAVES = st.sampled_from(
    ["answers", "writes", "loops", "crashes", "blocks", "hangs", "asks", "asks"]
)


def trees(*, worktrees):
    def grow(child):
        calls = st.lists(
            st.tuples(st.sampled_from([as_tool, handoff]), child), min_size=1, max_size=3
        )
        forks = st.tuples(
            st.just(fork), child, st.integers(1, 3), st.sampled_from(["first", "all"])
        )
        woven = [st.tuples(st.just(worktree), child)] if worktrees else []
        guards = st.tuples(st.just(guard), child, st.sampled_from(["before", "after", None, None]))
        return st.one_of(calls, forks, guards, *woven)

    return grow(st.recursive(LEAVES, grow, max_leaves=3 if worktrees else 8))


def refuse(value, ctx):
    raise ToolError("No.")


class Grower:
    def __init__(self, repo):
        self.repo, self.models, self.numbers = repo, [], itertools.count()
        self.hung = anyio.Event()
        self.acted = Counter()

    def worker(self, tree, inside=False):
        match tree:
            case str():
                return self.leaf(tree)
            case list():
                tools = [
                    pattern(self.worker(child, inside), name=f"t{n}", history=bool(n % 2))
                    for n, (pattern, child) in enumerate(tree)
                ]
                return self.agent([call(tool.name, prompt="Go.") for tool in tools], tools)
            case (_, child, n, choose):
                return fork(self.worker(child, inside), n=n, choose=choose)
            case (_, child, refusing):
                checks = {"before": lambda *_: None, "after": lambda *_: None}
                return guard(
                    self.worker(child, inside), **checks | ({refusing: refuse} if refusing else {})
                )
            case (_, child):
                repo = None if inside else self.repo.path
                return worktree(self.worker(child, True), {"a": "Go.", "b": "Go."}, repo=repo)

    def leaf(self, kind):
        async def act(ctx: Context):
            self.acted[ctx.step.call_id, act] += 1
            if ctx.workspace:
                (ctx.workspace.root / f"{next(self.numbers)}.txt").write_text("work")
            if kind == "hangs":
                self.hung.set()
                await anyio.sleep_forever()

        replies = {"answers": "Done.", "crashes": KeyError("boom"), "blocks": UserError("No key.")}
        made = tool(act, needs_approval=kind == "asks")
        return self.agent(replies.get(kind, call("act")), [made], again=kind == "loops")

    def agent(self, reply, tools, again=False):
        async def script(request):
            await anyio.lowlevel.checkpoint()
            last = next(one for one in request.messages[::-1] if "Note" not in text_of(one))
            is_new = last["role"] == "user" and last["parts"][0]["type"] == "text"
            return reply if is_new or again else "Done."

        self.models.append(ScriptedModel(script))
        return Agent("agent", model=self.models[-1], tools=tools, max_output_tokens=300)


async def check(tree, budget, patience, repo=None):
    """Run a tree. Whenever it pauses, resume it from JSON and approve only the calls that wait."""
    grower, paused = Grower(repo), {"calls": []}
    worker = grower.worker(tree)

    def approve(call, ctx):
        if call not in paused["calls"]:
            raise UserError("Ask again.")
        return True

    result = await check_one_run(grower, worker, budget, patience, approve=approve)
    while result.paused:
        paused, acted = json.loads(json.dumps(result.paused)), grower.acted.total()
        result = await check_one_run(
            grower, worker, budget, patience, approve=approve, resume=paused
        )
        assert grower.acted.total() > acted or not result.paused
    assert set(grower.acted.values()) <= {1}


async def check_one_run(grower, worker, budget, patience, **options):
    seen, notes = [], []
    before = {task.id for task in anyio.get_running_tasks()}

    async def cancel_if_hung():
        await grower.hung.wait()
        await anyio.wait_all_tasks_blocked()
        live.cancel()

    async with (
        start(worker, "Go.", budget=budget, on_event=seen.append, **options) as live,
        anyio.create_task_group() as group,
    ):
        group.start_soon(cancel_if_hung)
        async for event in live:
            if isinstance(event, events.ToolStarted) and len(notes) < 2:
                notes.append(f"Note {next(grower.numbers)}.")
                live.send(notes[-1])
            if len(seen) > patience:
                live.cancel()
        group.cancel_scope.cancel()
    result = await live.result()

    assert {task.id for task in anyio.get_running_tasks()} == before
    assert result.usage.tokens <= budget.tokens and result.usage.turns <= budget.turns
    assert sum(e.token_delta for e in seen if isinstance(e, events.Turn)) == result.usage.tokens
    started = Counter(e.span for e in seen if isinstance(e, events.SpanStarted))
    assert started == Counter(e.span for e in seen if isinstance(e, events.SpanEnded))
    assert set(started.values()) == {1}

    said = defaultdict(list)
    for event in seen:
        if isinstance(event, events.MessageAdded):
            said[event.span].append(event.message)
    sent = [request.messages for model in grower.models for request in model.requests]
    assert all(map(every_call_is_answered, [result.history, *said.values(), *sent]))
    heard = [[text_of(one) for one in messages] for messages in (result.history, *said.values())]
    assert all(max(texts.count(note) for texts in heard) == 1 for note in notes)
    return result


budgets = st.builds(
    Budget,
    tokens=st.sampled_from([10**6, 6000, 2500]),
    turns=st.sampled_from([200, 20, 4]),
)
patiences = st.just(10**6) | st.integers(0, 80)


@settings(max_examples=150)
@given(tree=trees(worktrees=False), budget=budgets, patience=patiences)
@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_nothing_is_left_over_passed_or_unanswered(backend, tree, budget, patience):
    anyio.run(check, tree, budget, patience, backend=backend)


@settings(max_examples=10)
@given(tree=trees(worktrees=True), budget=budgets, patience=patiences)
@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_the_same_holds_in_real_worktrees(backend, tree, budget, patience):
    with tempfile.TemporaryDirectory() as folder:
        repo = Repo.make(Path(folder))
        anyio.run(check, (worktree, tree), budget, patience, repo, backend=backend)
        assert repo.git("status", "--porcelain") == ""
