import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.clock import LIMIT, Clock
from tests.support.processes import eventually
from tests.support.repos import Repo

ROOT = Path(__file__).parents[2]


def wait_for(path):
    return f"until test -e {path}; do sleep 0.02; done"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_tasks_run_side_by_side_and_each_is_one_readable_commit(cli, repo, tmp_path):
    a, b = tmp_path / "a-began", tmp_path / "b-began"
    ran = cli.run(
        {
            "a": f"touch {a}; {wait_for(b)}; echo 1 > a",
            "b": f"touch {b}; {wait_for(a)}; echo 2 > b",
            "sum": {"title": "Join them", "command": "cat a b > sum", "needs": ["a", "b"]},
        },
        check="test -e README.md",
    )
    report = ran.json
    run = report["run"]
    assert (ran.code, report["status"], report["check"]) == (0, "done", "passed")
    assert (report["branch"], report["base"]) == (f"braidwork/{run}", repo.git("rev-parse", "main"))
    assert report["head"] == repo.git("rev-parse", report["branch"])
    assert (
        report["usage"].items() >= {"input_tokens": 0, "output_tokens": 0, "cost_usd": None}.items()
    )
    expected = {
        "status": "merged",
        "stop": "done",
        "files": ["sum"],
        "ref": f"refs/braidwork/{run}/sum",
    }
    assert ran.tasks["sum"].items() >= expected.items()
    assert repo.read(report["head"], "sum") == "1\n2"
    assert repo.git("rev-list", "--count", f"main..{report['head']}") == "3"
    assert repo.git("show", "-s", "--format=%an <%ae>%n%B", report["head"]) == (
        "Test User <test@example.com>\nJoin them\n\nMade by running:\n\ncat a b > sum\n\n"
        f"Braidwork-Run: {run}\nBraidwork-Task: sum\n"
    )
    assert "a started" in ran.err and "sum merged" in ran.err
    assert cli("status", run, "--json").json == cli("status", "--json").json == report


def test_a_dependent_does_not_wait_for_an_unrelated_task(cli, tmp_path):
    flag = tmp_path / "second-ran"
    tasks = {
        "slow": wait_for(flag),
        "first": "touch f",
        "second": {"command": f"touch {flag}", "needs": "first"},
    }
    assert cli.run(tasks, "--jobs", 2).code == 0


def test_every_ending_is_reported_and_no_work_is_lost(cli, repo):
    tasks = {
        "good": "touch good",
        "idle": "true",
        "crash": "touch half; echo out of cheese; exit 3",
        "after": {"command": "touch after", "needs": "crash"},
        "slow": {"command": "touch slow; sleep 1000", "timeout": 1},
        "red": "touch red",
        "own": {"command": "touch own", "check": "test -s own"},
        "look": {"command": "touch stray; echo found it", "read_only": True},
    }
    ran = cli.run(tasks, check="! ls red 2>/dev/null")

    assert (ran.code, ran.json["status"]) == (1, "partial")
    assert {id: (t["status"], t["stop"], t["done"]) for id, t in ran.tasks.items()} == {
        "good": ("merged", "done", True),
        "idle": ("empty", "done", True),
        "crash": ("failed", "failed", False),
        "after": ("skipped", None, False),
        "slow": ("failed", "timeout", False),
        "red": ("check_failed", "done", False),
        "own": ("check_failed", "done", False),
        "look": ("empty", "done", True),
    }
    assert repo.files(ran.json["head"]) == ["README.md", "good"]
    for id, file in {
        "crash": "half",
        "slow": "slow",
        "red": "red",
        "own": "own",
        "look": "stray",
    }.items():
        assert file in repo.files(ran.tasks[id]["ref"])
    assert ran.tasks["idle"]["ref"] is None and ran.tasks["look"]["summary"] == "found it"

    text = cli("status").out
    for words in ("partial, 3 of 8 tasks done", "exited 3", "out of cheese", "It needs crash"):
        assert words in text
    assert "timed out after 1 s" in text and f"braidwork accept {ran.json['run']}" in text


def test_a_run_with_nothing_done_has_failed_and_one_with_no_check_says_so(cli):
    ran = cli("run", "--plan", cli.plan({"a": "false"}))
    assert ran.code == 1 and ": failed, 0 of 1 task done" in ran.out and "unchecked" in ran.out


