import pytest

from braidwork.core.redaction import Redactor, find
from tests.support.anthropic_server import text, use
from tests.support.cli import by_task

# Put together here, so that this file holds nothing that a scanner would take for a secret.
AWS_KEY = "AKIA" + "Q7" * 8
PASSWORD = "x9Lq" + "2vTz8Rw4"
KEY_LINE = "MIIEvQIBADANBg" + "k9" * 25
PEM = "-----BEGIN PRIVATE" + f" KEY-----\n{KEY_LINE}\n-----END PRIVATE KEY-----\n"
TESTS = "def test_one():\n    pass\n\n\ndef test_two():\n    pass\n"


def attention(cli):
    found = cli("review", "--json").json["attention"]
    return [(one["kind"], one["task"], one["path"], one["text"]) for one in found]


def merged(cli, repo, check="true", **branches):
    for name, files in branches.items():
        repo.branch(name, files)
    return cli("merge", *branches, "--check", check, "--json")


def test_a_clean_run_needs_no_attention_and_its_json_is_the_report(cli):
    ran = cli.run({"a": "echo 1 > a.txt"}, check="true")
    assert cli("review", "--json").json == ran.json | {"attention": []}
    assert "Nothing needs your attention." in cli("review").out


def test_held_tasks_come_first_with_their_reasons(cli):
    tasks = {"good": "touch good", "bad": "touch bad", "next": {"command": "true", "needs": "bad"}}
    run = cli.run(tasks, check="test ! -e bad", max_repairs=0).json["run"]
    hint = f"`braidwork open {run} --task bad`, then `braidwork submit {run} --task bad`"
    hint += f", then `braidwork resume {run}`."
    reason = f"The check `test ! -e bad` exited 1.\nTo finish it yourself: {hint}"
    assert attention(cli) == [
        ("held", "bad", None, reason),
        ("held", "next", None, "It needs bad, which is not done."),
        ("check", "bad", "bad", "It adds a file that the check depends on."),
    ]
    out = cli("review").out
    assert out.index("Held tasks") < out.index("good  merged")


def test_an_unchecked_head_is_flagged(cli):
    cli.run({"a": "touch a"})
    assert attention(cli) == [
        ("head", None, None, "The branch is unchecked: the run has no check.")
    ]


def test_a_red_head_is_flagged(cli):
    cli.run({"a": "touch a"}, "--allow-red-base", check="false")
    assert ("head", None, None, "The check `false` fails on the branch.") in attention(cli)


def test_a_commit_that_no_task_made_is_flagged(cli, repo):
    repo.git("switch", "-q", cli.run({"a": "touch a"}, check="true").json["branch"])
    extra = repo.commit({"b": "by hand\n"})
    said = f"The branch is at {extra[:8]}, which no task made and no check has seen."
    assert attention(cli) == [("head", None, None, said)]


def test_tests_deleted_or_skipped_are_flagged_and_those_that_moved_are_not(cli, repo):
    repo.commit({f"tests/test_{name}.py": f"# {name * 200}\n{TESTS}" for name in "abcde"})
    c, d = repo.read("HEAD", "tests/test_c.py"), repo.read("HEAD", "tests/test_d.py")
    merged(
        cli,
        repo,
        deletes={"tests/test_a.py": None},
        removes={"tests/test_b.py": f"# {'b' * 200}\ndef test_one():\n    pass\n"},
        skips={"tests/test_c.py": c.replace("def test_two", "@pytest.mark.skip\ndef test_two")},
        hides={"tests/test_d.py": None, "tests/d.py": d},
        moves={"tests/test_e.py": None, "tests/test_f.py": TESTS},
    )
    assert [one[1:] for one in attention(cli)] == [
        ("deletes", "tests/test_a.py", "It deletes this test file."),
        ("removes", "tests/test_b.py", "It removes 1 test: test_two."),
        ("skips", "tests/test_c.py", "It skips tests: `mark.skip`."),
        ("hides", "tests/d.py", "It renames tests/test_d.py, whose tests may no longer be found."),
    ]


