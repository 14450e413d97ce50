"""What people write: plans, settings and agent files."""
