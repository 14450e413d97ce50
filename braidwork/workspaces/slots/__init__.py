"""Pooled worktrees, called slots: preparing one, running commands in it, and saving its work.

Imports go one way: pool > slot, provision, reuse > shell > worktree > the other modules > state.
"""
