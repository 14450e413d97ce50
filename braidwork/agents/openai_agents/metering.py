"""Sends every model call of an SDK run through our retries and our meter."""

import contextvars
import copy
import inspect
import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn

import agents
import httpx2
import openai
from agents.models.openai_provider import shared_http_client
from agents.run_config import CallModelData, ModelInputData

from braidwork.agents.bridge import Bridge
from braidwork.agents.meter import BYTES_PER_TOKEN, Meter
from braidwork.agents.model_limits import UNKNOWN
from braidwork.agents.openai_agents.items import message_of
from braidwork.agents.prices import Price
from braidwork.agents.providers.openai import NEW_CAP, asks_for_new_cap, translate
from braidwork.agents.retry import Retry
from braidwork.core.context import Context
from braidwork.core.errors import UserError
from braidwork.core.images import MAX_SIDE, PATCH
from braidwork.core.messages import user
from braidwork.core.model import Progress, Request, Response
from braidwork.core.usage import Usage
from braidwork.core.worker import as_text

_IMAGE_DATA = re.compile(r"data:image/\w+;base64,[\w+/=]+")
_current_agent: contextvars.ContextVar[agents.Agent[Any]] = contextvars.ContextVar("current_agent")


@dataclass(frozen=True)
class Metering(agents.ModelProvider):
    """Wraps every agent's model, also after a handoff and inside `Agent.as_tool`."""

    config: agents.RunConfig
    price: Price | None
    bridge: Bridge
    ctx: Context
    renamed_cap: set[str] = field(default_factory=set)
    """The models that reject `max_tokens`."""

    def run_config(self) -> agents.RunConfig:
        # We retry, so that each try reserves budget. Zero also turns off the client's retries.
        no_retries = agents.ModelSettings(retry=agents.ModelRetrySettings(max_retries=0))
        return replace(
            self.config,
            model="braidwork/metered",
            model_provider=self,
            model_settings=(self.config.model_settings or no_retries).resolve(no_retries),
            call_model_input_filter=self._note_agent,
        )

    async def _note_agent(self, data: CallModelData[Any]) -> ModelInputData:
        """Remember the agent for `get_model`, which the SDK calls next without naming the agent."""
        _current_agent.set(data.agent)
        user_filter = self.config.call_model_input_filter
        filtered = user_filter(data) if user_filter else data.model_data
        return await filtered if inspect.isawaitable(filtered) else filtered

    def get_model(self, model_name: str | None) -> agents.Model:
        agent = _current_agent.get()
        chosen = self.config.model or agent.model
        if isinstance(chosen, agents.Model):
            return _MeteredModel(self, chosen, agents.ModelSettings())
        try:
            model = self.config.model_provider.get_model(chosen)
        except openai.OpenAIError as error:  # its message names the variable to set
            raise UserError(f"The OpenAI client cannot start: {error}") from error
        get_defaults = getattr(model, "get_default_model_settings", None)  # not in older versions
        return _MeteredModel(self, self._with_run_pool(model), get_defaults and get_defaults())

    def _with_run_pool(self, model: Any) -> Any:
        """Use this run's connection pool. The SDK's global pool is tied to one event loop."""
        client = getattr(model, "_client", None)
        if isinstance(client, openai.AsyncOpenAI) and client._client is shared_http_client():
            pool = self.ctx.tree.shared("openai-agents", openai.DefaultAsyncHttpxClient)
            model = copy.copy(model)
            model._client = client.copy(http_client=pool)
        return model

    async def call_metered(self, call: "_Call", request: Request) -> None:
        meter = Meter(call, self.price, self.ctx)
        await Retry(call.name).model(request, self.ctx, meter)


