"""Notices when a loop has stopped getting anywhere."""

from collections import deque
from collections.abc import Sequence

from braidwork.core.errors import LimitReached
from braidwork.core.messages import ToolCall, ToolResult
from braidwork.core.text import one_line

MAX_ERRORS = 5
"""Turns in a row in which everything failed."""
LONGEST_CYCLE = 3
NUDGE_AT, STUCK_AT = 3, 4
"""Times round the same cycle of calls and results."""
NUDGE = (
    "You are repeating the same calls and getting the same results. "
    "Try something else, or end your turn and say what stands in the way."
)


class Watchdog:
    """Each method gives a note for the model if one is due, and raises when it is time to stop."""

    def __init__(self) -> None:
        self._errors = 0
        self._recent: deque[object] = deque(maxlen=LONGEST_CYCLE * STUCK_AT)
        self._nudged = False

    def after_bad_answer(self, complaint: str) -> str:
        self._count_error(complaint)
        return complaint

    def after_calls(self, calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> str | None:
        # Results are part of a turn's identity, so polling for a change is not a cycle.
        self._recent.append(
            [(c["name"], c["arguments"], r["text"]) for c, r in zip(calls, results, strict=True)]
        )
        if all(result["is_error"] for result in results):
            self._count_error(results[-1]["text"])
            return None
        self._errors = 0
        if self._nudged and self._has_cycled(STUCK_AT):
            raise LimitReached("stuck", "It kept making the same calls with the same results.")
        already, self._nudged = self._nudged, self._has_cycled(NUDGE_AT)
        return NUDGE if self._nudged and not already else None

    def _count_error(self, text: str) -> None:
        self._errors += 1
        if self._errors >= MAX_ERRORS:
            last = one_line(text, 200)
            raise LimitReached("errors", f"{MAX_ERRORS} turns in a row failed. The last: {last}")

    def _has_cycled(self, times: int) -> bool:
        turns = list(self._recent)
        return any(
            turns[-length * times :] == turns[-length:] * times
            for length in range(1, LONGEST_CYCLE + 1)
        )
