"""What a model call costs in CPU and memory, beside other frameworks and the vendors' SDKs."""

from collections.abc import Iterator

from benchmarks.speed.contest import cost_of, title_of
from benchmarks.speed.figures import Figure

PEERS = ("langgraph", "openai-agents", "pydantic-ai")
PEERS_ON = {"openai": PEERS, "anthropic": ("langgraph", "pydantic-ai")}
"""openai-agents has no client of its own for Anthropic's API."""
IN_PROCESS = {"1 agent of 200 turns": (1, 200), "500 agents of 5 turns": (500, 5)}
STREAMED = {"1 agent of 200 turns": (1, 200), "100 agents of 5 turns": (100, 5)}
"""No more than `work.CONNECTIONS` agents stream at once, so 500 would only take longer."""


def measure() -> list[Figure]:
    return [*_in_process(), *_streamed("openai"), *_streamed("anthropic")]


def _in_process() -> Iterator[Figure]:
    for label, size in IN_PROCESS.items():
        ours = cost_of("braidwork", "in-process", *size)
        peers = {title_of(name): cost_of(name, "in-process", *size) for name in PEERS}
        work = f"in-process model, {label}"
        for title, theirs in peers.items():
            yield Figure(f"CPU per call, {work}", title, ours.ms, theirs.ms, "ms", rival=True)
        for title, theirs in peers.items():
            peaks = ours.peak_mb, theirs.peak_mb
            yield Figure(f"Peak memory, {work}", title, *peaks, "MB", rival=True)


def _streamed(api: str) -> Iterator[Figure]:
    for label, size in STREAMED.items():
        work = f"CPU per call, streaming the {api} API, {label}"
        ours, bare = (cost_of(name, api, *size).ms for name in ("braidwork", "sdk"))
        yield Figure(work, f"the bare {api} SDK", ours, bare, "ms")
        for name in PEERS_ON[api]:
            theirs = cost_of(name, api, *size).ms
            yield Figure(work, title_of(name), ours, theirs, "ms", rival=True)
