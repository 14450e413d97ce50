"""Ways to combine workers. A pattern takes any worker, so patterns can be nested."""
