"""What the providers' failures mean for us. Their APIs differ little in this."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime

from braidwork.core.errors import BraidworkError, ContextFull, FatalError, TransientError, UserError
from braidwork.core.providers import PROVIDERS
from braidwork.core.text import one_line

SILENCE_SECONDS = 300.0
"""How long a stream may say nothing before the call is given up and retried."""
IN_STREAM = 200

# These come as 429 or 400, but no wait and no other request will get past them.
_SPENT = re.compile(r"spend_limit|billing|insufficient_quota|credit balance|usage limits")
_BAD_KEY = re.compile(r"api.key.(not valid|invalid|expired)|(incorrect|invalid).api.key")
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|context.length|context (limit|size)|maximum model length"
    r"|exceeds the context window"
)
_TOO_MANY_TOOLS = re.compile(r"'tools': array too long")


@contextmanager
def stale_connections() -> Iterator[None]:
    """Explain the error of a user's client that kept a connection of an earlier event loop."""
    try:
        yield
    except RuntimeError as error:
        if "loop is closed" not in str(error):
            raise
        raise UserError(
            "The model's client was used in an event loop that has ended, as run_sync's does.",
            hint="Make a new client for each run_sync, or await all its runs in one event loop.",
        ) from error


@dataclass(frozen=True)
class Failure:
    """An error that a server sent, as a response or inside a stream."""

    status: int
    message: str
    code: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def said(self) -> str:
        return f"{self.code} {self.message}".lower()

    @property
    def is_too_long(self) -> bool:
        return self.status == 413 or bool(_TOO_LONG.search(self.said))

    @property
    def is_over_rate_limit(self) -> bool:
        """Whether this one request is larger than the limit for a whole minute."""
        return self.status == 429 and "request too large" in self.said

    def error(self, provider: str) -> BraidworkError:
        status, said, entry = self.status, self.said, PROVIDERS[provider]
        where = "in mid-answer" if status == IN_STREAM else f"with status {status}"
        cause = f"The {provider} API failed {where}: {one_line(self.message, 300).rstrip('.')}."
        if status in (401, 403) or _BAD_KEY.search(said):
            key = entry.keys[0] if entry.keys and not entry.cloud_keys else "your credentials"
            return UserError(cause, hint=f"Check {key} and what it may use.")
        if status == 402 or _SPENT.search(self.code if status == 429 else said):
            return UserError(cause, hint="Add credit to the account, or raise its spending limit.")
        if status == 404:
            return UserError(cause, hint=f"Check the model's name, and {entry.address}.")
        if self.is_over_rate_limit:
            return UserError(cause, hint="Set context_window below that limit, or have it raised.")
        if _TOO_MANY_TOOLS.search(said):
            return UserError(cause, hint="Give the agent fewer tools, or name fewer workers.")
        if status in (400, 422) and "tool_choice" in said:
            return UserError(
                cause, hint="Leave out tool_choice, and ask for the call in the prompt."
            )
        if self.is_too_long:
            return ContextFull(cause)
        if self._may_pass:
            return TransientError(cause, retry_after=self._retry_after, shared=status in (429, 529))
        if status == 429:
            return UserError(
                cause, hint="The server says not to retry. Check the account's limits."
            )
        return FatalError(cause)

    @property
    def _may_pass(self) -> bool:
        if self.status == IN_STREAM:  # the headers were sent before anything went wrong
            return "invalid" not in self.code
        if (told := self.headers.get("x-should-retry")) in ("true", "false"):
            return told == "true"
        return self.status in (408, 409, 429) or self.status >= 500

    @property
    def _retry_after(self) -> float | None:
        for header, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
            with suppress(KeyError, ValueError):
                if math.isfinite(seconds := float(self.headers[header]) / per_second):
                    return max(0.0, seconds)
        with suppress(KeyError, ValueError):
            date = parsedate_to_datetime(self.headers["retry-after"])
            return max(0.0, date.timestamp() - time.time())
        return None
