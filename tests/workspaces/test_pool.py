import os
import shutil

import anyio
import pytest

from braidwork import FatalError, UserError
from braidwork.workspaces.slots.slot import Slot

pytestmark = pytest.mark.anyio


async def work(workspace, script, task="t", base=None):
    """Run a script in a slot, and give the slot and what it printed."""
    base = base or workspace.queue.head
    async with workspace.pool.lease(base, save_to=workspace.names.save_target(task, base)) as slot:
        ran = await slot.run(script)
        assert ran.ok, ran.output
    return slot, ran.output


async def test_a_slot_is_outside_the_checkout_and_is_reused_clean(repo, open_workspace, home):
    repo.commit({".gitignore": "*.log\n"})
    workspace = await open_workspace()
    first, _ = await work(
        workspace, "mkdir empty new; touch new/file x.log; echo more >> README.md"
    )
    second, listing = await work(workspace, "ls -A; cat README.md; git status --short", "u")

    assert first.root == second.root and first.root.is_relative_to(home)
    assert listing.split() == [".git", ".gitignore", "README.md", "hello"]
    assert repo.files("refs/braidwork/r1/t") == [".gitignore", "README.md", "new/file"]
    assert second.work is None and repo.refs("refs/braidwork") == ["refs/braidwork/r1/t"]


@pytest.mark.parametrize(
    "mischief",
    [
        "git add -A && git commit -qm mine && git commit -q --amend -m again",
        "git switch -qc side && git add a && git commit -qm mine",
        "rm .git",
        "echo nonsense > .git",
        "rm .git && git init -q",
        'echo garbage > "$(git rev-parse --git-dir)/index"',
        'touch "$(git rev-parse --git-dir)/index.lock"',
        'rm -rf "$(git rev-parse --git-dir)"',
        "git bisect start",
    ],
)
async def test_what_is_in_the_worktree_at_the_end_is_the_work(repo, open_workspace, mischief):
    workspace = await open_workspace()
    slot, _ = await work(workspace, f"echo 1 > a; {mischief}; echo 2 > b")
    assert repo.files(slot.work) == ["README.md", "a", "b"]
    assert repo.git("rev-parse", f"{slot.work}^") == workspace.queue.head

    _, said = await work(workspace, "git status --short --branch; git rev-parse HEAD; ls", "u")
    assert said.split("\n")[:-1] == ["## HEAD (no branch)", workspace.queue.head, "README.md"]


async def test_odd_names_modes_links_and_types_are_carried_exactly(repo, open_workspace):
    repo.commit({"was-file": "1", "was-dir/x": "2", "old": "3"})
    script = r"""
        for name in 'a b' -dash "$(printf 'new\nline')" "$(printf 'caf\351')" '*'; do
            printf '\000\377' > "./$name"; done
        chmod +x README.md; mv old new; ln -s nowhere link
        rm was-file; mkdir was-file; echo 1 > was-file/x; rm -r was-dir; ln -s was-file was-dir
    """
    slot, _ = await work(await open_workspace(), script)
    entries = repo.git("ls-tree", "-rz", slot.work).split("\0")[:-1]
    modes = {entry.split("\t")[1]: entry[:6] for entry in entries}
    plain = ["a b", "-dash", "new\nline", os.fsdecode(b"caf\xe9"), "*", "new", "was-file/x"]
    assert modes == dict.fromkeys(plain, "100644") | {
        "README.md": "100755",
        "link": "120000",
        "was-dir": "120000",
    }
    assert os.fsencode(repo.read(slot.work, "a b")) == b"\0\xff"


@pytest.mark.parametrize("then", ["true", "git add -A"])
async def test_the_files_of_a_nested_repository_are_kept(repo, open_workspace, then):
    repo.commit({".gitignore": "*.log\n"})
    nest = "git init -q lib; cd lib; touch code x.log; git add code"
    commit = "git -c user.name=a -c user.email=a@example.com commit -qm x; cd .."
    slot, _ = await work(await open_workspace(), f"{nest}; {commit}; {then}")
    assert repo.files(slot.work) == [".gitignore", "README.md", "lib/code"]


async def test_work_is_saved_when_the_holder_is_cancelled(repo, open_workspace):
    workspace = await open_workspace()
    base = workspace.queue.head
    with anyio.CancelScope() as scope:
        async with workspace.pool.lease(
            base, save_to=workspace.names.save_target("t", base)
        ) as slot:
            await slot.run("echo half > draft")
            scope.cancel()
            await anyio.sleep_forever()
    assert repo.read("refs/braidwork/r1/t", "draft") == "half"


async def test_a_second_attempt_archives_the_first(repo, open_workspace):
    workspace = await open_workspace()
    await work(workspace, "echo 1 > try")
    await work(workspace, "echo 2 > try")
    assert repo.read("refs/braidwork/r1/t", "try") == "2"
    assert repo.read("refs/braidwork-attempts/r1/t/1", "try") == "1"