@dataclass(eq=False)
class _MeteredModel(agents.Model):
    metering: Metering
    inner: agents.Model
    defaults: agents.ModelSettings | None

    def get_default_model_settings(self) -> agents.ModelSettings | None:
        return self.defaults

    def _get_request_settings(self, *args: Any, **kwargs: Any) -> agents.ModelSettings:
        return self.inner._get_request_settings(*args, **kwargs)

    async def get_response(self, *args: Any, **kwargs: Any) -> agents.ModelResponse:
        settings: agents.ModelSettings = kwargs["model_settings"]
        # The SDK's clients outlive the bridge's loop, so no connection may stay open.
        headers = {"Connection": "close", **(settings.extra_headers or {})}

        name, renamed = _name(self.inner), self.metering.renamed_cap

        async def ask(settings: agents.ModelSettings) -> agents.ModelResponse:
            return await self.inner.get_response(*args, **{**kwargs, "model_settings": settings})

        async def send(max_tokens: int) -> agents.ModelResponse:
            capped = replace(settings, max_tokens=max_tokens, extra_headers=headers)
            if name not in renamed:
                try:
                    return await ask(capped)
                except openai.BadRequestError as error:
                    if not asks_for_new_cap(error):
                        raise
                    renamed.add(name)  # the SDK uses the new name only on OpenAI's own host
            extra = {**(settings.extra_args or {}), NEW_CAP: max_tokens}
            return await ask(replace(capped, max_tokens=None, extra_args=extra))

        bridge = self.metering.bridge
        call = _Call(name, send, bridge, contextvars.copy_context())
        most = settings.max_tokens or UNKNOWN.output
        request = Request("", (user(_everything_sent(**kwargs)),), (), most)
        await bridge.run_on_host(partial(self.metering.call_metered, call, request))
        assert call.response
        return call.response

    def stream_response(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise agents.UserError("braidwork cannot meter a streamed run. Leave out `on_stream`.")


@dataclass
class _Call:
    """One of the SDK's model calls, as a `Model` that the meter can call."""

    name: str
    send: Callable[[int], Coroutine[Any, Any, agents.ModelResponse]]
    bridge: Bridge
    context: contextvars.Context
    response: agents.ModelResponse | None = None

    async def respond(self, request: Request, progress: Progress) -> Response:
        try:
            sending = self.send(request.max_output_tokens)
            self.response = await self.bridge.run_on_asyncio(sending, self.context)
        except openai.APIError as error:
            unsent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            progress.accepted = isinstance(error, openai.APIConnectionError) and not unsent
            raise translate(error) from error
        except agents.ModelBehaviorError:  # such as a truncated answer, so charge the maximum
            progress.characters = request.max_output_tokens * BYTES_PER_TOKEN
            raise
        used, details = self.response.usage, self.response.usage.input_tokens_details
        usage = Usage(
            used.input_tokens,
            used.output_tokens,
            cache_read_tokens=details.cached_tokens,
            cache_write_tokens=details.cache_write_tokens or 0,
        )
        message = message_of(self.response)
        progress.characters = len(as_text(message["parts"]))
        return Response(message, "end_turn", usage if usage.tokens else None)


def _name(model: agents.Model) -> str:
    is_openai = isinstance(model, agents.OpenAIResponsesModel | agents.OpenAIChatCompletionsModel)
    name = getattr(model, "model", type(model).__name__)
    return f"{'openai' if is_openai else 'openai-agents'}:{name}"


def _everything_sent(**call: Any) -> str:
    """Return all the text of a request, so that the meter can estimate its size."""
    fields = ("name", "description", "params_json_schema")
    fields_of_handoffs = ("tool_name", "tool_description", "input_json_schema")
    offered = [
        [getattr(item, key, "") for key in (*fields, *fields_of_handoffs)]
        for item in (*call["tools"], *call["handoffs"])
    ]
    schema = call["output_schema"]
    shape = schema.json_schema() if schema and not schema.is_plain_text() else None
    sent = as_text([call["system_instructions"], call["input"], offered, shape])
    return _IMAGE_DATA.sub(
        "." * (MAX_SIDE // PATCH) ** 2 * BYTES_PER_TOKEN, sent
    )  # the largest image
