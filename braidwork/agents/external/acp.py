"""Any agent that speaks the Agent Client Protocol, on its stdin and stdout."""

import asyncio
import json
import math
import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

import anyio

from braidwork.agents.bridge import Bridge
from braidwork.agents.external.adapter import Adapter, Job, json_object
from braidwork.agents.external.template import split_command
from braidwork.agents.external.transcript import Transcript
from braidwork.core.context import Context
from braidwork.core.errors import UserError, describe
from braidwork.core.messages import ToolCall
from braidwork.core.processes.run import Completed
from braidwork.core.usage import Usage
from braidwork.core.workspace import Program

try:
    import acp
    from acp import schema
except ImportError:
    raise UserError(
        "An ACP worker needs the package agent-client-protocol.",
        hint="Run `pip install 'braidwork[acp]'`.",
    ) from None

GREETING_SECONDS = 120
LOGIN_NEEDED = -32000
GO_ON = "That was not allowed. Go on with your task without it."


@dataclass
class Acp(Adapter):
    command: str
    takes_rules = reads_guide = True

    def __post_init__(self) -> None:
        self.program = split_command(self.command)[0]

    async def drive(self, job: Job, transcript: Transcript) -> Completed:
        program = self.prepared(Program(split_command(self.command)), job.terms)
        outbox, stdin = anyio.create_memory_object_stream[bytes](math.inf)
        stdout, inbox = anyio.create_memory_object_stream[dict[str, Any]](math.inf)

        async def converse(client: _Client) -> None:
            with outbox, inbox:  # the end of its stdin tells the agent to exit
                await client.converse(_Wire(client.bridge, outbox.send, inbox.receive))

        def on_line(line: bytes) -> None:
            if message := json_object(line):
                with suppress(anyio.BrokenResourceError):
                    stdout.send_nowait(message)

        async with Bridge(transcript.ctx.tree) as bridge, anyio.create_task_group() as beside:
            beside.start_soon(converse, _Client(job, transcript, bridge))
            with stdin, stdout:
                ran = await job.workspace.execute(program, stdin=stdin, on_line=on_line)
        # The protocol says how it ended. An agent need not exit well when we hang up.
        return Completed(0, b"") if transcript.stop else ran


@dataclass
class _Wire:
    """The package's transport, on its loop, to a process that runs on ours."""

    bridge: Bridge
    write: Callable[[bytes], Any]
    read: Callable[[], Any]

    async def send(self, message: dict[str, Any]) -> None:
        try:
            await self.bridge.run_on_host(partial(self.write, json.dumps(message).encode() + b"\n"))
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            raise ConnectionError from None

    async def receive(self) -> dict[str, Any] | None:
        try:
            return cast(dict[str, Any], await self.bridge.run_on_host(self.read))
        except (anyio.EndOfStream, anyio.ClosedResourceError):
            return None

    async def close(self) -> None:
        pass


