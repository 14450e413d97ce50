import subprocess

import pytest

from tests.support.programs import require
from tests.support.repos import Repo

TASKS = {
    "a": "echo 1 > a",
    "b": {"command": "cp a b", "needs": "a"},
    "c": "echo new >> README.md; echo 1 > c.log; git add -f c.log",
}


@pytest.fixture
def report(cli, repo):
    repo.commit({".gitignore": "*.log\n", "other": "1\n"})
    return cli.run(TASKS, "--jobs", 1, check="! ls a poison").json  # so that `a` lands first


def test_accept_moves_branch_and_files_and_leaves_other_changes(cli, repo, report):
    repo.write({"other": "mine\n"})
    ran = cli("accept")
    assert (ran.code, repo.git("rev-parse", "main")) == (0, report["head"])
    assert repo.git("status", "--short") == " M other" and (repo.path / "b").exists()
    assert "already has" in cli("accept").out and "braidwork accept" not in cli("status").out


@pytest.mark.parametrize("name", ["README.md", "a", "c.log"], ids=["dirty", "untracked", "ignored"])
def test_a_file_in_the_way_is_named_and_unchanged(cli, repo, report, name):
    repo.write({name: "mine\n"})
    ran = cli("accept")
    assert ran.code == 2 and name in ran.err
    assert (repo.path / name).read_text() == "mine\n" and not (repo.path / "b").exists()
    assert repo.git("rev-parse", "main") == report["base"]


def test_a_target_that_moved_on_is_merged_and_checked_again(cli, repo, report):
    mine = repo.commit({"mine": ""})
    ran = cli("accept")
    assert ran.code == 0 and "check passed" in ran.err
    assert repo.git("rev-parse", "main^1", "main^2").split() == [mine, report["head"]]


@pytest.mark.parametrize(
    ("files", "said"), [({"poison": ""}, "exited 1"), ({"a": "2"}, "conflicts")]
)
def test_a_target_that_no_longer_fits_is_left_alone(cli, repo, report, files, said):
    mine = repo.commit(files)
    ran = cli("accept")
    assert ran.code == 1 and said in ran.err
    assert (repo.git("rev-parse", "main"), repo.git("status", "--short")) == (mine, "")


def test_it_is_done_in_the_worktree_that_has_the_target(cli, repo, report, tmp_path):
    repo.git("switch", "-qc", "elsewhere")
    repo.git("worktree", "add", "-q", tmp_path / "there", "main")
    assert cli("accept").code == 0
    assert (tmp_path / "there/b").exists() and not (repo.path / "b").exists()
    assert Repo(tmp_path / "there").git("status", "--short") == ""


def test_a_target_in_mid_rebase_is_refused(cli, repo, report):
    repo.git("-c", "sequence.editor=echo break >", "rebase", "-i", "HEAD^")
    ran = cli("accept")
    assert ran.code == 2 and "middle of a rebase" in ran.err
    assert repo.git("rev-parse", "main") == report["base"]


def test_from_a_detached_head_it_moves_that_head(cli, repo):
    repo.git("switch", "-q", "--detach")
    head = cli.run({"a": "touch a"}).json["head"]
    assert cli("accept").code == 0
    assert (repo.git("rev-parse", "HEAD"), repo.files("main")) == (head, ["README.md"])


def test_without_leaves_out_a_task_and_those_that_need_it(cli, repo, report):
    assert "Did you mean" in cli("accept", "--without", "aa").err
    ran = cli("accept", "--without", "a", "--json")
    assert (ran.json["tasks"], ran.json["left_out"], ran.json["checked_again"]) == (
        ["c"],
        ["a", "b"],
        True,
    )
    assert repo.files("main") == [".gitignore", "README.md", "c.log", "other"]
    assert repo.git("rev-parse", "main^") == report["base"]
    assert "Braidwork-Task: c" in repo.git("show", "-s", "main")


def test_without_is_refused_if_the_rest_is_red(cli, repo):
    cli.run({"a": "touch a", "b": "touch needs-a"}, "--jobs", 1, check="test ! -e needs-a || ls a")
    assert cli("accept", "--without", "a").code == 1 and repo.files("main") == ["README.md"]


def test_without_also_leaves_out_a_branch_that_was_built_on_it(cli, repo):
    repo.branch("a", {"a": ""})
    repo.branch("c", {"c": ""})
    repo.git("switch", "-q", "a")
    repo.branch("b", {"b": ""})
    repo.git("switch", "-q", "main")
    cli("merge", "a", "b", "c")
    assert cli("accept", "--without", "a", "--json").json["left_out"] == ["a", "b"]
    assert repo.files("main") == ["README.md", "c"]
    assert repo.git("branch", "--merged", "main", "--format=%(refname:short)").split() == [
        "c",
        "main",
    ]


def test_squash_makes_one_commit(cli, repo, report):
    assert cli("accept", "--squash").code == 0
    assert repo.git("rev-parse", "main^@") == report["base"]
    assert repo.git("diff", "main", report["head"]) == ""
    assert "already has" in cli("accept", "--squash").out


def test_commits_are_signed_where_the_user_signs(cli, repo, report, tmp_path):
    require("ssh-keygen")
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "signers").write_text(f"test@example.com {key.with_suffix('.pub').read_text()}")
    settings = {"commit.gpgsign": "true", "gpg.format": "ssh", "user.signingkey": tmp_path / "none"}
    for name, value in (settings | {"gpg.ssh.allowedSignersFile": tmp_path / "signers"}).items():
        repo.git("config", name, value)
    assert "could not be signed" in cli("accept").err

    repo.git("config", "user.signingkey", key)
    assert cli("accept").code == 0
    assert repo.git("log", "--format=%G?", f"{report['base']}..main").split() == ["G"] * 3
    assert "already has" in cli("accept").out


