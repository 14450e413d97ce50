"""A blocked approval, stored as JSON and resumed, with no model call or tool call repeated."""

import datetime
import enum
import json
import subprocess
import sys
import uuid
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import agents
import pytest
from pydantic import BaseModel, Field

from braidwork import (
    Agent,
    Coder,
    Command,
    Context,
    Finish,
    OpenAIAgent,
    Result,
    Task,
    UserError,
    as_tool,
    conversation,
    fork,
    graph,
    guard,
    handoff,
    orchestrate,
    plan_then_execute,
    run,
    run_sync,
    start,
    tool,
    worktree,
)
from braidwork.core.storable import NotStorable, decode, encode
from braidwork.testing import ScriptedModel, call
from tests.support.anthropic_server import in_order, use
from tests.support.workers import Function, results_in


class Quote(BaseModel):
    day: datetime.date


class Shop:
    """Counts every call. Its agents follow a script by the number of their turn."""

    def __init__(self):
        self.calls = Counter()
        self.look, self.pay = self.tool("look"), self.tool("pay", needs_approval=True)

    def tool(self, name, **options):
        def act(note: str = "") -> object:
            self.calls[name + note] += 1
            return Quote(day="2025-01-10")

        return tool(act, name=name, **options)

    def agent(self, name, *turns, **options):
        def script(request):
            self.calls[f"{name} {(turn := len(results_by_turn(request.messages)))}"] += 1
            return turns[turn]

        return Agent(name, model=ScriptedModel(script), **options)

    def payer(self):
        turns = call("look"), [call("look", note="!"), call("pay")], "Paid."
        return self.agent("payer", *turns, tools=[self.look, self.pay])

    def asking(self, worker, pattern=as_tool):
        made = pattern(worker, name="ask")
        return self.agent("lead", call("ask", prompt="Go."), "Done.", tools=[made])

    def quoter(self, kind=Quote):
        return self.agent("quoter", call("final_answer", day="2025-01-10"), output_type=kind)


def results_by_turn(messages):
    return [message for message in messages if message["role"] == "assistant"]


def stored(result):
    assert result.stop == "blocked", result
    return json.loads(json.dumps(result.paused, allow_nan=False))


def yes(call, ctx):
    return True


def typed_steps(shop, kind):
    def route(result):
        return "payer" if result.output.day.year == 2025 else None

    return graph([shop.quoter(kind), shop.payer()], {"quoter": route}, answer="quoter")


def local_type(shop):
    @dataclass
    class Local:
        day: datetime.date

    return typed_steps(shop, Local)


def finishing_tool(shop):
    def quote() -> Finish:
        shop.calls["quote"] += 1
        return Finish(Quote(day="2025-01-10"))

    first = shop.agent("first", call("quote"), tools=[quote])
    return graph([first, shop.payer()], {"first": "payer"}, answer="first")


def own_worker(shop):
    async def leaf(task, ctx):
        shop.calls[f"leaf {task.input}"] += 1
        return Result((task.input, {"a"}))

    async def work(task, ctx):
        found = [(await ctx.delegate(Function(leaf), Task("Go.", n))).output for n in (1, 2)]
        paid = await ctx.delegate(shop.payer(), task)
        return Result(found) if paid.ok else paid

    return Function(work)


def planned(shop):
    steps = [
        {"id": "E1", "tool": "look"},
        {"id": "E2", "tool": "pay", "arguments": {"note": " #E1"}},
    ]
    planner = shop.agent("planner", json.dumps({"steps": steps}))
    return plan_then_execute(planner, [shop.look, shop.pay], solver=shop.agent("solver", "Done."))


def guarded(shop):
    async def before(task, ctx):
        await ctx.delegate(shop.agent("checker", "Fine."), task)

    return guard(shop.payer(), before=before)


def changing_values(shop):
    async def plan(task, ctx):
        return Result([Quote(day="2025-01-10"), Quote(day="2025-01-11")])

    async def work(task, ctx):
        todo = (await ctx.delegate(Function(plan), task)).output
        (quote := todo.pop()).day += datetime.timedelta(days=1)
        paid = await ctx.delegate(shop.payer(), Task("Pay.", quote))
        return Result([quote, todo]) if paid.ok else paid

    return Function(work)


def random_defaults(shop):
    class Order(BaseModel):
        prompt: str
        id: uuid.UUID = Field(default_factory=uuid.uuid4)

    return shop.asking(shop.payer(), partial(as_tool, input_type=Order))


def careless_tool(shop):
    async def ask(ctx: Context) -> str:
        return (await ctx.delegate(shop.payer(), "Go.")).output

    return shop.agent("lead", call("ask"), "Done.", tools=[ask])


def careless_guard(shop):
    async def before(task, ctx):
        await ctx.delegate(shop.payer(), task)

    return guard(shop.quoter(), before=before)


