"""Runs that the release of format 1 wrote still open, resume and replay.

- `interrupted` was stopped by Ctrl-C. Task `merged` is in, `cut` was in a tool call, `repairing`
  was resolving a conflict, `held` had used its one repair, and `pending` and `unwanted` need `cut`.
  The journal has a request to stop `unwanted` that was never applied.
- `finished` has two tasks with nearly the same prompt, which conflict, and one that needs both.
- `temporal` is resumed in tests/orchestrator/temporal/test_old_run.py.
"""

from dataclasses import replace

import pytest

from braidwork.agents import coder
from braidwork.orchestrator.execution import prompts
from braidwork.orchestrator.planning import planner
from braidwork.orchestrator.scheduling import policy
from tests.release.old_runs import STORED, restore, within
from tests.support.anthropic_server import use
from tests.support.cli import by_task, said_last, speaker_of


@pytest.fixture(autouse=True)
def reworded(monkeypatch):
    """Later releases are free to change prompts, tools and the order in which tasks start."""
    brief = prompts.task_brief
    monkeypatch.setattr(coder, "PROMPT", f"Be brief. {coder.PROMPT}")
    monkeypatch.setattr(coder, "BASH", replace(coder.BASH, description="Run anything."))
    monkeypatch.setattr(planner, "PROMPT", f"{planner.PROMPT} Plan well.")
    monkeypatch.setattr(prompts, "task_brief", lambda *args: f"Hello.\n\n{brief(*args)}")
    monkeypatch.setattr(policy, "urgency", lambda state, id: -state.rank[id][1])


@pytest.mark.parametrize("name", ["interrupted", "finished", "temporal"])
def test_the_report_is_as_it_was(cli, repo, name):
    report = restore(STORED / "1" / name, repo)
    assert within(cli("status", "--json").json, report) == report
    assert cli("review").code == cli("trace", "--content").code == 0


def test_an_interrupted_run_resumes_in_mid_conversation(cli, repo, anthropic):
    restore(STORED / "1/interrupted", repo)
    anthropic.script = by_task(
        planner={1: "All but one are in."},
        cut={1: use("bash", command="cp first third"), 2: "Done."},
        repairing={3: "Kept both lines."},
        pending=[use("write", path="pending", content=""), "Done."],
        unwanted=[use("write", path="unwanted", content=""), "Done."],
    )
    ran = cli("resume", "--json")
    assert ran.statuses == dict.fromkeys(("merged", "cut", "repairing", "pending"), "merged") | {
        "held": "check_failed",
        "unwanted": "stopped",
    }
    first_of_cut = next(body for body in anthropic.requests if speaker_of(body) == "cut")
    assert "touch second" in said_last(first_of_cut)
    assert ran.tasks["cut"]["files"] == ["first", "second", "third"]
    assert (ran.tasks["repairing"]["repairs"], ran.tasks["held"]["repairs"]) == (1, 1)

    ran = cli("resume", "--json")  # the request to stop a task is applied only once
    assert (ran.statuses["unwanted"], ran.json["summary"]) == ("merged", "All but one are in.")
    assert cli("accept").code == 0 and anthropic.invalid == []
    assert (repo.path / "same.txt").read_text() == "merged\nrepairing\n"
    assert (repo.path / "third").read_text() == "kept\n"


def test_a_finished_run_replays(cli, repo):
    report = restore(STORED / "1/finished", repo)
    again = cli("replay", "--json")
    assert (again.code, again.json["summary"]) == (0, report["summary"])
    assert [task["repairs"] for task in again.tasks.values()] == [0, 1, 0]
    assert repo.git("diff", report["head"], again.json["head"]) == ""
    assert within(again.json["usage"], report["usage"]) == report["usage"] | {"cost_usd": 0}
