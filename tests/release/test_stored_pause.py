"""A `result.paused` that a release wrote still resumes."""

import datetime
import json

import pytest

from braidwork import Agent, as_tool, fork, graph, run_sync, tool
from braidwork.core.messages import images_in
from braidwork.testing import ScriptedModel
from tests.release.old_runs import STORED


def desk(made, *, dates, leads, clerks):
    """The worker that was paused, inside the clerk's first turn. The scripts are what is left."""

    def look() -> None:
        made.append("look")

    def pay() -> None:
        made.append("pay")

    date = Agent("date", model=ScriptedModel(dates), output_type=datetime.date)
    clerk = Agent("clerk", model=clerks, tools=[look, tool(pay, needs_approval=True)])
    lead = Agent(
        "lead", model=ScriptedModel(leads), tools=[as_tool(fork(clerk, n=1), history=True)]
    )
    return graph([date, lead], {"date": "lead"}, answer="date")


@pytest.mark.parametrize("file", sorted(STORED.glob("*/paused.json")), ids=lambda f: f.parent.name)
def test_it_goes_on_with_its_types_and_images_and_repeats_no_call(file):
    made, clerks, paused = [], ScriptedModel(["Paid."]), json.loads(file.read_text())
    worker = desk(made, dates=[], leads=["Done."], clerks=clerks)
    result = run_sync(worker, resume=paused, approve=lambda call, ctx: call in paused["calls"])
    assert (result.stop, result.output, made) == ("done", datetime.date(2025, 1, 10), ["pay"])
    assert [image["width"] for image in images_in(clerks.requests[0].messages)] == [2]
