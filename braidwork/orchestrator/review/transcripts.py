"""Reads a run's conversations from its owner-only content store, and redacts secrets."""

from collections.abc import Iterator, Sequence
from typing import Any

from braidwork.core import redaction
from braidwork.core.traces.records import Record
from braidwork.core.traces.span_tree import SpanNode
from braidwork.orchestrator.review.history import TranscriptLine, transcript
from braidwork.orchestrator.storage.runs import StoredRun


class Transcripts:
    def __init__(self, run: StoredRun, records: Sequence[Record]) -> None:
        self._trace = run.trace
        self._instructions = {call["span_id"]: call["system"] for call in run.trace.calls()}
        # A secret that is recognised in one place is redacted everywhere, even without its label.
        hashes = {hash for record in records for _, hash in _hashes(record)}
        texts = (text for hash in hashes for text in _texts(run.trace.content(hash)))
        found = [value for text in texts for _, _, value in redaction.find(text)]
        self._redactor = redaction.Redactor([*found, *run.redactor.known])

    def filled(self, record: Record) -> Record:
        """Return a record with the content of each of its hashes added."""
        return record | {name: self._content(hash) for name, hash in _hashes(record)}

    def of(self, node: SpanNode) -> Iterator[TranscriptLine]:
        """Yield one span's transcript. Messages that it inherited belong to an earlier span."""
        if instructions := self._content(self._instructions.get(node.span.span_id)):
            yield TranscriptLine("instructions", instructions)
        added = (self._content(one["message_hash"]) for one in node.of_type("message_added"))
        if messages := list(filter(None, added)):
            yield from transcript(messages)
        elif not node.children:
            yield TranscriptLine("prompt", self._content(node.records[0]["prompt_hash"]) or "")
        for ending in node.of_type("span_ended"):
            if error := self._content(ending["error_hash"]):
                yield TranscriptLine("error", error)

    def _content(self, hash: str | None) -> Any:
        return self._redacted(self._trace.content(hash))

    def _redacted(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._redactor(key): self._redacted(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._redacted(item) for item in value]
        return self._redactor(value)


def _hashes(record: Record) -> Iterator[tuple[str, str | None]]:
    return ((key.removesuffix("_hash"), record[key]) for key in record if key.endswith("_hash"))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
