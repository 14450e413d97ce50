"""What ordinary projects do works in a slot, or the cause is named."""

import pytest


def test_setup_may_install_hooks_and_nothing_of_it_lasts(cli, repo, backend):
    config = (repo.path / ".git/config").read_bytes()
    setup = 'touch "$(git rev-parse --git-path hooks)/pre-push" && git config core.hooksPath .hooks'
    unset = "! git config core.hooksPath && ! git config a.b c"
    ran = cli.run({"a": f"{unset} && touch a"}, setup=setup, check=unset)
    assert ran.statuses == {"a": "merged"}
    assert (repo.path / ".git/config").read_bytes() == config
    assert not (repo.path / ".git/hooks/pre-push").exists()


def test_a_filter_finds_git_crypts_keys(cli, repo, backend):
    (repo.path / ".git/git-crypt").mkdir()
    (repo.path / ".git/git-crypt/key").touch()
    scramble = 'test -f "$(git rev-parse --git-dir)/git-crypt/key" && tr a-z n-za-m'
    for key, value in {"clean": scramble, "smudge": scramble, "required": "true"}.items():
        repo.git("config", f"filter.git-crypt.{key}", value)
    repo.commit({".gitattributes": "private filter=git-crypt\n", "private": "plain\n"})
    ran = cli.run({"a": "echo more >> private && git add private"}, check="grep plain private")
    assert ran.statuses == {"a": "merged"}
    assert repo.read(ran.json["head"], "private") == "cynva\nzber"


@pytest.mark.parametrize("step", ["setup", "check"])
def test_a_dependency_beside_the_repository_is_named_as_the_cause(cli, repo, step):
    (repo.path.parent / "shared").mkdir()
    repo.commit({"a/go.mod": "replace x => ../../shared\nreplace y => ../b\n", "b/go.mod": ""})
    ran = cli.run({"a": "touch x"}, **{"check": "true", step: "false"})
    assert ran.json["reason"].count("depends on ../../shared (in a/go.mod), outside") == 1
