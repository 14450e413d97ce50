"""A planner, an orchestrator and coders, put together by hand from the patterns."""

from sample_repository import sample_repository

from braidwork import Agent, Budget, Coder, Context, fork, run_sync, worktree
from braidwork.testing import ScriptedModel, call


def code(request):
    if len(request.messages) > 1:
        return "Written."
    name = request.messages[0]["parts"][0]["text"].split()[-1]
    return call("write", path=name, content="echo ok\n")


# The bottom tier: two coders race on each task, each in a worktree of its own.
coders = fork(Coder(Agent("coder", model=ScriptedModel(code))), n=2)


# The middle tier is code: it runs the tasks, lands them, and hands back a short summary.
async def run_plan(tasks: dict[str, str], ctx: Context) -> dict[str, str]:
    """Carry out independent tasks, given as prompts by id, and say how each ended."""
    result = await ctx.delegate(worktree(coders, tasks, repo=ctx.deps), "Carry out the plan.")
    return {id: landing.status for id, landing in result.output.landings.items()}


def plan(request):
    if len(request.messages) == 1:
        return call("run_plan", tasks={"build": "Write build.sh", "test": "Write test.sh"})
    return f"Finished: {request.messages[-1]['parts'][0]['text']}"


# The top tier plans, and has no way to write.
planner = Agent("planner", model=ScriptedModel(plan), tools=[run_plan])

with sample_repository() as repo:
    result = run_sync(planner, "Add scripts.", deps=repo, budget=Budget(tokens=500_000))
print(result.output)  # prints: Finished: {"build":"merged","test":"merged"}
