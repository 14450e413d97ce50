"""Output that is piped, to readers that keep up and to readers that do not."""

import fcntl
import json
import os
import sys
import threading

import pytest
import trio

from braidwork.cli.terminal import screen
from tests.support.anthropic_server import use
from tests.support.cli import by_task
from tests.support.processes import eventually

STREAM = ("--output-format", "stream-json")
CALLS = 150


@pytest.fixture
def chatty(cli, anthropic):
    """A plan whose progress and records are each more than a small pipe holds."""
    writes = [use("write", path=f"{n:060}", content="") for n in range(CALLS)]
    anthropic.script = by_task(a=[writes, "Done."])
    return cli.plan({"a": {"prompt": "Go."}})


def small_pipe():
    reader, writer = os.pipe()
    if sys.platform == "linux":
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    return reader, writer


def test_piped_progress_is_plain_lines_with_no_escapes(cli, anthropic):
    anthropic.script = by_task(a=[use("bash", command="touch a # \x1b[2J"), "\x1b]2;x\x07Done."])
    ran = cli("run", "--plan", cli.plan({"a": {"prompt": "Go."}}))
    said = [row.split(maxsplit=1)[1] for row in ran.err.strip().splitlines()[-3:]]
    assert said == ["a started", "a: bash touch a # [2J", "a merged"]
    assert "\x1b" not in ran.out + ran.err


def test_records_stream_as_they_happen_and_the_report_is_last(cli, anthropic, gate):
    anthropic.script = by_task(a=[use("bash", command=f"{gate.wait}; touch secret"), "Done."])
    process = cli.spawn("run", "--plan", cli.plan({"a": {"prompt": "Go."}}), *STREAM)
    lines = []
    for line in process.stdout:
        lines.append(line)
        if "tool_started" in line:
            gate.open()
    *records, report = map(json.loads, lines)
    assert (process.wait(), report["status"]) == (0, "done")
    assert sum(one.get("token_delta", 0) for one in records) == anthropic.billed
    assert (records[0]["type"], records[-1]["type"]) == ("span_started", "span_ended")
    assert "secret" not in "".join(lines[:-1])


def test_a_resumed_run_streams_only_what_is_new(cli):
    before = cli("run", "--plan", cli.plan({"a": "exit 1"}), *STREAM).out.splitlines()[:-1]
    after = cli("resume", "--retry-failed", *STREAM).out.splitlines()[:-1]
    assert cli("status", "--watch", *STREAM).out.splitlines()[:-1] == before + after


def test_a_stderr_that_nobody_reads_holds_nothing_up(cli, chatty):
    reader, writer = small_pipe()
    ran = cli.finish(cli.spawn("run", "--plan", chatty, "--json", stderr=writer))
    os.close(reader)
    os.close(writer)
    assert (ran.code, len(ran.tasks["a"]["files"])) == (0, CALLS)


def test_a_slow_reader_of_records_holds_nothing_up_and_misses_none(cli, chatty):
    reader, writer = small_pipe()
    process = cli.spawn("run", "--plan", chatty, *STREAM, stdout=writer)
    os.close(writer)
    eventually(lambda: ": done, 1 of 1" in cli("status").out)
    with os.fdopen(reader) as pipe:
        *records, report = map(json.loads, pipe)
    assert sum(one["type"] == "tool_started" for one in records) == CALLS
    assert (process.wait(), report["status"]) == (0, "done")


def test_readers_that_have_gone_do_not_end_the_run(cli, chatty):
    process = cli.spawn("run", "--plan", chatty, *STREAM)
    process.stdout.readline()
    process.stdout.close()
    process.stderr.close()
    assert process.wait() == 0
    cli.spawned.remove(process)


def test_a_backlog_is_bounded_and_what_was_dropped_is_counted(monkeypatch):
    monkeypatch.setattr(screen, "MAX_BACKLOG", 10_000)
    reader, writer = small_pipe()
    read = []
    with os.fdopen(reader) as pipe:
        with os.fdopen(writer, "w") as stream, screen.Outlet(stream) as out:
            for _ in range(100_000):
                out.write("123456789\n")
                assert out.backlog < 10_100
            catching_up = threading.Thread(target=lambda: read.extend(pipe))
            catching_up.start()
            trio.run(out.drain, 30)
        catching_up.join()
    dropped = sum(int(row[1:].split()[0].replace(",", "")) for row in read if "left out" in row)
    assert dropped > 90_000 and dropped + read.count("123456789\n") == 100_000


def test_a_secret_is_hidden_before_its_line_is_shortened(cli, repo, anthropic, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "plain-words-" * 40)
    os.mkfifo(repo.path / ".env")  # nobody writes to it, so it must not be read
    anthropic.script = by_task(a=[use("bash", command=f"touch a # {'plain-words-' * 40}"), "Done."])
    assert "a: bash touch a # [hidden]\n" in cli.run({"a": {"prompt": "Go."}}).err
