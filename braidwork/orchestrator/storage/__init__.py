"""What a run writes down, and the report that is read from it."""
