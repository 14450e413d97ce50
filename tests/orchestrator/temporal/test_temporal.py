"""What only a run on many machines has: a history to keep small and clean, and more to go wrong."""

import signal
import subprocess
import sys

import anyio
import pytest

from braidwork import Run, UserError
from braidwork.orchestrator.temporal import backend, client, payloads
from braidwork.testing import ScriptedModel
from tests.support.anthropic_server import KEY, use
from tests.support.cli import Terminal, by_task, said_last
from tests.support.processes import eventually


def payloads_in(message):
    for field, value in message.ListFields():
        if field.message_type and not field.message_type.GetOptions().map_entry:
            for part in value if field.is_repeated else [value]:
                yield from [part.data] if type(part).__name__ == "Payload" else payloads_in(part)


def test_the_history_is_renewed_and_holds_nothing_that_anyone_wrote(
    cli, repo, server, temporal, model, monkeypatch
):
    monkeypatch.setattr(client, "HISTORY_EVENTS", 15)
    monkeypatch.setattr(client, "EVENTS_A_JOB", 0)
    model.script = by_task(a=[use("write", path="private-path", content="private"), "private"])
    tasks = {
        "a": {"prompt": "private", "title": "private"},
        "b": {
            "command": "echo private | tee b; ! env | grep 'TEMPORAL_\\|API_KEY'",
            "needs": ["a"],
        },
        "c": "echo private; exit 1",
    }
    ran = cli.run(tasks, *temporal, goal="private", check="echo private")
    assert ran.statuses == {"a": "merged", "b": "merged", "c": "failed"}

    histories = eventually(lambda: (found := server.histories(ran.json["run"]))[1:] and found)
    sent = [data for one in histories for event in one.events for data in payloads_in(event)]
    packed = [data.split(b'"facts":"')[1].split(b'"')[0] for data in sent if b'"facts":' in data]
    facts = [fact for text in packed for fact in payloads.unpack(text.decode())]
    assert {"planned", "attempted", "landed"} <= {fact.kind for fact in facts}
    seen = b"".join(sent).decode() + repr(facts)
    assert "private" not in seen.replace(str(cli.scratch), "") and KEY not in seen


def test_at_a_terminal_the_plan_is_shown_first_and_ctrl_c_stops(cli, temporal, model, tmp_path):
    plan = use("run_plan", tasks=[{"id": "a", "prompt": "Wait a while."}])
    model.script = by_task(planner=[plan], a=[use("bash", command=f"touch {tmp_path}/a; sleep 99")])
    terminal = Terminal(cli, "run", "Wait.", "--json", *temporal)
    assert "Wait a while." in terminal.read_until("Run this plan?")
    assert len(model.requests) == 1
    terminal.type("y")
    eventually((tmp_path / "a").exists)
    cli.spawned[0].send_signal(signal.SIGINT)
    ran = terminal.finish()
    assert (ran.code, ran.json["status"], ran.statuses) == (130, "stopped", {"a": "stopped"})


def refuse(remote, condition):
    hook = remote.path / "hooks/update"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f'#!/bin/sh\nif {condition}; then echo "not allowed here"; exit 1; fi\n')
    hook.chmod(0o755)
    return hook


def test_a_rejected_push_says_why_and_loses_nothing(cli, repo, remote, temporal, shared_fleet):
    hook = refuse(remote, "true")
    ran = cli.run({"a": "touch a", "big": "touch big"}, *temporal)
    assert (ran.code, "not allowed here" in ran.err) == (2, True)

    hook.write_text(
        "#!/bin/sh\ncase $1 in refs/heads/*) file=a;; *) file=big;; esac\n"
        'if git cat-file -e "$3:$file" 2>/dev/null; then echo "no $file here"; exit 1; fi\n'
    )
    ran = cli("resume", "--jobs", 1, "--json")
    assert (ran.code, ran.json["status"]) == (1, "stopped")
    assert "no a here" in ran.json["reason"]
    assert repo.files(ran.tasks["a"]["ref"]) == ["README.md", "a"]

    refuse(remote, 'git cat-file -e "$3:big" 2>/dev/null')
    ran = cli("resume", "--json")
    assert ran.statuses == {"a": "merged", "big": "failed"}
    clone = ran.tasks["big"]["reason"].partition(", in ")[2].partition(", under")[0]
    kept = type(repo)(clone)
    assert "big" in kept.files(kept.refs("refs/braidwork-unsent")[0])


def test_a_conversation_that_the_remote_refuses_fails_its_task_and_is_paid_once(
    cli, remote, temporal, model
):
    refuse(remote, 'git log -p --text "$3" --not --all | grep -q FAKETOKEN')
    model.script = by_task(a=[use("write", path="a", content="FAKETOKEN"), "Wrote FAKETOKEN."])
    ran = cli.run({"a": {"prompt": "Go."}, "b": "touch b"}, *temporal)
    assert ran.statuses == {"a": "failed", "b": "merged"}
    assert "not allowed here" in ran.tasks["a"]["reason"]
    assert ran.json["usage"]["turns"] == len(model.requests) == 2


