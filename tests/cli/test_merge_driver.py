"""The rules as a merge driver, under real git."""

import shlex
import subprocess
import sys

import pytest

IMPORTS = "import a\n", "import a\nimport b\n", "import a\nimport c\n"
PARAMETERS = "def f(): ...\n", "def f(a=1): ...\n", "def f(b=2): ...\n"


def diverge(repo, path, versions, flags=""):
    driver = f"{shlex.quote(sys.executable)} -m braidwork merge-driver --marker-size %L {flags}"
    repo.git("config", "merge.braidwork.driver", f"{driver} -- %O %A %B %P")
    repo.commit({".gitattributes": "* merge=braidwork conflict-marker-size=9\n", path: versions[0]})
    repo.branch("ours", {path: versions[1]})
    repo.branch("theirs", {path: versions[2]})


def git_merge(repo, path, versions, flags=""):
    diverge(repo, path, versions, flags)
    repo.git("switch", "-q", "ours")
    merge = ["git", "merge", "--no-edit", "theirs"]
    ran = subprocess.run(merge, cwd=repo.path, capture_output=True, text=True)
    return ran, (repo.path / path).read_text()


def test_git_makes_a_sure_merge(repo):
    ran, text = git_merge(repo, "-my file.py", IMPORTS)
    assert (ran.returncode, text) == (0, "import a\nimport b\nimport c\n")
    assert "-my file.py was merged by rule" in ran.stderr


def test_what_git_can_merge_is_merged_as_before(repo):
    ran, text = git_merge(repo, "a.txt", ("a\n\n\n\nb\n", "c\n\n\n\nb\n", "a\n\n\n\nd\n"))
    assert (ran.returncode, text, ran.stderr) == (0, "c\n\n\n\nd\n", "")


def test_a_plausible_merge_is_made_on_request(repo):
    ran, text = git_merge(repo, "a.py", PARAMETERS, "--plausible")
    assert (ran.returncode, text) == (0, "def f(a=1, b=2): ...\n")
    assert "but test it: both sides added parameters" in ran.stderr


@pytest.mark.parametrize(
    ("path", "versions", "reason"),
    [
        ("a.py", PARAMETERS, "`--plausible` would merge it"),
        ("package-lock.json", ("{}\n", '{"a": 1}\n', '{"b": 2}\n'), "its own tool"),
    ],
)
def test_a_conflict_keeps_both_sides_between_markers(repo, path, versions, reason):
    ran, text = git_merge(repo, path, versions)
    assert ran.returncode == 1 and reason in ran.stderr
    assert text == f"{'<' * 9} ours\n{versions[1]}{'=' * 9}\n{versions[2]}{'>' * 9} theirs\n"


def test_a_binary_file_keeps_our_version(repo):
    ran, text = git_merge(repo, "a.bin", ("\0a", "\0b", "\0c"))
    assert (ran.returncode, text) == (1, "\0b")


def test_a_missing_version_is_explained(cli):
    ran = cli("merge-driver", "no-base", "no-ours", "no-theirs", "a.py")
    assert ran.code == 2 and "There is no file no-base" in ran.err


@pytest.mark.parametrize(
    ("check", "status"), [("--check=true", "merged"), ("--check=", "conflict")]
)
def test_the_queue_does_not_let_the_driver_hide_a_plausible_merge(cli, repo, check, status):
    diverge(repo, "a.py", PARAMETERS, "--plausible")
    task = cli("merge", "ours", "theirs", check, "--json").tasks["theirs"]
    assert task["status"] == status
    assert [bool(conflict["doubts"]) for conflict in task["conflicts"]] == [status == "merged"]
