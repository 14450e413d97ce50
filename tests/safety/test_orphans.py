"""However a command or braidwork ends, nothing that the command started is left."""

import signal
import subprocess
import sys
import uuid

import pytest

from tests.support.clock import LIMIT, Clock
from tests.support.processes import eventually
from tests.support.sandboxes import use_backend

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a subreaper")
SPAWN_DESCENDANTS = """
    sh nap.sh background &
    setsid sh nap.sh session &
    (sh nap.sh double-fork &)
    (setsid sh -c 'sh nap.sh daemon &' > /dev/null 2>&1 &)
    (trap '' TERM; setsid sh nap.sh deaf &)
    (sh nap.sh stopped & until test -e stopped.up; do sleep 0.01; done; kill -STOP $!)
    until test $(ls *.up | wc -l) = 6; do sleep 0.01; done; touch ready
"""
GOT_SIGTERM = [
    f"{name}.term" for name in ("background", "daemon", "double-fork", "session", "stopped")
]


@pytest.fixture
def alive(repo):
    """Lists the processes of nap.sh, by a unique argument: a sandbox gives them other ids."""
    word = f"1000.{uuid.uuid4().int}"
    nap = f"trap 'echo > $1.term; exit' TERM; sleep {word} & touch $1.up; wait"
    repo.commit({"nap.sh": nap})

    def alive():
        listed = subprocess.run(["ps", "-Aww", "-o", "args="], capture_output=True, text=True)
        return [line for line in listed.stdout.split("\n") if word in line]

    return alive


@pytest.fixture(params=["off", "bubblewrap", "Landlock"])
def any_sandbox(request, tmp_path_factory, monkeypatch):
    if request.param != "off":
        use_backend(request.param, tmp_path_factory.mktemp("bin"), monkeypatch)


@pytest.mark.parametrize(("then", "stop"), [("true", "done"), ("sleep 1000", "timeout")])
def test_descendants_get_sigterm_and_end_with_their_command(
    cli, home, alive, any_sandbox, then, stop
):
    clock, plan = (
        Clock(cli),
        cli.plan({"a": {"command": SPAWN_DESCENDANTS + then, "timeout": LIMIT}}),
    )
    process = cli.spawn("run", "--plan", plan, "--json")
    if stop == "timeout":
        eventually(lambda: list(home.rglob("ready")))
        clock.advance()
    task = cli.finish(process).tasks["a"]
    assert task["stop"] == stop
    assert alive() == []
    assert [file for file in task["files"] if file.endswith(".term")] == GOT_SIGTERM


def stop_midway(cli, home, alive, number):
    process = cli.spawn(
        "run", "--plan", cli.plan({"a": SPAWN_DESCENDANTS + "sleep 1000"}), "--json"
    )
    eventually(lambda: list(home.rglob("ready")))
    assert len(alive()) == 6
    process.send_signal(number)
    return cli.finish(process)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_descendant_and_keeps_the_work(cli, repo, home, alive, number):
    ran = stop_midway(cli, home, alive, number)
    assert (ran.code, ran.json["status"], alive()) == (130, "stopped", [])
    assert set(GOT_SIGTERM) < set(repo.files(ran.tasks["a"]["ref"]))


def test_kill_9_leaves_no_descendant(cli, home, alive, any_sandbox):
    stop_midway(cli, home, alive, signal.SIGKILL)
    eventually(lambda: not alive())
    assert sorted(file.name for file in home.rglob("*.term")) == GOT_SIGTERM
    assert cli("clean").code == 0


def test_kill_9_also_ends_our_own_git_and_its_filter(cli, repo, home, alive):
    repo.commit({".gitattributes": "README.md filter=slow\n"})
    repo.git("config", "filter.slow.smudge", f"sh {repo.path}/nap.sh {home}/filter")
    process = cli.spawn("run", "--plan", cli.plan({"a": "true"}))
    eventually(alive)
    process.kill()
    eventually(lambda: not alive())
    eventually(lambda: not list(repo.path.glob(".git/worktrees/*/index.lock")))


def test_commands_that_would_wait_for_a_person_return(cli, repo, any_sandbox, monkeypatch):
    for name in ("EDITOR", "VISUAL", "PAGER"):
        monkeypatch.setenv(name, "sleep 1000 #")
    repo.git("config", "core.editor", "sleep 1000 #")
    repo.git("config", "core.pager", "sleep 1000")
    commands = {
        "stdin": "cat; ! read line",
        "terminal": "! (read line < /dev/tty)",
        "editor": "git commit --amend && $EDITOR file",
        "pager": "git --paginate log | $PAGER",
        "server": "setsid sleep 1000 & echo started",
    }
    assert cli.run(commands).statuses == dict.fromkeys(commands, "empty")
