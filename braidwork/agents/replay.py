"""A recorded run in the place of a model."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from braidwork.agents.prices import REPLAYED
from braidwork.agents.request_diff import (
    RequestNormalizer,
    Segment,
    agreement,
    differences,
    same_course,
)
from braidwork.core.errors import ContextFull, FatalError, TransientError, UserError
from braidwork.core.messages import Message, calls_of, text_of
from braidwork.core.model import Progress, Request, Response
from braidwork.core.traces.records import Record
from braidwork.core.traces.trace import Trace, tools_of
from braidwork.core.usage import Usage

OVERRULED = ("cancelled", "UserError")
"""If such a call was made again, by a fork or after a resume, the later answer is preferred."""


class Replay:
    """Answers each request as a trace says that it was answered, in whatever order they come.

    Timings, dates, hashes and temporary paths may differ from the record, and so may whatever
    matches a regular expression in `ignore`. Any other difference fails the call, and says where.
    """

    def __init__(self, trace: Trace | str | Path, *, ignore: Iterable[str] = ()) -> None:
        self._trace = trace if isinstance(trace, Trace) else Trace(trace)
        self._normalizer = RequestNormalizer([ignore] if isinstance(ignore, str) else ignore)
        calls = self._trace.calls()
        if not (calls or self._trace.events()):
            hint = "Record one first: `run(..., on_event=Trace(folder))`."
            raise UserError(f"There is no trace in {self._trace.folder}.", hint=hint)
        models = Counter(call["model"].removeprefix(REPLAYED) for call in calls)
        self.name = REPLAYED + max(models, key=models.__getitem__, default="none")
        self._unused: dict[str, list[Record]] = defaultdict(list)
        for call in sorted(calls, key=lambda call: call.get("kind") in OVERRULED):
            self._unused[_last_answer(self._messages(call))].append(call)

    async def respond(self, request: Request, progress: Progress) -> Response:
        return self._answer(self._take(request), progress)

    def _take(self, request: Request) -> Record:
        unused = self._unused[_last_answer(request.messages)]
        if not (calls := list(filter(self._may_answer, unused))):
            raise FatalError("The record has no answer to this request: it ends before this turn.")
        now = self._normalizer.segments(request.system, tools_of(request), request.messages)
        normalized = self._normalizer.normalize(now)

        def closeness(call: Record) -> tuple[object, ...]:
            then = self._segments(call)
            vague = self._normalizer.normalize(then)
            if vague != normalized:
                return False, same_course(vague, normalized), agreement(vague, normalized)
            return True, call.get("kind") not in OVERRULED, agreement(then, now)

        call = max(calls, key=closeness)
        if (recorded := self._normalizer.normalize(self._segments(call))) != normalized:
            self._differs(call, recorded, normalized)
        unused.remove(call)
        return call

    def _may_answer(self, call: Record) -> bool:
        return True

    def _differs(self, call: Record, recorded: list[Segment], now: list[Segment]) -> None:
        raise FatalError(
            f"The request differs from the record {next(differences(recorded, now))}",
            hint="If that does not matter, give the replay a pattern to ignore.",
        )

    def _answer(self, call: Record, progress: Progress) -> Response:
        if "answer" in call:
            message = self._content(call["answer"])
            if text := text_of(message):
                progress.text(text)
            return Response(message, call["stop_reason"], call["usage"] and Usage(**call["usage"]))
        if call["kind"] == "cancelled":
            raise FatalError("The record has no answer to this request: the call was cut off.")
        cause = self._trace.content(call["error"])
        if call["kind"] == "TransientError":
            raise TransientError(cause, retry_after=0)
        kinds = {"UserError": UserError, "ContextFull": ContextFull}
        raise kinds.get(call["kind"], FatalError)(cause)

    def _segments(self, call: Record) -> list[Segment]:
        if "segments" not in call:
            system, tools = (self._trace.content(call[part]) or "" for part in ("system", "tools"))
            call["segments"] = self._normalizer.segments(system, tools, self._messages(call))
        segments: list[Segment] = call["segments"]
        return segments

    def _messages(self, call: Record) -> list[Message]:
        return [self._content(hash) for hash in call["messages"]]

    def _content(self, hash: str) -> Message:
        message: Message | None = self._trace.content(hash)
        if message is None:
            hint = "A replay needs the whole folder, content.jsonl included."
            raise UserError(f"The trace in {self._trace.folder} lacks content.", hint=hint)
        return message


def _last_answer(messages: Sequence[Message]) -> str:
    """The key of a request. It came from the record, so unlike the rest it cannot have changed."""
    for message in reversed(messages):
        if message["role"] == "assistant":
            calls = [(call["name"], call["arguments"]) for call in calls_of(message)]
            return json.dumps([text_of(message), calls])
    return ""
