"""Tools: typed functions that a model may call."""

from __future__ import annotations

import inspect
import re
import typing
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, TypedDict, Unpack, overload

import anyio.to_thread
import docstring_parser
import pydantic

from braidwork.core.context import Context
from braidwork.core.errors import Stop, ToolError
from braidwork.core.messages import ToolCall
from braidwork.core.typed import Typed, explain

NeedsApproval = bool | Callable[[ToolCall, Context], bool | Awaitable[bool]]


@dataclass(frozen=True, slots=True, eq=False)
class Tool:
    name: str
    description: str
    schema: dict[str, Any] = field(repr=False)
    """The JSON Schema of its arguments."""
    call: Callable[[dict[str, Any], Context], Awaitable[object]] = field(repr=False)
    writes: bool = False
    """It runs alone, in the order called. Other tools run side by side."""
    needs_approval: NeedsApproval = False
    """For every call, or for those that a function does not answer with False."""
    companions: tuple[Tool, ...] = ()
    """Tools that a model needs in order to use this one, and gets along with it."""
    repeatable: bool = False
    """It has no effects, so a resumed run may call it again for a value that was not stored."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ValueError(
                f"{self.name!r} cannot be a tool's name. "
                "Use up to 64 letters, digits, '_' and '-', as in tool(function, name='look_up')."
            )
        if callable(self.needs_approval):
            try:
                inspect.signature(self.needs_approval).bind("call", "ctx")
            except TypeError:
                raise TypeError("A function for `needs_approval` takes (call, ctx).") from None


@dataclass(frozen=True, slots=True)
class Finish:
    """As a tool's value: the loop ends here, with this result."""

    output: Any
    stop: Stop = "done"
    error: str | None = None


class _Options(TypedDict, total=False):
    name: str | None
    description: str | None
    writes: bool
    needs_approval: NeedsApproval


@overload
def tool(function: Callable[..., object], **options: Unpack[_Options]) -> Tool: ...
@overload
def tool(**options: Unpack[_Options]) -> Callable[[Callable[..., object]], Tool]: ...
def tool(
    function: Callable[..., object] | None = None,
    *,
    name: str | None = None,
    description: str | None = None,
    writes: bool = False,
    needs_approval: NeedsApproval = False,
) -> Tool | Callable[[Callable[..., object]], Tool]:
    """Make a tool of a function, from its annotations and docstring. It is also a decorator.

    A parameter annotated `Context` is hidden from the model and gets the caller's context.
    A function that is not async runs in a thread.
    """
    if function is None:
        return partial(
            tool, name=name, description=description, writes=writes, needs_approval=needs_approval
        )
    described = function.func if isinstance(function, partial) else function
    already_given = function.keywords if isinstance(function, partial) else {}
    doc = docstring_parser.parse(inspect.getdoc(described) or "")
    notes = {parameter.arg_name: parameter.description for parameter in doc.params}
    name = name or getattr(described, "__name__", type(described).__name__)
    is_plain = inspect.isroutine(described) or inspect.isclass(described)
    target = described if is_plain else type(described).__call__

    fields: dict[str, Any] = {}
    context_names = []
    for key, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"A model passes arguments by name, so {name} cannot take {parameter}.")
        if key in already_given:
            continue
        hint = _hint(parameter, target, name)
        if _is_context(hint):
            context_names.append(key)
            continue
        note: dict[str, Any] = {"description": notes[key]} if key in notes else {}
        info = pydantic.Field(alias=key, **note)
        default = ... if parameter.default is parameter.empty else parameter.default
        # The prefix keeps names such as `json` and `_id` from meaning something to pydantic.
        fields[f"arg_{key}"] = (Annotated[hint, info], default)
    model = pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)
    typed = Typed(model)

    async def call(arguments: dict[str, Any], ctx: Context) -> object:
        values = {key.removeprefix("arg_"): value for key, value in arguments_as(typed, arguments)}
        bound = partial(function, **values, **dict.fromkeys(context_names, ctx))
        is_async = inspect.iscoroutinefunction(target)
        value = bound() if is_async else await anyio.to_thread.run_sync(bound)
        return await value if inspect.isawaitable(value) else value

    summary = description or (doc.description or "").strip()
    return Tool(name, summary, typed.schema, call, writes, needs_approval)


def arguments_as(typed: Typed, arguments: dict[str, Any]) -> Any:
    try:
        return typed.from_arguments(arguments)
    except pydantic.ValidationError as error:
        raise ToolError(f"Invalid arguments: {explain(error)}") from None


def _is_context(hint: Any) -> bool:
    """Also with a type for `deps`, and with `| None`."""
    is_optional = type(None) in typing.get_args(hint)
    return any(
        Context in (one, typing.get_origin(one))
        for one in (hint, *(typing.get_args(hint) if is_optional else ()))
    )


def _hint(parameter: inspect.Parameter, function: Any, name: str) -> Any:
    """Resolved one by one, since the return type may name what only a type checker imports."""
    if parameter.annotation is parameter.empty:
        return Any
    module = inspect.getmodule(function)
    names = getattr(inspect.unwrap(function), "__globals__", vars(module) if module else {})
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    try:
        return typing.get_type_hints(holder, names, include_extras=True)["hint"]
    except NameError as error:
        raise TypeError(
            f"The type of {name}'s parameter `{parameter.name}` cannot be found ({error}). "
            "Import or define it at the top of the module."
        ) from None


def by_name(given: Sequence[Tool | Callable[..., object]]) -> dict[str, Tool]:
    """Tools and plain functions, with their companions, as a model will call them."""
    tools: dict[str, Tool] = {}
    for item in given:
        if not (isinstance(item, Tool) or callable(item)):
            raise TypeError(
                f"{item!r} is not a tool. Pass a function; "
                "for a worker, pass as_tool(worker) or handoff(worker)."
            )
        made = item if isinstance(item, Tool) else tool(item)
        for one in (made, *made.companions):
            if tools.setdefault(one.name, one) is not one:
                raise ValueError(f"Two tools are named {one.name!r}. Give one another name.")
    return tools
