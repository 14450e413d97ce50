import anyio
import pytest

from braidwork import Agent, Budget, Result, Task, ToolError, guard, handoff, run, start
from braidwork.testing import ScriptedModel, call

pytestmark = pytest.mark.anyio


def says(*replies, name="a", **options):
    return Agent(name, model=ScriptedModel(replies), **options)


def no_secrets(result, ctx):
    if "secret" in result.output:
        raise ToolError("It names a secret.")


async def test_a_refused_task_never_reaches_the_worker_and_the_checker_is_billed():
    async def on_topic(task, ctx):
        if (await ctx.delegate(says("No."), task)).output == "No.":
            raise ToolError("Off topic.")

    agent = says("Sure.")
    result = await run(guard(agent, before=on_topic), "Do my homework.")
    assert (result.stop, result.error, result.output) == ("refused", "Off topic.", None)
    assert agent.model.requests == [] and result.usage.turns == 1


async def test_checks_can_replace_the_task_and_the_result():
    agent = says("hello")
    checked = guard(
        agent,
        before=lambda task, ctx: Task("Masked."),
        after=lambda result, ctx: Result(result.output.upper()),
    )
    result = await run(checked, "Card 1234.")
    assert (result.output, result.last_worker) == ("HELLO", checked)
    assert "1234" not in str(agent.model.requests)


@pytest.mark.parametrize(
    ("after", "stop"),
    [
        (no_secrets, "refused"),
        (lambda result, ctx: False, "failed"),
        (lambda result, ctx: 1 / 0, "failed"),
        (lambda result, ctx: anyio.sleep_forever(), "timeout"),
    ],
)
async def test_output_that_did_not_pass_shows_nowhere_in_the_result(after, stop):
    budget = Budget(seconds=0.3 if stop == "timeout" else 60)
    async with start(guard(says("A secret."), after=after), "Tell.", budget=budget) as live:
        streamed = [text async for text in live.text()]
    result = await live.result()
    assert (result.stop, result.output, result.history, streamed) == (stop, None, [], [])


async def test_a_guard_withholds_unfinished_output_and_follows_a_handoff():
    cut = await run(guard(says(["A secret.", call("x")], max_turns=1), after=no_secrets), "Go.")
    assert (cut.stop, cut.output) == ("max_turns", None)

    expert = says("Hello.", "A secret.", name="expert")
    triage = says(call("handoff_to_expert", prompt="Help."), tools=[handoff(expert)])
    first = await run(guard(triage, after=no_secrets), "Hi.")
    second = await run(first.last_worker, "Tell.", history=first.history)
    assert (first.last_worker.name, second.stop, second.history) == (
        "expert",
        "refused",
        first.history,
    )
