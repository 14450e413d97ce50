"""A verifier can take success away from a goal or a task, and can never give it."""

import json

import pytest

from tests.support.anthropic_server import Rejection, prompt_of, tools_of, use
from tests.support.cli import MET, by_task, said_last, speaker_of
from tests.support.processes import eventually

UNMET = use("verdict", met=False, missing=["There is no file b."], evidence=["a: seen", "b: none"])
TASK = {"a": {"prompt": "Make a and b.", "done_when": ["a exists", "b exists"]}}


def write(path):
    return use("write", path=path, content=f"{path}\n")


def plan(id, **keys):
    return use("run_plan", tasks=[{"id": id, "prompt": f"Make {id}.", **keys}])


def judge(body):
    return MET if "=== b (added)" in prompt_of(body) else UNMET


def requests_of(server, speaker):
    return [body for body in server.requests if speaker_of(body) == speaker]


def unmet(cli):
    attention = cli("review", "--json").json["attention"]
    return [(one["task"], one["text"]) for one in attention if one["kind"] == "unmet"]


def test_a_goal_that_stays_unmet_is_not_done_and_every_view_says_why(cli, anthropic, tmp_path):
    anthropic.script = by_task(
        planner=[plan("a", done_when="a exists"), "All done.", "It really is."],
        a=[write("a"), "My private notes."],
        verifier=[UNMET],
    )
    ran = cli("run", "Make a and b.", "--check", "true", "--json")

    assert (ran.code, ran.json["status"], ran.statuses) == (1, "partial", {"a": "merged"})
    verdict = {"met": False, "missing": ["There is no file b."], "evidence": "a: seen\nb: none"}
    assert (ran.json["verdict"], ran.tasks["a"]["verdict"]) == (verdict, None)
    (asked,) = requests_of(anthropic, "verifier")  # nothing changed, so it is not asked again
    assert tools_of(asked) == ["read", "search", "bash", "verdict"]
    assert "Make a and b." in prompt_of(asked) and "- a: a exists" in prompt_of(asked)
    assert "private notes" not in json.dumps(asked)
    assert "- a exists" in prompt_of(requests_of(anthropic, "a")[0])

    assert "although the goal is not met" in cli("status").out
    assert unmet(cli) == [(None, "The goal is not met. Missing:\n- There is no file b.")]
    review = cli("review").out
    assert review.index("b: none") < review.index("It really is.") < review.index("Not met, or")
    assert "- Missing: There is no file b." in cli("review", "--markdown").out
    cli("review", "--html", page := tmp_path / "page.html")
    assert page.read_text().count("The goal is not met.") == 3
    assert "There is no file b." in cli("accept", "--json").json["warnings"][0]


def test_replanning_for_a_verifier_is_bounded(cli, anthropic, monkeypatch):
    monkeypatch.setenv("BRAIDWORK_MAX_REPLANS", "1")
    anthropic.script = by_task(
        planner=[plan("a"), "Done.", plan("c"), "Done now."],
        a=[write("a"), "Done."],
        c=[write("c"), "Done."],
        verifier=[judge],
    )
    ran = cli("run", "Make a and b.", "--json")
    assert (ran.code, ran.json["verdict"]["met"], ran.json["summary"]) == (1, False, "Done now.")
    assert len(requests_of(anthropic, "verifier")) == 2
    assert cli("replay", "--json").json["verdict"] == ran.json["verdict"]


def test_a_planner_that_gives_up_leaves_the_run_partial(cli, anthropic):
    anthropic.script = by_task(
        planner=[plan("a"), use("give_up", reason="b needs a licence.")], a=[write("a"), "Done."]
    )
    ran = cli("run", "Make a and b.", "--json")
    assert (ran.code, ran.json["status"]) == (1, "partial")
    assert ran.json["verdict"]["missing"] == ["b needs a licence."]
    assert not requests_of(anthropic, "verifier")
    assert cli("resume", "--json").json["status"] == "partial"


