"""What does not land goes back to its worker, on the new head."""

import re

import pytest

from tests.support.anthropic_server import use
from tests.support.cli import by_task, said_last, speaker_of

# Both tasks start from the base, and the second ends only when the first has landed.
FIRST_HAS_LANDED = (
    'until git log --oneline "braidwork/$BRAIDWORK_RUN" | grep -q first; do sleep 0.02; done'
)
WAIT = use("bash", command=FIRST_HAS_LANDED)


def write(path, content):
    return use("write", path=path, content=content)


@pytest.fixture
def collide(cli, anthropic, monkeypatch):
    """Runs a command that changes README.md, and a coder that does too and then must repair."""
    monkeypatch.setattr("braidwork.orchestrator.execution.conflict_watch.LEAST_PAUSE", 1000)

    def collide(*repair, **settings):
        anthropic.script = by_task(late=[[write("README.md", "late\n"), WAIT], "Mine.", *repair])
        tasks = {"first": "echo early > README.md; echo Said early.", "late": {"prompt": "Edit."}}
        return cli.run(tasks, **settings)

    yield collide
    assert anthropic.invalid == []


def test_a_conflict_goes_back_with_the_conversation_and_the_other_summary(collide, repo, anthropic):
    ran = collide(use("read", path="README.md"), write("README.md", "early\nlate\n"), "Both kept.")

    late = ran.tasks["late"]
    assert (ran.code, late["repairs"], late["undone"]) == (0, 1, [])
    assert [(c["path"], c["resolved_by"]) for c in late["conflicts"]] == [("README.md", "repair")]
    assert repo.read(ran.json["head"], "README.md") == "early\nlate"
    brief, file = (said_last(body) for body in anthropic.requests[2:4])
    assert "conflicts with first in README.md" in brief and "first: Said early." in brief
    assert "first side is from first, " in brief and "last side is from late:\n<<<<<<< " in brief
    assert "\nearly\n|||||||" in brief and "=======\nlate\n>>>>>>>" in brief
    assert "<<<<<<<" in file and "early" in file and "late" in file
    assert repo.read(f"refs/braidwork-attempts/{ran.json['run']}/late/1", "README.md") == "late"


@pytest.mark.parametrize(("line", "undone"), [("early and late", []), ("# early", ["README.md"])])
def test_a_line_that_a_repair_extends_is_not_taken_back(collide, line, undone):
    assert collide(write("README.md", f"{line}\n"), "Both.").tasks["late"]["undone"] == undone


def test_a_repair_that_drops_the_other_sides_lines_is_flagged(collide, cli):
    ran = collide(write("README.md", "late\n"), "Mine wins.")
    assert (ran.statuses["late"], ran.tasks["late"]["undone"]) == ("merged", ["README.md"])
    assert "The repair of late took back others' lines in README.md" in cli("status").out


def test_repairs_that_leave_markers_are_bounded_and_never_land(collide, repo):
    ran = collide("Fixed, honestly.", "Really.", "Never asked.")
    assert (ran.statuses["late"], ran.tasks["late"]["repairs"]) == ("conflict", 2)
    assert repo.read(ran.json["head"], "README.md") == "early"


@pytest.mark.parametrize(
    "repair", [[use("give_up", reason="No idea.")], [write("README.md", "early\n"), "Took theirs."]]
)
def test_after_a_failed_repair_the_ref_has_the_work_as_it_was(collide, repo, repair):
    late = collide(*repair).tasks["late"]
    assert (late["status"], late["against"]) == ("conflict", ["first"])
    assert "The repair failed" in late["reason"] and repo.read(late["ref"], "README.md") == "late"


def test_a_red_check_goes_back_with_its_output(cli, repo, anthropic):
    anthropic.script = by_task(a=[write("a", "bug"), "Done.", write("a", "fine"), "Mended."])
    ran = cli.run({"a": {"prompt": "Write a."}}, check="! grep -H bug a")
    assert repo.read(ran.json["head"], "a") == "fine"
    assert "a:bug" in said_last(anthropic.requests[2])
    assert ran.tasks["a"]["summary"] == "Done.\n\nRepair: Mended."


def test_a_command_is_simply_run_again_on_the_new_head(cli, repo):
    tasks = {"first": "echo 1 >> README.md", "late": f"echo 2 >> README.md; {FIRST_HAS_LANDED}"}
    ran = cli.run(tasks)
    assert (ran.code, ran.tasks["late"]["repairs"]) == (0, 1)
    assert repo.read(ran.json["head"], "README.md") == "hello\n1\n2"


def test_with_a_model_a_coder_takes_over_from_a_command_that_stays_red(cli, repo, anthropic):
    anthropic.script = by_task(a=[write("a", "fine"), "Mended."])
    flags = ("--model", "anthropic:claude-sonnet-5-5")
    ran = cli.run({"a": "echo bug > a"}, *flags, check="! grep bug a")
    assert (ran.tasks["a"]["repairs"], repo.read(ran.json["head"], "a")) == (2, "fine")


def test_coders_heading_for_a_conflict_are_told_once_of_that_place(
    cli, repo, anthropic, monkeypatch
):
    monkeypatch.setattr("braidwork.orchestrator.execution.conflict_watch.LEAST_PAUSE", 0.05)
    monkeypatch.setattr("braidwork.orchestrator.execution.conflict_watch.SHARE_OF_TIME", 1)
    middle = "".join(f"{n}\n" for n in range(9))
    repo.commit({"list": f"first\n{middle}", "m.py": "import os\n"})
    warned = {}

    def script(body):
        me = speaker_of(body)
        if len(body["messages"]) == 1:  # a rule merges the imports, and git the last line
            text = f"by {me}\n{middle}" + ("far away\n" if me == "b" else "")
            return [write("m.py", f"import os\nimport {me}\n"), write("list", text)]
        if "will conflict" in said_last(body):
            warned[me] = warned.get(me, "") + said_last(body)
        return "Done." if len(warned) == 3 else use("bash", command="sleep 0.1; echo $$")

    anthropic.script = script
    ran = cli.run({id: {"prompt": "Edit."} for id in "abc"}, "--max-turns", 900, max_repairs=0)
    assert ran.err.count("are heading for a conflict in") == 1
    for me, text in warned.items():
        assert text.count("will conflict") == 1 and "far away" not in text
        assert re.search(rf"Task ([^{me}]), .* lines of list.*\nby \1\n0\n1\n", text)
