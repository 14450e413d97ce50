"""The backend that does a run's work on this machine."""