def test_a_run_with_nothing_merged_has_nothing_to_accept(cli):
    cli.run({"a": "false"})
    ran = cli("accept")
    assert ran.code == 1 and "no merged work" in ran.err


def test_discard_says_how_to_get_the_run_back(cli, repo, report):
    restore = cli("discard").out.split("\n")[1].split()
    assert repo.refs("refs/heads") == ["refs/heads/main"]
    assert cli("accept").code == cli("accept", report["run"]).code == 2
    assert f"has been discarded. Name one, such as {report['run']}" in cli("status").err

    repo.git("gc", "-q", "--prune=now")
    repo.git(*restore[1:])
    assert cli("accept", report["run"]).code == 0
    assert repo.git("rev-parse", "main") == report["head"]


def test_a_verdict_holds_only_for_its_tree_and_its_command(cli, repo):
    ran = cli.run({"ok": "touch ok", "bad": "touch bad"}, check="! ls bad")
    assert cli("resume", "--retry-failed", "--check", "", "--json").json["check"] == "unchecked"

    branch = cli.run({"ok": "touch ok"}, check="! ls bad").json["branch"]
    repo.git("switch", "-q", branch)
    repo.commit({"bad": ""})
    repo.git("switch", "-q", "main")
    assert cli("status", "--json").json["check"] == "unchecked"
    assert cli("accept").code == 1 and repo.git("rev-parse", "main") == ran.json["base"]


@pytest.mark.parametrize("flags", [[], ["--squash"], ["--without", "x"]], ids=str)
def test_a_second_accept_brings_only_what_is_new(cli, repo, tmp_path, flags):
    rename = {"command": f"ls {tmp_path}/ready && mv old new", "needs": "a"}
    cli.run({"x": "touch x", "a": "echo text > old", "b": rename})
    assert cli("accept", *flags).code == 0
    (tmp_path / "ready").touch()
    cli("resume", "--retry-failed")

    assert "accepted already" in cli("accept", "--without", "a").err
    assert cli("accept", "--json").json["tasks"] == ["b"]
    assert repo.files("main") == ["README.md", "new", *["x"] * ("x" not in flags)]
    assert repo.git("log", "--format=%s").split("\n").count("a") <= 1


def test_what_the_user_amended_away_does_not_come_back(cli, repo):
    repo.commit({"secret": "", "code": ""})
    cli.run({"a": "touch a"})
    repo.git("rm", "-q", "secret")
    repo.git("commit", "-q", "--amend", "--no-edit")
    assert cli("accept").code == 0
    assert repo.files("main") == ["README.md", "a", "code"]
    assert repo.git("log", "--oneline", "main", "--", "secret") == ""


def test_without_finds_work_that_came_inside_another_branch(cli, repo):
    repo.branch("c", {"c": ""})
    repo.branch("a", {"a": ""})
    repo.git("switch", "-q", "a")
    repo.branch("b", {"b": ""})
    repo.git("switch", "-q", "main")
    assert cli("merge", "b", "a", "c", "--json").statuses["a"] == "empty"
    assert cli("accept", "--without", "a").code == 0 and repo.files("main") == ["README.md", "c"]


def test_no_line_in_a_message_hides_its_trailers(cli, repo):
    scissors = "# ------------------------ >8 ------------------------"
    cli.run({"a": f"touch a\n{scissors}\n: <<E\n---\nE", "b": "touch b"})
    assert cli("accept", "--without", "a").code == 0 and repo.files("main") == ["README.md", "b"]


def test_what_was_left_out_stays_out_after_a_rebase_and_an_edit(cli, repo):
    repo.branch("upstream", {"theirs": ""})
    cli.run({"a": "echo a > a", "b": "touch b"})
    cli("accept", "--without", "b")
    repo.git("rebase", "-q", "upstream")
    repo.commit({"a": "edited\n"})
    assert cli("status", "--json").tasks["b"]["left_out"]
    assert cli("accept").code == 0 and "b" not in repo.files("main")


def test_a_run_that_was_merged_by_hand_is_accepted(cli, repo):
    report = cli.run({"a": "touch a"}).json
    repo.git("merge", report["branch"])
    assert cli("status", "--json").json["accepted"] == report["head"]


@pytest.mark.parametrize("other", ["fork", "start"])
def test_a_branch_that_shares_commits_with_one_that_is_left_out_goes_with_it(cli, repo, other):
    repo.branch("alone", {"alone": ""}), repo.branch("start", {"start": ""})
    repo.git("switch", "-q", "start")
    repo.branch("x", {"x": ""}), repo.branch("fork", {"fork": ""})
    repo.git("switch", "-q", "main")
    cli("merge", "x", other, "alone", "--check", "true")
    assert cli("accept", "--without", "x", "--json").json["left_out"] == ["x", other]
    assert repo.files("main") == ["README.md", "alone"]


def test_a_task_that_was_left_out_before_it_was_done_stays_out(cli, repo, tmp_path):
    cli.run({"a": "touch a", "b": f"test -e {tmp_path}/go && touch b", "c": f"cp {tmp_path}/go c"})
    cli("accept", "--without", "b")
    (tmp_path / "go").touch()
    assert cli("resume", "--retry-failed").code == cli("accept").code == 0
    assert repo.files("main") == ["README.md", "a", "c"]
