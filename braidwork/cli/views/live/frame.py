"""Renders one frame of the live view: progress bars, the tree, the merge queue and warnings."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from braidwork.cli.terminal.console import line
from braidwork.cli.views.live.board import Board
from braidwork.cli.views.live.tree import Row, tree
from braidwork.cli.views.progress import describe
from braidwork.core.text import few
from braidwork.orchestrator.review.format import STYLES, clock, dollars, duration, rounded

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
MARKS = {"merged": "✓", "done": "✓", "queued": "»", "waiting": "?", "pending": "·"}
MARKS |= {"skipped": "-", "stopped": "-"}
FIGURES = "{:>6}{:>7}{:>8}{:>8}"
MAX_WIDTH, FIGURES_WIDTH = 120, 70
"""Rows wider than the first are hard to read. Below the second, figures do not fit."""
COMPACT_HEIGHT = 18
"""With fewer rows than this, blank lines and the hint are dropped to make room for tasks."""


def frame(board: Board, now: float, columns: int, rows: int, hint: str) -> list[Text]:
    width = min(columns - 1, MAX_WIDTH)  # writing in the last column makes some terminals wrap
    top = [_title(board, now, width), _tasks_bar(board, width), _budget_bar(board, width), Text()]
    bottom = [Text(), *_queue(board), *_warnings(board), line((hint, "dim"))]
    if rows < COMPACT_HEIGHT:
        top, bottom = top[:-1], bottom[1:-1]
    tree_rows = list(tree(board, now, rows - len(top) - len(bottom) - 1))
    lines = [*top, *_table(tree_rows, now, width), *bottom]
    return [_fit(one, width, pad=False) for one in lines[:rows]]


def _title(board: Board, now: float, width: int) -> Text:
    limit = board.header.settings.timeout
    time = f"  {clock(now - board.started)}" + (f" of {duration(limit)}" if limit else "")
    name = line((board.gist(board.header.goal) or "braidwork", "bold"))
    right = line((f"  {board.id}" if width >= FIGURES_WIDTH else "", "dim"), time)
    return _fit(name, width - right.cell_len) + right


def _tasks_bar(board: Board, width: int) -> Text:
    state = board.state
    done = sum(task.done for task in state.tasks.values())
    failed = sum(task.failed for task in state.tasks.values())
    count = len(state.tasks) or 1
    label = f"{done:,} of {count:,} done" if state.tasks else "no plan yet"
    label += f", {state.working:,} running" if state.working else ""
    label += f", {failed:,} failed or skipped" if failed else ""
    return _bar("Tasks", [(done / count, "green"), (failed / count, "red")], label, width)


def _budget_bar(board: Board, width: int) -> Text:
    """Draw a bar for the token limit or the dollar limit, whichever is closer."""
    usage, settings = board.usage, board.header.settings
    share, label = 0.0, f"{rounded(usage.tokens)} tokens"
    if settings.max_tokens:
        share = usage.tokens / settings.max_tokens
        label = f"{rounded(usage.tokens)} of {rounded(settings.max_tokens)} tokens"
    if limit := settings.max_budget_usd:
        share = max(share, (usage.cost_usd or 0) / limit)
        label = f"{dollars(usage.cost_usd or 0)} of {dollars(limit)}, {label}"
    elif usage.cost_usd is not None:
        label = f"{dollars(usage.cost_usd)}, {label}"
    return _bar("Budget", [(share, "yellow" if share > 0.8 else "cyan")], label, width)


def _bar(name: str, shares: Sequence[tuple[float, str]], label: str, width: int) -> Text:
    length, bar, total = width // 4, Text(), 0.0
    for share, style in shares:
        total = min(total + share, 1)
        bar.append("━" * (round(total * length) - len(bar)), style)
    empty = "╌" * (length - len(bar))
    return line((f"{name:<8}", "bold")) + bar + line((empty, "dim"), "  ", label)


def _table(tree_rows: Sequence[Row | str], now: float, width: int) -> Iterator[Text]:
    rows = [row for row in tree_rows if isinstance(row, Row)]
    names = min(max(cell_len(row.connector + row.name) for row in rows) + 3, width // 4 + 2)
    states = max(len("running"), *(len(row.status) for row in rows)) + 2
    heading = FIGURES.format("turns", "tokens", "cost", "time") if width >= FIGURES_WIDTH else ""
    rest = width - len(heading)
    yield line((" " * rest + heading, "dim"))
    for row in tree_rows:
        if isinstance(row, str):
            yield line((row, "dim"))
            continue
        running = row.status == "running"
        weight = "bold" if running else ""
        style = "dim" if row.status == "pending" else STYLES[row.status]
        mark = SPINNER[int(now * 8) % len(SPINNER)] if running else MARKS.get(row.status, "✗")
        name = line((row.connector, "dim"), (mark, style), " ", (row.name, weight))
        doing = (row.doing, "dim" if row.status in ("pending", "merged", "done", "queued") else "")
        status = line((f" {row.status}".ljust(states + 1), style), doing)
        yield _fit(_fit(name, names) + status, rest) + line(_figures(row) if heading else "")


def _figures(row: Row) -> str:
    usage, time = row.usage, clock(row.seconds) if row.seconds else ""
    if not usage.tokens:
        return FIGURES.format("", "", "", time)
    price = "?" if usage.cost_usd is None else f"${usage.cost_usd:,.2f}"
    return FIGURES.format(usage.turns, rounded(usage.tokens), price, time)


def _queue(board: Board) -> Iterator[Text]:
    state, checked = board.state, board.header.settings.check
    landing = f"{'checking' if checked else 'merging'} {few(sorted(state.landing))}"
    behind = f"; {len(state.queued):,} behind" if state.queued else ""
    yield line(("Queue   ", "bold"), (landing + behind, "cyan") if state.landing else "empty")
    if board.check and (verdict := describe(board.check)):
        yield line(" " * 8, "last ") + verdict
    elif not checked:
        yield line(" " * 8, ("there is no check, so the branch is unchecked", "yellow"))


def _warnings(board: Board) -> Iterator[Text]:
    state = board.state
    for notice in board.notices:
        when = clock(notice["time"] - board.started) if notice["time"] >= board.started else ""
        yield line(("! ", "bold yellow"), (f"{when:<6}", "dim")) + (describe(notice) or "")
    if asking := [id for id in state.running if state.tasks[id].status == "waiting"]:
        remedy = f"{few(asking)} must have an answer: `braidwork approve` or `deny`"
        yield line(("?       ", "bold yellow"), (remedy, "yellow"))
    if state.halted:
        halted = f"Nothing more will start. {board.gist(state.halted)}"
        yield line(("!       ", "bold red"), (halted, "red"))


def _fit(text: Text, width: int, *, pad: bool = True) -> Text:
    text.truncate(max(width, 1), overflow="ellipsis", pad=pad)
    return text
