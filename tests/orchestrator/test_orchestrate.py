"""The three tiers as one worker, under a caller's budget, trace and cancellation."""

import anyio
import pytest

from braidwork import (
    Agent,
    Budget,
    Coder,
    Result,
    Run,
    UserError,
    as_tool,
    orchestrate,
    run,
    tool,
)
from braidwork.testing import ScriptedModel, call

pytestmark = pytest.mark.anyio
TASKS = [{"id": "a", "prompt": "Write a"}, {"id": "b", "prompt": "Write b", "needs": ["a"]}]


def code(request):
    if len(request.messages) > 1:
        return "Written."
    id = request.messages[0]["parts"][0]["text"].rpartition("Your task (")[2][0]
    return call("write", path=id, content=id)


def coder(script=code, **options):
    return Coder(Agent("coder", model=ScriptedModel(script), **options))


async def test_it_plans_and_its_spans_and_usage_are_its_callers(repo):
    model = ScriptedModel([call("run_plan", tasks=TASKS), "Both are in."])
    planner = Agent("mine", model=model, instructions="Be brief.")
    team = orchestrate(coder(), planner=planner, repo=repo.path, check="true", name="team")
    lead = Agent(
        "lead", model=ScriptedModel([call("team", prompt="Go."), "OK."]), tools=[as_tool(team)]
    )
    events = []
    result = await run(lead, "Begin.", on_event=events.append)

    job = await Run.open(repo.path)
    report = await job.report()
    assert (report.status, report.goal, report.summary) == ("done", "Go.", "Both are in.")
    assert model.requests[0].system.count("Be brief.") == 1
    assert result.usage.turns == report.usage.turns + 2 == 8
    assert sum(getattr(event, "token_delta", 0) for event in events) == result.usage.tokens
    spans = {event.span.span_id: event.span for event in events}
    span, chain = (
        next(span for span in spans.values() if span.task_id == "b" and span.worker == "coder"),
        [],
    )
    while span:
        chain.append(span.worker)
        span = spans.get(span.parent_id)
    assert chain == ["coder", "orchestrator", "planner", "run", "team", "lead"]
    assert job.stored.events()[0]["parent_id"] is None


async def test_the_callers_budget_stops_it_and_the_run_can_be_resumed(repo):
    result = await run(orchestrate(coder(), TASKS, repo=repo.path), "Go.", budget=Budget(turns=3))
    assert (result.stop, result.usage.turns, result.output.status) == ("max_turns", 3, "stopped")
    job = await Run.open(repo.path, result.output.run, worker=coder(["Written."]))
    assert (await job.execute()).status == "done"


async def test_cancelling_the_caller_saves_the_work_and_gives_the_report(repo):
    scope = anyio.CancelScope()

    class Slow:
        name = "slow"

        async def run(self, task, ctx):
            (ctx.workspace.root / "half").write_text("done")
            scope.cancel()
            await anyio.sleep_forever()

    class Caller:
        name = "caller"

        async def run(self, task, ctx):
            return await ctx.delegate(orchestrate(Slow(), TASKS, repo=repo.path), task, scope=scope)

    result = await run(Caller(), "Go.")
    assert (result.stop, result.output.status) == ("interrupted", "stopped")
    assert repo.read(result.output.tasks[0].ref, "half") == "done"


async def test_a_held_task_makes_it_fail(repo):
    team = orchestrate(coder(), TASKS, repo=repo.path, check="test ! -e b", max_repairs=0)
    result = await run(team, "Go.")
    assert (result.stop, result.output.status) == ("failed", "partial")
    assert "Not done: b (check_failed)." in result.error


async def test_approvals_go_to_the_caller(repo):
    def deploy() -> None:
        """Deploy it."""

    worker = coder(
        [call("deploy"), call("write", path="a", content=""), "Done."],
        tools=[tool(deploy, needs_approval=True)],
    )
    asked = []
    result = await run(
        orchestrate(worker, TASKS[:1], repo=repo.path),
        "Go.",
        approve=lambda call, ctx: not asked.append(call["name"]),
    )
    assert result.ok and asked == ["deploy"]


async def test_as_the_worker_of_another_run_it_brings_its_work_back(repo, cli):
    plan = {"tasks": [{"id": "outer", "prompt": "Go."}]}
    job = await Run.create(repo.path, plan=plan, worker=orchestrate(coder(), TASKS))
    report = await job.execute()
    (task,) = report.tasks
    assert (report.status, task.files, task.usage.turns) == ("done", ("a", "b"), 4)
    page = cli.scratch / "review.html"
    assert cli.finish(cli.spawn("review", job.id, "--html", page)).code == 0


async def test_a_nested_run_is_not_the_latest_and_cannot_be_accepted(repo):
    tasks = {"tasks": [{"id": "outer", "prompt": "Go."}]}
    job = await Run.create(repo.path, plan=tasks, worker=orchestrate(coder(), TASKS))
    (task,) = (await job.execute()).tasks
    assert (await Run.open(repo.path)).id == job.id
    with pytest.raises(UserError, match="inside another worker"):
        await (await Run.open(repo.path, task.summary.split()[2])).accept()


async def test_a_folder_that_is_no_repository_blocks_it(tmp_path):
    result = await run(orchestrate(coder(), TASKS, repo=tmp_path), "Go.")
    assert result.stop == "blocked" and "git" in result.error


def test_a_mistake_is_refused_when_it_is_built():
    with pytest.raises(UserError, match="unknown key 'chek'"):
        orchestrate(coder(), chek="true")
    with pytest.raises(UserError, match="neither prompt nor command"):
        orchestrate(coder(), [{"id": "a"}])
    with pytest.raises(TypeError, match="`planner` must be"):
        orchestrate(coder(), planner=Result())
