"""A model with instructions and tools, as a worker."""

import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, Generic, get_args

from typing_extensions import TypeForm, TypeVar

from braidwork.agents import providers
from braidwork.agents.answers import Answers
from braidwork.agents.compaction import SMALLEST_WINDOW, Compaction
from braidwork.agents.loop import open_conversation, run_loop
from braidwork.agents.meter import Meter
from braidwork.agents.model_limits import ModelLimits, limits_of
from braidwork.agents.offer import (
    FromContext,
    Offers,
    Tools,
    choice_for_turn,
    require_function_of_context,
    unmet_choice,
    value_for,
)
from braidwork.agents.prices import Price
from braidwork.agents.providers.extra import require_extra
from braidwork.agents.retry import Retry
from braidwork.core.budget import require_positive
from braidwork.core.context import Context
from braidwork.core.errors import require_type
from braidwork.core.messages import Message, answered, calls_of, text_of
from braidwork.core.model import Effort, Model, Request, Response
from braidwork.core.toolbox import Toolbox
from braidwork.core.worker import Result, Task
from braidwork.core.wrapper import Ask, Wrapper, require_wrappers

DEFAULT_MAX_TURNS = 100
Output = TypeVar("Output", default=str)


def require_model_options(effort: str | None, cap: int | None, window: int | None) -> None:
    if effort not in (None, *get_args(Effort)):
        raise ValueError(f"effort must be one of {', '.join(get_args(Effort))}, not {effort!r}.")
    require_positive({"max_output_tokens": cap})
    if window is not None and window < SMALLEST_WINDOW:
        raise ValueError(f"context_window must be {SMALLEST_WINDOW:,} tokens or more.")


@dataclass(frozen=True, eq=False)
class Agent(Generic[Output]):
    """Holds no state between runs, so one agent can do many tasks at once."""

    name: str
    _: KW_ONLY
    model: str | Model
    """`PROVIDER:NAME`, or a model object."""
    instructions: FromContext[str] = field(default="", repr=False)
    """Text, or a function of the context that gives it before each turn."""
    description: str = ""
    """What it is good for, as told to a model that may call on it."""
    tools: FromContext[Tools] = field(default=(), repr=False)
    """A list, or a function of the context that gives one before each turn."""
    output_type: TypeForm[Output] = None  # type: ignore[assignment]  # `| None` would hide a union
    """Any type that pydantic can validate. The result's output is then of that type."""
    max_turns: int = DEFAULT_MAX_TURNS
    effort: Effort | None = None
    """How hard the model thinks. By default, the provider decides."""
    max_output_tokens: int | None = None
    """For one call, thinking included. The default depends on the model."""
    context_window: int | None = None
    """In tokens, for a model whose window is not listed, or to use less of it."""
    compact: bool = True
    """Whether to shorten what is sent when the conversation outgrows the window."""
    price: Price | None = None
    """For a model whose price is not listed, or is not the one that you pay."""
    wrappers: Sequence[Wrapper] = ()
    validate: Callable[[Output, Context], Output | Awaitable[Output]] | None = field(
        default=None, repr=False
    )
    """Returns the output, or raises ToolError to send the answer back to the model."""
    tool_choice: str | None = None
    """`required` or a tool's name, for the first turn; or `none`, for every turn."""
    extra: Mapping[str, Any] | None = field(default=None, repr=False)
    """Fields to merge into the body of each request, such as `temperature`."""
    _offers: Offers = field(init=False, repr=False)

    def __post_init__(self) -> None:
        """A mistake is an error now, and not a failed run."""
        require_positive({"max_turns": self.max_turns})
        require_model_options(self.effort, self.max_output_tokens, self.context_window)
        providers.require_model(self.model)
        require_type("price", self.price, Price, "Price(input=3, output=15)")
        require_extra(self.extra or {})
        for name in ("tools", "wrappers"):  # a generator could be read only once
            if isinstance(given := getattr(self, name), Iterator):
                object.__setattr__(self, name, list(given))
        require_wrappers(self.wrappers)
        object.__setattr__(self, "_offers", Offers(Answers(self.output_type, self.validate)))
        if self.tool_choice == "none" and self._offers.answers.tools:
            raise ValueError("A typed answer is a tool call. Leave out tool_choice='none'.")
        if callable(self.instructions):
            require_function_of_context(self.instructions, "instructions", "Or pass the text.")
        else:
            self._offers.system(self.instructions, has_tools=False)
        if callable(self.tools):
            require_function_of_context(self.tools, "tools", "If it is a tool, put it in a list.")
        elif not isinstance(self.tools, Iterable):
            raise TypeError(f"`tools` cannot be {self.tools!r}. If it is a tool, put it in a list.")
        elif problem := unmet_choice(self.tool_choice, self._offers.tools(self.tools)):
            raise ValueError(problem)

    async def run(self, task: Task, ctx: Context) -> Result[Output]:
        open_conversation(task, ctx)
        model = self.model
        if isinstance(model, str):
            model = await providers.connect(model, ctx.tree)
        turns = _Turns(self, model, await limits_of(model), task, ctx)
        finish = await run_loop(ctx, turns, self._offers.answers, self.max_turns)
        output = finish.output
        if output is None and finish.stop != "done":
            output = ctx.last_words
        return Result(output, finish.stop, finish.error, history=answered(ctx.history))


