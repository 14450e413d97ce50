"""`Run` from Python, on both event loops, with the user's own workers."""

from dataclasses import asdict, dataclass, field

import anyio
import pytest

from braidwork import Agent, Coder, Result, Run, UserError, tool
from braidwork.testing import ScriptedModel, call

pytestmark = pytest.mark.anyio


@dataclass
class Writer:
    """Writes a file named after its task. A task in `hold` waits until it is cancelled."""

    name: str = "writer"
    hold: str = ""
    prompts: list = field(default_factory=list)
    holding: anyio.Event = field(default_factory=anyio.Event)

    async def run(self, task, ctx):
        id = ctx.span.task_id
        self.prompts.append(task.prompt)
        (ctx.workspace.root / id).write_text("good" if "not landed" in task.prompt else "draft")
        if id == self.hold:
            self.holding.set()
            await anyio.sleep_forever()
        return Result(f"Wrote {id}.")


def plan(**needs):
    tasks = [{"id": id, "prompt": "Go.", "worker": "mine", "needs": n} for id, n in needs.items()]
    return {"tasks": tasks}


def statuses(report):
    return {task.id: task.status for task in report.tasks}


@pytest.fixture
def command(cli):
    async def call_it(*words):
        return await anyio.to_thread.run_sync(lambda: cli.finish(cli.spawn(*words)))

    return call_it


async def test_a_worker_of_ones_own_gets_needs_and_a_repair_and_is_accepted(repo):
    mine, events = Writer(), []
    job = await Run.create(
        repo.path, plan=plan(a=[], b=["a"], docs=[]), workers={"mine": mine}, check="! grep draft a"
    )
    report = await job.execute(on_event=events.append)

    assert (report.status, report.check) == ("done", "passed")
    assert [task.repairs for task in report.tasks] == [1, 0, 0]
    assert "- a: Wrote a." in mine.prompts[-1]
    assert {"span_started", "task_changed", "checked"} <= {event.type for event in events}
    assert (await job.accept(without="docs")).left_out == ("docs",)
    assert (repo.path / "a").read_text() == "good" and not (repo.path / "docs").exists()


async def test_a_run_from_python_is_reviewed_and_accepted_on_the_command_line(repo, command):
    job = await Run.create(repo.path, plan=plan(a=[]), workers={"mine": Writer()})
    report = await job.execute()
    assert (await command("status", "--json")).json.keys() == asdict(report).keys()
    assert "+draft" in (await command("review", "--task", "a")).out
    assert "Python objects" in (await command("replay")).err
    assert (await command("accept")).code == 0 and (repo.path / "a").exists()
    assert (await job.report()).accepted == repo.git("rev-parse", "HEAD")


async def test_a_run_from_the_command_line_is_retried_and_accepted_in_python(repo, cli, command):
    tasks = {"a": f"test -e {cli.scratch}/go && touch a"}
    assert (await command("run", "--plan", cli.plan(tasks))).code == 1
    (cli.scratch / "go").touch()
    job = await Run.open(repo.path)
    assert statuses(await job.execute()) == {"a": "failed"}
    assert statuses(await job.execute(retry_failed=True)) == {"a": "merged"}
    await job.accept()
    assert (repo.path / "a").exists()


@pytest.mark.parametrize("how", ["stop", "cancel"])
async def test_a_stopped_run_keeps_its_work_and_resumes_only_with_its_worker(repo, command, how):
    mine = Writer(hold="b")
    job = await Run.create(repo.path, plan=plan(a=[], b=["a"]), workers={"mine": mine})
    async with anyio.create_task_group() as group:
        group.start_soon(job.execute)
        await mine.holding.wait()
        with pytest.raises(UserError, match="still going"):
            await (await Run.open(repo.path)).execute()
        if how == "stop":
            await (await Run.open(repo.path, job.id)).stop()
        else:
            group.cancel_scope.cancel()

    report = await job.report()
    assert (report.status, report.reason) == ("stopped", "Interrupted.")
    assert repo.read(report.tasks[1].ref, "b") == "draft"
    with pytest.raises(UserError, match="needs the worker 'mine'"):
        await (await Run.open(repo.path)).execute()
    refused = await command("resume")
    assert refused.code == 2 and "needs the worker 'mine'" in refused.err
    again = await Run.open(repo.path, workers={"mine": (other := Writer())})
    assert (await again.execute()).status == "done" and len(other.prompts) == 1


async def test_a_worker_that_no_task_still_needs_may_be_missing(repo, tmp_path):
    tasks = [*plan(a=[])["tasks"], {"id": "b", "command": f"cp {tmp_path}/go b"}]
    await (await Run.create(repo.path, plan={"tasks": tasks}, workers={"mine": Writer()})).execute()
    (tmp_path / "go").write_text("go")
    assert (await (await Run.open(repo.path)).execute(retry_failed=True)).status == "done"


