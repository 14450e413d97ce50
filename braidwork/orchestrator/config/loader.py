"""Reading plans and settings as people's editors save them, and saying what is wrong in them."""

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
WORD_PROCESSOR = {"\u201c\u201d\u2018\u2019": "curly quotes", "\xa0": "no-break spaces"}
NOT_IN_JSON = re.compile(r"^[ \t]*(//|/\*|#)|,\s*[}\]]", re.MULTILINE)


class Strict(pydantic.BaseModel):
    """Something that a person or a model writes, where an unknown key is a mistake."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _as_people_type_it(cls, data: Any) -> Any:
        """A key may be spelled like its flag, and one with no value is not set."""
        if not isinstance(data, dict):
            return data
        tidy = {}
        for key, value in data.items():
            name = str(key).strip().lower().replace("-", "_")
            if name in tidy:
                raise ValueError(f"{name} is given twice")
            tidy[name] = value
        return {name: value for name, value in tidy.items() if value is not None}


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
        # Which legacy code page it is cannot be told, and a wrong guess would corrupt a command.
        line = data[: error.start].count(b"\n") + 1
        raise UserError(f"{path}, line {line}: not UTF-8.", hint="Save it as UTF-8.") from None
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def read_document(path: Path) -> Any:
    """Numbers with a point stay text, so that the id 1.10 does not become 1.1."""
    text, format = read_text(path), format_of(path)
    if fenced := FENCED.fullmatch(text):  # as it is copied from a chat
        text = "\n" + fenced["body"]  # the line numbers stay true
    if not text.strip():
        return {}
    if format == "Markdown":
        from braidwork.orchestrator.config.checklist import (
            parse_checklist,  # its parser is slow to import
        )

        return parse_checklist(text, str(path))
    try:
        if format == "TOML":
            return parse_toml(text, parse_float=str)
        if format == "JSON":
            return json.loads(text, parse_float=str, object_pairs_hook=_without_repeats)
        from braidwork.orchestrator.config.yaml_loader import parse_yaml  # slow to import

        return parse_yaml(text)
    except (ValueError, RecursionError) as error:
        hints = (
            f"It has {what}: retype them as plain ones."
            for signs, what in WORD_PROCESSOR.items()
            if any(sign in text for sign in signs)
        )
        cause = f"{path} is not valid {format}: {brief(str(error))}."
        lenient = format == "JSON" and NOT_IN_JSON.search(text)
        usual = "JSON allows no comments and no trailing commas." if lenient else "Fix it there."
        raise UserError(cause, hint=next(hints, usual)) from None


def _without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    table = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} is given twice")
        table[key] = value
    return table


def validate(model: type[M], data: Any, source: str) -> M:
    """Raises UserError with the first thing that is wrong, and where."""
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        problems = error.errors(include_url=False, include_context=False)
        # A mistyped key also shows as a missing one, and is the better thing to hear of.
        problem = min(problems, key=lambda one: one["type"] in ("missing", "value_error"))
    place, hint = problem["loc"], "Mend it and try again."
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        place, key = place[:-1], str(place[-1])[:100]
        cause, hint = f"unknown key {key!r}", nearest(key, _keys_at(model, place), "keys")
    elif problem["type"] == "missing":
        place, cause, hint = place[:-1], f"`{place[-1]}` is missing", "Add it."
    elif problem["type"] == "value_error":
        cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
    else:
        wanted = problem["msg"].removeprefix("Input ")
        wanted = "should be a table of keys and values" if "dictionary" in wanted else wanted
        cause = f"{brief(reprlib.repr(problem['input']), 60)} {wanted[0].lower()}{wanted[1:]}"
    where = [one for one in _describe(place, data) if source != f"--{one.replace('_', '-')}"]
    raise UserError(f"{': '.join([source, *map(brief, [*where, cause])])}.", hint=hint)


def brief(text: str, width: int = 300) -> str:
    """A text of any size on one line, for a message."""
    return one_line(text[: width * 4].replace("\n", " "), width)


def nearest(name: str, valid: Iterable[str], kind: str) -> str:
    names = list(valid)
    folded = {one[:200].casefold(): one for one in names}
    if close := difflib.get_close_matches(name[:200].casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Valid {kind}: {', '.join(names[:25]) or 'none'}{', ...' * (len(names) > 25)}."


def _keys_at(kind: Any, place: Sequence[int | str]) -> list[str]:
    for step in place:
        inner = [argument for argument in typing.get_args(kind) if argument is not ...]
        kind = inner[-1] if inner else typing.get_type_hints(kind)[str(step)]
    return list(getattr(kind, "model_fields", None) or typing.get_type_hints(kind))


def _describe(place: Sequence[int | str], data: Any) -> list[str]:
    """A place in a document, with a task called by its id."""
    if len(place) < 2 or place[0] != "tasks" or not isinstance(place[1], int):
        return [".".join(map(str, place))] if place else []
    try:
        name = repr(str(data["tasks"][place[1]]["id"]))
    except (LookupError, TypeError):
        name = f"number {place[1] + 1}"
    return [f"task {name}", *_describe(place[2:], None)]
