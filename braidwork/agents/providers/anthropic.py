"""Claude, through the `anthropic` SDK's clients for Anthropic, Bedrock, Vertex and Foundry."""

import json
import os
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import anthropic
import anyio
import httpx2
from pydantic_core import to_json

from braidwork.agents.model_limits import ModelLimits
from braidwork.agents.providers import errors
from braidwork.agents.providers.extra import merged
from braidwork.agents.providers.messages_api import Call, Conversation, Json
from braidwork.agents.providers.quirks import Quirks
from braidwork.agents.providers.streams import read_stream
from braidwork.core.errors import TransientError, UserError, describe
from braidwork.core.model import Progress, Request, Response
from braidwork.core.providers import PROVIDERS

Client = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex
LOOK_UP_SECONDS = 5
KEPT_CONVERSATIONS = 64


def on_client(client: Client, provider: str, name: str) -> "AnthropicModel":
    return AnthropicModel(client, provider, name, Quirks(f"{provider}:{name}"))


def new_client(provider: str) -> Client:
    try:
        client: Client = getattr(anthropic, PROVIDERS[provider].client)(
            max_retries=0,
            timeout=httpx2.Timeout(errors.SILENCE_SECONDS, connect=10),
            # Left on, it would trace unasked wherever a tracer is set, and double our own spans.
            open_telemetry={"traces": False, "propagation": False},
            **_tokens(provider),
        )
    except (anthropic.AnthropicError, httpx2.InvalidURL, ValueError) as error:
        cause = f"The {provider} client cannot start: {str(error).rstrip('.')}."
        raise UserError(cause, hint="Check its variables in your environment.") from error
    if isinstance(client, anthropic.AsyncAnthropicVertex) and not client.project_id:
        raise UserError("Vertex needs a project.", hint="Set ANTHROPIC_VERTEX_PROJECT_ID.")
    if type(client) is anthropic.AsyncAnthropic and not (
        client.api_key or client.auth_token or client.credentials
    ):
        raise UserError("There is no key for Anthropic's models.", hint="Set ANTHROPIC_API_KEY.")
    return client


def _tokens(provider: str) -> dict[str, Any]:
    """The credentials that a client takes, but does not read from the environment by itself."""
    if provider == "vertex":
        return {"access_token": os.environ.get("CLOUDSDK_AUTH_ACCESS_TOKEN") or None}
    if provider == "foundry" and (token := os.environ.get("ANTHROPIC_FOUNDRY_AUTH_TOKEN")):
        return {"azure_ad_token_provider": lambda: token}
    return {}


@dataclass
class AnthropicModel:
    client: Client
    provider: str
    model: str
    quirks: Quirks
    _limits: ModelLimits | None = None
    _looking_up: anyio.Lock = field(default_factory=anyio.Lock)
    _recent: deque[Conversation] = field(default_factory=lambda: deque(maxlen=KEPT_CONVERSATIONS))
    """Those that wait for their next turn, which then need not encode and hash them again."""

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    async def look_up_limits(self) -> ModelLimits:
        """Ask the Models API, once in a run. The clouds and many gateways have none."""
        async with self._looking_up:
            if self._limits is None:
                self._limits = await self._ask_for_limits()
        return self._limits

    async def _ask_for_limits(self) -> ModelLimits:
        if type(self.client) is anthropic.AsyncAnthropic:
            with suppress(anthropic.AnthropicError, ValueError, AttributeError, TypeError):
                info = await self.client.models.retrieve(self.model, timeout=LOOK_UP_SECONDS)
                return ModelLimits(int(info.max_input_tokens or 0), int(info.max_tokens or 0))
        return ModelLimits()

    async def respond(self, request: Request, progress: Progress) -> Response:
        while True:
            request = self.quirks.fit(request)
            conversation = self._take_conversation(request)
            conversation.extend_to(request)
            call = Call(self.model, request, conversation, self.quirks, progress)
            try:
                with errors.stale_connections():
                    stream = await self._post(merged(call.body, request.extra or {}))
                await read_stream(stream, call.add, progress)
                response = call.finish()
                if response.stop_reason == "tool_use":
                    self._recent.append(conversation)
                return response
            except anthropic.APIStatusError as error:
                failure = errors.Failure(
                    error.status_code,
                    error.api_message or error.message,
                    error.error_code or error.type or "",
                    error.response.headers,
                )
                if not self.quirks.learn(failure, call.sent):
                    raise failure.error(self.provider) from error
            except (
                anthropic.APIConnectionError,
                httpx2.RequestError,
                json.JSONDecodeError,
            ) as error:
                host = self.client.base_url.netloc.decode()
                cause = f"The connection to {host} failed ({type(error).__name__})."
                raise TransientError(cause) from error

    def _take_conversation(self, request: Request) -> Conversation:
        if found := next((one for one in self._recent if one.is_start_of(request)), None):
            self._recent.remove(found)
            return found
        # Other vendors serve this API too, and some of them require all thinking back.
        bound = self.provider != "anthropic" or "claude" in self.model
        return Conversation(request, self.quirks.stale_thinking, bound=bound)

    async def _post(self, body: Json) -> Any:
        # `messages.create` is slower to encode a long history, and makes an object of each event.
        stream_cls = anthropic.AsyncStream[object]
        post = partial(
            self.client.post, "/v1/messages", cast_to=object, stream=True, stream_cls=stream_cls
        )
        if isinstance(self.client, anthropic.AsyncAnthropic):
            return await post(content=to_json(body))
        try:  # these clients rewrite the body, and fetch their credentials on first use
            return await post(body=body)
        except (anthropic.APIError, httpx2.RequestError):
            raise
        except Exception as error:  # each cloud's library has errors of its own
            cause = f"Cannot sign in to {self.provider}: {describe(error).rstrip('.')}."
            raise UserError(cause, hint="Log in to that cloud, or set its credentials.") from error
