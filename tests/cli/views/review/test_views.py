import pytest
from markdown_it import MarkdownIt

from braidwork.cli.views.review.highlight import highlight
from braidwork.workspaces.git import Git
from tests.support.anthropic_server import text, use
from tests.support.cli import by_task


def test_a_task_shows_its_diff_and_its_log(cli, anthropic):
    edit = use("edit", path="README.md", old="hello", new="bye \x1b[2J")
    anthropic.script = by_task(greet=[[edit], [text("It says bye.")]])
    commit = cli.run({"greet": {"prompt": "Say bye."}}).tasks["greet"]["commit"]
    out = cli("review", "--task", "greet").out
    assert "README.md\n@@ -1,1 +1,1 @@\n-hello\n+bye \ufffd[2J\n" in out
    assert f"Merged as {commit[:8]}." in out
    assert "  edit\n    path: README.md\n    old: hello\n" in out
    assert out.endswith("  model\n    It says bye.\n")


def test_a_held_task_shows_only_its_own_work(cli, repo):
    repo.branch("one", {"README.md": "one\n", "other": "1\n"})
    repo.branch("two", {"README.md": "two\n"})
    cli("merge", "one", "two", "--check", "true")
    (patch,) = cli("review", "--task", "two", "--json").json["patches"]
    assert (patch["path"], patch["hunks"][0]["text"]) == ("README.md", "-hello\n+two")


def test_every_kind_of_change_and_name_is_read(cli, repo, tmp_path):
    repo.commit({"old name": "kept\n" * 9, "run": "x\n", "gone": "y\n", "link": "z\n"})
    repo.git("switch", "-q", "-c", "odd")
    (repo.path / "run").chmod(0o755)
    (repo.path / "link").unlink()
    (repo.path / "link").symlink_to("run")
    files = {"old name": None, 'né "w"': "kept\n" * 9, "gone": None, "bin": "\0\1", "empty": ""}
    repo.commit(files | {"a b/c\nd\udcff.py": "diff --git a/x b/x\r\n@@ -1 +1 @@\rend"})
    repo.git("switch", "-q", "main")
    cli("merge", "odd", "--check", "true")
    patches = cli("review", "--task", "odd", "--json").json["patches"]
    assert [(p["path"], p["change"], p["binary"], len(p["hunks"])) for p in patches] == [
        ("a b/c\nd\\xff.py", "added", False, 1),
        ("bin", "added", True, 0),
        ("empty", "added", False, 0),
        ("gone", "deleted", False, 1),
        ("link", "deleted", False, 1),
        ("link", "added", False, 1),
        ('né "w"', "renamed", False, 0),
        ("run", "modified", False, 0),
    ]
    assert "run  (mode 100644 to 100755)" in cli("review", "--task", "odd").out
    assert cli("review", "--html", tmp_path / "page.html").code == 0


def test_the_description_of_a_pull_request_keeps_markup_as_text(cli):
    task = {"title": "Add *a*", "command": "echo 1 > a_b; echo '<img src=x> [a](b) `<i>` ``<b>`'"}
    cli.run({"a": task}, goal="Mend <b>it</b>", check="true")
    html = MarkdownIt().render(cli("review", "--markdown").out)
    assert html.startswith(
        "<h1>Mend &lt;b&gt;it&lt;/b&gt;</h1>\n<p>1 of 1 task done: 1 file, +1 -0."
    )
    assert "<strong>Add *a*</strong> (<code>a</code>): <code>a_b</code>, +1 -0<br />" in html
    assert "&lt;img src=x&gt; [a](b) <code>&lt;i&gt;</code> ``&lt;b&gt;`</li>" in html


