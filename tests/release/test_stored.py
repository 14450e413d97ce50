"""What each format's release wrote opens whole, and its run goes on to the end."""

import json

import pytest

from braidwork import Agent, run_sync
from braidwork.orchestrator.storage.schema import FORMAT
from braidwork.testing import ScriptedModel
from tests.release.old_runs import STORED, restore, within
from tests.support.anthropic_server import prompt_of, use
from tests.support.cli import by_task

FORMATS = sorted(STORED.iterdir())


@pytest.fixture(params=FORMATS, ids=lambda folder: f"format {folder.name}")
def stored(request, repo):
    restore(request.param, repo)
    return request.param


def test_the_current_format_has_a_stored_run():
    assert [folder.name for folder in FORMATS] == [str(n) for n in range(1, FORMAT + 1)]


def test_its_report_review_and_trace_are_as_they_were(cli, stored):
    report = json.loads((stored / "report.json").read_text())
    assert within(cli("status", "--json").json, report) == report
    assert "+import re" in cli("review", "--task", "re").out
    events = [json.loads(line) for line in cli("trace", "--json").out.splitlines()]
    tokens = report["usage"]["input_tokens"] + report["usage"]["output_tokens"]
    assert sum(event.get("token_delta", 0) for event in events) == tokens
    assert "Wrote m.py." in cli("trace", "--task", "sys", "--content").out


def test_its_run_resumes_in_mid_conversation_and_is_accepted(cli, repo, stored, anthropic):
    anthropic.script = by_task(
        planner={1: "All but one are in."},
        asks={2: "Deployed."},
        last=[use("write", path="last", content=""), "Done."],
    )
    assert cli("approve").code == 0
    ran = cli("resume", "--json")
    assert ran.statuses == dict.fromkeys(("re", "sys", "asks", "last"), "merged") | {
        "bad": "check_failed",
        "after-bad": "skipped",
    }
    assert "Add imports, and deploy" in prompt_of(anthropic.requests[-1])
    assert cli("accept").code == 0 and anthropic.invalid == []
    assert (repo.path / "log").read_text() == "before\ndeployed\n"


def test_its_plan_and_settings_mean_the_same(cli, stored):
    plan = json.loads((stored / "plan.json").read_text())
    assert within(cli("run", "--plan", "plan.toml", "--dry-run", "--json").json, plan) == plan


def test_its_history_goes_on(stored):
    history, model = json.loads((stored / "history.json").read_text()), ScriptedModel(["3."])
    assert run_sync(Agent("a", model=model), "And again?", history=history).output == "3."
    assert list(model.requests[0].messages[:-1]) == history
