"""A dry run refuses whatever a run could not take, and a run takes the rest."""

import json
import resource
import sys

import pytest

TOO_LONG = "x" * 200_000
PROMPTED = {"command": None, "prompt": "Do it."}


def worker(**keys):
    return {"worker": "own", "workers": {"own": {"command": "touch a", **keys}}}


@pytest.mark.parametrize(
    ("task", "settings", "said"),
    [
        ({"title": "a\ud800"}, {}, "title has '\\ud800'"),
        ({}, {"goal": "a\ud800"}, "goal has '\\ud800'"),
        ({}, {"workers": {"a\ud800": {}}}, "'\\ud800'"),
        ({"for_each": "a\0", "command": "cat {files}"}, {}, "for_each has a NUL"),
        ({}, {"sandbox_writable": ["/a\0"]}, "sandbox_writable has a NUL"),
        (PROMPTED, worker(keys="A\0"), "keys has a NUL"),
        ({"command": "é" * 70_000}, {}, "too long to pass to a program"),
        ({"check": TOO_LONG}, {}, "too long to pass to a program"),
        ({}, {"setup": TOO_LONG}, "too long to pass to a program"),
        ({"id": TOO_LONG}, {}, "longer than 200 bytes"),
        ({}, {"workers": {TOO_LONG: {}}}, "Shorten the key"),
        ({"needs": TOO_LONG}, {}, "there is no such task"),
        ({"worker": TOO_LONG}, {}, "there is no worker"),
        ({"for_each": "x" * 50_000, "command": "cat {files}"}, {}, "no committed file matches"),
        (PROMPTED, worker(deny="rm *"), "cannot be held to `ask` and `deny`"),
        (PROMPTED, worker(command="tools/missing"), "not an executable file"),
        (PROMPTED, {"model": "anthropic:unlisted", "max_budget_usd": 1}, "price"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_run_is_refused_briefly_by_a_dry_run_too(cli, repo, task, settings, said):
    plan = cli.plan({"a": {"command": "touch a", **task}}, **settings)
    for flags in (["--dry-run"], []):
        ran = cli("run", "--plan", plan, *flags)
        assert ran.code == 2 and said in ran.err and len(ran.err) < 1000
    assert not repo.refs("refs/heads/braidwork")


def test_odd_text_that_a_dry_run_passes_is_run_and_accepted(cli, repo):
    ids = ["@", "-x", "HEAD", "é" * 100, "a/b/c", "{}", "$x", "a'b", "%s", "\U0001f600"]
    tasks = {id: f"touch {number}" for number, id in enumerate(ids)}
    tasks["long"] = {"title": f"\0\x1b[2J[/b]{TOO_LONG}", "command": "touch long #" + "é" * 65_000}
    plan = cli.plan(tasks, goal="\0[/b]", check="true #" + "x" * 131_000, timeout=1e308)

    assert cli("run", "--plan", plan, "--dry-run").code == 0
    assert cli("run", "--plan", plan, "--json").statuses == dict.fromkeys(tasks, "merged")
    for command in (["status"], ["review", "--markdown"], ["accept"], ["clean"]):
        assert cli(*command).code == 0
    assert (repo.path / "long").exists()


def test_a_batch_whose_names_overflow_a_command_is_refused(cli, repo):
    repo.commit({f"{number}{'x' * 200}": "" for number in range(500)})
    ran = cli.run({"a": {"for_each": "*x", "batch": 500, "command": "wc {files}"}}, "--dry-run")
    assert ran.code == 2 and "Make `batch` smaller" in ran.err


def test_a_file_name_in_quotes_stays_text_or_is_refused(cli, repo):
    name = "a$(touch RAN).txt"
    repo.commit({name: "old"})
    task = {"for_each": "*.txt", "command": 'echo new > "{files}"', "check": "sh -c 'cat {files}'"}
    assert cli.run({"a": task}).tasks["a-1"]["files"] == [name]

    ran = cli.run({"a": task | {"command": 'echo "cat {files}" | sh'}})
    assert ran.code == 2 and f"{name!r} could be read as code" in ran.err


@pytest.mark.skipif(sys.platform == "darwin", reason="its file names must be UTF-8")
def test_a_file_name_that_is_not_utf8_is_passed_as_it_is(cli, repo):
    repo.commit({"caf\udce9.txt": "old"})
    ran = cli.run({"a": {"for_each": "*.txt", "command": 'echo new > "{files}"'}})
    assert (ran.code, ran.tasks["a-1"]["files"]) == (0, ["caf\\xe9.txt"])


def nested_aliases(opening="[", closing="]"):
    levels = (
        f"a{n}: &a{n} {opening}{', '.join([f'*a{n - 1}'] * 10)}{closing}" for n in range(1, 12)
    )
    return "\n".join(["a0: &a0 {k: v}", *levels, "description: *a11\n"])


HUGE = {
    "aliases.yaml": nested_aliases(),
    "merges.yaml": nested_aliases("{<<: [", "]}"),
    "cycle.yaml": "goal: &a [*a]",
    "deep.yaml": "[" * 100_000,
    "key.yaml": "? " + "k" * 5_000_000 + "\n: 1",
    "deep.json": "[" * 100_000,
    "key.json": json.dumps({"k" * 5_000_000: 1}),
    "deep.toml": "a = " + "[" * 100_000,
    "dots.toml": "a." * 30_000 + "a = 1",
    "table.toml": "[" + '"a" . ' * 30_000 + "a]",
    "key.toml": "k" * 5_000_000 + " = 1",
    "braidwork.toml": "a." * 30_000 + "a = 1",
    ".claude/agents/aliases.md": f"---\n{nested_aliases()}---\n",
}


@pytest.mark.parametrize("name", HUGE)
def test_a_file_that_would_exhaust_memory_is_refused_under_a_cap(cli, repo, name):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (500 * 2**20, 500 * 2**20))

    repo.write({name: HUGE[name]})
    plan = cli.plan({"a": "true"}) if name.startswith((".", "braidwork")) else name
    ran = cli.finish(cli.spawn("run", "--plan", plan, "--dry-run", preexec_fn=cap))
    assert ran.code == 2 and name in ran.err and len(ran.err) < 1000


def test_modest_aliases_and_dots_in_text_are_read(cli, repo):
    yaml = "tasks:\n- &first {id: a, command: touch a}\n- {<<: *first, id: b}\n"
    dots = "a." * 2000
    toml = f"# {dots}\n[[tasks]]\nid = 'a'\ntitle = '{dots}'\ncommand = '''\n{dots}a = 1'''\n"
    repo.write({"plan.yaml": yaml, "plan.toml": toml})
    for name, command in {"plan.yaml": "touch a", "plan.toml": f"{dots}a = 1"}.items():
        planned = cli("run", "--plan", name, "--dry-run", "--json").json["tasks"]
        assert planned[-1]["command"] == command
