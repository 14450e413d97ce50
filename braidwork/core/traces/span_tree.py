"""A trace's records, folded into the tree of who worked for whom."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields

from braidwork.core.events import Span
from braidwork.core.traces.records import Record
from braidwork.core.usage import Usage


@dataclass(eq=False)
class SpanNode:
    span: Span
    slot: int | None
    start: float
    end: float
    stop: str | None = None
    """None while it runs."""
    records: list[Record] = field(default_factory=list)
    children: list[SpanNode] = field(default_factory=list)

    @property
    def own_usage(self) -> Usage:
        return sum(map(usage_in, self.of_type("charged")), Usage())

    @property
    def usage(self) -> Usage:
        """Its own and that of all under it."""
        return sum((branch.own_usage for branch in self.walk()), Usage())

    @property
    def repeats(self) -> list[list[Record]]:
        """Its turns that called one tool with the same input, for each call made more than once."""
        alike = defaultdict(list)
        for turn in self.of_type("turn"):
            if turn["tool_name"]:
                alike[turn["tool_name"], turn["input_hash"]].append(turn)
        return [turns for turns in alike.values() if len(turns) > 1]

    def of_type(self, type: str) -> list[Record]:
        return [record for record in self.records if record["type"] == type]

    def walk(self) -> Iterator[SpanNode]:
        yield self
        for child in self.children:
            yield from child.walk()


def roots_of(records: Iterable[Record]) -> list[SpanNode]:
    """A run that was resumed has a root for each time that it was taken up."""
    roots: list[SpanNode] = []
    branches: dict[str, SpanNode] = {}
    latest = 0.0
    for record in records:
        latest = max(latest, record["time"])
        if record["type"] == "span_started":
            span = Span(*(record[part.name] for part in fields(Span)))
            parent = branches.get(record["parent_id"])
            branches[span.span_id] = SpanNode(span, record.get("slot"), record["time"], latest)
            (parent.children if parent else roots).append(branches[span.span_id])
        if branch := branches.get(record["span_id"]):
            branch.records.append(record)
            if record["type"] == "span_ended":
                branch.end, branch.stop = record["time"], record["stop"]
    for branch in branches.values():
        if not branch.stop:
            branch.end = latest
    return roots


def usage_in(record: Record) -> Usage:
    return Usage(*(record[part.name] for part in fields(Usage)))
