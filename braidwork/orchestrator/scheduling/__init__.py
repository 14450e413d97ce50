"""What to do next. Nothing here does any I/O."""
