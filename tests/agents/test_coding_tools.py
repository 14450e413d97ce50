import os
import re
import subprocess
from pathlib import Path

import pytest

from braidwork import Agent, Coder, ToolError, run_sync, worktree
from braidwork.testing import ScriptedModel, call
from tests.support.workers import results_in


@pytest.fixture
def use(repo):
    """Make calls as a coder does, in a real worktree. Gives their results and the task's ref."""

    def use(*calls):
        model = ScriptedModel([list(calls), "Done."])
        coder = Coder(Agent("coder", model=model))
        merged = run_sync(worktree(coder, repo=repo.path), "Work.").output
        use.system, use.work = model.requests[0].system, merged.refs.get("task")
        results = results_in(model.requests[-1].messages)
        return [("ERROR " if result["is_error"] else "") + result["text"] for result in results]

    return use


def test_write_edit_read_search_and_list(use):
    assert use(
        call("write", path="src/a.py", content="x = 1\ny = 1\n"),
        call("edit", path="src/a.py", old="= 1", new="= 2"),
        call("edit", path="src/a.py", old="z", new=""),
        call("edit", path="src/a.py", old="= 1", new="= 22", replace_all=True),
        call("read", path="src/a.py", limit=1),
        call("search", pattern=r"^y = \d+", glob="*.py"),
        call("search", pattern="nowhere"),
        call("read", path="."),
        call("read", path="b.py"),
    ) == [
        "Wrote src/a.py.",
        "ERROR That text is in src/a.py 2 times. "
        "Include more of what surrounds it, or set replace_all.",
        "ERROR That text is not in src/a.py. "
        "Nothing in it is similar. Read the file, and copy the text exactly.",
        "Edited src/a.py in 2 places.",
        "1\tx = 22\n[1 more line: read on with offset=2]",
        "src/a.py:2:y = 22",
        "No matches.",
        "README.md\nsrc/",
        "ERROR There is no file b.py.",
    ]


def test_an_edit_keeps_line_endings_and_bytes_that_are_not_utf8(use, repo):
    repo.commit({"old.txt": os.fsdecode(b"caf\xe9\r\none\r\ntwo\r\n")})
    use(call("edit", path="old.txt", old="one\ntwo", new="1\n2\n3"))
    assert os.fsencode(repo.read(use.work, "old.txt")) == b"caf\xe9\r\n1\r\n2\r\n3\r"


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("a\r\nb\r\n", {"content": "x\ny\n"}, "x\r\ny\r\n"),
        ("a\nb\n", {"content": "x\ny\n"}, "x\ny\n"),
        ("a\r\nb\r\n", {"old": "\nb", "new": "\nx\nb"}, "a\r\nx\r\nb\r\n"),
        ("a\r\nb", {"old": "b", "new": "b\nc"}, "a\r\nb\r\nc"),
        ("a\r\nb\n", {"old": "b", "new": "b\nc"}, "a\r\nb\nc\n"),
        ("a\r\nb\n", {"old": "a", "new": "a\nc"}, "a\r\nc\r\nb\n"),
    ],
)
def test_new_lines_end_as_the_files_own_do(use, repo, before, change, after):
    repo.commit({"f": before})
    use(call("write" if "content" in change else "edit", path="f", **change))
    assert (
        subprocess.check_output(["git", "show", f"{use.work}:f"], cwd=repo.path) == after.encode()
    )


def test_an_edit_that_would_mix_two_encodings_is_refused(use, repo):
    repo.commit({"old.txt": os.fsdecode(b"caf\xe9\none\n")})
    (result,) = use(call("edit", path="old.txt", old="one", new="th\xe9"))
    assert result.startswith("ERROR old.txt is not UTF-8")
    assert use.work is None


