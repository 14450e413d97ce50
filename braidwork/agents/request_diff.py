"""Compares two model requests, ignoring what changes from one run to the next."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import zip_longest
from typing import Any, NamedTuple

from braidwork.core.messages import Message

VOLATILE = re.compile(
    "|".join(
        [
            r"/braidwork/[0-9a-f]{10}/\d+",  # a slot
            r"(?:/tmp|/var/folders)/[^\s'\":]+",
            r"\b\d{6}-\d{6}-[0-9a-f]{5}\b",  # a run's id
            r"\b\d{4}-\d\d-\d\d\b|\b\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?",
            r"\b\d+(?:\.\d+)? ?(?:[nµum]?s|secs?|seconds?|m|min)(?![a-z])",
            r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
            r"\b0x[0-9a-f]{6,}\b",
            r"\b(?:(?=\d*[a-f])[0-9a-f]{7,64}|\d{7,8})\b",  # a short hash may have no letter
            r"HEAD detached (?:at|from) \w+|Not currently on any branch\.",  # a used or new slot
            r"={4,}|-{4,}",  # test runners pad a line, timing and all, to a fixed width
        ]
    )
)
SHOWN = 30
"""Characters on each side of a difference."""


class Segment(NamedTuple):
    place: str
    text: str


class RequestNormalizer:
    def __init__(self, ignore: Iterable[str]) -> None:
        self._ignored = [re.compile(pattern) for pattern in ignore]
        # A conversation is sent whole on each turn, so most texts come many times.
        self._kept = cache(self._without_ignored)
        self._normalized = cache(lambda text: VOLATILE.sub("…", text))

    def segments(self, system: str, tools: Any, messages: Sequence[Message]) -> list[Segment]:
        """All that a model reads of a request, without the ignored text."""
        found = [("the instructions", system)]
        found += [(f"the tool {name}", json.dumps(rest)) for name, *rest in tools]
        found += _conversation(messages)
        return [Segment(place, kept) for place, text in found if (kept := self._kept(text))]

    def normalize(self, segments: Sequence[Segment]) -> list[Segment]:
        return [Segment(place, self._normalized(text)) for place, text in segments]

    def _without_ignored(self, text: str) -> str:
        for pattern in self._ignored:
            text = pattern.sub("", text)
        return text


def agreement(one: Sequence[Segment], other: Sequence[Segment]) -> tuple[int, int]:
    """How many segments two requests share before they differ, and how much of the next."""
    for index, (mine, theirs) in enumerate(zip(one, other, strict=False)):
        if mine != theirs:
            return index, _shared(mine.text, theirs.text)
    return min(len(one), len(other)), 0


def same_course(one: Sequence[Segment], other: Sequence[Segment]) -> bool:
    """Whether two requests have one task and the same steps, whatever came of each step."""

    def course(segments: Sequence[Segment]) -> list[object]:
        return [place if " turn " in place else (place, text) for place, text in segments]

    return course(one) == course(other)


def differences(recorded: Sequence[Segment], now: Sequence[Segment]) -> Iterator[str]:
    """Each place at which two requests differ, as the end of a sentence."""
    return (_difference(then, this) for then, this in zip_longest(recorded, now) if then != this)


def _difference(then: Segment | None, this: Segment | None) -> str:
    if not (then and this and then.place == this.place):
        had, has = (segment.place if segment else "nothing more" for segment in (then, this))
        return f"where the record has {had}, and this run has {has}."
    at = _shared(then.text, this.text)
    had, has = _around(then.text, at), _around(this.text, at)
    line = this.text.count("\n", 0, at) + 1
    return f"in {this.place}, line {line}: the record has {had!r}, and this run has {has!r}."


def _around(text: str, at: int) -> str:
    before, after = text[:at].rpartition("\n")[2], text[at + 1 :].partition("\n")[0]
    return before[-SHOWN:] + text[at : at + 1] + after[:SHOWN]


def _shared(one: str, other: str) -> int:
    pairs = enumerate(zip_longest(one, other))
    return next((index for index, (mine, theirs) in pairs if mine != theirs), len(one))


def _conversation(messages: Sequence[Message]) -> Iterator[tuple[str, str]]:
    turn, tools = 0, {}
    for message in messages:
        turn += message["role"] == "assistant"
        for part in message["parts"]:
            if part["type"] == "tool_call":
                tools[part["id"]] = part["name"]
                yield f"the call to {part['name']} in turn {turn}", json.dumps(part["arguments"])
            elif part["type"] == "tool_result":
                kind = "error" if part["is_error"] else "result"
                yield f"the {kind} of {tools.get(part['id'])} in turn {turn}", part["text"]
            elif part["type"] == "image":
                yield f"an image after turn {turn}" if turn else "an image", part["data"]
            elif part["type"] == "text" and message["role"] == "assistant":
                yield f"the answer in turn {turn}", part["text"]
            elif part["type"] == "text":
                yield f"the prompt after turn {turn}" if turn else "the prompt", part["text"]