def test_what_the_verifier_missed_stays_when_the_planner_gives_up(cli, anthropic):
    anthropic.script = by_task(
        planner=[plan("a"), "Done.", use("give_up", reason="b needs a licence.")],
        a=[write("a"), "Done."],
        verifier=[UNMET],
    )
    missing = cli("run", "Make a and b.", "--json").json["verdict"]["missing"]
    assert missing == ["There is no file b.", "b needs a licence."]


def test_the_verifier_is_told_that_the_check_fails(cli, anthropic):
    anthropic.script = by_task(planner=[plan("a"), "Done."], a=[write("a"), "Done."])
    cli("run", "Make a.", "--check", "false", "--allow-red-base")
    (asked,) = requests_of(anthropic, "verifier")
    assert "- The check fails on this commit." in prompt_of(asked)


def test_a_silent_verifier_is_reminded_once_and_fails_nothing(cli, anthropic):
    anthropic.script = by_task(
        planner=[plan("a"), "Done."],
        a=[write("a"), "Done."],
        verifier_a=["Looks good."] * 2,
        verifier=["Looks fine."] * 2,
    )
    ran = cli("run", "Make a.", "--verify", "tasks", "--json")
    assert (ran.code, ran.json["verdict"]["met"], ran.tasks["a"]["verdict"]["met"]) == (
        0,
        None,
        None,
    )
    assert "Call verdict" in said_last(anthropic.requests[-1])
    assert unmet(cli) == [
        (None, "The goal is unverified. The verifier gave no verdict. It said: Looks fine."),
        ("a", "It is unverified. The verifier gave no verdict. It said: Looks good."),
    ]


def test_a_verdict_counts_only_for_the_head_that_it_saw(cli, repo, anthropic, tmp_path):
    gate = tmp_path / "gate"
    tasks = [{"id": "a", "prompt": "Go."}, {"id": "c", "prompt": "Go."}]
    anthropic.script = by_task(
        planner=[use("run_plan", tasks=tasks), "Done.", "No more."],
        a=[write("a"), "Done."],
        c=[lambda body: write("c") if gate.exists() else use("give_up", reason="No."), "Done."],
        verifier=[lambda body: UNMET if gate.exists() else MET],
    )
    first = cli("run", "Go.", "--json").json
    assert (first["status"], first["verdict"]["met"]) == ("partial", True)
    repo.git("update-ref", f"refs/heads/{first['branch']}", first["base"])
    assert cli("status", "--json").json["verdict"]["met"] is None

    repo.git("update-ref", f"refs/heads/{first['branch']}", first["head"])
    gate.touch()
    ran = cli("resume", "--retry-failed", "--json")
    assert ran.statuses == {"a": "merged", "c": "merged"}
    assert (ran.code, ran.json["verdict"]["met"], ran.json["summary"]) == (1, False, "No more.")


def test_a_task_that_is_never_finished_is_rejected_and_keeps_its_work(cli, repo, anthropic):
    anthropic.script = by_task(a=[write("a"), "Done.", "Done, truly."], verifier_a=[judge])
    ran = cli.run(TASK | {"after": {"command": "true", "needs": "a"}}, max_repairs=1)
    assert (ran.code, ran.statuses) == (1, {"a": "rejected", "after": "skipped"})
    assert repo.files(ran.tasks["a"]["ref"]) == ["README.md", "a"]
    assert ran.json["head"] == ran.json["base"] and ran.json["verdict"] is None
    assert unmet(cli) == [("a", "It is not met. Missing:\n- There is no file b.")]


def test_what_a_verifier_writes_is_thrown_away_and_the_rules_bind_it(cli, repo, anthropic):
    repo.commit({".gitignore": "ignored\n"})
    writes = use("bash", command="echo x > a; touch b ignored; git add -A; git commit -qm x")
    anthropic.script = by_task(
        a=[write("a"), "Done."], verifier_a=[writes, use("bash", command="deploy now"), MET]
    )
    rules = {"coder": {"ask": "deploy *"}}
    ran = cli.run(TASK, check="test ! -e b -a ! -e ignored", workers=rules)
    assert (ran.code, repo.read(ran.json["head"], "a")) == (0, "a")
    assert "rules forbid" in said_last(anthropic.requests[-1])


