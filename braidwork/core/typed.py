"""A Python type as a model sees it: a schema to fill in, and the checking of what it wrote."""

import json
from collections.abc import Iterator
from typing import Any, Literal

import pydantic

Json = dict[str, Any]


class Typed:
    """A type as a tool's arguments. Those must be an object, so any other type goes in `value`."""

    def __init__(self, kind: Any) -> None:
        self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(kind)
        self.schema = schema = self._adapter.json_schema()
        # A union member that ignored unknown keys would accept a faulty value meant for another.
        self._extra: Literal["forbid"] | None = "forbid" if _needs_exact_keys(schema) else None
        self._boxed = "properties" not in schema
        if self._boxed:
            shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            self.schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]}
            self.schema |= shared

    def from_arguments(self, arguments: Json) -> Any:
        """Raises ValidationError. The value shares no list or dict with the history."""
        value = arguments.get("value", arguments) if self._boxed else arguments
        try:
            return self._adapter.validate_python(_copied(value), extra=self._extra)
        except pydantic.ValidationError as error:
            try:  # a strict type takes a date or an enum only from JSON
                text = json.dumps(value)
            except TypeError:
                raise error from None
            return self.from_json(text)

    def from_json(self, text: str) -> Any:
        return self._adapter.validate_json(text, extra=self._extra)

    def unboxed(self, arguments: Json) -> Any:
        """The value's own JSON, or None if it has not begun."""
        return arguments.get("value") if self._boxed else arguments or None


def explain(error: pydantic.ValidationError) -> str:
    """What is wrong and where, without the links and type codes that pydantic adds."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'value'}: {problem['msg']}"
        for problem in error.errors()[:10]
    )


def _needs_exact_keys(schema: Json) -> bool:
    """Whether it has a choice between objects, and no object that welcomes unknown keys."""
    parts = list(_parts(schema))
    if any("properties" in part and part.get("additionalProperties") is True for part in parts):
        return False
    unions = (part["anyOf"] for part in parts if isinstance(part.get("anyOf"), list))
    return any(sum("$ref" in json.dumps(member) for member in union) > 1 for union in unions)


def _parts(schema: object) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield schema
        schema = list(schema.values())
    if isinstance(schema, list):
        for inner in schema:
            yield from _parts(inner)


def _copied(value: object) -> object:
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if type(value) is list else value
