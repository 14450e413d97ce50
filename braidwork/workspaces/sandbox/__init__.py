"""Keeps a command's writes to its own slot. It guards against mistakes, and hides nothing."""
