"""The live view's state. Statuses come from the journal, and current activity from entries."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from braidwork.cli.views.live.entries import gist
from braidwork.core.traces.records import Record
from braidwork.core.usage import Usage
from braidwork.orchestrator.scheduling.scheduler import replay
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage.journal import PLANNER
from braidwork.orchestrator.storage.runs import StoredRun

NOTICES = 3


@dataclass
class ActiveSpan:
    """A span that has not ended."""

    worker: str
    parent: str | None
    started: float
    usage: Usage = field(default_factory=Usage)
    tools: list[tuple[str, str]] = field(default_factory=list)
    """The name and a short summary of each tool call in progress."""
    last: str = ""
    """Its last tool call, kept because most calls end too quickly to be seen while they run."""


@dataclass
class Lane:
    """All the agents of one task, or of the planner, over all its attempts."""

    agents: dict[str, ActiveSpan] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    worked: float = 0
    """The seconds spent in attempts that have ended."""
    changed: float = 0

    def seconds(self, now: float) -> float:
        return self.worked + now - min((one.started for one in self.agents.values()), default=now)

    @property
    def busy(self) -> list[ActiveSpan]:
        """The agents that are not waiting for a child."""
        parents = {agent.parent for agent in self.agents.values()}
        return [agent for span, agent in self.agents.items() if span not in parents]


class Board:
    def __init__(self, run: StoredRun) -> None:
        self.id, self.header, self.state = run.id, run.journal.header, State()
        self.lanes: dict[str, Lane] = defaultdict(Lane)
        self.usage = Usage()
        self.started = self.header.started
        """When the run was last started or resumed, which is when its time limit starts."""
        self.check: Record | None = None
        self.notices: deque[Record] = deque(maxlen=NOTICES)
        self._journal, self._facts = run.journal, 0
        self._redactor = run.redactor

    def gist(self, text: str) -> str:
        return gist(text, self._redactor)

    def refresh(self) -> None:
        facts = self._journal.facts(after=self._facts)
        self.state, self._facts = replay(facts, self.state), self._facts + len(facts)

    def note(self, entry: Record) -> None:
        lane, span = self.lanes[entry["task_id"] or PLANNER], entry["span_id"]
        agent = lane.agents.get(span)
        match entry["type"]:
            case "span_started" if entry["parent_id"] is None:
                self.started = entry["time"]
                for other in self.lanes.values():  # a crash leaves its spans open
                    other.agents.clear()
            case "span_started" if entry["task_id"] or entry["worker"] != "orchestrator":
                lane.agents[span] = ActiveSpan(entry["worker"], entry["parent_id"], entry["time"])
            case "span_ended" if agent:
                del lane.agents[span]
                lane.worked += 0 if lane.agents else entry["time"] - agent.started
            case "tool_started" if agent:
                agent.tools.append((entry["tool_name"], entry["gist"]))
            case "turn" if agent:
                ended = [call for call in agent.tools if call[0] == entry["tool_name"]]
                if ended:
                    agent.tools.remove(ended[0])
                    agent.last = " ".join(ended[0]).strip()
            case "charged":
                self._charge(entry, lane, agent)
            case "task_changed":
                lane.changed = entry["time"]
            case "checked":
                self.check = entry
            case "notice":
                self.notices.append(entry)

    def _charge(self, entry: Record, lane: Lane, agent: ActiveSpan | None) -> None:
        usage = Usage(
            entry["input_tokens"], entry["output_tokens"], entry["cost_usd"], turns=entry["turns"]
        )
        self.usage += usage
        lane.usage += usage
        if agent:
            agent.usage += usage
