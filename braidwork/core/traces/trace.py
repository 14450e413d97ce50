"""A trace on disk: events in one file, model calls in another, and their content in a third."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from itertools import takewhile
from operator import is_
from pathlib import Path
from typing import Any

from braidwork.core.errors import BraidworkError, UserError, describe
from braidwork.core.events import Charged, Event, PartialOutput, SpanEnded, TextDelta
from braidwork.core.messages import Message
from braidwork.core.model import ModelCall, Request, Response
from braidwork.core.traces.json_lines import JsonLines
from braidwork.core.traces.records import Record, digest, encode, split

EVENTS, CONTENT, CALLS = "events.jsonl", "content.jsonl", "calls.jsonl"
log = logging.getLogger("braidwork")


class Trace:
    """Pass it as `on_event` to write a trace in a folder. Its methods read one."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()
        self._events = JsonLines(self.folder / EVENTS)
        self._content = JsonLines(self.folder / CONTENT)
        self._calls = JsonLines(self.folder / CALLS)
        self._written: set[str] = set()
        self._sent: dict[str, Sequence[Message]] = {}
        """The messages of each span's last stored call. Its next call mostly starts with them."""
        self._known: dict[str, Any] = {}
        self._begun = self._warned = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, TextDelta | PartialOutput):
            return
        facts, content = split(event)
        try:
            if not self._begun:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
            hashes = {f"{name}_hash": self._keep(value) for name, value in content.items()}
            self._events.append(json.dumps(facts | hashes))
            if isinstance(event, Charged) and event.call:
                self._keep_call(event, event.call)
        except OSError as error:
            self._failed(error)
        self._begun = True
        if isinstance(event, SpanEnded):
            self._sent.pop(event.span.span_id, None)

    def events(self, after: int = 0) -> list[Record]:
        """The records, without the first `after` of them."""
        return self._events.read(after)

    def content(self, hash: str | None) -> Any:
        """What a record's hash stands for, with nothing masked. None if that is not here."""
        if hash and hash not in self._known:
            self._known.update(self._content.read(self._content.position))
        return self._known.get(hash or "")

    def calls(self) -> list[Record]:
        """The model calls in the order in which they ended, each with hashes for `content`."""
        calls, latest = self._calls.read(), dict[str, list[str]]()
        for call in calls:
            repeated = latest.get(call["span_id"], [])[: call.pop("repeated", 0)]
            call["messages"] = latest[call["span_id"]] = repeated + call["messages"]
        return calls

    def _keep(self, value: object) -> str | None:
        encoded = encode(value)
        if (key := digest(encoded)) and key not in self._written:
            self._content.append(f'["{key}", {encoded}]')
            self._written.add(key)
        return key

    def _keep_call(self, event: Charged, call: ModelCall) -> None:
        span, request = event.span, call.request
        same = map(is_, self._sent.get(span.span_id, ()), request.messages)
        repeated = sum(takewhile(bool, same))
        row = {
            "span_id": span.span_id,
            "worker": span.worker,
            "task_id": span.task_id,
            "time": event.time,
            "model": call.model,
            "system": self._keep(request.system),
            "tools": self._keep(tools_of(request)),
            "repeated": repeated,  # listing them all again would grow with the square of the turns
            "messages": [self._keep(one) for one in request.messages[repeated:]],
        }
        self._calls.append(json.dumps(row | self._keep_outcome(call.outcome)))
        self._sent[span.span_id] = tuple(request.messages)

    def _keep_outcome(self, outcome: Response | BaseException) -> Record:
        if isinstance(outcome, Response):
            usage, reason = outcome.usage and asdict(outcome.usage), outcome.stop_reason
            return {"answer": self._keep(outcome.message), "stop_reason": reason, "usage": usage}
        if isinstance(outcome, Exception):
            kind = type(outcome).__name__ if isinstance(outcome, BraidworkError) else "FatalError"
            return {"error": self._keep(describe(outcome)), "kind": kind}
        return {"kind": "cancelled"}

    def _failed(self, error: OSError) -> None:
        cause = f"The trace in {self.folder} cannot be written: {error.strerror}."
        if not self._begun:
            raise UserError(cause, hint="It needs a folder of yours, on a disk with room.")
        if not self._warned:  # work that is under way is worth more than its trace
            log.warning("%s It will have gaps.", cause)
        self._warned = True


def tools_of(request: Request) -> list[list[object]]:
    return [[tool.name, tool.description, tool.schema] for tool in request.tools]
