"""A run's SQLite file: the truth for its plan, facts, spend and conversations.

One process executes the run. Others read the journal meanwhile, and write only commands.
"""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import pydantic

from braidwork.core.errors import UserError, describe
from braidwork.core.messages import Message
from braidwork.core.text import one_line, tail
from braidwork.core.usage import Usage
from braidwork.core.worker import Result
from braidwork.orchestrator.scheduling.commands import Change, Command, Stop
from braidwork.orchestrator.scheduling.facts import Fact
from braidwork.orchestrator.scheduling.state import State
from braidwork.orchestrator.storage import schema
from braidwork.orchestrator.storage.header import Header
from braidwork.workspaces.machine_faults import MAKE_ROOM
from braidwork.workspaces.merging.checks import Verdict
from braidwork.workspaces.runners.results import MOST_NAMES

POLL_SECONDS = 0.2
"""How often a process looks for what another has written."""
PLANNER = ""
"""Takes the place of a task's id in the planner's rows."""
_ADD_MESSAGE = "INSERT INTO messages (task, body) VALUES (?, ?)"
_FACT: pydantic.TypeAdapter[Fact] = pydantic.TypeAdapter(Fact)
_COMMAND: pydantic.TypeAdapter[Command] = pydantic.TypeAdapter(Command)


class Check(pydantic.BaseModel, frozen=True):
    """One run of a check, in a new worktree."""

    tree: str
    commit: str
    command: str
    setup: str | None
    task: str | None
    """The task whose own check it was. None for the run's check."""
    passed: bool
    changed: tuple[str, ...] = ()
    """The tracked files that it changed."""
    counts: dict[str, int] = {}
    """The number of tests with each outcome. Empty if it gave no results by test."""
    failing: tuple[str, ...] = ()
    unhooked: bool = False
    """Whether it ran without the hooks that read results, because they make it fail."""
    output: str = ""
    """The end of what it printed, if it failed."""

    @classmethod
    def of(cls, verdict: Verdict, setup: str | None) -> "Check":
        tests = {
            "counts": Counter(case.outcome for case in verdict.results.cases.values()),
            "failing": list(verdict.results.failed)[:MOST_NAMES],
        }
        output = "" if verdict.passed else tail(verdict.output, 1500)
        return cls.model_validate(vars(verdict) | tests | {"setup": setup, "output": output})