class _Turns:
    """An agent's model calls for one task, each through its wrappers, compaction and retries."""

    def __init__(
        self, agent: Agent[Any], model: Model, limits: ModelLimits, task: Task, ctx: Context
    ) -> None:
        self._agent, self._ctx, self._start = agent, ctx, len(ctx.history)
        self._cap = agent.max_output_tokens or limits.output
        self._wrappers = [*ctx.tree.wrappers, *agent.wrappers]
        inner: list[Wrapper] = [Retry(model.name)]
        if agent.compact:
            # Quiet, since a summary is no part of the answer.
            quiet = Meter(model, agent.price, ctx, quiet=True, flexible_cap=True)
            aside = partial(inner[0].model, ctx=ctx, proceed=quiet)
            at = self._start - 1 if task.text.strip() or task.images else None
            inner.insert(0, Compaction(agent.context_window or limits.window, aside, task=at))
        meter = Meter(model, agent.price, ctx, flexible_cap=not agent.max_output_tokens)
        if ctx.tree.partial_output:
            meter.on_arguments = partial(agent._offers.answers.report_partial, ctx)
        self._call: Ask = meter
        for wrapper in reversed([*self._wrappers, *inner]):
            self._call = partial(wrapper.model, ctx=ctx, proceed=self._call)

    async def prepare(self) -> Toolbox:
        agent, ctx = self._agent, self._ctx
        given = list(await value_for(agent.tools, ctx))
        instructions = await value_for(agent.instructions, ctx)
        self._tools = agent._offers.tools(given)
        self._system = agent._offers.system(instructions, has_tools=bool(given))
        return Toolbox({} if agent.tool_choice == "none" else self._tools, self._wrappers, ctx)

    async def ask(self, history: Sequence[Message]) -> Response:
        agent, started, tools = self._agent, time.monotonic(), tuple(self._tools.values())
        is_first = all(message["role"] == "user" for message in history[self._start :])
        choice = choice_for_turn(agent.tool_choice, self._tools, is_first=is_first)
        request = Request(
            self._system, history, tools, self._cap, agent.effort, choice, agent.extra
        )
        response = await self._call(request)
        if not calls_of(response.message):  # each call is a turn of its own in the trace
            said, seconds = text_of(response.message), time.monotonic() - started
            self._ctx.trace_turn(
                response.stop_reason, input=history[-1], output=said, seconds=seconds
            )
        return response
