"""What `accept` says before it moves anything, and what every view knows afterwards."""

import re
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from braidwork.orchestrator.storage.journal import Journal
from tests.cli.views.review.test_server import ask
from tests.support.cli import Terminal

LIST = 'ENABLED = {\n    "session",\n%s}\n'
RESOLVED = "A conflict in settings.py was resolved by rule."
TASKS = {"a": "touch a", "tax": "touch tax", "z": "touch z"}


@pytest.fixture
def mine(cli, repo):
    """A newer commit on main that conflicts with the run in a way that a rule resolves."""
    repo.commit({"settings.py": LIST % ""})
    repo.branch("cache", {"settings.py": LIST % '    "cache",\n'})
    cli("merge", "cache", "--check", "true")
    return repo.commit({"settings.py": LIST % '    "auth",\n'})


def left_out(cli):
    return [id for id, task in cli("status", "--json").tasks.items() if task["left_out"]]


def cleaned(cli):
    return bool(cli("clean", "--json").json["runs"])


@pytest.mark.parametrize("flags", [[], ["--squash"]], ids=str)
def test_with_nobody_to_ask_a_resolved_conflict_is_reported(cli, mine, flags):
    ran = cli("accept", "--json", *flags)
    assert ran.json["conflicts"] == [{"path": "settings.py", "resolved_by": "rule", "doubts": []}]
    assert RESOLVED in ran.err


@pytest.mark.parametrize("answer", ["y", "n"])
def test_at_a_terminal_it_is_shown_before_anything_moves(cli, repo, mine, answer):
    terminal = Terminal(cli, "accept")
    screen = terminal.read_until("[Y/n]")
    assert "settings.py was resolved by rule" in screen and '+    "cache",' in screen
    assert repo.git("rev-parse", "main") == mine
    repo.git("switch", "-qc", "feature")
    terminal.type(answer)
    assert terminal.finish().code == (0 if answer == "y" else 2)
    assert ("cache" in repo.read("main", "settings.py")) == (answer == "y")
    assert (repo.git("rev-parse", "feature"), repo.git("status", "--short")) == (mine, "")


def test_yes_does_not_ask(cli, mine):
    ran = Terminal(cli, "accept", "--yes").finish()
    assert ran.code == 0 and "Conflicts were resolved in settings.py" in ran.out


def test_the_page_shows_it_before_anything_moves(repo, mine, page, serve):
    page.goto(serve()[1])
    for _ in range(2):  # an answer holds only for the commit that it was about
        page.get_by_role("button", name="Accept into main").click()
        expect(page.locator("#notice.yellow")).to_contain_text(RESOLVED)
        assert repo.git("rev-parse", "main") == mine
        mine = repo.commit({})
    repo.git("reset", "-q", "HEAD^")
    page.get_by_role("button", name="Accept into main").click()
    expect(page.locator("footer")).to_contain_text("Accepted into main")
    assert "cache" in repo.read("main", "settings.py")


def test_a_program_that_posts_is_told(cli, mine, serve):
    status, said, _ = ask(serve()[1], "/accept", {"head": cli("status", "--json").json["head"]})
    assert status == 200 and RESOLVED in said


