"""Reads plan and settings files, tolerating editors' quirks, and explains any errors in them."""

import difflib
import json
import re
import reprlib
import typing
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from braidwork.core.errors import UserError
from braidwork.core.text import one_line
from braidwork.core.toml import parse_toml

M = TypeVar("M", bound=pydantic.BaseModel)
MAX_BYTES = 16 * 2**20
FORMATS = {".toml": "TOML", ".json": "JSON", ".yaml": "YAML", ".yml": "YAML", ".md": "Markdown"}
FENCED = re.compile(r"```\w*[ \t]*\n(?P<body>.*\n)```\s*", re.DOTALL)
TYPOGRAPHIC = {"\u201c\u201d\u2018\u2019": "curly quotes", "\xa0": "no-break spaces"}
NOT_IN_JSON = re.compile(r"^[ \t]*(//|/\*|#)|,\s*[}\]]", re.MULTILINE)


class Strict(pydantic.BaseModel):
    """The base for input that a person or a model writes. Unknown keys are errors."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, data: Any) -> Any:
        """Accept keys spelled like flags (`max-turns`), and treat a null value as not set."""
        if not isinstance(data, dict):
            return data
        normalized = {}
        for key, value in data.items():
            name = str(key).strip().lower().replace("-", "_")
            if name in normalized:
                raise ValueError(f"{name} is given twice")
            normalized[name] = value
        return {name: value for name, value in normalized.items() if value is not None}


def format_of(path: Path) -> str:
    # Notepad adds .txt to a name without showing it.
    suffix = Path(path.name.lower().removesuffix(".txt")).suffix
    if suffix not in FORMATS:
        hint = "End its name in .toml, .json, .yaml or .md."
        raise UserError(f"{path}: its name does not say what format it is in.", hint=hint)
    return FORMATS[suffix]


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.", hint="Check the path.") from None
    if len(data) > MAX_BYTES:
        raise UserError(f"{path} is over 16 MB.", hint="Split it into smaller files.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        # The legacy code page cannot be detected, and a wrong guess would corrupt a command.
        line = data[: error.start].count(b"\n") + 1
        raise UserError(f"{path}, line {line}: not UTF-8.", hint="Save it as UTF-8.") from None
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def read_unfenced(path: Path) -> str:
    text = read_text(path)
    if fenced := FENCED.fullmatch(text):  # a code block copied from a chat
        return "\n" + fenced["body"]  # keeps line numbers in errors correct
    return text


def read_document(path: Path) -> Any:
    """Parse TOML, JSON or YAML. Decimals stay text, so that the id 1.10 does not become 1.1."""
    text, format = read_unfenced(path), format_of(path)
    if not text.strip():
        return {}
    try:
        if format == "TOML":
            return parse_toml(text, parse_float=str)
        if format == "JSON":
            return json.loads(text, parse_float=str, object_pairs_hook=_reject_duplicate_keys)
        from braidwork.orchestrator.config.yaml_loader import parse_yaml  # slow to import

        return parse_yaml(text)
    except (ValueError, RecursionError) as error:
        hints = (
            f"It has {what}: retype them as plain ones."
            for signs, what in TYPOGRAPHIC.items()
            if any(sign in text for sign in signs)
        )
        cause = f"{path} is not valid {format}: {brief(str(error))}."
        relaxed = format == "JSON" and NOT_IN_JSON.search(text)
        hint = "JSON allows no comments and no trailing commas." if relaxed else "Fix the syntax."
        raise UserError(cause, hint=next(hints, hint)) from None


def _reject_duplicate_keys(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    table = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} is given twice")
        table[key] = value
    return table


def validate(model: type[M], data: Any, source: str) -> M:
    """Validate data against a model. Raises UserError with the first problem and its location."""
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        problems = error.errors(include_url=False, include_context=False)
        # A mistyped key is also reported as a missing one, but the typo is the more useful error.
        problem = min(problems, key=lambda one: one["type"] in ("missing", "value_error"))
    location, hint = problem["loc"], "Mend it and try again."
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        location, key = location[:-1], str(location[-1])[:100]
        cause, hint = f"unknown key {key!r}", nearest(key, _keys_at(model, location), "keys")
    elif problem["type"] == "missing":
        location, cause, hint = location[:-1], f"`{location[-1]}` is missing", "Add it."
    elif problem["type"] == "value_error":
        cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
    else:
        wanted = problem["msg"].removeprefix("Input ")
        wanted = "should be a table of keys and values" if "dictionary" in wanted else wanted
        cause = f"{brief(reprlib.repr(problem['input']), 60)} {wanted[0].lower()}{wanted[1:]}"
    where = [one for one in _describe(location, data) if source != f"--{one.replace('_', '-')}"]
    raise UserError(f"{': '.join([source, *map(brief, [*where, cause])])}.", hint=hint)


def brief(text: str, width: int = 300) -> str:
    """Shorten a text of any size to one line, for an error message."""
    return one_line(text[: width * 4].replace("\n", " "), width)


def nearest(name: str, valid: Iterable[str], kind: str) -> str:
    names = list(valid)
    folded = {one[:200].casefold(): one for one in names}
    if close := difflib.get_close_matches(name[:200].casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Valid {kind}: {', '.join(names[:25]) or 'none'}{', ...' if len(names) > 25 else ''}."


def _keys_at(kind: Any, location: Sequence[int | str]) -> list[str]:
    for step in location:
        inner = [argument for argument in typing.get_args(kind) if argument is not ...]
        kind = inner[-1] if inner else typing.get_type_hints(kind)[str(step)]
    return list(getattr(kind, "model_fields", None) or typing.get_type_hints(kind))


def _describe(location: Sequence[int | str], data: Any) -> list[str]:
    """Describe a location in a document, naming a task by its id instead of its index."""
    if len(location) < 2 or location[0] != "tasks" or not isinstance(location[1], int):
        return [".".join(map(str, location))] if location else []
    try:
        name = repr(str(data["tasks"][location[1]]["id"]))
    except (LookupError, TypeError):
        name = f"number {location[1] + 1}"
    return [f"task {name}", *_describe(location[2:], None)]
