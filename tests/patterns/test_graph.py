import pytest

from braidwork import Result, Task, graph, run
from tests.support.workers import Function

pytestmark = pytest.mark.anyio


def node(name, *results):
    remaining = iter(results)

    async def work(task, ctx):
        worker.inputs.append(task.input)
        return next(remaining)

    worker = Function(work, name)
    worker.inputs = []
    return worker


async def test_a_cycle_runs_until_its_edge_ends_it_and_each_step_sees_the_outputs():
    writer = node("writer", Result("v1"), Result("v2"))
    critic = node("critic", Result("no"), Result("yes"))
    edges = {"writer": "critic", "critic": lambda r: None if r.output == "yes" else "writer"}
    worker = graph([writer, critic], edges, answer="writer")
    result = await run(worker, Task("Write.", input=7))
    assert (result.stop, result.output, result.last_worker) == ("done", "v2", worker)
    assert writer.inputs == [7, {"input": 7, "writer": "v1", "critic": "no"}]


async def test_steps_are_bounded():
    again = node("again", *(Result(n) for n in range(9)))
    result = await run(graph([again], {"again": "again"}, max_steps=3), "Go.")
    assert (result.stop, result.output) == ("max_turns", 2)


@pytest.mark.parametrize(
    ("edge", "stop", "ending"),
    [
        ("mend", "failed", ("failed", "half")),
        (lambda result: "mend", "failed", ("done", "mended")),
        (lambda result: "mend", "blocked", ("blocked", "half")),
    ],
)
async def test_only_a_function_routes_a_failure_and_nothing_routes_a_block(edge, stop, ending):
    workers = {"try": node("a", Result("half", stop)), "mend": node("a", Result("mended"))}
    result = await run(graph(workers, {"try": edge}), "Go.")
    assert (result.stop, result.output) == ending


async def test_a_wrong_name_is_refused_with_the_right_ones():
    with pytest.raises(ValueError, match=r"'b' is not a worker's name\. The names: a"):
        graph([node("a")], {"a": "b"})
    with pytest.raises(ValueError, match="Two workers have one name"):
        graph([node("a"), node("a")], {})
    result = await run(graph([node("a", Result())], {"a": lambda result: "b"}), "Go.")
    assert result.stop == "failed" and "The names: a" in result.error