def test_file_tools_stay_inside_the_worktree(use, repo, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("private")
    for name, target in {
        "link": outside,
        "folder": tmp_path,
        "AGENTS.md": outside,
        "g": ".git",
    }.items():
        (repo.path / name).symlink_to(target)
    repo.commit({})
    paths = [
        str(outside),
        "../x",
        "a/../../x",
        "link",
        "folder/new",
        ".git",
        "sub/.GIT/config",
        "g",
    ]
    calls = [call("read", path=path) for path in paths]
    calls += [call("write", path=path, content="x") for path in paths]
    calls += [call("edit", path=path, old="private", new="x") for path in paths]
    calls += [call("search", pattern="private", glob=glob) for glob in ("..", str(tmp_path))]

    assert all(result.startswith("ERROR") for result in use(*calls))
    assert use(call("search", pattern="private")) == ["No matches."]
    assert outside.read_text() == "private" and not (tmp_path / "new").exists()
    assert use.work is None and "private" not in use.system


def test_output_is_bounded(use, repo):
    repo.commit({"long": "some words here\n" * 50_000, "wide": "w" * 10**6})
    results = use(
        call("read", path="long"),
        call("read", path="wide"),
        call("search", pattern="w"),
        call("bash", command="echo start; cat long; echo end"),
    )
    assert all(len(result) < 31_000 for result in results)
    assert results[3].startswith("start") and results[3].endswith("end\n[exited 0]")


def test_bash_tells_how_a_command_ended(use):
    assert use(
        call("bash", command="[[ -e README.md ]] && echo no >&2; exit 4"),
        call("bash", command="echo begun; sleep 1000", timeout=1),
    ) == ["no\n[exited 4]", "begun\n[timed out]"]


def test_claude_md_is_read_where_there_is_no_agents_md(use, repo):
    repo.commit({"CLAUDE.md": "Prefer tabs."})
    use(call("read", path="."))
    assert "Prefer tabs." in use.system


def test_a_failed_edit_shows_the_nearest_match(use):
    text = "def f():\n    return 1\n\n\ndef total(items):\n    return sum(items)\n"
    _, failed = use(
        call("write", path="a.py", content=text),
        call("edit", path="a.py", old="def total(item):\n\treturn sum(item)", new=""),
    )
    assert failed.endswith("starts at line 5:\ndef total(items):\n    return sum(items)")


def test_output_that_is_cut_is_kept_whole_until_the_task_ends(repo):
    def script(request):
        said = results_in(request.messages)
        if not said:
            return call("bash", command="seq 100000")
        script.path = re.search(r"All of it is in (\S+),", said[0]["text"])[1]
        compare = call("bash", command=f"seq 100000 | cmp - {script.path}")
        return said[1]["text"] if said[1:] else compare

    coder = Coder(Agent("coder", model=ScriptedModel(script)))
    merged = run_sync(worktree(coder, repo=repo.path), "Work.").output
    assert merged.outputs["task"] == "[exited 0]" and not Path(script.path).exists()


@pytest.mark.parametrize(
    ("answer", "is_sent_back"),
    [
        ("", True),
        ("I'll start by reading the code.", True),
        ("That is one half. Now, let me edit setup.py:", True),
        ("I added f(). Let me know if you want more.", False),
        ("I will need that later, I thought. It is done.", False),
        ("Done. I will not touch the docs.", False),
    ],
)
def test_a_turn_that_is_empty_or_only_announces_work_is_sent_back(repo, answer, is_sent_back):
    coder = Coder(Agent("coder", model=ScriptedModel([answer, "I'll stop here."])))
    merged = run_sync(worktree(coder, repo=repo.path), "Work.").output
    assert merged.outputs["task"] == ("I'll stop here." if is_sent_back else answer)


def test_a_coder_that_never_answers_has_failed(repo):
    coder = Coder(Agent("coder", model=ScriptedModel(["", " "])))
    assert "no answer" in run_sync(worktree(coder, repo=repo.path), "Work.").error


def test_validate_sends_an_answer_back_and_can_change_it():
    async def at_least_ten(number, ctx):
        if number < 10:
            raise ToolError("Too small.")
        return number + 1

    model = ScriptedModel([call("final_answer", value=1), "2", "10"])
    agent = Agent("a", model=model, output_type=int, validate=at_least_ten)
    assert run_sync(agent, "Pick.").output == 11
    assert str(model.requests[-1].messages).count("Too small.") == 2
