"""What does the work: the model loop, model clients and coding tools."""
