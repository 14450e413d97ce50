"""Packs what an activity has recorded on this machine into checkpoints, and pushes them."""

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
        self, activity: ActivityInput, log: RunLog, journal: Journal, folder: Path
    ) -> None:
        self.spend: list[Usage] = []
        self._activity, self._log, self._journal = activity, log, journal
        self.conversation = log.state.conversation_of(activity.task)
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
        """Put all that is new in a checkpoint, to be sent later."""
        activity, (speaker, said) = self._activity, self._journal.conversation(self.conversation)
        same = takewhile(lambda pair: pair[0] == pair[1], zip(self._said, said, strict=False))
        kept = len(list(same))
        checkpoint = Checkpoint(
            stint=activity.name,
            task=activity.task,
            spend=self.spend[self._charges :],
            checks=self._journal.checks()[self._checks :],
            trace={name: text for name in self._offsets if (text := self._new_in(name))},
            conversation=self.conversation,
            speaker=speaker,
            said_before=kept,
            said=said[kept:],
        )
        self._unsent.append(checkpoint)
        self._said, self._charges = said, len(self.spend)
        self._checks += len(checkpoint.checks)

    def keep_only_spend(self) -> None:
        """Drop the trace and the conversation from the checkpoints that are not sent yet."""
        blank: dict[str, object] = {"trace": {}, "speaker": None, "said": []}
        self._unsent = [checkpoint.model_copy(update=blank) for checkpoint in self._unsent]

    async def send(self, standing: ActivityState, archived: Mapping[str, str]) -> None:
        """Push the checkpoints, and with them `archived`, the refs that keep the work findable."""
        if standing == self._last and not any(one.trace or one.said for one in self._unsent):
            del self._unsent[:-1]
            return
        *earlier, last = self._unsent
        remote, tip = self._log.remote, self._tip
        for checkpoint in earlier:
            tip = await record_log.extend(remote.repo, tip, encode(checkpoint))
        last = last.model_copy(update={"standing": standing})
        carried = filter(None, [standing.head, standing.work.commit if standing.work else None])
        tip = await record_log.extend(remote.repo, tip, encode(last), carried)
        await remote.push({ref_of(self._log.names, last.stint): tip, **archived})
        self._tip, self._last, self._unsent = tip, standing, []

    def _new_in(self, name: str) -> str:
        if not (path := self._trace.folder / name).exists():
            return ""
        with path.open("rb") as file:
            file.seek(self._offsets[name])
            text = file.read()
        self._offsets[name] += len(text)
        return text.decode().removesuffix("\n")
