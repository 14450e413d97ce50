"""Completes a trace from the journal, since a crash leaves spans open and tokens uncounted."""

from collections import defaultdict
from collections.abc import Iterator

from braidwork.core.events import Charged, Event, SpanEnded, Turn
from braidwork.core.traces.records import Record, record
from braidwork.core.traces.span_tree import SpanNode, roots_of
from braidwork.core.usage import Usage
from braidwork.orchestrator.storage.journal import PLANNER
from braidwork.orchestrator.storage.runs import StoredRun


def recover_trace(run: StoredRun) -> None:
    """Write what a crash cut off, and charge the calls that it lost. The run must be held."""
    run.journal.recover()
    for event in _missing(run, run.events()):
        run.trace(event)


def whole_trace(run: StoredRun) -> list[Record]:
    """A run's records. After a crash, they include what `recover_trace` would add."""
    live = run.live  # first: if it ends just now, what is read after is still the whole story
    records = run.events()
    return records if live else [*records, *filter(None, map(record, _missing(run, records)))]


def _missing(run: StoredRun, records: list[Record]) -> Iterator[Event]:
    nodes = [node for root in roots_of(records) for node in root.walk()]
    last_heard = records[-1]["time"] if records else 0
    spenders: dict[str, list[SpanNode]] = defaultdict(list)
    for node in nodes:
        if node.of_type("reserved") or node.of_type("charged"):
            spenders[node.span.task_id or PLANNER].append(node)

    for task, spent in run.journal.spend().items():
        if not (own := spenders[task]):
            continue
        # The journal counts by task, so of several forks that were cut off, one is charged for all.
        last = max(own, key=lambda node: (not node.stop, node.start))
        lost = _less(spent, sum((node.own_usage for node in own), Usage()))
        if lost.tokens > 0:
            charged = Charged(last.span, lost, time=last_heard)
            last.records.append(record(charged) or {})
            yield charged
        traced = sum(turn["token_delta"] for node in own for turn in node.of_type("turn"))
        if (tokens := spent.tokens - traced) > 0:
            number = last.own_usage.turns
            yield Turn(last.span, number, None, None, "", 0, tokens, "interrupted", time=last_heard)

    for node in reversed(nodes):
        if not node.stop:
            error = "Its process died."
            yield SpanEnded(node.span, "interrupted", node.usage, error, time=last_heard)


def _less(whole: Usage, part: Usage) -> Usage:
    return Usage(
        whole.input_tokens - part.input_tokens,
        whole.output_tokens - part.output_tokens,
        whole.cost_usd and whole.cost_usd - (part.cost_usd or 0),
        whole.cache_read_tokens - part.cache_read_tokens,
        whole.cache_write_tokens - part.cache_write_tokens,
        whole.turns - part.turns,
        whole.estimated,
    )
