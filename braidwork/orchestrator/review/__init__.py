"""The review of a run: what a person should know about it before they accept it."""
