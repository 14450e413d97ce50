"""What the providers' failures mean for us. Their APIs differ little in this."""

from collections.abc import Mapping

from braidwork.core.errors import BraidworkError, ContextFull, FatalError, TransientError, UserError
from braidwork.core.text import one_line

SILENCE_SECONDS = 300.0
"""How long a stream may say nothing before the call is given up and retried."""

# These come as 429 or 400, but no wait and no other request will get past them.
_SPENT = ("spend_limit", "billing", "insufficient_quota", "credit balance", "usage limits")
_TOO_LONG = (
    "prompt is too long",
    "context_length",
    "context length",
    "context limit",
    "context size",
    "maximum model length",
)


def error_for(
    provider: str, status: int, message: str, *, code: str, headers: Mapping[str, str]
) -> BraidworkError:
    """The kind of an HTTP error. Status 200 means that it came inside a stream."""
    said = f"{code} {message}".lower()
    where = "in mid-answer" if status == 200 else f"with status {status}"
    cause = f"The {provider} API failed {where}: {one_line(message, 300).rstrip('.')}."
    if status in (401, 403):
        return UserError(cause, hint=f"Check {provider.upper()}_API_KEY and what it may use.")
    if status == 402 or (status != 429 and _has(said, _SPENT)) or _has(code, _SPENT):
        return UserError(cause, hint="Add credit to the account, or raise its spending limit.")
    if status == 404:
        return UserError(cause, hint=f"Check the model's name, and {provider.upper()}_BASE_URL.")
    if status == 413 or _has(said, _TOO_LONG):
        return ContextFull(cause)
    if status in (200, 408, 409, 429) or status >= 500:
        return TransientError(cause, retry_after=_retry_after(headers), shared=status in (429, 529))
    return FatalError(cause)


def _has(text: str, signs: tuple[str, ...]) -> bool:
    return any(sign in text for sign in signs)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        return max(0.0, float(headers["retry-after"]))
    except (KeyError, ValueError):
        return None