@dataclass
class _Client:
    """Our side of one prompt. The package calls `session_update` and `request_permission`."""

    job: Job
    transcript: Transcript
    bridge: Bridge
    _listening: bool = False
    """Not while a session is loaded, for the agent then says all of it again."""
    _refused: bool = False
    """Whether a refusal is the last thing that happened."""
    _words: str = ""
    _cost: float | None = None
    _calls: dict[str, dict[str, Any]] = field(default_factory=dict)
    _in_order: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def converse(self, wire: _Wire) -> None:
        try:
            self._conclude(await self.bridge.run_on_asyncio(self._prompt(wire)))
        except ConnectionError:
            pass  # it has exited, and its exit code and stderr say why
        except acp.RequestError as error:
            if error.code == LOGIN_NEEDED:
                self.transcript.end("blocked", str(error))
            else:
                self.transcript.fail(f"{error} {error.data or ''}")
        except TimeoutError:
            self.transcript.halt("failed", "It does not answer as an ACP agent does.")
        except ValueError as error:
            self.transcript.halt("failed", f"It broke the protocol: {describe(error)}")
        finally:
            self._flush()

    async def _prompt(self, wire: _Wire) -> str:
        agent = acp.connect_to_agent(cast(acp.Client, self), wire)
        folder, session = str(self.job.workspace.root), self.job.session
        try:
            async with asyncio.timeout(GREETING_SECONDS):
                await agent.initialize(acp.PROTOCOL_VERSION)
                if session:
                    await agent.load_session(cwd=folder, session_id=session, mcp_servers=[])
                else:
                    session = (await agent.new_session(cwd=folder, mcp_servers=[])).session_id
            await self._here(partial(self.transcript.began, session))
            self._listening = True
            words = self.job.prompt
            for _ in range(self.job.terms.max_turns):
                self._refused, text = False, schema.TextContentBlock(type="text", text=words)
                response = await agent.prompt(session_id=session, prompt=[text])
                await self._here(partial(self._charge, response.usage))
                if not (self._refused and response.stop_reason == "end_turn"):
                    return response.stop_reason
                words = GO_ON  # some agents stop at a refusal, to hear what the user wants instead
            return "max_turn_requests"
        finally:
            await agent.close()

    def _charge(self, used: schema.Usage | None) -> None:
        if used:
            read, written = used.cached_read_tokens or 0, used.cached_write_tokens or 0
            output = used.output_tokens + (used.thought_tokens or 0)
            tokens = max(used.total_tokens - output, used.input_tokens), output
            cost = max(self._cost - (self.transcript.paid.cost_usd or 0), 0) if self._cost else None
            # Agents differ on whether this counts the last call, the prompt or the session.
            self.transcript.charge(Usage(*tokens, cost, read, written, turns=1, estimated=True))

    def _conclude(self, stop_reason: str) -> None:
        transcript = self.transcript
        match stop_reason:
            case "end_turn":
                transcript.end()
            case "refusal":
                transcript.end("refused", "The model refused the task.")
            case "max_turn_requests":
                transcript.end("max_turns", "It used all its turns.")
            case other:
                transcript.end("failed", f"It stopped early ({other}).")

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if self._listening:
            await self._here(partial(self._read, update))

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        async with self._in_order:
            call = self._merged(tool_call)
        self._refused = not await self.bridge.run_on_host(partial(self._may, call))
        # Never "always": the agent would stop asking, and the rules would see no more.
        wanted = "reject_once" if self._refused else "allow_once"
        for option in options:
            if option.kind == wanted:
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def _here(self, function: Callable[[], None]) -> None:
        async def call() -> None:
            function()

        async with self._in_order:
            await self.bridge.run_on_host(call)

    def _read(self, update: object) -> None:
        transcript = self.transcript
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._words, self._refused = self._words + text, False
                transcript.streamed(text)
            case schema.UsageUpdate(cost=schema.Cost(amount=amount, currency="USD")):
                self._cost = amount
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._flush()
                id, call = update.tool_call_id, self._merged(update)
                if (
                    call.get("status", "pending") != "pending"
                ):  # until then its input may be partial
                    transcript.called(id, call.get("kind", "other"), arguments_of(call))
                if call.get("status") in ("completed", "failed"):
                    parts = (
                        part.get("content", {}) for part in self._calls.pop(id).get("content", ())
                    )
                    output = "\n".join(part.get("text", "") for part in parts)
                    transcript.charge(Usage(turns=1))
                    transcript.returned(id, output, failed=call["status"] == "failed")
                    transcript.enforce(transcript.calls, of=self.job.terms.max_turns)

    def _merged(
        self, update: schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate
    ) -> dict[str, Any]:
        """An update holds only what has changed."""
        call = self._calls.setdefault(update.tool_call_id, {})
        call |= update.model_dump(exclude_none=True)
        return call

    def _flush(self) -> None:
        words, self._words = self._words, ""
        self.transcript.said(words, streamed=True)

    async def _may(self, call: dict[str, Any]) -> bool:
        try:
            return await permitted(call, self.job, self.transcript.ctx)
        except UserError as error:  # nobody is there to ask
            self.transcript.halt("blocked", str(error))
            return False


READING = ("read", "search", "think")
EDITING = ("edit", "delete", "move")


async def permitted(call: dict[str, Any], job: Job, ctx: Context) -> bool:
    """Commands go by the rules, and work on the worktree's files is free. The rest is asked."""
    kind, arguments = call.get("kind", "other"), arguments_of(call)
    places = call.get("locations", ())
    inside = all(_within(job.workspace.root, place["path"]) for place in places)
    command = arguments.get("command") or ""
    command = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
    rulings = {rules.rule_on(command) for rules in job.terms.rules}
    if command and "deny" in rulings:  # whatever kind of request the agent says it is
        return False
    if job.terms.read_only:
        return kind in READING and inside
    if inside and (kind in READING or (kind in EDITING and places)):
        return True
    if command:
        if kind == "execute" and "ask" not in rulings:  # another kind asks for more than to run it
            return True
        kind, arguments = "bash", {"command": command}
    question: ToolCall = {
        "type": "tool_call",
        "id": call["tool_call_id"],
        "name": kind,
        "arguments": arguments,
    }
    return await ctx.approve(question)


def arguments_of(call: dict[str, Any]) -> dict[str, Any]:
    given = call.get("raw_input")
    return given if given and isinstance(given, dict) else {"title": call.get("title", "")}


def _within(root: Path, path: str) -> bool:
    return (root / path).resolve().is_relative_to(root.resolve())
