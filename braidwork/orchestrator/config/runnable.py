"""Rejects text that a run could not store, or could not pass to the operating system.

These checks are not pydantic validators, because the classes must still load older runs' data.
"""

import os
import re
from collections.abc import Iterator
from typing import Any

import pydantic

from braidwork.core.errors import UserError
from braidwork.core.toml import LONGEST_KEY
from braidwork.orchestrator.config.loader import brief

LONGEST_COMMAND = 100_000
LONGEST_ARGUMENT = 128 * 1024 - 1
"""In bytes, on Linux."""
_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")
"""The surrogates between these ranges are allowed: they encode non-UTF-8 bytes in file names."""
_ARGUMENTS = {
    "command", "check", "quick_check", "setup", "acp", "for_each", "model", "keys", "planner_model",
    "allow", "ask", "deny", "state", "sandbox_writable", "protect", "test_report", "verifier",
    "notify", "fix",
}  # fmt: skip
"""The keys whose values become arguments, paths or variables."""


def ensure_runnable(model: pydantic.BaseModel, source: str, hint: str = "") -> None:
    """Raise UserError for unusable text. `hint` is the remedy for a text that is too long."""
    for location, text in _texts(model.model_dump(exclude_defaults=True), ()):
        where = f"{source}: {brief('.'.join(location), 100)}"
        if len(location[-1]) > LONGEST_KEY:
            raise UserError(f"{where} is over {LONGEST_KEY:,} characters.", hint="Shorten the key.")
        if found := _SURROGATE.search(text):
            cause = f"{where} has {found[0]!a}, which is not valid Unicode."
            raise UserError(cause, hint="Write the character itself, in UTF-8.")
        if location[-1] not in _ARGUMENTS and location[0] != "generated":
            continue
        if "\0" in text:
            raise UserError(f"{where} has a NUL character.", hint="Remove it.")
        too_many = location == ("command",) and len(text) > LONGEST_COMMAND
        if too_many or len(os.fsencode(text)) > LONGEST_ARGUMENT:
            cause = f"{where} has {len(text):,} characters, which is too long to pass to a program."
            raise UserError(cause, hint=hint or "Shorten it, as by moving a command to a script.")


def _texts(value: Any, location: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str):
        yield location, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield (*location, key), key
            yield from _texts(inner, (*location, key))
    elif isinstance(value, tuple | list):
        for inner in value:
            yield from _texts(inner, location)
