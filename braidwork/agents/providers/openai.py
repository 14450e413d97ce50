"""OpenAI, Azure and compatible servers, through the `openai` SDK and either of its two APIs."""

import json
import os
import re
from dataclasses import dataclass
from typing import Any

import httpx2
import openai
from pydantic_core import to_json

from braidwork.agents.providers import chat_completions, errors, responses
from braidwork.agents.providers.extra import merged
from braidwork.agents.providers.quirks import Quirks
from braidwork.agents.providers.streams import read_stream
from braidwork.core.errors import BraidworkError, TransientError, UserError
from braidwork.core.model import Progress, Request, Response
from braidwork.core.providers import PROVIDERS

Client = openai.AsyncOpenAI
Call = chat_completions.Call | responses.Call
OLD_CAP, NEW_CAP = "max_tokens", "max_completion_tokens"
"""OpenAI's reasoning models reject the old name of the cap; Ollama ignores the new one."""
MADE_FOR_RESPONSES = re.compile(r"\bgpt-([5-9]|\d\d)\b")


def on_client(client: Client, provider: str, name: str) -> "OpenAIModel":
    is_openai = client.base_url.host.endswith(".openai.com")
    route = PROVIDERS[provider].route or ("responses" if is_openai else "chat")
    quirks = Quirks(f"{provider}:{name}")
    return OpenAIModel(client, provider, name, quirks, route, NEW_CAP if is_openai else OLD_CAP)


def new_client(provider: str) -> Client:
    entry = PROVIDERS[provider]
    url, key = os.environ.get(entry.address), next(filter(None, map(os.getenv, entry.keys)), None)
    if provider == "azure":
        if not (key and url):
            hint = f"Set {entry.address} and {entry.keys[0]}."
            raise UserError("Azure needs an endpoint and a key.", hint=hint)
        url = re.sub(r"(/openai(/v1)?)?/?$", "", url) + "/openai/v1"
    if not (key or url):
        hint = "Set OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own."
        raise UserError("There is no key for OpenAI's models.", hint=hint)
    if url is not None and not url.lower().startswith(("http://", "https://")):
        hint = "Write it in full, as in http://127.0.0.1:8080/v1."
        raise UserError(f"{entry.address} is not an HTTP address.", hint=hint)
    try:
        client: openai.AsyncOpenAI = getattr(openai, entry.client)(
            api_key=key or "none",  # the SDK insists on one
            base_url=url,
            max_retries=0,
            default_headers=_azure_headers(key) if provider == "azure" else None,
            timeout=openai.Timeout(errors.SILENCE_SECONDS, connect=10),
        )
    except (openai.OpenAIError, httpx2.InvalidURL) as error:
        hint = f"Check {entry.address} and the OPENAI_ variables in your environment."
        raise UserError(f"The OpenAI client cannot start: {error}.", hint=hint) from error
    return client


def _azure_headers(key: str | None) -> dict[str, str | openai.Omit]:
    """Undo the headers that the SDK takes from `OPENAI_` variables, which may hold a secret."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    unwanted = dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], openai.Omit())
    kept = {name: omit for name, omit in unwanted.items() if name.lower() != "authorization"}
    return {**kept, "Authorization": f"Bearer {key}"}


@dataclass
class OpenAIModel:
    client: openai.AsyncOpenAI
    provider: str
    model: str
    quirks: Quirks
    route: str
    cap_name: str

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    async def respond(self, request: Request, progress: Progress) -> Response:
        route = self.route
        sent_on_by: errors.Failure | None = None
        while True:
            request = self.quirks.fit(request)
            call: Call
            if route == "responses":
                call = responses.Call(self.model, request, self.quirks, progress)
            else:
                call = chat_completions.Call(
                    self.model, request, self.quirks, progress, self.cap_name
                )
            try:
                with errors.stale_connections():
                    await self._stream(call, merged(call.body, request.extra or {}), progress)
                self.route = route
                return call.finish()
            except openai.APIStatusError as error:
                failure = _failure(error)
                if route == "chat" and self._asks_for_responses(failure):
                    route, sent_on_by = "responses", failure
                elif sent_on_by and failure.status in (404, 405):  # a gateway that lacks the API
                    raise sent_on_by.error(self.provider) from error
                elif OLD_CAP in call.body and asks_for_new_cap(error):
                    self.cap_name = NEW_CAP
                elif not self.quirks.learn(failure, call.sent):
                    raise failure.error(self.provider) from error
            except openai.APIError as error:
                raise translate(error, self.provider) from error
            except json.JSONDecodeError as error:
                raise TransientError(f"The answer from {self.name} was garbled.") from error
            except Exception as error:
                # Before version 3, the SDK passes on the errors of httpx in mid-stream.
                if not type(error).__module__.startswith("httpx"):
                    raise
                raise TransientError(f"The answer from {self.name} was cut short.") from error

    def _asks_for_responses(self, failure: errors.Failure) -> bool:
        if PROVIDERS[self.provider].route or failure.status not in (400, 404, 405):
            return False
        lacks_chat = failure.status != 400 and MADE_FOR_RESPONSES.search(self.model)
        return bool(lacks_chat or re.search(r"/responses|responses (api|endpoint)", failure.said))

    async def _stream(self, call: Call, body: dict[str, Any], progress: Progress) -> None:
        # The SDK's `create` would check the whole history against its types on every call, and
        # make objects of each chunk.
        is_azure = isinstance(self.client, openai.AsyncAzureOpenAI)  # it reads the body for its URL
        sent: dict[str, Any] = {"body": body} if is_azure else {"content": to_json(body)}
        stream: openai.AsyncStream[Any] = await self.client.post(
            call.path,
            **sent,
            options={"security": {"bearer_auth": True}},  # the API key, never an admin key
            cast_to=object,
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
        await read_stream(stream, call.add, progress)


def asks_for_new_cap(error: openai.APIError) -> bool:
    return "not supported" in error.message and NEW_CAP in error.message


def translate(error: openai.APIError, provider: str = "openai") -> BraidworkError:
    """An error of the SDK, as one of our four kinds."""
    if isinstance(error, openai.APIConnectionError):
        host = error.request.url.netloc.decode()
        return TransientError(f"The connection to {host} failed ({type(error).__name__}).")
    return _failure(error).error(provider)


def _failure(error: openai.APIError) -> errors.Failure:
    response = error.response if isinstance(error, openai.APIStatusError) else None
    said = error.body.get("message") if isinstance(error.body, dict) else error.body
    return errors.Failure(
        response.status_code if response else errors.IN_STREAM,
        str(said or error.message),
        f"{error.code or ''} {error.type or ''} {error.param or ''}",
        response.headers if response else {},
    )
