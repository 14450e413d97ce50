import tempfile
from pathlib import Path

import anyio
import pytest
import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st

from braidwork.workspaces.merging.gate import RedBase
from braidwork.workspaces.merging.landing import Candidate
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.run_workspace import RunWorkspace
from tests.support.clock import LIMIT
from tests.support.programs import require
from tests.support.repos import Repo

pytestmark = pytest.mark.anyio


def candidates(repo, workspace, changes, **options):
    return [
        Candidate(id, repo.branch(id, files), workspace.names.message(id, id, ""), **options)
        for id, files in changes.items()
    ]


async def land(workspace, batch):
    landings = []
    await workspace.queue.land(batch, landings.append)
    assert sorted(one.id for one in landings) == sorted(one.id for one in batch)
    return {one.id: one for one in landings}


async def land_at_once(workspace, *batches):
    landings = []
    async with anyio.create_task_group() as group:
        for batch in batches:
            group.start_soon(workspace.queue.land, batch, landings.append)
            await anyio.wait_all_tasks_blocked()  # so that they come in this order
    assert sorted(one.id for one in landings) == sorted(o.id for batch in batches for o in batch)
    return {one.id: one for one in landings}


def statuses(landings):
    return {id: landing.status for id, landing in landings.items()}


def check_against(bad, pairs):
    rules = [f"test ! -e {one}" for one in bad]
    rules += [f"! (test -e {one} && test -e {other})" for one, other in pairs]
    return " && ".join(rules) or "true"


@pytest.mark.parametrize(
    ("bad", "pair", "most"),
    [([], [], 1), *(([f"t{n}"], [], 10) for n in (0, 7, 23)), ([], ["t1", "t20"], 16)],
)
async def test_24_branches_take_few_checks(repo, open_workspace, bad, pair, most):
    verdicts = []
    workspace = await open_workspace(
        check_against(bad, [pair] if pair else []), on_verdict=verdicts.append
    )
    landings = await land(
        workspace, candidates(repo, workspace, {f"t{n}": {f"t{n}": ""} for n in range(24)})
    )

    held = [landing for landing in landings.values() if landing.status != "merged"]
    assert [(one.id, one.against) for one in held] == (
        [(pair[1], (pair[0],))] if pair else [(id, ()) for id in bad]
    )
    trees = [repo.git("rev-parse", f"{verdict.commit}^{{tree}}") for verdict in verdicts]
    assert len(trees) <= most and len(trees) - len(set(trees)) == len(held)


IDS = st.sampled_from("abcdefg")


@settings(max_examples=14)
@given(
    order=st.permutations("abcdefg"),
    bad=st.sets(IDS, max_size=2),
    pairs=st.lists(st.lists(IDS, min_size=2, max_size=2, unique=True), max_size=2),
    split=st.integers(0, 7),
    overlap=st.booleans(),
)
def test_the_branch_is_never_red_and_every_good_task_lands(order, bad, pairs, split, overlap):
    async def main(repo):
        found = await Repository.discover(repo.path)
        check = check_against(bad, pairs)
        workspace = await RunWorkspace.open(
            found, "r", await found.resolve("HEAD"), check=check, setup=None
        )
        batch = candidates(repo, workspace, {id: {id: ""} for id in order})
        if overlap:
            return await land_at_once(
                workspace, batch[:split], batch[split:5], batch[max(split, 5) :]
            )
        return await land(workspace, batch[:split]) | await land(workspace, batch[split:])

    with tempfile.TemporaryDirectory() as folder:
        repo = Repo.make(Path(folder))
        landings = trio.run(main, repo)
        for head in repo.git("reflog", "--format=%H", "braidwork/r").split():
            files = set(repo.files(head))
            assert not files & bad and not any(set(pair) <= files for pair in pairs)

    good = []
    for id in order:
        if id not in bad and not any(set(pair) <= {*good, id} for pair in pairs):
            good.append(id)
    assert [id for id in order if landings[id].status == "merged"] == good


async def test_a_batch_is_checked_while_the_one_before_is_and_lands_after_it(
    repo, open_workspace, tmp_path
):
    verdicts, second = [], tmp_path / "the second check has ended"
    check = f"test -e b && touch '{second}'; until test -e '{second}'; do sleep .05; done"
    workspace = await open_workspace(check, on_verdict=verdicts.append, check_timeout=60)
    a, b = candidates(repo, workspace, {"a": {"a": ""}, "b": {"b": ""}})
    assert list(statuses(await land_at_once(workspace, [a], [b])).items()) == [
        ("a", "merged"),
        ("b", "merged"),
    ]
    moves = repo.git("reflog", "--format=%H", "braidwork/r1").split()[:-1]
    assert sorted(moves) == sorted(verdict.commit for verdict in verdicts) and len(moves) == 2


