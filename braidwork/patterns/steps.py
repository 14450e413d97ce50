"""A plan of tool calls, in which one step can refer to another's result as `#E1`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pydantic

from braidwork.core.errors import ToolError
from braidwork.core.tool import Tool, explain
from braidwork.core.worker import as_text

REFERENCE = re.compile(r"#(E\d{1,3})\b")  # three digits at most, so a colour is not one


class _Written(pydantic.BaseModel, extra="forbid"):
    id: str = pydantic.Field(pattern=r"^E\d{1,3}$")
    tool: str
    arguments: dict[str, Any] = {}


class _Plan(pydantic.BaseModel):
    steps: list[_Written]


@dataclass(frozen=True, slots=True)
class Step:
    id: str
    tool: str
    arguments: dict[str, Any]
    needs: frozenset[str]


def read_plan(
    output: object, tools: Mapping[str, Tool], done: Collection[str], max_steps: int
) -> list[Step]:
    """The steps that a planner wrote. Raises ToolError, for it to mend, before any has run."""
    text = as_text(output)
    try:  # models like to put a fence or a sentence around their JSON
        plan = _Plan.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
    except pydantic.ValidationError as error:
        raise ToolError(f"That is not a plan: {explain(error)}") from None
    if len(plan.steps) > max_steps:
        raise ToolError(f"A plan may have at most {max_steps} steps.")

    steps: list[Step] = []
    earlier = set(done)
    writes: set[str] = set()
    for step in plan.steps:
        if step.tool not in tools:
            raise ToolError(f"There is no tool named {step.tool!r}. Tools: {', '.join(tools)}.")
        if step.id in earlier:
            raise ToolError(f"The id {step.id} is taken. Use a new one.")
        needs = set(REFERENCE.findall(as_text(step.arguments)))
        if unknown := needs - earlier:
            raise ToolError(f"{step.id} refers to #{min(unknown)}, which is no earlier step.")
        # A step that writes keeps its place: after all before it, and before all after it.
        needs |= earlier if tools[step.tool].writes else writes
        steps.append(Step(step.id, step.tool, step.arguments, frozenset(needs)))
        earlier.add(step.id)
        if tools[step.tool].writes:
            writes.add(step.id)
    return steps


def fill(value: Any, results: Mapping[str, object]) -> Any:
    """Put in the results referred to: as they are for a whole string, as text inside one."""
    if isinstance(value, dict):
        return {key: fill(item, results) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, results) for item in value]
    if not isinstance(value, str):
        return value
    if exact := REFERENCE.fullmatch(value):
        return results[exact[1]]
    return REFERENCE.sub(lambda reference: as_text(results[reference[1]]), value)
