"""A trace for a terminal: the tree of workers, their turns, and what they said."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from braidwork.cli.terminal.console import Piece, line
from braidwork.cli.views.format import clock, dollars, duration
from braidwork.core.text import one_line
from braidwork.core.traces.records import Record
from braidwork.core.traces.span_tree import SpanNode
from braidwork.core.usage import Usage
from braidwork.orchestrator.review.transcripts import Transcripts

WIDTH = 40
"""Of the tree itself, which leaves room for its figures in 80 columns."""


def tree_lines(roots: Sequence[SpanNode], *, turns: bool) -> Iterator[Text]:
    """Time and cost are those of a whole branch."""
    yield line((f"{'':<{WIDTH}}{'time':>9}{'tokens':>11}{'cost':>9}", "dim"))
    for root in roots:
        yield from _branch_lines(root, None, "", "", turns)


def transcript_lines(roots: Sequence[SpanNode], transcripts: Transcripts) -> Iterator[Text]:
    instructions = set()
    for branch in (branch for root in roots for branch in root.walk()):
        if said := list(transcripts.of(branch)):
            when = f"{clock(branch.start - roots[0].start)}, {branch.stop or 'running'}"
            yield line("\n", (f"== {_name(branch, None)}", "bold"), (f" ({when})", "dim"))
        for remark in said:
            text = remark.text
            if remark.by == "instructions":
                text = "As above." if text in instructions else text
                instructions.add(remark.text)
            yield line((one_line(remark.by, 64), "red" if remark.by == "error" else "cyan"))
            # Indented, so that no text can pass for one of the headings.
            yield line("\n".join(f"  {row}".rstrip() for row in text.split("\n")))


def _branch_lines(
    branch: SpanNode, parent: SpanNode | None, lead: str, under: str, turns: bool
) -> Iterator[Text]:
    stop = branch.stop or "running"
    colour = {"done": "green", "running": "cyan", "interrupted": "yellow"}.get(stop, "red")
    figures = _figures(branch.end - branch.start, branch.usage)
    yield _row(lead, (_name(branch, parent), "bold"), figures, (stop, colour))

    inner = under + ("│ " if branch.children else "  ")
    yield from _turn_lines(branch, inner) if turns else _repeat_lines(branch, inner)
    for child in branch.children:
        fork, stem = ("└ ", "  ") if child is branch.children[-1] else ("├ ", "│ ")
        yield from _branch_lines(child, branch, under + fork, under + stem, turns)


def _turn_lines(branch: SpanNode, lead: str) -> Iterator[Text]:
    first = {id(turn): alike[0] for alike in branch.repeats for turn in alike[1:]}
    for turn in branch.of_type("turn"):
        ordinary = turn["stop_reason"] in ("tool_use", "end_turn")
        note = "" if ordinary else turn["stop_reason"]
        if id(turn) in first:
            note = f"{note} repeats {first[id(turn)]['turn_number']}".strip()
        name = one_line(turn["tool_name"] or ("answer" if ordinary else "model call"), 64)
        figures = f"{duration(turn['latency_ms'] / 1000):>9}{turn['token_delta']:>11,}{'':>9}"
        yield _row(lead, (f"{turn['turn_number']} {name}", ""), figures, (note, "yellow"))


def _repeat_lines(branch: SpanNode, lead: str) -> Iterator[Text]:
    for alike in branch.repeats:
        yield line((lead, "dim"), (_repeat(alike), "yellow"))


def _repeat(alike: Sequence[Record]) -> str:
    same = "input and result" if len({turn["output_hash"] for turn in alike}) == 1 else "input"
    return f"repeated: {one_line(alike[0]['tool_name'], 24)} {len(alike)} times, same {same}"


def _row(lead: str, name: tuple[str, str], figures: str, note: Piece) -> Text:
    row = line((lead, "dim"), name)
    row.truncate(WIDTH, overflow="ellipsis", pad=True)
    row += line(figures, " ", note)
    row.rstrip()
    return row


def _name(branch: SpanNode, parent: SpanNode | None) -> str:
    span = branch.span
    begins_task = span.task_id and not (parent and parent.span.task_id == span.task_id)
    return one_line(f"{span.task_id}: {span.worker}" if begins_task else span.worker, 200)


def _figures(seconds: float, usage: Usage) -> str:
    if not usage.tokens:
        return f"{duration(seconds):>9}{'':>20}"
    price = "unknown" if usage.cost_usd is None else dollars(usage.cost_usd)
    return f"{duration(seconds):>9}{usage.tokens:>11,}{price:>9}"