@dataclass(frozen=True)
class Question:
    number: int
    task: str
    command: str


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writing = False
        with self._errors():
            self._db = sqlite3.connect(path, timeout=30, check_same_thread=False)
            self._db.execute("PRAGMA synchronous = NORMAL")  # with WAL, a crash still tears nothing
            version = schema.format_of(self._db)
            if 0 < version < schema.FORMAT:
                schema.upgrade(self._db)
        if version > schema.FORMAT:
            self.close()
            known = f"this braidwork reads up to format {schema.FORMAT}"
            raise UserError(f"{path} has format {version}, and {known}.", hint="Upgrade braidwork.")

    @classmethod
    def create(cls, path: Path, header: Header) -> "Journal":
        journal = cls(path)
        with journal._errors():
            schema.create(journal._db)
        journal._write("INSERT INTO header VALUES (?)", [(_header_json(header),)])
        return journal

    def close(self) -> None:
        self._db.close()

    @property
    def header(self) -> Header:
        rows = self._read("SELECT body FROM header")
        if not rows:
            raise self._unusable("it is empty")
        with self.decoding():
            return Header.model_validate(json.loads(rows[0][0]))

    def update(self, **changes: Any) -> None:
        header = self.header.model_copy(update=changes)
        self._write("UPDATE header SET body = ?", [(_header_json(header),)])

    def end(self, result: Result, when: float) -> None:
        reason = result.error or ""
        if result.stop == "timeout":
            reason = f"The run's time limit of {self.header.settings.timeout:g} s ran out."
        self.update(ended=when, stopped=not result.ok, reason=reason, workflow=None)

    def append(self, fact: Fact, when: float | None = None) -> None:
        row = when or time.time(), json.dumps(_FACT.dump_python(fact))
        self._write("INSERT INTO facts (time, body) VALUES (?, ?)", [row])

    @property
    def length(self) -> int:
        """The number of facts."""
        return int(self._read("SELECT count(*) FROM facts")[0][0])

    def facts(self, after: int = 0) -> list[Fact]:
        return [fact for _, fact in self.timeline(after)]

    def timeline(self, after: int = 0) -> list[tuple[float, Fact]]:
        """The facts, each with the time at which it was written."""
        rows = self._read("SELECT time, body FROM facts WHERE number > ? ORDER BY number", after)
        with self.decoding():
            return [(when, _FACT.validate_python(json.loads(body))) for when, body in rows]

    def note_check(self, check: Check) -> None:
        self._write("INSERT INTO checks (body) VALUES (?)", [(json.dumps(check.model_dump()),)])

    def checks(self) -> list[Check]:
        rows = self._read("SELECT body FROM checks ORDER BY number")
        with self.decoding():
            return [Check.model_validate(json.loads(body)) for (body,) in rows]

    def last_check(self, tree: str) -> Check | None:
        """The latest result of the run's check on a tree, with today's check and setup."""
        settings = self.header.settings
        wanted = tree, settings.check, settings.setup, None
        checks = reversed(self.checks())
        return next((c for c in checks if (c.tree, c.command, c.setup, c.task) == wanted), None)

    def note_verdict(self, tree: str, command: str, passed: bool) -> None:
        """Store a check's result as format 1 did, when its checkpoints from Temporal are copied."""
        self._write(
            "INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?)", [(tree, ascii(command), passed)]
        )

    def verdict(self, tree: str, command: str | None) -> Literal["passed", "failed", "unchecked"]:
        if check := self.last_check(tree):
            return "passed" if check.passed else "failed"
        query = "SELECT passed FROM verdicts WHERE tree = ? AND command = ?"
        rows = self._read(query, tree, ascii(command))
        return "unchecked" if not rows else "passed" if rows[0][0] else "failed"

    def reserve(self, span: str, task: str, usage: Usage) -> None:
        """Note the worst case of a model call that is about to be sent."""
        row = (span, task, json.dumps(asdict(usage)))
        self._write("INSERT OR REPLACE INTO holds VALUES (?, ?, ?)", [row])

    def charge(self, span: str, task: str, usage: Usage) -> None:
        """Replace a call's reservation with what it really used."""
        with self.transaction():
            self._db.execute("DELETE FROM holds WHERE span = ?", (span,))
            self._db.execute("INSERT INTO spend VALUES (?, ?)", (task, json.dumps(asdict(usage))))

    def recover(self) -> None:
        """After a crash: charge the calls that were under way, and forget a stop of the run."""
        with self.transaction():
            self._db.execute("INSERT INTO spend SELECT task, body FROM holds")
            self._db.execute("DELETE FROM holds")
            self.drop_run_stops()

    def spend(self) -> dict[str, Usage]:
        totals: dict[str, Usage] = {}
        for task, usage in self.charges():
            totals[task] = totals.get(task, Usage()) + usage
        return totals

    def charges(self) -> list[tuple[str, Usage]]:
        """Each call, with its task. Limits use these, as one unpriced call hides a total's cost."""
        rows = self._read("SELECT task, body FROM spend")
        with self.decoding():
            return [(task, Usage(**json.loads(body))) for task, body in rows]

    def start_conversation(self, task: str, worker: str, messages: Sequence[Message]) -> None:
        """Replace a task's conversation, and say which worker is to continue it."""
        with self.transaction():
            self._db.execute("DELETE FROM messages WHERE task = ?", (task,))
            self._db.execute("INSERT OR REPLACE INTO speakers VALUES (?, ?)", (task, worker))
            self._db.executemany(_ADD_MESSAGE, [(task, json.dumps(one)) for one in messages])

    def add_message(self, task: str, message: Message) -> None:
        self._write(_ADD_MESSAGE, [(task, json.dumps(message))])

    def conversation(self, task: str) -> tuple[str | None, list[Message]]:
        speakers = self._read("SELECT worker FROM speakers WHERE task = ?", task)
        rows = self._read("SELECT body FROM messages WHERE task = ? ORDER BY number", task)
        return speakers[0][0] if speakers else None, [json.loads(body) for (body,) in rows]

    def ask(self, task: str, command: str) -> int:
        """The number of a question: a new one, unless it was asked before the run stopped."""
        query = "SELECT number FROM questions WHERE task = ? AND command = ? AND NOT taken"
        if not self._read(query, task, command):
            self._write("INSERT INTO questions (task, command) VALUES (?, ?)", [(task, command)])
        return int(self._read(query, task, command)[0][0])

    def has_asked(self, task: str) -> bool:
        return bool(self._read("SELECT 1 FROM questions WHERE task = ? AND NOT taken", task))

    def open_questions(self) -> list[Question]:
        query = "SELECT number, task, command FROM questions WHERE answer IS NULL AND NOT taken"
        return [Question(*row) for row in self._read(query)]

    def asked(self, task: str) -> dict[str, bool | None]:
        """The commands that a task waits to run, each with its answer if there is one yet."""
        query = "SELECT command, answer FROM questions WHERE task = ? AND NOT taken"
        rows = self._read(query, task)
        return {command: None if answer is None else bool(answer) for command, answer in rows}

    def note_asked(self, task: str, asked: Mapping[str, bool | None]) -> None:
        """Copy in what `asked` returned for another journal."""
        for command, approved in asked.items():
            number = self.ask(task, command)
            if approved is not None:
                self.answer(number, approved)

    def answer(self, number: int, approved: bool) -> None:
        statement = "UPDATE questions SET answer = ? WHERE number = ? AND answer IS NULL"
        self._write(statement, [(approved, number)])

    def take_answer(self, number: int) -> bool | None:
        """An approval goes to one caller, however many wait for it. A denial is for them all."""
        take = "UPDATE questions SET taken = 1 WHERE number = ? AND NOT taken"
        ((answer,),) = self._read("SELECT answer FROM questions WHERE number = ?", number)
        if answer is None:
            return None
        with self.transaction():
            is_first = self._db.execute(take, (number,)).rowcount
        return bool(answer) if is_first or not answer else None

    def withdraw_questions(self, task: str) -> None:
        self._write("UPDATE questions SET taken = 1 WHERE task = ?", [(task,)])

    def add_command(self, command: Command) -> int:
        """Store a command, and return its number."""
        with self.transaction():
            body = json.dumps(_COMMAND.dump_python(command))
            cursor = self._db.execute("INSERT INTO commands (body) VALUES (?)", (body,))
        return cursor.lastrowid or 0

    def pending_commands(self) -> dict[int, Command]:
        """The commands that have yet to be applied, by number."""
        rows = self._read("SELECT number, body FROM commands WHERE applied IS NULL ORDER BY number")
        with self.decoding():
            return {number: _COMMAND.validate_python(json.loads(body)) for number, body in rows}

    def pending_changes(self) -> dict[int, Change]:
        return {n: one for n, one in self.pending_commands().items() if isinstance(one, Change)}

    def apply_changes(self, state: Callable[[], State], tell: Callable[[Fact], None]) -> None:
        """Give `tell` the fact of each pending change, once. One that no longer fits is refused."""
        for number, command in self.pending_changes().items():
            with self.transaction():
                try:
                    fact = command.fact(state())
                except UserError as error:
                    self.refuse(number, error.cause)
                else:
                    self.mark_applied(number)
                    tell(fact)

    def refuse(self, number: int, cause: str) -> None:
        if command := self.pending_commands().get(number):
            warning = f"`{command.kind}` came too late, and was not carried out. {cause}"
            self.update(warnings=(*self.header.warnings, warning))
            self.mark_applied(number)

    def mark_applied(self, number: int) -> None:
        self._write("UPDATE commands SET applied = 1 WHERE number = ?", [(number,)])

    def drop_run_stops(self) -> None:
        """A request to stop the whole run is for the execution that was under way, and no later."""
        for number, command in self.pending_commands().items():
            if command == Stop():
                self.mark_applied(number)

    def copied(self) -> set[str]:
        """For a run on Temporal: the log entries and checkpoints that have been copied in."""
        with self._errors():
            self._db.execute("CREATE TABLE IF NOT EXISTS copied (record TEXT PRIMARY KEY)")
        return {record for (record,) in self._read("SELECT record FROM copied")}

    @contextmanager
    def copying(self, record: str) -> Iterator[None]:
        """What is written meanwhile is kept whole or not at all, so nothing is copied twice."""
        with self.transaction():
            self._db.execute("INSERT INTO copied VALUES (?)", (record,))
            yield

    def _read(self, query: str, *values: object) -> list[Any]:
        with self._errors():
            return self._db.execute(query, values).fetchall()

    def _write(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            with self.transaction():
                self._db.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """What is written in the block is kept whole or not at all. The block must not await."""
        outer, self._writing = self._writing, True
        try:
            with self._errors(), nullcontext() if outer else self._db:
                yield
        finally:
            self._writing = outer

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            full = "disk" in str(error) and "malformed" not in str(error)
            raise self._unusable(str(error), MAKE_ROOM if full else None) from error

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Turn a failure to make sense of what was read into a JournalError."""
        try:
            yield
        except (ValueError, TypeError, LookupError) as error:
            raise self._unusable(f"it is damaged ({one_line(describe(error), 200)})") from error

    def _unusable(self, why: str, hint: str | None = None) -> "JournalError":
        kept = f"Its work is still in git, under refs/braidwork/{self._path.parent.name}/."
        return JournalError(f"The journal {self._path} cannot be used: {why}.", hint=hint or kept)


class JournalError(UserError):
    pass


def _header_json(header: Header) -> str:
    # The standard library's encoder, because pydantic's refuses names that are not UTF-8.
    return json.dumps(header.as_document())
