"""Merging in git's object store, and the merge queue that checks the result."""
