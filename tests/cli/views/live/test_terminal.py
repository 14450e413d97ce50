"""The live view, in tmux."""

import os
import re
import signal
import threading
from pathlib import Path

from braidwork.orchestrator.review.format import rounded
from tests.support.anthropic_server import KEY, use
from tests.support.cli import by_task, said_last
from tests.support.processes import eventually

HINT = "Ctrl-C stops the run"
COLOUR = re.compile(r"\x1b\[(\d+;)*[349][0-8][;m]")


def test_a_goal_shows_as_a_tree_that_steps_aside_for_each_question(
    cli, anthropic, terminal, gate, repo, tmp_path
):
    repo.commit({"braidwork.toml": '[workers.coder]\nask = "deploy*"'})
    tasks = [{"id": "a", "prompt": "Write a."}, {"id": "b", "prompt": "Write b.", "needs": "a"}]
    anthropic.script = by_task(
        planner=[use("run_plan", tasks=tasks), "Done."],
        a=[use("bash", command="deploy; touch a"), use("bash", command=gate.wait), "Wrote a."],
        b=[use("write", path="b", content=""), "Wrote b."],
    )
    editor = "EDITOR='echo in the editor; read _; sed -i s/Write/Make/'"
    terminal.braidwork("run", "Make a and b", "--check", "true", "--max-budget-usd", 5, env=editor)
    terminal.wait_for("Write a.", r"Run this plan\?")
    terminal.type("e")
    terminal.wait_for("^in the editor")
    assert not terminal.has_picture
    terminal.press("Enter")
    terminal.wait_for(r"Make b\..*\s+Run this plan\?")
    terminal.type("y")
    terminal.wait_for("a asks to run:", r"Allow it\?")
    assert not terminal.has_picture
    terminal.type("y")

    terminal.wait_for(
        r"^Make a and b .* \d:\d\d of 12 h$",
        r"^Tasks +╌+  0 of 2 done, 1 running$",
        r"^Budget +╌+  \$0\.0\d+ of \$5\.00, [\d.]+k of 200M tokens$",
        r"^. planner +running +1 of 4 jobs busy +1 +[\d.]+k? +\$0\.0\d +\d:\d\d$",
        r"^├─. a +running +bash until test .*… +2 +[\d.]+k? +\$0\.0\d +\d:\d\d$",
        r"^└─· b +pending +needs a$",
        r"^Queue +empty\n +last check passed on \w{8}",
    )
    assert COLOUR.search(terminal.screen("-e"))
    gate.open()
    assert terminal.exit_code() == 0
    assert "Allow it? [y/n] y" in terminal.screen() and "2 of 2 tasks done" in terminal.screen()


def test_two_hundred_tasks_fit_any_size_and_ctrl_c_puts_the_terminal_back(cli, terminal, gate):
    tasks = {f"t{n:03}": gate.wait for n in range(200)}
    tasks |= {"t000": "touch done", "t001": "exit 7"}
    terminal.braidwork("run", "--plan", cli.plan(tasks), "--jobs", 2)
    rows = ("t000 +merged", "t001 +failed +The command exited 7", "t003 +running +until test")

    for columns, height, shown in ((80, 24, 13), (200, 50, 39), (60, 12, 4), (80, 24, 13)):
        terminal.resize(columns, height)
        more = f"^└─… {200 - shown} more: {200 - shown} pending$"
        screen = terminal.wait_for(*rows, more, "1 of 200 done, 2 running, 1 failed")
        assert (screen.count("├─"), screen.count("Tasks")) == (shown, 1)

    terminal.press("C-c")
    assert terminal.exit_code() == 130
    history = terminal.screen("-S", "-")
    assert "Stopping, and saving" in history and "stopped, 1 of 200 tasks done" in history


def test_ctrl_z_and_a_second_ctrl_c_put_the_terminal_back(cli, terminal, gate):
    terminal.braidwork("run", "--plan", cli.plan({"a": f"trap '' TERM; {gate.wait}"}))
    terminal.wait_for("a +running +trap")
    terminal.press("C-z")
    assert terminal.exit_code() == 148
    terminal.type("clear; fg; echo exit=$?")
    terminal.wait_for("a +running +trap")
    terminal.press("C-c")
    eventually(lambda: "Stopping" in terminal.screen())
    terminal.press("C-c")
    assert terminal.exit_code() == 130


