"""The branch names, ref names and commit trailers that a run uses."""

import hashlib
import re
import time
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from braidwork.core.text import one_line, utf8
from braidwork.workspaces.slots.state import SaveTarget

RUN_TRAILER, TASK_TRAILER = "Braidwork-Run", "Braidwork-Task"
LONGEST_NAME = 200
# The rules of `git check-ref-format`, and characters that no terminal should be sent.
_NOT_IN_A_REF = re.compile(
    r"[\x00-\x20\x7f-\xa0~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^/|[/.]$"
)
# Git ignores trailers after the `---` that starts a patch, or after a scissors line.
_MISLEADING_LINE = re.compile(r"^(?=---|\S+ -{24} >8|Braidwork-\w+ *:)", re.MULTILINE | re.I)


def new_run_id() -> str:
    """Return the UTC time, with a hexadecimal fraction of a second, so that ids sort by age."""
    seconds, fraction = divmod(time.time(), 1)
    return time.strftime("%y%m%d-%H%M%S-", time.gmtime(seconds)) + f"{int(fraction * 2**20):05x}"


@dataclass(frozen=True)
class RunRefs:
    run: str

    @property
    def branch(self) -> str:
        return f"braidwork/{self.run}"

    @property
    def branch_ref(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def task_refs(self) -> str:
        return f"refs/braidwork/{self.run}"

    @property
    def attempt_refs(self) -> str:
        return f"refs/braidwork-attempts/{self.run}"

    @property
    def record_refs(self) -> str:
        """The prefix for the records that the machines of a Temporal run exchange, and our own."""
        return f"refs/braidwork-records/{self.run}"

    def kept(self, commit: str) -> str:
        """A ref for a commit that the user has given to the run, until it is at a task's ref."""
        return f"{self.record_refs}/given/{commit}"

    def pushed(self, commit: str) -> str:
        """A ref that marks a commit as one that `pr` has pushed, and so may replace."""
        return f"{self.record_refs}/pushed/{commit}"

    @property
    def discarded(self) -> str:
        return f"refs/braidwork-discarded/{self.run}"

    @property
    def discarded_before(self) -> str:
        """The archive for `discarded`, used if the branch is recreated and discarded again."""
        return f"{self.attempt_refs}/@discarded"

    @property
    def prefixes(self) -> tuple[str, ...]:
        """Every ref of the run is one of these, or below one."""
        folders = self.task_refs, self.attempt_refs, self.record_refs
        return self.branch_ref, *folders, self.discarded

    def ref(self, task: str) -> str:
        return f"{self.task_refs}/{ref_name(task)}"

    def archive(self, task: str) -> str:
        return f"{self.attempt_refs}/{ref_name(task)}"

    def save_target(self, task: str, base: str) -> SaveTarget:
        return SaveTarget(base=base, ref=self.ref(task), archive=self.archive(task))

    def message(self, task: str | None, subject: str, body: str) -> str:
        """Build a commit message with our trailers, which the subject and body cannot spoof."""
        lines = ("".join(c for c in line if c.isprintable()) for line in body.strip().split("\n"))
        # Without a subject the trailers would be the first paragraph, where git reads none.
        subject = one_line(subject, 72) or one_line(task or "", 72) or self.branch
        text = "\n\n".join(filter(None, [subject, "\n".join(lines)]))
        trailers = f"{RUN_TRAILER}: {self.run}\n"
        if task:
            trailers += f"{TASK_TRAILER}: {trailer_value(task)}\n"
        return f"{_MISLEADING_LINE.sub(' ', text)}\n\n{trailers}"


def trailer_value(task: str) -> str:
    return one_line(task, 4096)


def ref_name(task: str) -> str:
    """Return a task's id if it is a valid ref name, or else a valid name derived from it."""
    if not ref_name_problem(task):
        return task
    words = "-".join(re.findall(r"[A-Za-z0-9_]+", task))[-60:]
    return f"{words}-{hashlib.sha256(utf8(task)).hexdigest()[:6]}".lstrip("-")


def ref_name_problem(name: str) -> str | None:
    """Return the reason why a name cannot be part of a git ref, or None if it can."""
    if not name:
        return "it is empty"
    if len(utf8(name)) > LONGEST_NAME:
        return f"it is longer than {LONGEST_NAME} bytes"
    if found := _NOT_IN_A_REF.search(name):
        return f"git does not allow {found[0]!r} there"
    return None if name.isprintable() else "it has a character that does not print"


def clash_among(names: Iterable[str]) -> str | None:
    """Return the reason why these names cannot all be refs on every file system, if any."""
    seen: dict[str, str] = {}
    for name in names:
        other = seen.setdefault(unicodedata.normalize("NFC", name).casefold(), name)
        if other != name:
            return f"{other!r} and {name!r} differ only in case or in how accents are written"
    for key, name in seen.items():
        for slash in re.finditer("/", key):
            if other := seen.get(key[: slash.start()], ""):
                return f"git cannot have both {other!r} and {name!r} as refs"
    return None