async def test_checks_that_get_in_each_others_way_blame_nobody(repo, open_workspace, tmp_path):
    port, clashed = tmp_path / "port", tmp_path / "clashed"
    check = (
        f"mkdir '{port}' || {{ touch '{clashed}'; exit 1; }}; "
        f"until test -e '{clashed}'; do sleep .05; done; sleep .5; rmdir '{port}'"
    )
    workspace = await open_workspace(check, check_timeout=60)
    batches = [[one] for one in candidates(repo, workspace, {id: {id: ""} for id in "abc"})]
    assert statuses(await land_at_once(workspace, *batches)) == dict.fromkeys("abc", "merged")


async def test_a_conflict_holds_the_later_task_and_names_the_other(repo, open_workspace):
    workspace = await open_workspace()
    changes = {"a": {"README.md": "a\n"}, "b": {"b": ""}, "c": {"README.md": "c\n"}}
    landings = await land(workspace, candidates(repo, workspace, changes))
    assert statuses(landings) == {"a": "merged", "b": "merged", "c": "conflict"}
    assert landings["c"].reason == "It conflicts with a in README.md."


async def test_a_task_that_changed_another_part_of_the_file_is_not_blamed(repo, open_workspace):
    lines = "{}\n" + "same\n" * 9 + "{}\n"
    repo.commit({"f": lines.format("top", "end")})
    workspace = await open_workspace()
    ends = {"early": ("top", "x"), "a": ("a", "end"), "b": ("b", "end")}
    changes = {id: {"f": lines.format(*its)} for id, its in ends.items()}
    assert (await land(workspace, candidates(repo, workspace, changes)))["b"].against == ("a",)


async def test_a_conflict_with_a_task_that_is_held_is_no_conflict(repo, open_workspace):
    workspace = await open_workspace("! grep bad README.md")
    changes = {"bad": {"README.md": "bad\n"}, "good": {"README.md": "good\n"}}
    landings = await land(workspace, candidates(repo, workspace, changes))
    assert statuses(landings) == {"bad": "check_failed", "good": "merged"}
    assert landings["bad"].output == "bad"


@pytest.mark.parametrize("theirs", [{"f.py": None}, {"f.py": None, "g.py": "x = 1\n" * 9}])
async def test_conflicts_that_are_not_about_content_are_held(repo, open_workspace, theirs):
    repo.commit({"f.py": "x = 1\n" * 9})
    workspace = await open_workspace()
    ours = {"f.py": None, "h.py": "x = 1\n" * 9}
    landings = await land(workspace, candidates(repo, workspace, {"a": ours, "b": theirs}))
    assert landings["b"].status == "conflict"


async def test_additions_at_one_place_are_merged_by_rule(repo, open_workspace):
    repo.commit({"m.py": "import os\n"})
    workspace = await open_workspace()
    changes = {name: {"m.py": f"import os\nimport {name}\n"} for name in ("re", "sys")}
    landings = await land(workspace, candidates(repo, workspace, changes))
    assert repo.read("braidwork/r1", "m.py") == "import os\nimport re\nimport sys"
    assert [(c.path, c.resolved_by) for c in landings["sys"].conflicts] == [("m.py", "rule")]


async def test_a_lock_file_is_made_again_by_its_tool(repo, open_workspace):
    require("npm")

    def adding(name):
        return {
            "package.json": f'{{\n  "dependencies": {{\n    "{name}": "file:{name}"\n  }}\n}}\n',
            f"{name}/package.json": f'{{"name": "{name}", "version": "1.0.0"}}',
            "package-lock.json": f'{{"name": "{name}", "lockfileVersion": 3, "packages": {{}}}}',
        }

    repo.commit(
        {
            "package.json": '{\n  "dependencies": {\n  }\n}\n',
            "package-lock.json": "{}",
            ".npmrc": "offline=true\nupdate-notifier=false\n",
        }
    )
    workspace = await open_workspace()
    landings = await land(
        workspace, candidates(repo, workspace, {"a": adding("a"), "b": adding("b")})
    )
    assert {(c.path, c.resolved_by) for c in landings["b"].conflicts} == {
        ("package.json", "rule"),
        ("package-lock.json", "tool"),
    }
    lock = repo.read("braidwork/r1", "package-lock.json")
    assert '"node_modules/a"' in lock and '"node_modules/b"' in lock


