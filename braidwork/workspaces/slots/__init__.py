"""Pooled worktrees: making one ready, running in it, and saving its work."""
