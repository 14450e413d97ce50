"""Gets results by test from a check, and runs named tests, without changing the user's command.

`hooks/` has the code that runs inside the check. Each other module named after a runner reads
what that runner's hook wrote.
"""