def test_edits_to_the_check_or_ci_and_large_files_are_flagged(cli, repo):
    repo.commit({"check.sh": "true\n", "pyproject.toml": "[project]\n"})
    merged(
        cli,
        repo,
        check="sh ./check.sh",
        script={"check.sh": "exit 0\n"},
        ci={".github/workflows/test.yml": "on: push\n"},
        settings={"web/package.json": '{"scripts": {"test": "true"}}\n'},
        version={"pyproject.toml": '[project]\nversion = "2"\n'},
        data={"data.csv": "1,2\n" * 400_000},
    )
    assert attention(cli) == [
        ("check", "script", "check.sh", "It edits a file that the check depends on."),
        ("check", "ci", ".github/workflows/test.yml", "It adds a CI file."),
        ("check", "settings", "web/package.json", "It adds a file that the check depends on."),
        ("large", "data", "data.csv", "It adds a file of 1.6 MB."),
    ]


def test_a_conflict_resolved_by_rule_is_flagged(cli, repo):
    repo.commit({"m.py": "import a\n"})
    merged(cli, repo, b={"m.py": "import a\nimport b\n"}, c={"m.py": "import a\nimport c\n"})
    assert attention(cli) == [("resolved", "c", "m.py", "A conflict was resolved by rule.")]


def test_a_plausible_merge_is_flagged_with_its_doubt(cli, repo):
    repo.commit({"m.py": "def f(): ...\n"})
    merged(cli, repo, b={"m.py": "def f(b=1): ...\n"}, c={"m.py": "def f(c=2): ...\n"})
    [(kind, task, path, text)] = attention(cli)
    assert (kind, task, path) == ("plausible", "c", "m.py")
    assert "only plausible: both sides added parameters" in text


def test_a_repair_that_takes_back_lines_is_flagged(cli, repo, anthropic):
    anthropic.script = by_task(
        two=[[use("write", path="README.md", content="two\n")], [text("Kept mine.")]]
    )
    repo.branch("one", {"README.md": "one\n"})
    repo.branch("two", {"README.md": "two\n"})
    cli("merge", "one", "two", "--check", "true", "--model", "anthropic:claude-sonnet-5-5")
    assert attention(cli) == [
        ("undone", "two", "README.md", "Its repair took back lines of other tasks."),
        ("resolved", "two", "README.md", "A conflict was resolved by a repair."),
    ]


def test_secrets_are_flagged_and_no_view_shows_their_values(cli, anthropic, tmp_path):
    settings = f'host = "db"\nkey = "{AWS_KEY}"\npassword = "{PASSWORD}"\n'
    writes = [use("write", path="conf.py", content=settings), use("write", path="id", content=PEM)]
    anthropic.script = by_task(leak=[writes, [text(f"You can log in with {PASSWORD}.")]])
    cli.run({"leak": {"prompt": f"{'Use the key. ' * 4}Use {AWS_KEY} for it."}}, check="true")

    found = cli("review", "--json").json["attention"]
    assert [(one["path"], one["line"], one["text"]) for one in found] == [
        ("conf.py", 2, "It adds what looks like an AWS access key."),
        ("conf.py", 3, "It adds what looks like a password or key."),
        ("id", 1, "It adds what looks like a private key."),
    ]
    views = [(), ("--json",), ("--markdown",), ("--task", "leak"), ("--task", "leak", "--json")]
    cli("review", "--html", tmp_path / "page.html")
    for shown in [cli("review", *view).out for view in views] + [
        (tmp_path / "page.html").read_text()
    ]:
        assert "log in with [hidden]." in shown.replace("\\", "")
        assert not [value for value in (AWS_KEY[:8], PASSWORD, KEY_LINE) if value in shown]


@pytest.mark.parametrize(
    "line",
    [
        'if "-----BEGIN PRIVATE KEY-----" in text: raise UnencryptedKeyError',
        "token = lexer.next_token()",
        'password = os.environ["DB_PASSWORD"]',
        'api_key = "your-key-here"',
        "max_token = DEFAULT_TOKEN_LIMIT_V2",
        "url = f'postgres://app:{password}@db1/app'",
        "class='task-list-item-with-a-long-name-2'",
    ],
)
def test_ordinary_code_is_no_secret(line):
    assert list(find(line)) == []


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        (f"DB_PASSWORD={PASSWORD}{PASSWORD}", "DB_PASSWORD=[hidden]"),
        (f'"apiKey": "{PASSWORD}",', '"apiKey": "[hidden]",'),
        (f"postgres://app:{PASSWORD}@localhost/app", "postgres://app:[hidden]@localhost/app"),
        (f"Bearer sk-{PASSWORD * 3}", "Bearer [hidden]"),
        (f"ghp_{PASSWORD * 3}", "[hidden]"),
    ],
)
def test_common_shapes_of_secret_are_hidden(line, shown):
    assert Redactor(()).text(line) == shown
