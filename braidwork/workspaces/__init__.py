"""All code that uses git: the repository, pooled worktrees, merging and the merge queue."""