TREES = {
    "agent": Shop.payer,
    "as_tool": lambda shop: shop.asking(shop.payer()),
    "handoff": lambda shop: shop.asking(shop.payer(), handoff),
    "fork": lambda shop: fork(shop.payer(), n=3, choose=shop.agent("judge", "2")),
    "conversation": lambda shop: conversation([shop.quoter(), shop.payer()], max_rounds=2),
    "graph": lambda shop: typed_steps(shop, Quote),
    "after a handoff": lambda shop: graph(
        [shop.asking(shop.quoter(), handoff), shop.payer()], {"lead": "payer"}
    ),
    **{one.__name__: one for one in (local_type, finishing_tool, own_worker, planned, guarded)},
    **{
        one.__name__: one
        for one in (changing_values, random_defaults, careless_tool, careless_guard)
    },
}


@pytest.mark.anyio
@pytest.mark.parametrize("tree", TREES)
async def test_a_resumed_run_makes_the_calls_of_one_that_never_paused(tree):
    whole, halves, build = Shop(), Shop(), TREES[tree]
    expected = await run(build(whole), "Go.", approve=yes)
    paused = stored(await run(build(halves), "Go."))
    assert {one["name"] for one in paused["calls"]} == {"pay"}
    again = stored(await run(build(halves), resume=paused))
    result = await run(build(halves), resume=again, approve=yes)
    assert expected.ok and (result.stop, result.paused) == ("done", None)
    assert (repr(result.output), halves.calls) == (repr(expected.output), whole.calls)


PROGRAM = """
import json, sys
from pydantic import BaseModel
from braidwork import Agent, Task, as_tool, run_sync, tool

class Order(BaseModel):
    amount: int

def look() -> str:
    print("look")
    return "x" * 400

def pay() -> str:
    print("pay")
    return "Paid."

model = "anthropic:claude-sonnet-5-5"
clerk = Agent("clerk", model=model, tools=[look, tool(pay, needs_approval=True)])
lead = Agent("lead", model=model, tools=[as_tool(clerk)], output_type=Order)
if len(sys.argv) == 1:
    print(json.dumps(run_sync(lead, Task("Go.", Order(amount=5))).paused), file=sys.stderr)
else:
    print(run_sync(lead, resume=json.loads(sys.argv[1]), approve=lambda call, ctx: True).output)
"""


def test_another_process_resumes_with_the_models_thinking(anthropic):
    def execute(*arguments):
        return subprocess.run(
            [sys.executable, "-c", PROGRAM, *arguments], capture_output=True, text=True
        )

    anthropic.thinks = 3
    anthropic.script = in_order(
        use("clerk", prompt="Pay."),
        [use("look"), use("pay")],
        "Paid.",
        use("final_answer", amount=5),
    )
    first = execute()
    second = execute(first.stderr)
    assert (first.stdout, second.stdout, anthropic.invalid) == ("look\n", "pay\namount=5\n", [])
    assert [body["messages"][1]["content"][0]["type"] for body in anthropic.requests[2:]] == [
        "thinking"
    ] * 2


def test_calls_are_answered_one_by_one_and_writes_keep_their_order():
    shop, asked = Shop(), []
    tools = [
        shop.tool(name, writes=True, needs_approval=name != "mail")
        for name in ("pay", "ship", "mail")
    ]
    clerk = shop.agent("clerk", [call("pay"), call("ship"), call("mail")], "Done.", tools=tools)
    lead = shop.agent(
        "lead", call("clerk", prompt="Go."), "Done.", tools=[as_tool(clerk, needs_approval=True)]
    )

    def only_those_shown(call, ctx):
        if call not in paused["calls"]:
            raise UserError("Ask again.")
        asked.append(call["name"])
        return call["name"] != "ship"

    result = run_sync(lead, "Go.")
    while result.paused:
        assert "mail" not in shop.calls
        result = run_sync(lead, resume=(paused := stored(result)), approve=only_those_shown)
    assert result.ok and asked == ["clerk", "pay", "ship"]
    assert [shop.calls[name] for name in ("pay", "ship", "mail")] == [1, 0, 1]


@pytest.mark.anyio
async def test_messages_and_cut_results_survive_a_pause():
    shop = Shop()

    def script(request):
        if len(turns := results_by_turn(request.messages)) == 2:
            key = results_in(request.messages)[0]["text"].split('"')[1]
            return call("read_more", key=key, start=990)
        return [call("long", prompt="Go."), call("pay"), None, "Done."][len(turns)]

    tools = [as_tool(shop.agent("long", "x" * 995 + "The end."), 50), shop.pay]
    agent = Agent("a", model=ScriptedModel(script), tools=tools)
    async with start(agent, "Go.") as live:
        live.send("Early.")
        paused = stored(await live.result())
    async with start(agent, resume=paused, approve=yes) as live:
        live.send("Late.")
        history = (await live.result()).history
    assert [str(history).count(text) for text in ("Early.", "Late.", "The end.")] == [1, 1, 1]


def coder(shop, name, *, asks):
    turns = [
        call("write", path=f"{name}1", content="1"),
        call("pay" if asks else "look"),
        call("write", path=f"{name}2", content="2"),
        "Done.",
    ]
    return Coder(shop.agent(name, *turns, tools=[shop.look, shop.pay]))


