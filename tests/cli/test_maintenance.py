from tests.support.processes import eventually


def worktrees(repo):
    return repo.git("worktree", "list").count("\n") + 1


def test_clean_removes_accepted_runs_and_says_what_it_leaves(cli, repo, tmp_path, home):
    repo.git("worktree", "add", "-q", tmp_path / "mine")
    accepted = cli.run({"a": "touch a"}).json["run"]
    cli("accept", "--squash")
    partly = cli.run({"b": "touch b", "c": "touch c; false"}).json["run"]
    cli("accept")
    trimmed = cli.run({"d": "touch d", "e": "touch e"}).json["run"]
    cli("accept", "--without", "e")
    unseen = cli.run({"f": "touch f"}, check="true").json["run"]

    ran = cli("clean", "--json").json
    assert ran["runs"] == [accepted] and ran["worktrees"] >= 2
    assert {what: why.partition(";")[0] for what, why in ran["kept"].items()} == {
        str(tmp_path / "mine"): "it is your own worktree",
        partly: "it has the unmerged work of c",
        trimmed: "it has the unmerged work of e",
        unseen: "it has not been accepted",
    }
    assert worktrees(repo) == 2 and not list(home.rglob("README.md"))
    assert not any(accepted in ref for ref in repo.refs("refs"))

    assert cli("clean", partly, "--force", "--json").json["runs"] == [partly]
    cli("clean", "--force")
    assert repo.refs("refs") == ["refs/heads/main", "refs/heads/mine"]
    assert cli.run({"g": "touch g"}).code == 0


def test_clean_leaves_a_live_run_and_saves_a_dead_ones_work_first(cli, repo, tmp_path):
    process = cli.spawn("run", "--plan", cli.plan({"a": f"touch a {tmp_path}/on; sleep 1000"}))
    eventually((tmp_path / "on").exists)
    said = cli("clean", "--force").out
    assert "a run is using it" in said and "it is still running" in said and worktrees(repo) == 2

    process.kill()
    process.wait()
    assert "it can be resumed" in cli("clean").out and worktrees(repo) == 1
    assert "a" in repo.files(cli("status", "--json").tasks["a"]["ref"])


def test_doctor_says_how_to_mend_each_thing(cli, repo, monkeypatch):
    def findings(*flags):
        ran = cli("doctor", "--json", *flags)
        return ran.code, {
            one["name"]: (one["state"], one["remedy"]) for one in ran.json["findings"]
        }

    code, found = findings()
    assert code == 0 and list(found) == ["git", "settings", "keys", "sandbox", "agents", "disk"]
    assert found["keys"][0] == "warning" and "Set ANTHROPIC_API_KEY" in found["keys"][1]

    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-secret")
    repo.write({"braidwork.toml": "job = 2"})
    code, found = findings()
    assert (code, found["keys"][0], found["settings"]) == (
        1,
        "ok",
        ("problem", "Did you mean 'jobs'?"),
    )
    assert "dummy-secret" not in cli("doctor").out
    assert "git init" in findings("-C", "..")[1]["git"][1]


def test_clean_keeps_the_refs_of_a_deleted_branch_and_not_of_one_already_merged(cli, repo):
    lost = cli.run({"a": "touch a"}).json
    repo.git("branch", "-D", lost["branch"])
    assert f"git branch {lost['branch']} {lost['head'][:12]}" in cli("status").out
    repo.branch("old", {"old": ""})
    repo.git("merge", "-q", "old")
    nothing_new = cli("merge", "old", "--json").json["run"]

    cleaned = cli("clean", "--json").json
    assert (cleaned["runs"], list(cleaned["kept"])) == ([nothing_new], [lost["run"]])


def test_many_jobs_raise_the_limit_on_open_files_or_are_refused(cli):
    plan = cli.plan({f"t{number}": "sleep 1" for number in range(10)}, jobs=10)

    def under(limit):
        prefix = ["sh", "-c", f'ulimit {limit} 48; exec "$@"', "sh"]
        return cli.finish(cli.spawn("run", "--plan", plan, "--json", prefix=prefix))

    assert set(under("-Sn").statuses.values()) == {"empty"}
    assert "10 jobs need 144 open files" in under("-n").err