def test_the_checkout_is_byte_for_byte_as_it_was(cli, repo):
    repo.commit({".gitignore": "*.log\n", "code": "1\n"})
    repo.write({"code": "stashed\n"})
    repo.git("stash")
    repo.write({"code": "staged\n"})
    repo.git("add", "code")
    repo.write({"code": "unstaged\n", "new": "untracked\n", "x.log": "ignored\n"})
    os.utime(repo.path / "README.md")  # a plain `git status` would now rewrite the index
    before = contents(repo.path)

    ran = cli.run(
        {"a": "cat code > seen; echo 2 > code; git add -A", "b": "touch b; false"}, check="true"
    )

    after = contents(repo.path)
    ours = (
        "objects",
        "worktrees",
        "braidwork",
        "refs/braidwork",
        "refs/heads/braidwork",
        "logs/refs/heads/braidwork",
        "reftable",
    )
    before = {name: data for name, data in before.items() if "/reftable/" not in name}
    new = after.keys() - before.keys()
    assert all(name.removeprefix(".git/").startswith(ours) for name in new), new
    assert {name: after[name] for name in before} == before
    assert repo.read(ran.json["head"], "seen") == "1"
    assert "Workers will not see your uncommitted changes to code, new." in ran.err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "--plan", "nowhere.toml"], "Cannot read nowhere.toml"),
        (["run", "--plan", {"a": {"command": "x", "needs": "b"}}], "needs 'b'"),
        (["run", "--plan", {"a": {"prompt": "Do."}}], "Set ANTHROPIC_API_KEY"),
        (["run", "--plan", {"a": {"prompt": "Do.", "worker": "codr"}}], "Did you mean 'coder'"),
        (["run", "--plan", {"a": "x"}, "--base", "mian"], "no commit 'mian'"),
        (["run", "--plan", {"a": "x"}, "--jobs", "0"], "--jobs"),
        (["run", "--plan", {"a": "x"}, "--jobs", "many"], "--jobs"),
        (["run", "--plan", {"a": "x"}, "--jbos", "1"], "--jbos"),
        (["run", "--plan", {"a": "x"}, "--only", "b"], "no task 'b'"),
        (["run", "A goal"], "Set ANTHROPIC_API_KEY"),
        (["run", " "], "The goal is empty"),
        (["run"], "either a goal or a plan"),
        (["plan", "A goal", "-o", "plan.md"], ".toml, .json or .yaml"),
        (["-C", "..", "run", "A goal"], "is not in a git repository"),
        (["status", "-C", "nowhere"], "There is no folder"),
        (["status"], "There is no run"),
        (["accept", "123"], "There is no run '123'"),
    ],
    ids=str,
)
def test_bad_input_exits_2_with_one_message_and_makes_nothing(cli, repo, home, arguments, said):
    before = sorted(repo.path.rglob("*"))
    ran = cli(*(cli.plan(word) if isinstance(word, dict) else word for word in arguments))
    assert (ran.code, ran.out) == (2, "")
    assert said in ran.err and ran.err.startswith("error: ") and ran.err.count("\n") == 1
    assert sorted(repo.path.rglob("*")) == before and not any(home.iterdir())


def test_a_dollar_limit_on_an_unpriced_model_names_the_setting(cli, repo, anthropic):
    flags = ("--model", "anthropic:unlisted", "--max-budget-usd", 5)
    ran = cli.run({"a": {"prompt": "Look.", "read_only": True}}, *flags)
    assert ran.code == 2 and '[prices."anthropic:unlisted"]' in ran.err

    repo.write(
        {"braidwork.toml": '[prices."anthropic:unlisted"]\ninput = 2\noutput = 2\ncache_write = 2'}
    )
    ran = cli.run({"a": {"prompt": "Look.", "read_only": True}}, *flags)
    assert ran.json["usage"]["cost_usd"] == pytest.approx(anthropic.billed * 2e-6)


def test_a_branch_in_the_way_of_ours_is_named(cli, repo):
    repo.git("branch", "braidwork")
    ran = cli.run({"a": "true"})
    assert ran.code == 2 and "git branch -m braidwork" in ran.err


def test_a_flag_beats_the_environment_then_the_plan_then_the_file(cli, repo, monkeypatch):
    repo.write({"braidwork.toml": 'jobs = 1\nmax-turns = 1\ncheck = "file"\nsetup = "file"\n'})
    monkeypatch.setenv("BRAIDWORK_JOBS", "3")
    monkeypatch.setenv("BRAIDWORK_MAX_TURNS", "3")
    ran = cli.run(
        {"a": {"prompt": "Do."}}, "--dry-run", "--jobs", 4, jobs=2, max_turns=2, check="plan"
    )
    assert ran.json == {
        "jobs": 4,
        "max_turns": 3,
        "check": "plan",
        "setup": "file",
        "tasks": [{"id": "a", "needs": [], "prompt": "Do."}],
    }
    assert repo.refs("refs/heads") == ["refs/heads/main"]

    monkeypatch.setenv("BRAIDWORK_JOBS", "lots")
    assert "BRAIDWORK_JOBS" in cli.run({"a": "true"}).err


def test_commands_know_their_run_task_and_slot(cli, repo):
    say = 'echo "$BRAIDWORK_RUN $BRAIDWORK_TASK" > said; test "$BRAIDWORK_SLOT" -lt 3'
    check = 'test -n "$BRAIDWORK_RUN" -a -n "$BRAIDWORK_SLOT" -a -z "$BRAIDWORK_TASK"'
    ran = cli.run({"é/$(x)": say}, check=check)
    assert repo.read(ran.json["head"], "said") == f"{ran.json['run']} é/$(x)"


def test_base_names_where_to_start_and_what_accept_moves(cli, repo):
    repo.branch("release", {"version": "1"})
    ran = cli.run({"a": "cp version copy"}, "--base", "release")
    assert cli("accept").code == 0
    assert repo.git("rev-parse", "release") == ran.json["head"]
    assert repo.files("main") == ["README.md"]


