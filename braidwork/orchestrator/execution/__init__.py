"""Carrying out the scheduler's actions: who does a task, and how."""
