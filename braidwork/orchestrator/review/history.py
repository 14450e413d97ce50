"""A task's history of events, and the transcript of its worker's conversation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from braidwork.core.messages import Message
from braidwork.core.text import few, plural
from braidwork.orchestrator.scheduling import facts
from braidwork.orchestrator.storage.journal import Journal

VERDICTS = {
    True: "The verifier found it done.",
    False: "The verifier found something missing.",
    None: "It was not verified.",
}


@dataclass(frozen=True)
class HistoryEntry:
    seconds: float
    """Since the run started."""
    text: str
    output: str = ""


@dataclass(frozen=True)
class TranscriptLine:
    by: str
    """"prompt", "model", a tool's name, "result" or "error"."""
    text: str


def histories(journal: Journal) -> dict[str, list[HistoryEntry]]:
    started = journal.header.started
    entries: dict[str, list[HistoryEntry]] = {}
    merged: set[str] = set()
    for time, fact in journal.timeline():
        for id, text, output in _describe_all(fact, merged):
            entries.setdefault(id, []).append(HistoryEntry(round(time - started, 3), text, output))
    return entries


def _describe_all(fact: facts.Fact, merged: set[str]) -> list[tuple[str, str, str]]:
    """`merged` holds the tasks that are on the branch so far, and is kept up to date."""
    if isinstance(fact, facts.Landed) and (commit := fact.landing.commit):
        merged ^= {id := fact.landing.id}  # what lands for a merged task is its revert
        return [(id, f"{'Merged as' if id in merged else 'Reverted by'} {commit[:8]}.", "")]
    if isinstance(fact, facts.Unlanded):
        merged -= set(fact.ids)
        return [(id, "Its commit was no longer on the branch.", "") for id in fact.ids]
    return [entry] if (entry := _describe(fact)) else []


def _describe(fact: facts.Fact) -> tuple[str, str, str] | None:
    match fact:
        case facts.AttemptStarted(id=id, base=base, conflicts=conflicts):
            detail = f", with conflicts in {few([c.path for c in conflicts])}" if conflicts else ""
            return id, f"Started on {base[:8]}{detail}.", ""
        case facts.AttemptEnded(id=id, commit=None, verdict=facts.Verification() as verdict):
            return id, VERDICTS[verdict.met], verdict.evidence
        case facts.AttemptEnded(id=id, stop=stop, files=files, error=error):
            return id, f"Ended ({stop}) with {plural(len(files), 'file')} changed.", error
        case facts.Landed(landing=landing):
            return landing.id, landing.reason or "It had nothing to merge.", landing.output
        case facts.Paused(id=id, reason=reason):
            return id, "It waited for a person." if reason else "It went on.", reason or ""
        case facts.TaskStopped(id=id):
            return id, "The user stopped it.", ""
        case facts.Told(id=id, message=message):
            return id, "The user sent it a message.", message
        case facts.Dropped(id=id):
            return id, "The user dropped it.", ""
        case facts.Submitted(work=work):
            return work.id, "The user submitted its work.", ""
        case facts.SentBack(id=id, comment=comment):
            return id, "A reviewer sent it back.", comment
    return None


def transcript(conversation: Sequence[Message]) -> Iterator[TranscriptLine]:
    for message in conversation:
        for part in message["parts"]:
            if part["type"] == "text":
                speaker = "prompt" if message["role"] == "user" else "model"
                yield TranscriptLine(speaker, part["text"])
            elif part["type"] == "tool_call":
                arguments = (f"{name}: {value}" for name, value in part["arguments"].items())
                yield TranscriptLine(part["name"], "\n".join(arguments))
            elif part["type"] == "tool_result":
                yield TranscriptLine("error" if part["is_error"] else "result", part["text"])
