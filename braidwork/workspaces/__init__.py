"""Everything that knows git: the repository, pooled worktrees, merging and the queue."""
