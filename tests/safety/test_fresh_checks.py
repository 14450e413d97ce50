"""A verdict is that of a fresh clone, whatever earlier tasks and checks left in the slots."""

import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.programs import require
from tests.support.repos import Repo

NAMES = "abcdef"
BUILT = " ".join(f"build/{name}" for name in NAMES)
MAKEFILE = f"test: {BUILT}\n\t! grep BAD $^\nbuild/%: src/%\n\tcp $< $@\n"
PROJECTS = {
    "compiled by setup": ("cp -r src build", f"cat {BUILT} && ! grep BAD {BUILT}"),
    "incremental make": ("mkdir -p build", "make test"),
    "make with no setup": (None, "mkdir -p build && make test"),
    "generated once": (
        "mkdir -p build",
        f"cp -n src/* build; cat {BUILT} && ! grep BAD {BUILT}",
    ),
}
SOUND = [
    "echo {run} >> src/{0}",
    "rm -rf build/*; touch {0}{run}",
    "echo BAD >build/{0}; touch {0}{run}",
]
BREAKING = [
    "echo BAD >> src/{0}",
    "rm src/{0}",
    "echo BAD >> src/{0}; touch -t 200001010000 src/{0}",
]
changes = st.dictionaries(st.sampled_from(NAMES), st.sampled_from(SOUND + BREAKING), min_size=2)


def passes_in_a_fresh_clone(repo, commit, setup, check):
    with tempfile.TemporaryDirectory() as folder:
        repo.git("clone", "-q", "--no-checkout", ".", folder)
        script = f"git checkout -q {commit} && {setup or 'true'} && {{ {check}; }}"
        return subprocess.run(script, shell=True, cwd=folder, capture_output=True).returncode == 0


@pytest.mark.parametrize("project", PROJECTS)
def test_when_it_says_passed_a_fresh_clone_passes_and_no_sound_task_is_held(
    cli, tmp_path, project, request
):
    require("make")
    files = {f"src/{name}": "fine\n" for name in NAMES}
    files |= {".gitignore": "build/\n", "Makefile": MAKEFILE}
    setup, check = PROJECTS[project]

    @settings(max_examples=request.config.getoption("examples"))
    @given(runs=st.lists(changes, min_size=2, max_size=2), jobs=st.integers(1, 3))
    def holds(runs, jobs):
        repo = Repo.make(Path(tempfile.mkdtemp(dir=tmp_path)), files)
        flags = ("-C", repo.path, "--jobs", jobs, *(("--setup", setup) if setup else ()))
        for run, tasks in enumerate(runs):  # the second has the slots of the first
            commands = {id: f"mkdir -p build; {do.format(id, run=run)}" for id, do in tasks.items()}
            ran = cli.run(commands, *flags, check=check, max_repairs=0)
            assert ran.statuses == {
                id: "merged" if do in SOUND else "check_failed" for id, do in tasks.items()
            }
            assert ran.json["check"] == "passed"
            assert passes_in_a_fresh_clone(repo, ran.json["head"], setup, check)

    holds()


def test_make_sees_the_times_of_a_fresh_clone(cli, repo):
    repo.commit({"Makefile": "", "a-input": "", "z-output": ""})
    tasks = {"first": "touch first", "a": {"command": "echo new > a-input", "needs": "first"}}
    assert cli.run(tasks, check="test ! a-input -nt z-output", max_repairs=0).code == 0


def test_a_run_with_no_setup_checks_each_tree_once(cli, tmp_path):
    tasks = {"a": "touch a", "b": {"command": "touch b", "needs": "a"}}
    assert cli.run(tasks, check=f"git rev-parse HEAD: >> {tmp_path}/trees").code == 0
    trees = (tmp_path / "trees").read_text().split()
    assert len(trees) == len(set(trees)) == 3


@pytest.mark.parametrize("change", ["* text eol=crlf", "*.md filter=upper"])
def test_a_check_sees_files_as_the_new_attributes_have_them(cli, repo, change):
    repo.git("config", "filter.upper.smudge", "tr a-z A-Z")
    repo.git("config", "filter.upper.clean", "tr A-Z a-z")
    tasks = {"first": "touch first", "a": {"command": f"echo '{change}' > .gitattributes"}}
    tasks["a"]["needs"] = "first"
    ran = cli.run(tasks, "--jobs", 1, check="grep -qx hello README.md", max_repairs=0)
    assert ran.statuses == {"first": "merged", "a": "check_failed"}


@pytest.mark.parametrize(
    "damage",
    [
        "echo broken > deps/lib",
        "rm deps/lib",
        "cp -p deps/lib was; echo wrong > deps/lib; touch -r was deps/lib; rm was",
        "echo more > deps/extra",
        "echo changed > README.md; git update-index --assume-unchanged README.md; exit 1",
        "git init -q sub; exit 1",
    ],
)
def test_a_task_cannot_spoil_a_slot_for_the_next(cli, repo, damage):
    repo.commit({".gitignore": "deps/\n", "sub/file": ""})
    setup = "mkdir deps; echo whole > deps/lib"
    cli.run({"spoils": damage}, setup=setup)
    look = "{ cat README.md deps/*; ls -A sub; } > seen"
    ran = cli.run({"looks": look}, setup=setup)
    assert repo.read(ran.json["head"], "seen") == "hello\nwhole\nfile"


def test_setup_is_not_run_again_for_a_task_in_an_undamaged_slot(cli, repo, tmp_path):
    repo.commit({".gitignore": "deps/\n"})
    setup = f"mkdir deps; touch deps/lib; echo ran >> {tmp_path}/setups"
    assert cli.run({id: f"touch {id}" for id in "abc"}, "--jobs", 1, setup=setup).code == 0
    assert (tmp_path / "setups").read_text() == "ran\n"


@pytest.mark.parametrize("setup", [None, "echo built > built"])
@pytest.mark.parametrize("rewrite", ["echo tidy > README.md", "rm README.md", "chmod +x README.md"])
def test_a_check_that_changes_tracked_files_is_reported(cli, setup, rewrite):
    ran = cli.run({"a": "touch a"}, *(("--setup", setup) if setup else ()), check=rewrite)
    (warning,) = ran.json["warnings"]
    assert "changed README.md" in warning and "changed README.md" in cli("accept").err


def test_a_check_that_only_touches_files_or_adds_its_own_is_not(cli):
    assert cli.run({"a": "touch a"}, check="touch README.md new").json["warnings"] == []


def test_a_tree_that_was_red_and_then_green_is_called_flaky(cli, tmp_path):
    check = f"test ! -e a || test -e {tmp_path}/seen || {{ touch {tmp_path}/seen; false; }}"
    assert cli.run({"a": "touch a"}, check=check).statuses == {"a": "merged"}
    assert "flaky" in [one["kind"] for one in cli("review", "--json").json["attention"]]
    assert cli.run({"a": "touch a"}, check=check).code == 0
    assert "flaky" not in [one["kind"] for one in cli("review", "--json").json["attention"]]


def test_a_verdict_does_not_outlast_a_change_of_setup(cli):
    assert cli.run({"a": "touch a"}, setup="touch built", check="test -e built").code == 0
    assert cli("resume", "--setup", "true", "--json").json["check"] == "failed"
