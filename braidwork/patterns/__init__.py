"""How workers combine. A pattern takes any worker, so each nests in each."""
