"""Putting work together in the object store, and the queue that checks it."""
