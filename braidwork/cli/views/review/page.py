"""Renders a review as one self-contained HTML page."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from braidwork.cli.terminal.console import safe
from braidwork.cli.views.report import status_of
from braidwork.cli.views.review import graph, highlight
from braidwork.core.text import one_line, plural
from braidwork.orchestrator.review import labels
from braidwork.orchestrator.review.findings import RESOLVERS, is_running
from braidwork.orchestrator.review.format import (
    STYLES,
    acceptance,
    clock,
    cost,
    counts,
    duration,
    price,
    ruling,
    tally,
)
from braidwork.orchestrator.review.review import Review
from braidwork.orchestrator.scheduling.state import UNENDED

UNFOLDED_LINES = 1_500
"""Diffs start expanded until the page has this many lines. Browsers skip layout of the rest."""
LONG_DIFF = 300


def render(review: Review, *, served: bool = False) -> str:
    """Render the page. With `served`, it also has the buttons that act on the run."""
    template = _templates().get_template("page.html")
    return template.render(
        review=review,
        report=review.report,
        served=served,
        running=is_running(review.report),
        policy=policy(served=served),
        style=Markup(_asset("page.css")),
        script=Markup(_asset("page.js")),
        anchors=_anchors(review),
        unfolded=_unfolded(review),
        drawing=graph.lay_out(review.report.tasks),
    )


def policy(*, served: bool) -> str:
    """Build a Content-Security-Policy: even if escaping fails, only our style and script run."""
    style, script = (
        base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()
        for name in ("page.css", "page.js")
    )
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
        + ("; connect-src 'self'" if served else "")
    )


def _anchors(review: Review) -> dict[str | tuple[str, str, str], str]:
    """Make an HTML id for each task, file and conflict. Numbered, as a name can be anything."""
    anchors: dict[str | tuple[str, str, str], str] = {}
    for number, (id, task) in enumerate(review.tasks.items(), 1):
        anchors[id] = f"task-{number}"
        for index, patch in enumerate(task.patches, 1):
            anchors.setdefault((id, "file", patch.path), f"task-{number}-file-{index}")
        for index, (conflict, _) in enumerate(task.conflicts, 1):
            anchors.setdefault((id, "conflict", conflict.path), f"task-{number}-conflict-{index}")
    return anchors


def _unfolded(review: Review) -> set[tuple[str, str]]:
    room, unfolded = UNFOLDED_LINES, set()
    for id, task in review.tasks.items():
        for patch in task.patches:
            lines = sum(hunk.text.count("\n") + 1 for hunk in patch.hunks)
            if lines <= min(room, LONG_DIFF) and patch.change != "deleted":
                unfolded.add((id, patch.path))
                room -= lines
    return unfolded


def _prose(text: str) -> Markup:
    parts = labels.CODE.split(safe(text.strip()))
    parts[1::2] = [Markup("<code>{}</code>").format(part[1:-1]) for part in parts[1::2]]
    return Markup().join(parts)


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # A bidirectional override can mislead a reader here, as it can in a terminal.
        finalize=lambda value: safe(value) if type(value) is str else value,
    )
    templates.globals |= {
        "labels": labels,
        "clock": clock,
        "price": price,
        "ruling": ruling,
        "tally": tally,
        "test_counts": counts,
        "acceptance": acceptance,
        "status_of": status_of,
        "graph": graph,
        "highlight": highlight.highlight,
        "hunk_rows": highlight.hunk_rows,
        "COLOURS": STYLES,
        "RESOLVERS": RESOLVERS,
        "UNENDED": UNENDED,
    }
    templates.filters |= {
        "cost": cost,
        "duration": duration,
        "one_line": one_line,
        "plural": plural,
        "prose": _prose,
    }
    return templates
