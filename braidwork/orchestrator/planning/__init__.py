"""The top tier: from a goal to plans."""
