"""User-written configuration: plans, settings and agent files."""