def test_every_view_knows_what_was_left_out(cli, tmp_path):
    cli.run(TASKS)
    cli("accept", "--without", "tax")
    assert left_out(cli) == ["tax"] and not cleaned(cli)
    for command in ("status", "review"):
        assert re.search(r"left out +tax|tax +left out", cli(command).out)
    changes, _, rest = cli("review", "--markdown").out.partition("## Left out")
    assert "2 files" in changes and "`tax`" not in changes and "`tax`" in rest
    cli("review", "--html", tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text()
    assert html.count(">left out</span>") == 1 and "with tax left out" in html


@pytest.mark.parametrize("flags", [[], ["--squash"], ["--without", "tax"]], ids=str)
def test_after_a_reset_the_run_is_not_accepted(cli, repo, flags):
    base = cli.run(TASKS).json["base"]
    cli("accept", *flags)
    repo.git("reset", "-q", "--hard", base)
    assert cli("status", "--json").json["accepted"] is None and left_out(cli) == []
    assert "braidwork accept" in cli("status").out and not cleaned(cli)
    assert cli("accept").code == 0 and repo.files("main") == ["README.md", *TASKS]
    assert cleaned(cli)


@pytest.mark.parametrize("flags", [[], ["--squash"], ["--without", "tax"]], ids=str)
def test_after_a_revert_the_run_is_not_accepted(cli, repo, flags):
    cli.run(TASKS)
    old = repo.commit({"mine": ""})
    new = cli("accept", "--json", *flags).json["new"]
    repo.commit({"a": "edited\n"})
    assert cli("status", "--json").json["accepted"] == new
    repo.git("restore", "--source", old, "--staged", "--worktree", ".")
    repo.git("commit", "-qm", "Revert the run")
    report = cli("status", "--json").json
    assert report["accepted"] is None and "later commits on main undid" in report["reason"]
    ran = cli("accept")
    assert ran.code == 2 and "`git revert` those commits" in ran.err
    repo.git("revert", "--no-edit", "HEAD")
    assert cli("status", "--json").json["accepted"] == new


def test_a_reset_to_an_earlier_accept_goes_back_to_that_one(cli, repo, tmp_path):
    cli.run(TASKS | {"late": f"ls {tmp_path}/ready && touch late"})
    first = cli("accept", "--squash", "--without", "tax", "--json").json["new"]
    (tmp_path / "ready").touch()
    cli("resume", "--retry-failed")
    cli("accept")
    repo.git("reset", "-q", "--hard", first)
    assert cli("status", "--json").json["accepted"] is None and left_out(cli) == ["tax"]
    assert cli("accept", "--json").json["tasks"] == ["late"] and "tax" not in repo.files("main")


def test_an_amended_squash_is_still_accepted_while_it_has_the_work(cli, repo):
    cli.run(TASKS)
    cli("accept", "--squash", "--without", "tax")
    repo.git("commit", "-q", "--amend", "-m", "My words")
    assert cli("status", "--json").json["accepted"] == repo.git("rev-parse", "main")
    assert "already has" in cli("accept").out and left_out(cli) == ["tax"]
    repo.git("rm", "-q", "a")
    repo.git("commit", "-q", "--amend", "--no-edit")
    assert cli("status", "--json").json["accepted"] is None


def test_a_task_is_no_longer_left_out_once_the_user_merges_the_branch(cli, repo):
    branch = cli.run(TASKS).json["branch"]
    cli("accept", "--without", "tax")
    repo.git("merge", "-q", "--no-edit", branch)
    assert left_out(cli) == [] and cleaned(cli)


def test_an_accept_that_the_journal_recorded_is_read(cli, repo):
    run = cli.run(TASKS).json
    new = cli("accept", "--without", "tax", "--json").json["new"]
    folder = repo.path / ".git/braidwork/runs" / run["run"]
    (folder / "accepted.json").unlink()
    with closing(Journal(folder / "journal.sqlite")) as journal:
        journal.update(accepted=new, accepted_head=run["head"], left_out=("tax",))
    assert cli("status", "--json").json["accepted"] == new and left_out(cli) == ["tax"]
    repo.git("reset", "-q", "--hard", run["base"])
    assert cli("status", "--json").json["accepted"] is None and not cleaned(cli)


@pytest.mark.parametrize("brought", [False, True], ids=["task", "branch"])
def test_the_advice_for_a_held_task_does_not_bring_back_what_was_left_out(cli, repo, brought):
    if brought:
        repo.branch("a", {"README.md": "a\n"})
        repo.branch("tax", {"tax": ""})
        repo.git("switch", "-q", "tax")
        repo.branch("held", {"README.md": "held\n"})
        repo.git("switch", "-q", "main")
        cli("merge", "a", "tax", "held")
    else:
        # Both start on top of `tax`, and `held` ends only when `a` has landed.
        landed = "git log --branches='braidwork/*' --format=%B | grep -qx 'Braidwork-Task: a'"
        held = f"until {landed}; do sleep 0.05; done; echo held > README.md"
        started = cli.scratch / "started"
        tasks = {
            "tax": "touch tax",
            "a": f"until ls {started}; do sleep 0.05; done; echo a > README.md",
            "held": {"command": f"touch {started}; {held}", "needs": "tax"},
        }
        cli.run(tasks, "--jobs", 3, max_repairs=0)
    assert "tax" in repo.files(cli("status", "--json").tasks["held"]["ref"])

    cli("accept", "--without", "tax")
    assert "--task held`, then `braidwork submit" in cli("status").out
    Path(cli("open", "--task", "held").out.strip(), "README.md").write_text("held\n")
    cli("submit", "--task", "held"), cli("resume")
    # It needs `tax`, or has its commits, so it stays out with that.
    assert "nothing left to accept" in cli("accept").err
    assert repo.files("main") == ["README.md"] and repo.read("main", "README.md") == "a"


def test_the_doubts_about_a_plausible_merge_are_shown(cli, repo):
    repo.commit({"a.py": "def f(): ...\n"})
    repo.branch("theirs", {"a.py": "def f(b=2): ...\n"})
    cli("merge", "theirs", "--check", "true")
    repo.commit({"a.py": "def f(a=1): ...\n"})
    ran = cli("accept", "--json")
    (doubt,) = ran.json["conflicts"][0]["doubts"]
    assert "both sides added parameters" in doubt and f"only plausible: {doubt}" in ran.err
