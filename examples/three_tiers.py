"""The planner, the orchestrator and coders as one worker. Only the models are scripted."""

from sample_repository import sample_repository

from braidwork import Agent, Budget, Coder, Request, orchestrate, run_sync
from braidwork.testing import Reply, ScriptedModel, call

# The top tier reads the repository, and delegates by calling run_plan.
tasks = [
    {"id": "build", "prompt": "Write build.sh"},
    {"id": "test", "prompt": "Write test.sh", "needs": ["build"]},
]
planner = ScriptedModel([call("run_plan", tasks=tasks), "Both scripts are in."])
verifier = ScriptedModel([call("verdict", met=True, missing=[], evidence="Both scripts exist.")])


# The bottom tier: a coder for each task, in a worktree of its own.
def code(request: Request) -> Reply:
    if len(request.messages) > 1:
        return "Written."
    brief = str(request.messages[0])
    return call("write", path="test.sh" if "Write test.sh" in brief else "build.sh", content=":\n")


coder = Coder(Agent("coder", model=ScriptedModel(code)))

# The middle tier is code: it schedules the tasks, checks their work, and lands it on one branch.
with sample_repository() as repo:
    team = orchestrate(coder, planner=planner, verifier=verifier, repo=repo, check="cat *.sh | sh")
    report = run_sync(team, "Add scripts.", budget=Budget(tokens=500_000)).output
print(report.status, report.check, report.summary)  # prints: done passed Both scripts are in.