async def test_work_that_cannot_be_saved_stays_in_its_slot_until_it_can(repo, open_workspace):
    workspace = await open_workspace()
    lock = repo.ref_lock("refs/braidwork/r1/t")
    lock.parent.mkdir(parents=True, exist_ok=True)
    with pytest.raises(FatalError, match="Its files are kept in"):
        await work(workspace, f"echo precious > file; touch {lock}")
    other, _ = await work(workspace, "true", "u")
    assert other.files.number == 1

    lock.unlink()
    await work(await open_workspace(run="r2"), "true")
    assert repo.read("refs/braidwork/r1/t", "file") == "precious"


async def test_setup_runs_again_only_when_a_manifest_changes(repo, open_workspace, tmp_path):
    log = tmp_path / "log"
    start = repo.commit({"package.json": "1", "prepare.sh": f"echo ran >> {log}; mkdir -p deps"})
    heads = [start, repo.commit({"code": "1"}), repo.commit({"web/package.json": "2"})]
    heads.append(repo.commit({"prepare.sh": f"echo anew >> {log}; mkdir -p deps"}))
    workspace = await open_workspace(setup="sh prepare.sh")
    runs = []
    for head in heads:
        await work(workspace, "test -d deps", base=head)
        runs.append(len(log.read_text().split()))
    assert runs == [1, 1, 2, 3]


async def test_what_setup_made_or_was_copied_in_is_never_committed(repo, open_workspace):
    repo.commit({".gitignore": ".env\ndeps/\n", ".worktreeinclude": ".env\n", "lock": "old"})
    repo.write({".env": "SECRET=1\n", "unlisted": ""})
    setup = "mkdir deps gen; touch deps/lib gen/made; echo new > lock"
    workspace = await open_workspace(setup=setup)
    script = "cat .env; test ! -e unlisted; touch gen/mine; rm .gitignore .env; cp lock .env"
    slot, said = await work(workspace, f"{script}; git add -A; git commit -qm everything")

    assert said == "SECRET=1\n"
    assert repo.git("diff", "--name-status", "HEAD", slot.work) == "D\t.gitignore\nA\tgen/mine"
    _, said = await work(workspace, "cat .env; ls deps gen", "u")
    assert said.split() == ["SECRET=1", "deps:", "lib", "gen:", "made"]


async def test_compiled_python_does_not_survive_reuse(open_workspace):
    workspace = await open_workspace(setup="mkdir __pycache__ && touch __pycache__/stale.pyc")
    await work(workspace, "true")
    assert (await work(workspace, "ls"))[1] == "README.md\n"


async def test_a_failing_setup_shows_its_output(open_workspace):
    with pytest.raises(UserError, match=r"(?s)`echo no such package; exit 4` exited 4.*--setup"):
        await work(await open_workspace(setup="echo no such package; exit 4"), "true")


async def test_commands_get_no_model_key_and_no_git_location(open_workspace, monkeypatch, tmp_path):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "hidden")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "hidden"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "hidden"))
    monkeypatch.setenv("MINE", "kept")
    _, said = await work(await open_workspace(), "env")
    assert "hidden" not in said
    assert {"MINE=kept", "BRAIDWORK_RUN=r1", "BRAIDWORK_SLOT=0"} <= set(said.split("\n"))


async def test_two_runs_share_the_pool_and_never_a_slot(open_workspace):
    braids, numbers = [await open_workspace(run=run) for run in ("r1", "r2")], []
    all_in = anyio.Event()

    async def hold(workspace):
        async with workspace.pool.lease(workspace.queue.head) as slot:
            numbers.append(slot.files.number)
            if len(numbers) == 12:
                all_in.set()
            await all_in.wait()

    async with anyio.create_task_group() as group:
        for workspace in braids * 6:
            group.start_soon(hold, workspace)
    assert sorted(numbers) == list(range(12))


async def test_a_cache_that_was_deleted_is_made_again(open_workspace, home):
    await work(await open_workspace(), "true")
    shutil.rmtree(home / ".cache")
    assert (await work(await open_workspace(), "ls"))[1] == "README.md\n"


async def test_a_branch_starts_from_the_files_so_far_and_can_be_adopted(repo, open_workspace):
    workspace = await open_workspace()
    base = workspace.queue.head
    async with workspace.pool.lease(base, save_to=workspace.names.save_target("t", base)) as slot:
        await slot.run("echo parent > before")
        async with slot.branch() as copy:
            assert isinstance(copy, Slot) and copy.root != slot.root
            await copy.run("echo copy >> before; rm README.md")
        await slot.run("echo parent > after")
        await slot.adopt(copy)
    assert repo.files(slot.work) == ["after", "before"]
    assert repo.read(slot.work, "before") == "parent\ncopy"
    assert repo.files("refs/braidwork-attempts/r1/t/1") == ["before"]


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
async def test_a_file_that_git_was_told_not_to_see_is_still_work(repo, open_workspace, flag):
    repo.commit({"gone": "1\n"})
    workspace = await open_workspace()
    hide = f"git update-index {flag} README.md gone; echo one >> README.md; rm gone"
    first, _ = await work(workspace, hide)
    second, _ = await work(workspace, "echo two >> README.md; echo 2 >> gone", "u")
    assert repo.read(first.work, "README.md") == "hello\none"
    assert (repo.read(second.work, "README.md"), repo.read(second.work, "gone")) == (
        "hello\ntwo",
        "1\n2",
    )
