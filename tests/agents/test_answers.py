import pydantic
import pytest

from braidwork import Agent, run
from braidwork.core.messages import text_of
from braidwork.testing import ScriptedModel, call
from tests.support.anthropic_server import use
from tests.support.workers import every_call_is_answered, results_in

pytestmark = pytest.mark.anyio


class Risk(pydantic.BaseModel):
    clause: int = pydantic.Field(gt=0)


class Outline(pydantic.BaseModel):
    parts: list["Outline"]


def typed(output_type, script):
    return Agent("typed", model=ScriptedModel(script), output_type=output_type)


@pytest.mark.parametrize(
    ("output_type", "arguments", "output"),
    [
        (Risk, {"clause": 4}, Risk(clause=4)),
        (list[Risk], {"value": [{"clause": 4}]}, [Risk(clause=4)]),
        (Outline, {"value": {"parts": [{"parts": []}]}}, Outline(parts=[Outline(parts=[])])),
        (dict[str, int], {"value": {"a": 1}}, {"a": 1}),
        (bool, {"value": False}, False),
        (int | None, {"value": None}, None),
    ],
)
async def test_any_type_is_a_valid_tool_and_comes_back_typed(
    anthropic, output_type, arguments, output
):
    anthropic.script = lambda body: use("final_answer", **arguments)
    agent = Agent("typed", model="anthropic:claude-sonnet-5-6", output_type=output_type)
    result = await run(agent, "Go.")
    assert (result.stop, result.output, anthropic.invalid) == ("done", output, [])
    assert every_call_is_answered(result.history)


async def test_a_validation_error_goes_back_to_the_model():
    script = [call("final_answer", clause=0), call("final_answer", clause=4)]
    result = await run(typed(Risk, script), "Go.")
    assert result.output == Risk(clause=4)
    assert "clause: Input should be greater than 0" in results_in(result.history)[0]["text"]


async def test_prose_is_sent_back_and_json_as_text_is_taken():
    result = await run(typed(Risk, ["Clause 4.", '{"clause": 4}']), "Go.")
    assert result.output == Risk(clause=4)
    assert "calling final_answer" in text_of(result.history[2])


async def test_a_model_that_never_gives_a_valid_answer_is_stopped():
    result = await run(typed(Risk, lambda request: call("final_answer", clause="four")), "Go.")
    assert (result.stop, result.usage.turns) == ("errors", 5)