def test_a_run_stops_even_if_its_news_cannot_be_taken_in(cli, repo, temporal, tmp_path):
    wait = (
        f"touch {tmp_path}/{{0}}; until test -e {tmp_path}/{{1}}; do sleep 0.05; done; touch {{0}}"
    )
    tasks = {
        "a": wait.format("a", "go"),
        "b": {"command": wait.format("b", "never"), "needs": ["a"]},
    }
    run = cli.run(tasks, "--detach", *temporal).json["run"]
    repo.git("switch", f"braidwork/{run}")
    (tmp_path / "go").touch()
    eventually((tmp_path / "b").exists)
    assert "was told to stop" in cli("stop").err
    repo.git("switch", "main")
    eventually(lambda: cli("status", "--json").statuses == {"a": "merged", "b": "stopped"})


def test_a_shallow_clone_is_told_how_to_push(cli, repo, temporal, tmp_path):
    repo.commit({"more": ""})
    repo.git("clone", "--depth=1", repo.path.as_uri(), tmp_path / "shallow")
    ran = cli.run({"a": "touch a"}, "-C", tmp_path / "shallow", *temporal)
    assert ran.code == 2 and "git fetch --unshallow" in ran.err


def test_activities_that_keep_failing_stop_the_run(cli, remote, temporal):
    refuse(remote, 'echo "$1" | grep -q /stints/')
    ran = cli.run({"a": "true"}, *temporal)
    assert (ran.code, ran.statuses) == (1, {"a": "stopped"})
    assert "failed 5 times to attempt a" in ran.json["reason"]
    assert "not allowed here" in ran.json["reason"]


def test_a_task_that_a_reviewer_sends_back_goes_to_the_workers(cli, repo, temporal, model):
    async def send_back():
        run = await Run.open(repo.path)
        await run.tell("a", "Call it good.")
        return await run.execute()

    model.script = by_task(a=[use("write", path="good", content="x"), "Done."])
    assert cli.run({"a": "exit 1"}, *temporal).statuses == {"a": "failed"}
    assert anyio.run(send_back).status == "done"
    assert "Call it good." in said_last(model.requests[0])
    assert cli("status", "--json").statuses == {"a": "merged"}


def test_with_no_worker_it_says_so_and_the_run_can_be_taken_back(cli, afar, monkeypatch):
    monkeypatch.setenv("TEMPORAL_TASK_QUEUE", "deserted")
    monkeypatch.setattr(backend, "WORKER_SECONDS", 0.1)
    monkeypatch.setattr(client, "RECONNECT_SECONDS", 0.1)
    ran = cli.run({"a": "touch a"}, *afar)
    assert ran.code == 2
    assert "No worker listens to the queue deserted" in ran.err and "braidwork worker" in ran.err
    assert cli("status").err.count("No worker listens") == 1
    assert cli("stop", "--json").json["status"] == "stopped"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"--remote": None}, "go together"),
        ({"--remote": "nowhere.git"}, "Could not read"),
        ({"--remote": "https://me:secret@127.0.0.1:9/r.git"}, "holds a login"),
        ({"--temporal": "127.0.0.1:9"}, "Temporal at 127.0.0.1:9 cannot be used"),
        ({"TEMPORAL_NAMESPACE": "missing"}, "missing"),
    ],
)
def test_what_cannot_work_is_refused_before_a_run_is_made(cli, afar, monkeypatch, change, words):
    given = dict(zip(afar[::2], afar[1::2], strict=True)) | change
    monkeypatch.setenv("TEMPORAL_NAMESPACE", given.pop("TEMPORAL_NAMESPACE", "default"))
    ran = cli.run({"a": "touch a"}, *(word for pair in given.items() if pair[1] for word in pair))
    assert (ran.code, words in ran.err, "secret" in ran.err) == (2, True, False), ran.err
    assert "There is no run" in cli("status").err


def test_the_sdk_is_an_extra_that_names_itself(cli):
    hide = "import sys; sys.modules['temporalio'] = None; from braidwork.cli.app import main"
    local = ["run", "--plan", str(cli.plan({"a": "touch a"}))]
    script = f"{hide}; assert main({local}) == 0; sys.exit(main(['worker']))"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ran.returncode, "braidwork[temporal]" in ran.stderr) == (2, True), ran.stderr


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_python_executes_and_accepts_a_run_and_gets_its_events(repo, temporal, model, loop):
    model.script = by_task(a=[use("write", path="a", content="a"), "Done."])
    where = {"temporal": temporal[1], "remote": temporal[3]}
    plan, events = {"tasks": [{"id": "a", "prompt": "Go."}]}, []

    async def main():
        with pytest.raises(UserError, match="cannot be sent to Temporal's workers: model"):
            await Run.create(repo.path, plan=plan, model=ScriptedModel([]), **where)
        job = await Run.create(repo.path, plan=plan, check="true", **where)
        report = await job.execute(on_event=events.append)
        await job.accept()
        return report

    report = anyio.run(main, backend=loop)
    assert report.status == "done" and (repo.path / "a").exists()
    assert [e.arguments["path"] for e in events if e.type == "tool_started"] == ["a"]
    assert sum(e.usage.tokens for e in events if e.type == "charged") == report.usage.tokens
