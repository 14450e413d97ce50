"""The queue finds a culprit with the failing tests alone, and lands only after a whole run."""

import tempfile
from pathlib import Path

import pytest
import trio
from hypothesis import example, given, settings
from hypothesis import strategies as st

from braidwork.workspaces.repository import Repository
from braidwork.workspaces.run_workspace import RunWorkspace
from tests.support.repos import Repo
from tests.support.suites import CHECK, suite
from tests.workspaces.test_queue import IDS, candidates, land, land_at_once, statuses

pytestmark = pytest.mark.anyio


def held(landings):
    return {id: one for id, one in landings.items() if one.status != "merged"}


@pytest.mark.parametrize("bad", [["t0"], ["t23"], ["t1", "t20"]])
async def test_23_of_24_land_in_three_whole_runs(repo, open_workspace, tmp_path, bad):
    log = tmp_path / "whole-runs"
    counting = f"open('{log}', 'a').write('.')"
    repo.commit({"test_it.py": suite(count=counting, rule=f"not all(map(has, {bad}))")})
    workspace = await open_workspace(CHECK)
    batch = candidates(repo, workspace, {f"t{n}": {f"t{n}": ""} for n in range(24)})
    (landing,) = held(await land(workspace, batch)).values()

    assert (landing.id, landing.against) == (bad[-1], tuple(bad[:-1]))
    assert landing.failing_tests == ("test_it.T.test_rule",)
    assert log.read_text() == "..."


async def test_a_quick_check_finds_the_culprit_with_no_results_by_test(repo, open_workspace):
    verdicts = []
    check, quick = "true && test ! -e t2 -a ! -e t5", "test ! -e t2 -a ! -e t5"
    workspace = await open_workspace(check, quick_check=quick, on_verdict=verdicts.append)
    batch = candidates(repo, workspace, {f"t{n}": {f"t{n}": ""} for n in range(12)})
    assert list(held(await land(workspace, batch))) == ["t2", "t5"]
    # The base, the batch, the batch without the two, and each of the two on top of that.
    assert sum(verdict.command == check for verdict in verdicts) == 5


async def test_a_flaky_test_blames_nobody(repo, open_workspace, tmp_path):
    once = tmp_path / "failed-once"
    flaky = f"not has('b') or has('{once}') or open('{once}', 'w').close()"
    repo.commit({"test_it.py": suite(flaky=flaky)})
    workspace = await open_workspace(CHECK)
    landings = await land(workspace, candidates(repo, workspace, {id: {id: ""} for id in "abc"}))
    assert once.exists() and not held(landings)


async def test_a_green_trees_results_are_kept_only_to_compare_with(repo, open_workspace):
    repo.commit({"test_it.py": suite(one="True")})
    checked = []
    for run, check in (("r1", CHECK), ("r2", CHECK), ("r3", f"{CHECK} -b")):
        verdicts = []
        workspace = await open_workspace(check, run=run, on_verdict=verdicts.append)
        landings = await land(workspace, candidates(repo, workspace, {run: {"same": ""}}))
        assert statuses(landings) == {run: "merged"}
        checked.append(len(verdicts))
    assert checked == [2, 1, 2]


@settings(max_examples=5)
@given(
    order=st.permutations("abcdefg"),
    rules=st.lists(
        st.tuples(
            st.sampled_from(["independent", "needs_another", "fails_only_among_others"]),
            st.sets(IDS, min_size=1, max_size=2).map(sorted),
        ),
        min_size=1,
        max_size=3,
    ),
    split=st.integers(0, 7),
)
@example("abcdefg", [("needs_another", ["c"])], 0)
@example("abcdefg", [("fails_only_among_others", ["b", "e"]), ("independent", ["d"])], 0)
def test_the_branch_is_never_red_when_tests_depend_on_one_another(order, rules, split):
    """Each rule is a test that fails when all of some tasks have landed."""
    forms = {
        "independent": "not all(map(has, %s))",
        "needs_another": "seen and not all(map(has, %s))",
        "fails_only_among_others": "not (seen and all(map(has, %s)))",
    }
    tests = {f"b{number}": forms[kind] % ids for number, (kind, ids) in enumerate(rules)}

    def is_red(files):
        return any(set(ids) <= set(files) for _, ids in rules)

    async def main(repo):
        found = await Repository.discover(repo.path)
        base = await found.resolve("HEAD")
        workspace = await RunWorkspace.open(found, "r", base, check=CHECK, setup=None)
        batch = candidates(repo, workspace, {id: {id: ""} for id in order})
        return await land_at_once(workspace, batch[:split], batch[split:])

    with tempfile.TemporaryDirectory() as folder:
        repo = Repo.make(Path(folder), {"test_it.py": suite(a="not seen.append(1)", **tests)})
        landings = trio.run(main, repo)
        heads = repo.git("reflog", "--format=%H", "braidwork/r").split()
        assert not any(is_red(repo.files(head)) for head in heads)

    landed = [id for id in order if landings[id].status == "merged"]
    assert all(is_red([*landed, id]) for id in held(landings)), "a good task was held"