def test_the_verifier_is_told_of_a_removed_test_and_must_be_consistent(cli, repo, anthropic):
    repo.commit({"tests/test_a.py": "def test_a():\n    assert False\n"})
    both = use("verdict", met=True, missing=["A test."], evidence="")
    anthropic.script = by_task(verifier_a=[both, UNMET])
    ran = cli.run({"a": {"command": "rm tests/test_a.py", "done_when": "The tests pass."}})
    assert ran.statuses == {"a": "rejected"}
    assert "tests/test_a.py: It deletes this test file." in prompt_of(anthropic.requests[0])
    assert "cannot be met while" in said_last(anthropic.requests[1])


def test_a_copy_must_satisfy_the_verifier_to_win_and_is_verified_once(cli, repo, anthropic):
    copies = iter(["a", "b"])

    def once_a_has_lost(body):
        if "Wrote b" in said_last(body):
            eventually(lambda: requests_of(anthropic, "verifier_a"))
        return "Done."

    anthropic.script = by_task(
        a=[lambda body: write(next(copies)), once_a_has_lost], verifier_a=[judge]
    )
    ran = cli.run({"a": TASK["a"] | {"attempts": 2}})
    assert repo.files(ran.json["head"]) == ["README.md", "b"]
    assert (ran.tasks["a"]["verdict"]["met"], ran.tasks["a"]["repairs"]) == (True, 0)
    assert len(requests_of(anthropic, "verifier_a")) == 2


@pytest.mark.parametrize(
    ("task", "verify", "verified"),
    [
        ({"prompt": "Go."}, "auto", False),
        ({"prompt": "Go."}, "tasks", True),
        ({"prompt": "Go.", "read_only": True}, "tasks", True),
        (TASK["a"], "off", False),
    ],
)
def test_a_plan_pays_for_a_verifier_only_when_asked(cli, anthropic, task, verify, verified):
    anthropic.script = by_task(a=[use("bash", command="touch a"), "Done."], verifier_a=[MET])
    ran = cli.run({"a": task}, goal="A goal.", verify=verify, verifier="anthropic:claude-haiku-5-5")
    assert (ran.code, bool(ran.tasks["a"]["verdict"])) == (0, verified)
    models = [body["model"] for body in anthropic.requests]
    assert models.count("claude-haiku-5-5") == len(models) - 2 == verified


def test_a_verifier_that_cannot_start_is_refused_before_the_run(cli):
    task = {"a": {"command": "touch a", "done_when": "a exists"}}
    assert "ANTHROPIC_API_KEY" in cli.run(task).err
    assert "no worker named 'nobody'" in cli.run(task, "--verifier", "nobody").err
    assert "There is no run" in cli("status").err


@pytest.mark.parametrize("speaker", ["verifier", "verifier_a"])
def test_killed_while_verifying_only_the_verifier_goes_on(cli, anthropic, tmp_path, speaker):
    hangs = use("bash", command=f"touch {tmp_path}/verifying; sleep 99")
    scripts = {"verifier_a": [MET], speaker: [hangs, MET]}
    anthropic.script = by_task(planner=[plan("a"), "Done."], a=[write("a"), "Done."], **scripts)
    process = cli.spawn("run", "Make a.", "--verify", "tasks")
    eventually((tmp_path / "verifying").exists)
    process.kill(), process.wait()
    before = len(anthropic.requests)
    assert cli("status", "--json").json["status"] == "stopped"

    ran = cli("resume", "--json")
    assert (ran.code, ran.json["verdict"]["met"], ran.tasks["a"]["verdict"]["met"]) == (
        0,
        True,
        True,
    )
    resumed, *rest = anthropic.requests[before:]
    assert speaker_of(resumed) == speaker and "You were interrupted" in said_last(resumed)
    assert [speaker_of(body) for body in rest] == ["planner", "verifier"] * (speaker != "verifier")
    assert ran.json["usage"]["turns"] == len(anthropic.requests)


