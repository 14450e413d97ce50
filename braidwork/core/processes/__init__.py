"""Child processes: the one way to start them, and how none outlives its run."""
