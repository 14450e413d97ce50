"""Tasks run side by side in git worktrees. Only work that passes the check lands."""

from sample_repository import sample_repository

from braidwork import Command, run_sync, worktree

tasks = {"greet": "echo 'echo hello' > greet.sh", "broken": "echo 'if then' > broken.sh"}
check = 'for script in $(git ls-files); do sh -n "$script" || exit 1; done'

with sample_repository() as repo:
    result = run_sync(worktree(Command(), tasks, repo=repo, check=check), "Write the scripts.")

landings = result.output.landings
print("greet", landings["greet"].status)  # prints: greet merged
print("broken", landings["broken"].status)  # prints: broken check_failed
