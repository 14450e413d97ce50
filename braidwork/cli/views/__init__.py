"""How plans, progress, reports and reviews are shown."""
