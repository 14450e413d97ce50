"""The public names for runs. They are apart because the orchestrator is slow to import."""

from braidwork.orchestrator.orchestrate import orchestrate as orchestrate
from braidwork.orchestrator.run import Run as Run
from braidwork.orchestrator.storage.report import Report as Report
