"""Renders a trace for a terminal: the tree of workers, their turns, and their transcripts."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from braidwork.cli.terminal.console import Piece, line
from braidwork.core.text import one_line
from braidwork.core.traces.records import Record
from braidwork.core.traces.span_tree import SpanNode
from braidwork.core.usage import Usage
from braidwork.orchestrator.review.format import clock, dollars, duration
from braidwork.orchestrator.review.transcripts import Transcripts

WIDTH = 40
"""The width of the tree column, which leaves room for the figures in 80 columns."""


def tree_lines(roots: Sequence[SpanNode], *, turns: bool) -> Iterator[Text]:
    """Render the span tree. A span's time and cost include those of its descendants."""
    yield line((f"{'':<{WIDTH}}{'time':>9}{'tokens':>11}{'cost':>9}", "dim"))
    for root in roots:
        yield from _span_lines(root, None, "", "", turns)


def transcript_lines(roots: Sequence[SpanNode], transcripts: Transcripts) -> Iterator[Text]:
    instructions = set()
    for node in (node for root in roots for node in root.walk()):
        if transcript := list(transcripts.of(node)):
            when = f"{clock(node.start - roots[0].start)}, {node.stop or 'running'}"
            yield line("\n", (f"== {_name(node, None)}", "bold"), (f" ({when})", "dim"))
        for message in transcript:
            text = message.text
            if message.by == "instructions":
                text = "As above." if text in instructions else text
                instructions.add(message.text)
            yield line((one_line(message.by, 64), "red" if message.by == "error" else "cyan"))
            # Indented, so that no text can pass for one of the headings.
            yield line("\n".join(f"  {row}".rstrip() for row in text.split("\n")))


def _span_lines(
    node: SpanNode, parent: SpanNode | None, prefix: str, child_prefix: str, turns: bool
) -> Iterator[Text]:
    stop = node.stop or "running"
    colour = {"done": "green", "running": "cyan", "interrupted": "yellow"}.get(stop, "red")
    figures = _figures(node.end - node.start, node.usage)
    yield _row(prefix, (_name(node, parent), "bold"), figures, (stop, colour))

    inner = child_prefix + ("│ " if node.children else "  ")
    yield from _turn_lines(node, inner) if turns else _repeat_lines(node, inner)
    for child in node.children:
        fork, stem = ("└ ", "  ") if child is node.children[-1] else ("├ ", "│ ")
        yield from _span_lines(child, node, child_prefix + fork, child_prefix + stem, turns)


def _turn_lines(node: SpanNode, prefix: str) -> Iterator[Text]:
    first = {id(turn): repeats[0] for repeats in node.repeats for turn in repeats[1:]}
    for turn in node.of_type("turn"):
        ordinary = turn["stop_reason"] in ("tool_use", "end_turn")
        note = "" if ordinary else turn["stop_reason"]
        if id(turn) in first:
            note = f"{note} repeats {first[id(turn)]['turn_number']}".strip()
        name = one_line(turn["tool_name"] or ("answer" if ordinary else "model call"), 64)
        figures = f"{duration(turn['latency_ms'] / 1000):>9}{turn['token_delta']:>11,}{'':>9}"
        yield _row(prefix, (f"{turn['turn_number']} {name}", ""), figures, (note, "yellow"))


def _repeat_lines(node: SpanNode, prefix: str) -> Iterator[Text]:
    for repeats in node.repeats:
        yield line((prefix, "dim"), (_repeat(repeats), "yellow"))


def _repeat(repeats: Sequence[Record]) -> str:
    same = "input and result" if len({turn["output_hash"] for turn in repeats}) == 1 else "input"
    return f"repeated: {one_line(repeats[0]['tool_name'], 24)} {len(repeats)} times, same {same}"


def _row(prefix: str, name: tuple[str, str], figures: str, note: Piece) -> Text:
    row = line((prefix, "dim"), name)
    row.truncate(WIDTH, overflow="ellipsis", pad=True)
    row += line(figures, " ", note)
    row.rstrip()
    return row


def _name(node: SpanNode, parent: SpanNode | None) -> str:
    span = node.span
    begins_task = span.task_id and not (parent and parent.span.task_id == span.task_id)
    return one_line(f"{span.task_id}: {span.worker}" if begins_task else span.worker, 200)


def _figures(seconds: float, usage: Usage) -> str:
    if not usage.tokens:
        return f"{duration(seconds):>9}{'':>20}"
    price = "unknown" if usage.cost_usd is None else dollars(usage.cost_usd)
    return f"{duration(seconds):>9}{usage.tokens:>11,}{price:>9}"
