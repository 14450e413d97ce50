"""Watching a run: entries come from its events or its trace, and go to a board or to lines."""
