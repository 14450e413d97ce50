import re

import anyio
import pydantic
import pytest

from braidwork import Agent, Budget, MemoryStore, Result, UserError, Wrapper, as_tool, run
from braidwork.core.messages import text_of
from braidwork.core.text import count_tokens
from braidwork.testing import ScriptedModel, call
from tests.support.workers import Function, every_call_is_answered, results_in

pytestmark = pytest.mark.anyio
CUT = re.compile(r'\n\[Cut: read_more\(key="(\w+)", start=(\d+)\)\]$')


class Finding(pydantic.BaseModel):
    clause: int
    risk: str


def gives(result):
    async def work(task, ctx):
        if isinstance(result, Exception):
            raise result
        return result

    return Function(work, "child")


def parent_of(tool, script=None):
    script = script or [call(tool.name, prompt="Go."), "Done."]
    return Agent("parent", model=ScriptedModel(script), tools=[tool])


async def test_a_million_characters_reach_the_parent_within_the_cap_and_the_store_whole():
    answer, store = "word " * 200_000, MemoryStore()
    child = Agent("child", model=ScriptedModel([answer]))
    parent = parent_of(as_tool(child))
    result = await run(parent, "Go.", store=store)

    [seen] = results_in(parent.model.requests[-1].messages)
    assert 1400 < count_tokens(seen["text"]) <= 1500
    assert store.get(CUT.search(seen["text"])[1]) == answer
    assert "within 1500 tokens" in text_of(child.model.requests[0].messages[0])
    assert (result.output, result.usage.turns) == ("Done.", 3)


@pytest.mark.parametrize(
    "ending",
    [
        Result("合同条款" * 5000),
        Result("🙂\udcff" * 5000),
        Result(Finding(clause=1, risk="x" * 50_000)),
        Result("so far " * 5000, "stuck", "Stuck."),
        KeyError("y" * 50_000),
        UserError("z" * 50_000),
    ],
)
async def test_the_cap_holds_for_any_script_for_typed_output_and_for_errors(ending):
    result = await run(parent_of(as_tool(gives(ending), max_return_tokens=100)), "Go.")
    [seen] = results_in(result.history)
    assert count_tokens(seen["text"]) <= 100 and CUT.search(seen["text"])


@pytest.mark.parametrize(("cap", "lines"), [(50, 5), (200, 100), (100_000, 4000)])
async def test_the_parent_reads_the_whole_in_pages_that_keep_the_cap(cap, lines):
    answer = "".join(f"第{n}行: a line\n" for n in range(lines))

    def read_on(request):
        if not (seen := results_in(request.messages)):
            return call("child", prompt="Go.")
        cut = CUT.search(seen[-1]["text"])
        return call("read_more", key=cut[1], start=int(cut[2])) if cut else "Done."

    result = await run(parent_of(as_tool(gives(Result(answer)), cap), read_on), "Go.")
    pages = [page["text"] for page in results_in(result.history)]
    assert len(pages) > 1 and max(map(count_tokens, pages)) <= min(cap, 25_000)
    assert "".join(CUT.sub("", page) for page in pages) == answer


async def test_a_wrong_key_is_an_error_result():
    script = [call("read_more", key="nothing", start=0), "Done."]
    result = await run(parent_of(as_tool(gives(Result())), script), "Go.")
    assert "Nothing is stored" in results_in(result.history)[0]["text"]


async def test_typed_output_is_typed_for_wrappers_and_json_for_the_model():
    values = []

    class Watch(Wrapper):
        async def tool(self, call, ctx, proceed):
            values.append(await proceed(call))
            return values[-1]

    finding = Finding(clause=4, risk="high")
    result = await run(parent_of(as_tool(gives(Result(finding)))), "Go.", wrappers=[Watch()])
    assert values == [finding]
    assert results_in(result.history)[0]["text"] == '{"clause":4,"risk":"high"}'


async def test_calls_in_one_turn_run_side_by_side_and_one_crash_spares_the_other():
    arrived = {"a": anyio.Event(), "b": anyio.Event()}

    async def meet(task, ctx):
        arrived[task.prompt].set()
        for event in arrived.values():
            await event.wait()
        return Result({"a": "met"}[task.prompt])

    script = [[call("child", prompt="a"), call("child", prompt="b")], "Done."]
    result = await run(parent_of(as_tool(Function(meet, "child")), script), "Go.")
    assert [(r["text"], r["is_error"]) for r in results_in(result.history)] == [
        ("met", False),
        ("child stopped (failed). KeyError: 'b'", True),
    ]


async def test_a_blocked_child_blocks_its_parent():
    parent = parent_of(as_tool(gives(UserError("No key.", hint="Set one."))))
    result = await run(parent, "Go.")
    assert (result.stop, len(parent.model.requests)) == ("blocked", 1)
    assert result.error.endswith("No key. Set one.")


async def test_each_call_has_its_budget_and_gives_its_progress():
    child = Agent("child", model=ScriptedModel(lambda request: ["Half.", call("nothing")]))
    result = await run(parent_of(as_tool(child, budget=Budget(turns=2))), "Go.")
    text = results_in(result.history)[0]["text"]
    assert result.ok and "(max_turns)" in text and text.endswith("So far: Half.")


@pytest.mark.parametrize(("history", "messages"), [(False, 1), (True, 4), (lambda h: h[:1], 2)])
async def test_a_child_starts_fresh_or_from_the_conversation(history, messages):
    child = Agent("child", model=ScriptedModel(["Hi."]))
    await run(parent_of(as_tool(child, history=history)), "Go.")
    sent = child.model.requests[0].messages
    assert len(sent) == messages and every_call_is_answered(sent)


def test_any_name_makes_a_tool_name_of_its_own():
    def made(name):
        return as_tool(Agent(name, model=ScriptedModel([]), description="Reads law."))

    assert made("Legal team").name == "Legal_team"
    assert len({made(name).name for name in ("研究", "法律", "a" * 70, "a" * 71)}) == 4
    assert "Reads law." in made("legal").description
    assert list(made("legal").schema["properties"]) == ["prompt"]


def test_misuse_raises():
    with pytest.raises(ValueError, match="at least 50"):
        as_tool(gives(Result()), max_return_tokens=5)
    with pytest.raises(TypeError, match="history cannot be"):
        as_tool(gives(Result()), history=[])
