"""The shorter form in which a long conversation is sent. The history itself stays whole."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from braidwork.core.messages import Message, Opaque, Part, text_of, user
from braidwork.core.text import clip, count_tokens
from braidwork.core.worker import as_text

CLEARED = "[Old output, removed to save room.]"
SHORTENED = "\n[The rest was cut to fit the context window. Ask for less at a time.]"
SUMMARY = "[Earlier turns were removed to save room. This summary stands in for them.]\n"
MARK = "braidwork:compaction"
PART_TOKENS = 10
"""What a provider puts around each part."""


@dataclass(frozen=True, slots=True)
class Abridgement:
    """Three stretches of a conversation, each cut less than the last. What follows is whole."""

    summarised: int = 0
    """Messages before this index give way to the task and the summary."""
    cleared: int = 0
    """From there to this one, tool output is left out."""
    end: int = 0
    """From there to this one, each tool's output is cut to `result_tokens`, if that is set."""
    result_tokens: int | None = None
    summary: str = ""
    task: int = 0
    """The index of the latest task. It is kept word for word, and so is the first."""

    def apply(self, messages: Sequence[Message]) -> tuple[Message, ...]:
        """What is sent in place of the messages up to `end`."""
        opening = []
        if self.summarised:
            tasks = [text_of(messages[at]) for at in sorted({0, self.task}) if at < self.summarised]
            opening = [user("\n\n".join([*tasks, SUMMARY + self.summary]))]
        old, recent = messages[self.summarised : self.cleared], messages[self.cleared : self.end]
        if self.result_tokens is not None:
            recent = [cut_results(message, self.result_tokens, SHORTENED) for message in recent]
        cleared = (cut_results(message, count_tokens(CLEARED), CLEARED) for message in old)
        return (*opening, *cleared, *recent)

    def mark(self, messages: Sequence[Message]) -> Opaque:
        """A note for the history, so that whoever continues it need not pay for this again."""
        block = {"abridgement": asdict(self), "of": _digest(messages[: self.cleared])}
        return {"type": "opaque", "provider": MARK, "block": block}

    @classmethod
    def marked_in(cls, messages: Sequence[Message]) -> "Abridgement":
        """The last one noted, unless the messages that it stands for have since been changed."""
        for part in (part for message in reversed(messages) for part in message["parts"]):
            if part["type"] == "opaque" and part["provider"] == MARK:
                found = cls(**part["block"]["abridgement"])
                if part["block"]["of"] == _digest(messages[: found.cleared]):
                    return replace(found, end=min(found.end, len(messages)))
                break
        return cls()


def cut_results(message: Message, tokens: int, mark: str) -> Message:
    parts: list[Part] = [
        {**part, "text": clip(part["text"], tokens, mark)}
        if part["type"] == "tool_result"
        else part
        for part in message["parts"]
    ]
    return {"role": message["role"], "parts": parts}


def tokens_in(messages: Sequence[Message]) -> int:
    """An estimate, on the high side."""
    parts = (part for message in messages for part in message["parts"])
    return sum(PART_TOKENS + count_tokens(_content(part)) for part in parts)


def transcript_of(message: Message) -> str:
    """A message as plain text, for a model to read about rather than to continue."""
    labels = {"text": message["role"], "tool_call": "tool call", "tool_result": "tool result"}
    shown = (part for part in message["parts"] if part["type"] in labels)
    return "".join(f"[{labels[part['type']]}] {_content(part)}\n" for part in shown)


def _content(part: Part) -> str:
    if part["type"] == "tool_call":
        return f"{part['name']} {as_text(part['arguments'])}"
    if part["type"] == "opaque":
        return "" if part["provider"] == MARK else as_text(part["block"])
    return part["text"]


def _digest(messages: Sequence[Message]) -> str:
    return hashlib.sha256(json.dumps(messages, sort_keys=True).encode()).hexdigest()