def test_what_a_worker_says_cannot_steer_the_terminal_and_no_color_is_heeded(
    cli, anthropic, terminal, gate
):
    escapes = "\x1b]2;taken\x07\x1b[?1049l\x1b[31m\x9b2J"
    anthropic.script = by_task(a=[use("bash", command=f"{gate.wait} # {escapes}"), escapes])
    loud = r"printf '\033]2;taken\007\033[?7l\033[31mred'; exit 1"
    tasks = {"a": {"prompt": "Go.", "title": escapes}, "b": loud}
    terminal.resize(200, 50)
    terminal.braidwork("run", "--plan", cli.plan(tasks, goal=f"[red]{escapes}"), env="NO_COLOR=1")
    terminal.wait_for(r"^\[red\] \]2;taken", "a +running +bash until", "b +failed", HINT)
    assert terminal.has_picture and not COLOUR.search(terminal.screen("-e"))
    gate.open()
    assert terminal.exit_code() == 1
    assert not COLOUR.search(terminal.screen("-e"))
    assert "taken" not in terminal("display-message", "-p", "#{pane_title}")


def test_watch_attaches_to_a_detached_run_which_outlives_the_terminal(
    cli, anthropic, terminal, gate
):
    anthropic.script = by_task(a=[use("bash", command=f"touch a; {gate.wait}"), "Done."])
    tasks = {"a": {"prompt": "Go."}, "race": {"command": f"touch b; {gate.wait}", "attempts": 2}}
    terminal.braidwork("run", "--plan", cli.plan(tasks), "--detach")
    assert terminal.exit_code() == 0
    terminal.braidwork("status", "--watch")
    terminal.wait_for(
        r"^├─. a +running +bash touch a; .* 1 +[\d.]+k? +\$0\.0\d +\d:\d\d$",
        r"^└─. race +running +2 at once.*\n  ├─. command.*\n  └─. command",
        "Ctrl-C stops watching",
    )
    terminal.press("C-c")
    assert terminal.exit_code() == 130
    terminal.close()

    assert cli("status", "--json").json["status"] == "running"
    gate.open()
    assert cli("status", "--watch", "--json").statuses == {"a": "merged", "race": "merged"}


def test_the_planners_question_takes_the_picture_down_and_early_typing_answers_nothing(
    cli, anthropic, terminal
):
    may_ask, may_plan = threading.Event(), threading.Event()
    ask, plan = use("ask_user", question="Which colour?"), [{"id": "a", "prompt": "Paint."}]
    anthropic.script = by_task(
        planner=[
            lambda body: may_ask.wait(60) and ask,
            lambda body: may_plan.wait(60) and use("run_plan", tasks=plan),
        ]
    )
    terminal.braidwork("run", "Paint it")
    terminal.wait_for("planner +running +thinking")
    terminal.type("too soon")
    may_ask.set()
    terminal.wait_for(r"^The planner asks: Which colour\?\n>")
    assert not terminal.has_picture
    terminal.type("Teal\nyes, and matt")  # as if pasted
    terminal.wait_for(r"planner +running +after ask_user Which colour\?")
    terminal.press("Enter")
    may_plan.set()
    terminal.wait_for(r"Run this plan\?")
    terminal.type("n")
    assert terminal.exit_code() == 1
    assert [said_last(body) for body in anthropic.requests] == ["Paint it", "Teal"]
    assert "The plan was declined." in terminal.screen()


def test_known_secrets_are_hidden_in_the_picture_the_log_and_the_report(
    cli, repo, anthropic, terminal, gate
):
    secret = "correct horse battery"
    repo.write({".env": f'DB_PASSWORD="{secret}"\n'})
    anthropic.script = by_task(a=[use("bash", command=f": {secret} {KEY}; {gate.wait}"), secret])
    tasks = {"a": {"prompt": "Go."}, "b": f": {secret}; {gate.wait}; cat {repo.path}/.env; exit 1"}
    log = Path(cli.run(tasks, "--detach").json["log"])
    terminal.resize(200, 50)
    terminal.braidwork("status", "--watch")
    terminal.wait_for(r"a +running +bash : \[hidden\] \[hidden\];", r"b +running +: \[hidden\];")
    gate.open()
    assert terminal.exit_code() == 1
    assert 'DB_PASSWORD="[hidden]"' in terminal.screen()
    assert "a: bash : [hidden] [hidden];" in log.read_text()
    assert "horse" not in terminal.screen("-S", "-") + log.read_text()


def test_after_a_crash_the_picture_counts_the_call_that_was_cut_off(cli, anthropic, terminal, gate):
    killed = threading.Event()
    waiting = use("bash", command=f"touch a; {gate.wait}")
    anthropic.script = by_task(a=[lambda body: killed.wait(60) and waiting, "Done."])
    pid = cli.run({"a": {"prompt": "Go."}}, "--detach").json["pid"]
    eventually(lambda: anthropic.requests)
    os.kill(pid, signal.SIGKILL)
    assert cli("status", "--watch").code == 1
    killed.set()

    terminal.braidwork("resume")
    screen = terminal.wait_for("a +running +bash touch a")
    usage = cli("status", "--json").json["usage"]
    tokens = rounded(usage["input_tokens"] + usage["output_tokens"])
    assert usage["estimated"] and f" {tokens} of 200M tokens" in screen