def test_for_each_makes_a_task_for_each_batch(cli, repo):
    repo.commit({"-a.txt": "", "b c.txt": "", "deep/$(d).txt": ""})
    tasks = {
        "fill": {"command": "echo x | tee {files}", "for_each": "**/*.txt", "batch": 2},
        "count": {"command": "cat ./*.txt deep/* > all", "needs": "fill"},
    }
    ran = cli.run(tasks)
    assert {id: task["files"] for id, task in ran.tasks.items()} == {
        "fill-1": ["-a.txt", "b c.txt"],
        "fill-2": ["deep/$(d).txt"],
        "count": ["all"],
    }
    assert repo.read(ran.json["head"], "all") == "x\nx\nx"
    assert list(cli.run(tasks, "--only", "fill-2").tasks) == ["fill-2"]
    assert list(cli.run(tasks | {"fill-9": "true"}, "--only", "fill").tasks) == ["fill-1", "fill-2"]


def test_a_red_base_stops_the_run_and_shows_why(cli):
    ran = cli.run({"a": "touch a; sleep 1000"}, check="pytets")
    assert (ran.code, ran.json["status"], ran.statuses) == (1, "stopped", {"a": "stopped"})
    assert "not found" in ran.json["reason"] and "--allow-red-base" in ran.json["reason"]


@pytest.mark.parametrize(("second", "status"), [("touch two", "done"), ("touch other", "failed")])
def test_from_an_allowed_red_base_the_last_check_decides(cli, second, status):
    ran = cli.run({"a": "touch one", "b": second}, "--allow-red-base", check="ls one two")
    assert (ran.json["status"], set(ran.statuses.values())) == (status, {"merged"})


def test_a_failing_setup_stops_the_run_once(cli):
    ran = cli.run({f"t{n}": "true" for n in range(9)}, "--jobs", 1, setup="echo no network; false")
    assert ran.json["status"] == "stopped" and "no network" in ran.json["reason"]
    assert ran.err.count("started") == 1


def test_the_runs_timeout_stops_it_and_keeps_the_work(cli, repo, tmp_path):
    clock, plan = Clock(cli), cli.plan({"a": f"touch a {tmp_path}/began; sleep 1000"})
    process = cli.spawn("run", "--plan", plan, "--json", "--timeout", LIMIT)
    eventually((tmp_path / "began").exists)
    clock.advance()
    ran = cli.finish(process)
    assert (ran.code, ran.json["status"], ran.tasks["a"]["stop"]) == (1, "stopped", "timeout")
    assert "a" in repo.files(ran.tasks["a"]["ref"])


def test_escapes_and_markup_stay_text(cli, repo):
    title = "[bold]x[/bold] \x1b]0;owned\x07"
    tasks = {"a": {"title": title, "command": "touch a"}, "b": r"printf '\033[2J[/x]'; false"}
    ran = cli("run", "--plan", cli.plan(tasks))
    assert "\x1b" not in ran.out + ran.err + repo.git("log", "--all")
    assert "[bold]x[/bold]" in ran.out and "[2J[/x]" in ran.out


def test_a_run_goes_on_when_nobody_reads_its_progress(cli):
    process = cli.spawn("run", "--plan", cli.plan({"a": "touch a"}), "--json")
    process.stderr.close()
    process.stderr = None
    ran = cli.finish(process)
    assert (ran.code, ran.statuses) == (0, {"a": "merged"})


def test_a_history_replays_to_the_same_tree(tmp_path):
    lines = [f"line {n}\n" for n in range(30)]
    repo = Repo.make(tmp_path / "clone", {"text": "".join(lines), "test.sh": "true\n"})
    base = repo.git("rev-parse", "HEAD")
    for number in (0, 29, 1):
        lines[number] = f"changed {number}\n"
        repo.commit({"text": "".join(lines)})
    repo.commit({"image.bin": "\0\1\2"})
    repo.commit({"test.sh": "test -e image.bin\n"})

    script = [sys.executable, ROOT / "benchmarks/replay.py", repo.path, base, "5"]
    script += ["--check", "sh test.sh"]
    plan = tomllib.loads(subprocess.run(script, capture_output=True, text=True).stdout)
    assert [[need[:2] for need in task["needs"]] for task in plan["tasks"]] == [
        [],
        [],
        ["01"],
        [],
        ["04"],
    ]
    ran = subprocess.run([*script, "--run"], capture_output=True, text=True)
    assert ran.returncode == 0 and "5 of 5 merged; the tree equals" in ran.stdout


def test_the_demo_says_what_is_scripted_and_can_be_accepted(cli, tmp_path):
    ran = cli("demo", "--json", "-C", tmp_path)
    assert (ran.code, set(ran.statuses.values())) == (0, {"merged"})
    assert "The model in this demo is scripted" in ran.err
    assert ran.tasks["report"]["needs"] == ["words", "sentences"]
    (sample,) = tmp_path.glob("braidwork-demo-*")
    assert cli("accept", "-C", sample).code == 0 and (sample / "textstats/report.py").exists()
