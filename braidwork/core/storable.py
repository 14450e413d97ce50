"""Python values as JSON that gives them back with their types. Reading it imports nothing."""

import base64
import copy
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import reduce
from typing import Any

import pydantic

from braidwork.core.images import Image, part_of
from braidwork.core.worker import Result

TYPE = "$type"


class NotStorable(Exception):
    """The value would not come back as it is."""


def snapshot(value: Any) -> Any:
    """Copy all of a value that could be stored, so that later changes to it do not show."""
    kind = type(value)
    if kind in (list, tuple, set):
        return kind(map(snapshot, value))
    if kind is dict:
        return {key: snapshot(item) for key, item in value.items()}
    if kind is Result:  # its messages never change, and there are many
        return replace(value, output=snapshot(value.output), history=list(value.history))
    if hasattr(value, "run") or not (is_dataclass(kind) or isinstance(value, pydantic.BaseModel)):
        return value
    copied = copy.copy(value)
    for name in [one.name for one in fields(kind)] if is_dataclass(kind) else vars(value):
        object.__setattr__(copied, name, snapshot(getattr(value, name, None)))
    return copied


def encode(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [encode(item) for item in value]
    if kind is dict and TYPE not in value and all(type(key) is str for key in value):
        return {key: encode(item) for key, item in value.items()}
    # The public classes go by their public names, which stay when their files move.
    module = "braidwork" if kind.__module__.startswith("braidwork.core.") else kind.__module__
    name = f"{module}:{kind.__qualname__}"
    # A worker must stay the same object, and reading an iterator would use it up.
    if _find(name) is not kind or hasattr(value, "run") or isinstance(value, Iterator):
        raise NotStorable
    return {TYPE: name, "value": _contents(value)}


def _contents(value: Any) -> Any:
    kind = type(value)
    if kind is Image:
        return part_of(value)["data"]
    if kind is float:
        return str(value)
    if kind is bytes:
        return base64.b64encode(value).decode()
    if kind in (tuple, set, frozenset, dict):
        return encode(list(value.items() if kind is dict else value))
    if is_dataclass(kind):
        return {one.name: encode(getattr(value, one.name)) for one in fields(value)}
    with suppress(Exception):  # validators and comparisons are the user's code
        adapter = pydantic.TypeAdapter(kind)
        data = adapter.dump_python(value, mode="json", round_trip=True, by_alias=False)
        if adapter.validate_python(data, strict=False, by_name=True) == value:
            return data
    raise NotStorable


def decode(data: Any) -> Any:
    """Raises LookupError, which names the class, if this process has not defined it."""
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    if TYPE not in data:
        return {key: decode(item) for key, item in data.items()}
    kind, contents = _find(data[TYPE]), data["value"]
    if kind is None:
        raise LookupError(data[TYPE])
    if kind in (Image, bytes):
        return kind(base64.b64decode(contents))
    if kind in (tuple, set, frozenset, dict, float):
        return kind(decode(contents))
    if is_dataclass(kind):
        return _rebuilt(kind, decode(contents))
    return pydantic.TypeAdapter(kind).validate_python(contents, strict=False, by_name=True)


def _rebuilt(kind: Any, values: dict[str, Any]) -> object:
    """Set a dataclass's fields directly, since its `__post_init__` has run on them already."""
    value = object.__new__(kind)
    for one in fields(kind):
        object.__setattr__(value, one.name, values.get(one.name, one.default))
    return value


def _find(name: str) -> Any:
    module, _, path = name.partition(":")
    found = reduce(lambda at, key: getattr(at, key, None), path.split("."), sys.modules.get(module))
    return found if isinstance(found, type) else None
