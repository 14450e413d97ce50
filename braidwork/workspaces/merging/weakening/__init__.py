"""Flags the tasks that pass the check with fewer or weaker tests than there were before."""

from braidwork.workspaces.merging.weakening.batch import Audit, Batch
from braidwork.workspaces.merging.weakening.lost_tests import flag_lost_tests
from braidwork.workspaces.merging.weakening.old_tests import flag_old_tests


async def audit_batch(batch: Batch) -> list[Audit]:
    steps = await batch.steps()
    lost = await flag_lost_tests(batch, steps)
    await flag_old_tests(batch, steps, lost)
    return [step.audit for step in steps]
