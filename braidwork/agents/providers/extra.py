"""`Agent(extra=)`: fields of the user's own in a request's body."""

import json
from collections.abc import Mapping
from typing import Any

OURS = {
    "model": "model",
    "messages": "the task",
    "input": "the task",
    "tools": "tools",
    "stream": "`start`",
    "max_tokens": "max_output_tokens",
    "max_completion_tokens": "max_output_tokens",
    "max_output_tokens": "max_output_tokens",
}
"""The fields that budgets and the loop rely on, and what sets each."""


def require_extra(extra: Mapping[str, Any]) -> None:
    try:
        json.dumps({**extra})
    except TypeError as error:
        raise TypeError(f"`extra` must be a dict of JSON values: {error}.") from None
    for key in extra.keys() & OURS.keys():
        raise ValueError(f"`extra` cannot set {key!r}. Use {OURS[key]} for that.")


def merged(body: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """As in a JSON merge patch, objects are merged and None removes a field."""
    result = dict(body)
    for key, value in extra.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(result.get(key), Mapping):
            result[key] = merged(result[key], value)
        else:
            result[key] = value
    return result