@pytest.mark.parametrize("around", [lambda one: one, lambda one: fork(one, n=2), worktree])
def test_work_in_worktrees_goes_on_with_its_files_and_on_the_same_branch(repo, around):
    shop = Shop()
    tasks = {
        "a": (around(coder(shop, "a", asks=True)), "Go."),
        "b": (coder(shop, "b", asks=False), "Go."),
        "c": (Command(), "echo once >> c"),
    }
    team = worktree(Command(), tasks, repo=repo.path)
    first = run_sync(team, "Go.")
    written = shop.calls["a 0"]
    result = run_sync(team, resume=stored(first), approve=yes)
    assert result.ok and result.output.branch == first.output.branch
    assert repo.files(result.output.branch) == ["README.md", "a1", "a2", "b1", "b2", "c"]
    assert {one.status for one in result.output.landings.values()} == {"merged"}
    assert (repo.read(result.output.branch, "c"), shop.calls["a 0"], shop.calls["b 0"]) == (
        "once",
        written,
        1,
    )


def test_an_orchestrated_run_resumes_as_the_same_run(repo):
    shop = Shop()

    def script(request):
        done = [one["text"] for one in results_in(request.messages) if not one["is_error"]]
        return [call("write", path="a", content="1"), call("pay"), "Done."][len(done)]

    def later(call, ctx):
        raise UserError("Ask again.")

    worker = Coder(Agent("coder", model=ScriptedModel(script), tools=[shop.pay]))
    team = orchestrate(worker, [{"id": "a", "prompt": "Go."}], repo=repo.path, check="true")
    first = run_sync(team, "Go.", approve=later)
    result = run_sync(team, resume=stored(first), approve=yes)
    assert result.ok and (result.output.run, shop.calls["pay"]) == (first.output.run, 1)
    assert repo.files(result.output.head) == ["README.md", "a"]


def test_an_sdk_agent_goes_on_from_its_conversation(openai):
    made = []

    def sdk_tool(name, **options):
        return agents.function_tool(lambda: made.append(name), name_override=name, **options)

    openai.script = in_order(use("look"), use("pay"), use("pay"), "Done.")
    tools = [sdk_tool("look"), sdk_tool("pay", needs_approval=True)]
    worker = OpenAIAgent(agents.Agent("sdk", model="gpt-5.5", tools=tools))
    result = run_sync(worker, resume=stored(run_sync(worker, "Go.")), approve=yes)
    assert (result.output, made, openai.invalid) == ("Done.", ["look", "pay"], [])
    assert len(results_in(result.history)) == 3


def test_a_paused_run_that_does_not_fit_is_refused_before_any_call():
    shop = Shop()
    worker = typed_steps(shop, Quote)
    paused, calls = stored(run_sync(worker, "Go.")), shop.calls.copy()
    renamed = json.loads(json.dumps(paused).replace(":Quote", ":Gone"))
    for arguments, given, cause in [
        ([shop.payer()], paused, "not of payer"),
        ([worker, "Something else."], paused, "same one"),
        ([worker], paused | {"format": 3}, "Upgrade"),
        ([worker], paused | {"steps": {}}, "damaged"),
        ([worker], renamed, "Gone. Import"),
    ]:
        with pytest.raises(ValueError, match=cause):
            run_sync(*arguments, resume=given, approve=yes)
    assert shop.calls == calls
    assert run_sync(Agent("a", model=ScriptedModel([UserError("No key.")])), "Go.").paused is None


def test_a_run_that_takes_another_way_stops_before_it_repeats_a_call():
    shop = Shop()

    async def stamped(task, ctx):
        return await ctx.delegate(shop.payer(), f"Go, at {uuid.uuid4()}.")

    for first, second in [
        (Function(stamped), Function(stamped)),
        (shop.payer(), guard(shop.payer())),
        (guard(shop.payer()), shop.payer()),
        (shop.payer(), replace(shop.payer(), tools=[shop.look])),
    ]:
        paused, calls = stored(run_sync(first, "Go.")), shop.calls.copy()
        result = run_sync(second, resume=paused, approve=yes)
        assert (result.stop, paused["workers"], shop.calls) == ("blocked", ["payer"], calls)
        assert "cannot find its way back" in result.error


def test_a_worker_that_drops_a_waiting_call_gives_a_warning(caplog):
    async def careless(task, ctx):
        return Result((await ctx.delegate(Shop().payer(), task)).output)

    assert run_sync(Function(careless), "Go.").paused is None
    assert caplog.messages == ["function went on past a call that waited for approval."]


class Size(enum.StrEnum):
    SMALL = "small"


def test_a_value_comes_back_as_it_was_or_is_not_stored():
    values = [
        (1, float("nan")),
        {3: b"\xff"},
        {"$type": "int"},
        {Size.SMALL},
        datetime.date.min,
        Result(Quote(day="2025-01-10")),
    ]
    assert repr(decode(json.loads(json.dumps(encode(values), allow_nan=False)))) == repr(values)
    for value in (object(), Shop(), iter([]), Command(), Counter):
        with pytest.raises(NotStorable):
            encode(value)
