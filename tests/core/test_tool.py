import datetime
import threading
from functools import partial
from typing import Literal

import pydantic
import pytest

from braidwork import Context, ToolError, tool
from braidwork.core.context import RunScope

pytestmark = pytest.mark.anyio


class Point(pydantic.BaseModel):
    x: int


def move(point: Point, ctx: Context, json: Literal["up", "down"] = "up"):
    """Move a point.

    Args:
        point: Where it starts.
    """
    return point, json, ctx.deps, threading.current_thread() is threading.main_thread()


def test_the_schema_comes_from_the_signature_and_docstring():
    made = tool(move)
    assert (made.name, made.description) == ("move", "Move a point.")
    assert list(made.schema["properties"]) == ["point", "json"]
    assert made.schema["required"] == ["point"]
    assert made.schema["properties"]["point"]["description"] == "Where it starts."


async def test_a_sync_tool_gets_typed_values_and_its_context_in_a_thread():
    value = await tool(move).call({"point": {"x": "3"}}, RunScope(deps="db").root())
    assert value == (Point(x=3), "up", "db", False)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, "point: Field required"),
        ({"point": {"x": "far"}}, "point.x: Input should be a valid integer"),
        ({"point": {"x": 1}, "ctx": 1}, "ctx: Extra inputs"),
    ],
)
async def test_bad_arguments_are_the_models_to_mend(arguments, complaint):
    with pytest.raises(ToolError, match=complaint):
        await tool(move).call(arguments, RunScope().root())


async def test_what_a_partial_has_bound_is_hidden_from_the_model():
    async def query(sql: str, password: str):
        return sql, password

    made = tool(partial(query, password="secret"))
    assert "secret" not in str(made.schema) and list(made.schema["properties"]) == ["sql"]
    assert await made.call({"sql": "q"}, RunScope().root()) == ("q", "secret")


def test_functions_that_a_model_could_not_call_are_refused():
    with pytest.raises(ValueError, match="name='look_up'"):
        tool(lambda: 1)
    with pytest.raises(TypeError, match=r"cannot take \*items"):
        tool(lambda *items: 1, name="add")


class Day(pydantic.BaseModel, strict=True):
    date: datetime.date


async def test_strict_types_classes_and_an_optional_context():
    def book(day: Day, notes: dict, ctx: Context | None = None) -> "OnlyForTypeCheckers":  # noqa: F821
        notes["tags"].append("booked")
        return day.date, ctx.deps

    arguments = {"day": {"date": "2030-01-02"}, "notes": {"tags": []}}
    value = await tool(book).call(arguments, RunScope(deps="db").root())
    assert value == (datetime.date(2030, 1, 2), "db") and arguments["notes"] == {"tags": []}
    assert tool(Point).schema["properties"]["x"]["type"] == "integer"


def test_a_parameter_type_that_cannot_be_found_is_named():
    def lost(thing: "Missing"): ...  # noqa: F821

    with pytest.raises(TypeError, match=r"lost.s parameter `thing`.*Missing"):
        tool(lost)
