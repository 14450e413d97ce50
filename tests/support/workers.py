"""Small workers and readers for tests."""

from dataclasses import dataclass

from braidwork.core.messages import calls_of


@dataclass
class Function:
    """An async function of (task, ctx), as a worker."""

    run: object
    name: str = "function"


def results_in(history):
    return [part for m in history for part in m["parts"] if part["type"] == "tool_result"]


def every_call_is_answered(history):
    return all(
        [call["id"] for call in calls_of(message)] == [r["id"] for r in results_in(following)]
        for message, following in ((m, history[i + 1 : i + 2]) for i, m in enumerate(history))
    )
