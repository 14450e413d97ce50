"""A run's stored events, and what is made of them."""
