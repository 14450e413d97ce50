"""Makes room for the files, pipes and sockets of many jobs. macOS allows only 256 by default."""

import resource
from contextlib import suppress

from braidwork.core.errors import UserError

BASE, PER_JOB = 64, 8
"""A job holds a lock, a command's pipes and lifeline, and a connection to its model."""


def raise_open_file_limit(jobs: int) -> int:
    """Raise this process's limit as far as so many jobs may need, and return the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * (BASE + PER_JOB * jobs)  # a job may race, or call other workers
    if soft == resource.RLIM_INFINITY:
        return wanted
    if soft < (allowed := wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)):
        with suppress(OSError, ValueError):  # macOS has a ceiling below its hard limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            return allowed
    return soft


def ensure_open_files(jobs: int) -> None:
    if (limit := raise_open_file_limit(jobs)) < (needed := BASE + PER_JOB * jobs):
        raise UserError(
            f"{jobs} jobs need {needed} open files, and this process may have only {limit}.",
            hint=f"Raise `ulimit -n`, or pass --jobs {max((limit - BASE) // PER_JOB, 1)}.",
        )
