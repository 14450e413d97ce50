"""From a goal to one tested branch, with coding agents working in parallel."""