def test_more_tasks_and_conflicts_take_no_more_git_processes(cli, repo, tmp_path, monkeypatch):
    repo.commit({"m.py": "import os\n"})
    for name in "abcdef":
        repo.branch(name, {"m.py": f"import os\nimport {name}\n"})
    runs = [cli("merge", *names, "--check", "true", "--json").json for names in ("ab", "abcdef")]
    calls, real = [], Git.run
    monkeypatch.setattr(Git, "run", lambda *a, **k: calls.append(a[1]) or real(*a, **k))
    for run in runs:
        assert cli("review", run["run"], "--html", tmp_path / "page.html").code == 0
    assert calls[: len(calls) // 2] == calls[len(calls) // 2 :]


def test_a_hunk_that_starts_inside_a_docstring_is_highlighted_as_such():
    prose, _, code = highlight(["    if in doubt.", '    """', "    return"], "m.py")
    assert prose == "<i class=s>    if in doubt.</i>"
    assert code == "    <i class=k>return</i>"


def test_a_discarded_run_can_still_be_reviewed(cli):
    run = cli.run({"a": "echo 1 > a"}).json["run"]
    cli("discard")
    assert "+1\n" in cli("review", run, "--task", "a").out


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--task", "frist"], "The run has no task 'frist'. Did you mean 'first'?"),
        (["--html", "no/page.html"], "Cannot write no/page.html. Name a file in a folder"),
        (["--serve", "--markdown"], "A review is shown in one way at a time."),
        (["elsewhere"], "There is no run 'elsewhere'."),
    ],
)
def test_bad_input_is_refused_with_a_remedy(cli, flags, error):
    cli.run({"first": "true"})
    ran = cli("review", *flags)
    assert (ran.code, ran.out) == (2, "")
    assert error in ran.err


def test_a_secret_of_the_users_is_flagged_and_hidden_whatever_it_looks_like(
    cli, repo, monkeypatch, tmp_path
):
    monkeypatch.setenv("DEPLOY_TOKEN", "plain-words-only")
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    repo.commit({".env.example": "DEPLOY_TOKEN=placeholder\n"})
    cli.run({"a": "printf 'placeholder postgres\\n%s\\n' $DEPLOY_TOKEN | tee notes"}, check="true")
    found = cli("review", "--json").json["attention"]
    assert [(one["kind"], one["path"], one["line"]) for one in found] == [("secret", "notes", 2)]
    assert "+placeholder postgres\n+[hidden]\n" in cli("review", "--task", "a").out
    cli("review", "--html", tmp_path / "page.html")
    shown = cli("review", "--markdown").out + (tmp_path / "page.html").read_text()
    assert "plain-words-only" not in shown


def test_it_says_when_a_run_was_discarded_and_when_its_commits_are_gone(cli, repo):
    def said():
        return [one["text"] for one in cli("review", id, "--json").json["attention"]]

    id = cli.run({"a": "echo a > a"}, check="true").json["run"]
    cli("discard")
    assert said() == ["The run was discarded, and its branch deleted."]

    cli("clean")
    for ref in repo.git("for-each-ref", "--format=%(refname)", "refs/braidwork*/**").split():
        repo.git("update-ref", "-d", ref)
    repo.git("gc", "--quiet", "--prune=now")
    assert "It had merged, but its commit is no longer on the branch." in said()


def test_it_says_when_a_commit_was_amended_and_git_has_pruned_the_first(cli, repo):
    repo.git("switch", "-q", cli.run({"a": "echo a > a"}, check="true").json["branch"])
    repo.git("commit", "-q", "--amend", "--no-edit", "--date=2001-01-01T00:00")
    repo.git("reflog", "expire", "--expire=now", "--all")
    cli("clean")
    repo.git("gc", "--quiet", "--prune=now")
    said = [one["text"] for one in cli("review", "--json").json["attention"]]
    assert "Git no longer has its commit, so its diff is not shown, counted or searched." in said


def test_a_task_that_waits_for_approval_is_listed_once(cli, repo, anthropic):
    repo.commit({"braidwork.toml": '[workers.coder]\nask = "deploy*"'})
    anthropic.script = lambda body: use("bash", command="deploy")
    assert cli.run({"a": {"prompt": "Go."}}).code == 3
    held = [one for one in cli("review", "--json").json["attention"] if one["kind"] == "held"]
    assert [one["text"] for one in held] == [
        "It waits for `braidwork approve` or `deny` to run: deploy"
    ]