async def test_a_lock_file_with_no_known_tool_is_left_to_the_user(repo, open_workspace):
    workspace = await open_workspace()
    landings = await land(
        workspace, candidates(repo, workspace, {id: {"x.lock": id} for id in "ab"})
    )
    assert (landings["b"].status, landings["b"].repairable) == ("conflict", False)


async def test_new_conflict_markers_do_not_land_and_old_ones_do_not_matter(repo, open_workspace):
    marked = "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"
    repo.commit({"sample": marked})
    workspace = await open_workspace()
    changes = {"old": {"sample": marked.replace("ours", "HEAD")}, "new": {"code": marked}}
    landings = await land(workspace, candidates(repo, workspace, changes))
    assert statuses(landings) == {"old": "merged", "new": "conflict"}


async def test_a_tasks_own_check_comes_on_top_of_the_runs(repo, open_workspace):
    workspace = await open_workspace("true")
    check = 'test -s "$BRAIDWORK_TASK"'
    batch = candidates(repo, workspace, {"a": {"a": "1"}, "b": {"b": ""}, "c": {}}, check=check)
    landings = await land(workspace, batch)
    assert statuses(landings) == {"a": "merged", "b": "check_failed", "c": "check_failed"}


async def test_the_check_does_not_see_ignored_files_that_a_worker_made(repo, open_workspace):
    repo.commit({".gitignore": "deps/\n"})
    workspace = await open_workspace("test ! -e a || test -e deps/secret", setup="mkdir deps")
    async with workspace.pool.lease(workspace.queue.head) as slot:
        await slot.run("touch deps/secret")
    landings = await land(workspace, candidates(repo, workspace, {"a": {"a": ""}}))
    assert landings["a"].status == "check_failed"


async def test_a_flaky_check_is_run_again_before_blame(repo, open_workspace, tmp_path):
    once = tmp_path / "failed-once"
    workspace = await open_workspace(f"test ! -e a || test -e {once} || ! touch {once}")
    landings = await land(workspace, candidates(repo, workspace, {"a": {"a": ""}}))
    assert once.exists() and landings["a"].status == "merged"


def test_a_hanging_check_is_timed_out(repo, open_workspace, tmp_path):
    clock, began = trio.testing.MockClock(rate=1), tmp_path / "began"

    def is_being_timed():
        return trio.lowlevel.current_statistics().seconds_to_next_deadline <= LIMIT

    async def reach_the_limit():
        while not (began.exists() and is_being_timed()):
            await trio.sleep(0.02)
        clock.jump(LIMIT)

    async def main():
        check = f"test ! -e a || {{ touch {began}; sleep 1000; }}"
        workspace = await open_workspace(check, check_timeout=LIMIT)
        async with anyio.create_task_group() as group:
            group.start_soon(reach_the_limit)
            return await land(workspace, candidates(repo, workspace, {"a": {"a": ""}}))

    assert f"timed out after {LIMIT} s" in trio.run(main, clock=clock)["a"].reason


async def test_a_red_base_blames_nobody(repo, open_workspace):
    workspace = await open_workspace("no-such-program")
    with pytest.raises(RedBase, match=r"(?s)not found.*--allow-red-base"):
        await land(workspace, candidates(repo, workspace, {"a": {"a": ""}}))
    assert repo.git("rev-parse", "braidwork/r1") == repo.git("rev-parse", "main")


async def test_from_an_allowed_red_base_blame_starts_at_the_first_green(repo, open_workspace):
    workspace = await open_workspace(
        "test -e one && test -e two && test ! -e bad", allow_red_base=True
    )
    seen = []
    for candidate in candidates(repo, workspace, {id: {id: ""} for id in ("one", "two", "bad")}):
        landings = await land(workspace, [candidate])
        seen.append((landings[candidate.id].status, workspace.queue.green))
    assert seen == [("merged", False), ("merged", True), ("check_failed", True)]


async def test_landing_again_after_a_crash_merges_nothing_twice(repo, open_workspace):
    workspace = await open_workspace()
    batch = candidates(repo, workspace, {"a": {"a": ""}})
    first = await land(workspace, batch)
    assert await land(await open_workspace(), batch) == first
    assert repo.git("rev-list", "--count", "main..braidwork/r1") == "1"
