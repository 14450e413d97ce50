"""The live view. Entries come from a run's events or trace, and go to a board or to log lines."""
