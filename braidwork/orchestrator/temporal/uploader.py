"""Packs what a stint has written down on this machine into parcels, and pushes them."""

from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path

from braidwork.core.events import Charged, Event
from braidwork.core.messages import Message
from braidwork.core.traces.trace import CALLS, CONTENT, EVENTS, Trace
from braidwork.core.usage import Usage
from braidwork.orchestrator.storage.journal import Journal
from braidwork.orchestrator.temporal.checkpoints import ActivityState, Checkpoint, encode, ref_of
from braidwork.orchestrator.temporal.payloads import ActivityInput
from braidwork.orchestrator.temporal.run_log import RunLog
from braidwork.workspaces import record_log


class Uploader:
    def __init__(
        self, stint: ActivityInput, ledger: RunLog, journal: Journal, folder: Path
    ) -> None:
        self.spend: list[Usage] = []
        self._stint, self._ledger, self._journal = stint, ledger, journal
        self._trace = Trace(folder)
        self._tip: str | None = None
        self._last: ActivityState | None = None
        self._charges = self._checks = 0
        self._said: list[Message] = []
        self._offsets = dict.fromkeys((CONTENT, CALLS, EVENTS), 0)
        self._unsent: list[Checkpoint] = []

    def note(self, event: Event) -> None:
        self._trace(event)
        if isinstance(event, Charged):
            self.spend.append(event.usage)

    def pack(self) -> None:
        """Put all that is new in a parcel, as it is at this instant."""
        stint, (speaker, said) = self._stint, self._journal.conversation(self._stint.task)
        same = takewhile(lambda pair: pair[0] == pair[1], zip(self._said, said, strict=False))
        kept = len(list(same))
        parcel = Checkpoint(
            stint=stint.name,
            task=stint.task,
            spend=self.spend[self._charges :],
            checks=self._journal.checks()[self._checks :],
            trace={name: text for name in self._offsets if (text := self._new_in(name))},
            speaker=speaker,
            said_before=kept,
            said=said[kept:],
        )
        self._unsent.append(parcel)
        self._said, self._charges = said, len(self.spend)
        self._checks += len(parcel.checks)

    def keep_only_spend(self) -> None:
        """Of what is not sent yet, drop all that anyone wrote."""
        blank: dict[str, object] = {"trace": {}, "speaker": None, "said": []}
        self._unsent = [parcel.model_copy(update=blank) for parcel in self._unsent]

    async def send(self, standing: ActivityState, archived: Mapping[str, str]) -> None:
        """`archived` has the refs under which people can find its work, whatever becomes of it."""
        if standing == self._last and not any(one.trace or one.said for one in self._unsent):
            del self._unsent[:-1]
            return
        *earlier, last = self._unsent
        remote, tip = self._ledger.remote, self._tip
        for parcel in earlier:
            tip = await record_log.extend(remote.repo, tip, encode(parcel))
        last = last.model_copy(update={"standing": standing})
        carried = filter(None, [standing.head, standing.work.commit if standing.work else None])
        tip = await record_log.extend(remote.repo, tip, encode(last), carried)
        await remote.push({ref_of(self._ledger.names, last.stint): tip, **archived})
        self._tip, self._last, self._unsent = tip, standing, []

    def _new_in(self, name: str) -> str:
        if not (path := self._trace.folder / name).exists():
            return ""
        with path.open("rb") as file:
            file.seek(self._offsets[name])
            text = file.read()
        self._offsets[name] += len(text)
        return text.decode().removesuffix("\n")
