"""The command line, as its user runs it."""

import contextlib
import json
import os
import pty
import subprocess
import sys
from dataclasses import dataclass

import pytest

from braidwork.cli.app import main
from tests.support.anthropic_server import prompt_of, tools_of, turn_of, use
from tests.support.programs import require


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out.startswith("{"), self.err
        return json.loads(self.out)

    @property
    def tasks(self):
        return {task["id"]: task for task in self.json["tasks"]}

    @property
    def statuses(self):
        return {id: task["status"] for id, task in self.tasks.items()}


class Cli:
    """Calls run in this process, which is quick. `spawn` is for what needs a process of its own."""

    def __init__(self, repo, scratch, capsys):
        self.repo, self.scratch, self._capsys = repo, scratch, capsys
        self.spawned = []

    def __call__(self, *args):
        self._capsys.readouterr()
        code = main([str(arg) for arg in args])
        return Ran(code, *self._capsys.readouterr())

    def plan(self, tasks, **settings):
        """Write a plan. `tasks` maps ids to a command, or to a task's other keys."""
        entries = [
            {"id": id, **({"command": task} if isinstance(task, str) else task)}
            for id, task in tasks.items()
        ]
        path = self.scratch / "plan.json"
        path.write_text(json.dumps({**settings, "tasks": entries}))
        return path

    def run(self, tasks, *flags, **settings):
        return self("run", "--plan", self.plan(tasks, **settings), "--json", *flags)

    def unprivileged(self, *args):
        """Without root's right to ignore file modes."""
        drop = "--bounding-set=-dac_override,-dac_read_search,-fowner"
        prefix = [require("setpriv"), drop] if os.geteuid() == 0 else []
        return self.finish(self.spawn(*args, prefix=prefix))

    def spawn(self, *args, prefix=(), **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [*prefix, sys.executable, "-m", "braidwork", *map(str, args)]
        self.spawned.append(subprocess.Popen(argv, text=True, **pipes | options))
        return self.spawned[-1]

    @staticmethod
    def finish(process):
        out, err = process.communicate(timeout=120)
        return Ran(process.returncode, out, err)


class Terminal:
    """The command, with a pseudo-terminal for its input and progress."""

    def __init__(self, cli, *args):
        self._ours, theirs = pty.openpty()
        self._process = cli.spawn(*args, stdin=theirs, stderr=theirs)
        os.close(theirs)

    def read_until(self, words):
        screen = b""
        while words.encode() not in screen:
            screen += os.read(self._ours, 4096)
        return screen.decode(errors="replace")

    def type(self, line):
        os.write(self._ours, f"{line}\n".encode())

    def finish(self):
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while os.read(self._ours, 4096):
                pass
        os.close(self._ours)
        return Cli.finish(self._process)


@pytest.fixture
def cli(repo, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(repo.path)
    made = Cli(repo, tmp_path, capsys)
    yield made
    for process in made.spawned:
        process.kill()
        process.communicate()


MET = use("verdict", met=True, missing=[], evidence="It works.")


def speaker_of(body):
    """The task that a request is for; "planner"; "verifier", of the goal; or "verifier_TASK"."""
    if "verdict" in tools_of(body):
        task = prompt_of(body).partition("The task to verify (")[2].partition("):")[0]
        return f"verifier_{task}" if task else "verifier"
    if "run_plan" in tools_of(body):
        return "planner"
    return prompt_of(body).partition("Your task (")[2].partition("):")[0]


def by_task(**scripts):
    """A server's script: for each task, and for "planner", its replies turn by turn.

    A reply may be a function of the request's body. By default, the verifier finds a goal met.
    """
    scripts = {"verifier": [MET]} | scripts

    def script(body):
        reply = scripts[speaker_of(body)][turn_of(body)]
        return reply(body) if callable(reply) else reply

    return script


def said_last(body):
    """The text and tool results in a request's last message."""
    blocks = body["messages"][-1]["content"]
    return "\n".join(block.get("text") or block["content"] for block in blocks)