def test_a_task_that_is_planned_again_goes_on_from_its_work_unless_fresh(cli, repo, anthropic):
    def coder(body):
        return use("bash", command=f"touch try-{len(requests_of(anthropic, 'planner'))}")

    def ends(body):
        if len(requests_of(anthropic, "planner")) == 3:
            return "Done."
        return use("give_up", reason="The rest is hard.", finished="I made a start.")

    anthropic.script = by_task(
        planner=[plan("a"), plan("a", fresh=True), plan("a"), "Done."], a=[coder, ends]
    )
    ran = cli("run", "Go.", "--json")
    assert repo.files(ran.json["head"]) == ["README.md", "try-2", "try-3"]
    first, _, fresh, _, continued, _ = map(prompt_of, requests_of(anthropic, "a"))
    assert fresh == first and "only part of the task. Missing: The rest is hard." in continued
    assert "I made a start." in continued
    assert "It changed 1 file: try-1." in said_last(requests_of(anthropic, "planner")[1])


@pytest.mark.parametrize(("repair", "status"), [("Done.", "rejected"), (write("c"), "merged")])
def test_silence_does_not_lift_a_rejection_of_the_same_work(cli, anthropic, repair, status):
    def speaks_once(body):
        return UNMET if len(requests_of(anthropic, "verifier_a")) == 1 else "Hm."

    anthropic.script = by_task(
        a=[write("a"), "Done.", repair, "Done."], verifier_a=[speaks_once] * 2
    )
    task = cli.run(TASK, max_repairs=1).tasks["a"]
    assert task["status"] == status and "There is no file b." in str(task["verdict"])


def test_a_verifier_with_a_wrong_key_stops_a_race_too(cli, anthropic):
    anthropic.script = lambda body: Rejection(401, "authentication_error")
    ran = cli.run({"a": {"command": "touch a", "done_when": "a exists", "attempts": 2}})
    assert (ran.json["status"], ran.json["head"]) == ("stopped", ran.json["base"])


def test_a_follow_up_must_keep_its_tasks_conditions(cli, anthropic):
    scripts = {"a-follow-up": [write("c"), "Done."], "verifier_a-follow-up": [UNMET]}
    anthropic.script = by_task(a=[write("b"), "Done."], verifier_a=[MET], **scripts)
    cli.run(TASK, max_repairs=0), cli("tell", "--task", "a", "-m", "More.")
    assert cli("resume", "--json").statuses == {"a": "merged", "a-follow-up": "rejected"}


def test_work_that_lands_after_the_planner_gave_up_is_verified(cli, anthropic):
    anthropic.script = by_task(
        planner=[plan("a"), use("give_up", reason="No.")], a=[use("give_up", reason="No.")]
    )
    assert cli("run", "Go.", "--json").json["status"] == "failed"
    anthropic.script = by_task(a=[write("a"), "Done."])
    ran = cli("resume", "--retry-failed", "--json")
    assert (ran.code, ran.json["verdict"]["met"]) == (0, True)


def test_a_task_that_is_planned_again_may_not_leave_out_its_side_of_a_conflict(
    cli, anthropic, monkeypatch
):
    monkeypatch.setenv("BRAIDWORK_MAX_REPAIRS", "0")
    wait = 'until git log "braidwork/$BRAIDWORK_RUN" | grep -q "Task: a"; do sleep 0.05; done'

    def first_try_only(body):
        command = f"printf '\\0b' > image; touch b; {wait}"
        return "Done." if "has not landed" in prompt_of(body) else use("bash", command=command)

    both = use("run_plan", tasks=[{"id": id, "prompt": "Go."} for id in "ab"])
    anthropic.script = by_task(
        planner=[both, plan("b"), "Done."],
        a=[use("bash", command="printf '\\0a' > image"), "Done."],
        b=[first_try_only, "Done."],
    )
    assert "left out the task's change to image" in cli("run", "Go.", "--json").tasks["b"]["reason"]
