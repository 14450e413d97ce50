"""A run that the release of format 1 stopped half way on Temporal resumes on today's workers."""

import json
import os
import sqlite3
from contextlib import closing

from tests.release.old_runs import STORED, restore
from tests.support.anthropic_server import use
from tests.support.cli import by_task, said_last
from tests.support.fleet import merges


def point_at(repo, **cluster):
    """The journal names the server and the remote that the run had, and those are gone."""
    (path,) = repo.path.glob(".git/braidwork/runs/*/journal.sqlite")
    with closing(sqlite3.connect(path)) as db, db:
        header = json.loads(db.execute("SELECT body FROM header").fetchone()[0])
        header["cluster"] |= cluster
        db.execute("UPDATE header SET body = ?", [json.dumps(header)])


def test_it_resumes_in_mid_conversation(cli, repo, remote, server, temporal, model):
    report = restore(STORED / "1/temporal", repo)
    remote.git("fetch", STORED / "1/temporal/remote.bundle", "+refs/*:refs/*")
    queue = os.environ["TEMPORAL_TASK_QUEUE"]
    point_at(repo, address=server.address, queue=queue, remote=str(remote.path))
    model.script = by_task(
        planner={1: "All are in."},
        cut={1: use("bash", command="cp first third"), 2: "Done."},
        pending=[use("write", path="pending", content=""), "Done."],
    )
    ran = cli("resume", "--json")

    assert (ran.code, ran.json["summary"], ran.json["check"]) == (0, "All are in.", "passed")
    assert merges(repo, ran.json) == ["cut", "merged", "pending"]
    assert "touch second" in said_last(model.requests[0])
    assert ran.tasks["cut"]["files"] == ["first", "second", "third"]
    assert ran.json["usage"]["turns"] == report["usage"]["turns"] + len(model.requests)
    assert remote.git("rev-parse", f"braidwork/{report['run']}") == ran.json["head"]
    assert cli("accept").code == 0
    assert (repo.path / "third").read_text() == "kept\n"