async def test_a_coder_waits_for_approval_and_goes_on_from_its_conversation(repo):
    deployed = []

    def deploy() -> None:
        """Deploy it."""
        deployed.append(True)

    def reply(request):
        last = request.messages[-1]["parts"]
        if len(request.messages) == 1:
            return call("write", path="a", content="a")
        return "Done." if deployed and last[0]["type"] == "tool_result" else call("deploy")

    model = ScriptedModel(reply)
    mine = Coder(Agent("mine", model=model, tools=[tool(deploy, needs_approval=True)]))
    job = await Run.create(repo.path, plan=plan(a=[]), workers={"mine": mine}, check="test 1")
    assert (await job.execute()).status == "waiting"
    assert [question.task for question in await job.approve()] == ["a"]
    report = await job.execute()
    assert (report.status, report.tasks[0].files, deployed) == ("done", ("a",), [True])
    assert "test 1" in model.requests[0].system


async def test_a_goal_is_planned_by_a_model_object_that_a_resume_needs_too(repo):
    steps = [{"id": "a", "prompt": "Go."}]
    planner = ScriptedModel([call("run_plan", tasks=steps), "All in."])
    job = await Run.create(repo.path, "Add a.", worker=(mine := Writer()), planner=planner)
    with pytest.raises(UserError, match="needs its `planner_model`"):
        await (await Run.open(repo.path, worker=mine)).execute()
    report = await job.execute()
    assert (report.status, report.summary) == ("done", "All in.")
    assert (
        "- writer:" in planner.requests[0].system and "- coder:" not in planner.requests[0].system
    )


async def test_branches_are_merged_and_the_run_can_be_discarded(repo):
    repo.branch("one", {"one": ""})
    job = await Run.create(repo.path, branches=["one"], check="true")
    report = await job.execute()
    assert statuses(report) == {"one": "merged"} and await job.discard() == report.head
    assert (await job.report()).discarded


async def test_a_stop_of_one_task_waits_for_the_run_and_is_applied_once(repo):
    job = await Run.create(repo.path, plan=plan(a=[], b=[]), workers={"mine": Writer()})
    await job.stop("a")
    assert statuses(await job.execute()) == {"a": "stopped", "b": "merged"}
    assert (await job.execute()).status == "done"


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({}, TypeError, "Give one of"),
        ({"goal": "Go.", "plan": plan(a=[])}, TypeError, "Give one of"),
        ({"goal": "Go."}, UserError, "ANTHROPIC_API_KEY"),
        ({"plan": plan(a=[])}, UserError, "no worker named 'mine'"),
        ({"plan": plan(a=["b"])}, UserError, "no such task"),
        ({"plan": "nowhere.toml"}, UserError, "nowhere.toml"),
        ({"plan": plan(a=[]), "job": 2}, UserError, "unknown key 'job'"),
        ({"plan": plan(a=[]), "workers": {"mine": print}}, TypeError, "not a worker"),
        ({"plan": plan(a=[]), "workers": [print]}, TypeError, "maps names"),
    ],
)
async def test_bad_input_is_refused_before_a_run_is_made(repo, arguments, error, words):
    with pytest.raises(error, match=words):
        await Run.create(repo.path, **arguments)
    with pytest.raises(UserError, match="There is no run"):
        await Run.open(repo.path)


@dataclass
class Returns:
    result: Result
    name: str = "returns"

    async def run(self, task, ctx):
        return self.result


@pytest.mark.parametrize("result", [Result(stop="weird"), Result(stop="failed", error=KeyError(1))])
async def test_an_odd_result_fails_only_its_task(repo, result):
    job = await Run.create(repo.path, plan=plan(a=[]), workers={"mine": Returns(result)})
    assert statuses(await job.execute()) == {"a": "failed"}


async def test_a_worker_with_no_conversation_resumes_with_its_files(repo):
    job = await Run.create(repo.path, plan=plan(a=[]), workers={"mine": (mine := Writer(hold="a"))})
    async with anyio.create_task_group() as group:
        group.start_soon(job.execute)
        await mine.holding.wait()
        group.cancel_scope.cancel()
    job = await Run.open(repo.path, workers={"mine": Returns(Result("It was there."))})
    assert repo.read((await job.execute()).head, "a") == "draft"
    assert ((await job.open("a")) / "a").read_text() == "draft"


async def test_one_agent_can_both_code_and_verify(repo):
    replies = [call("write", path="a", content=""), "Done.", call("verdict", met=True)]
    agent = Agent("both", model=ScriptedModel(replies))
    tasks = {"tasks": [{"id": "a", "prompt": "Go.", "done_when": "a exists"}]}
    job = await Run.create(repo.path, plan=tasks, worker=Coder(agent), verifier=agent)
    (task,) = (await job.execute()).tasks
    assert (task.status, task.verdict.met) == ("merged", True)
