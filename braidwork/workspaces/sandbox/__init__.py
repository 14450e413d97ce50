"""Limits a command's writes to its own slot. It guards against mistakes, and allows all reads."""
