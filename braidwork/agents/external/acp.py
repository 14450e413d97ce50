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
from braidwork.core.errors import Stop, ToolError, UserError, describe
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
CONTINUE = "That was not allowed. Go on with your task without it."
STOPS: dict[str, tuple[Stop, str]] = {
    "end_turn": ("done", ""),
    "refusal": ("refused", "The model refused the task."),
    "max_turn_requests": ("max_turns", "It used all its turns."),
}


@dataclass
class Acp(Adapter):
    command: str
    supports_rules = True
    loads_guides = "all"

    def __post_init__(self) -> None:
        self.program = split_command(self.command)[0]

    async def drive(self, job: Job, transcript: Transcript) -> Completed:
        program = self.configured(Program(split_command(self.command)), job.options)
        outbox, stdin = anyio.create_memory_object_stream[bytes](math.inf)
        stdout, inbox = anyio.create_memory_object_stream[dict[str, Any]](math.inf)

        async def converse(client: _Client) -> None:
            with outbox, inbox:  # closing its stdin tells the agent to exit
                await client.converse(_Transport(client.bridge, outbox.send, inbox.receive))

        def on_line(line: bytes) -> None:
            if message := json_object(line):
                with suppress(anyio.BrokenResourceError):
                    stdout.send_nowait(message)

        async with Bridge(transcript.ctx.tree) as bridge, anyio.create_task_group() as group:
            group.start_soon(converse, _Client(job, transcript, bridge))
            with stdin, stdout:
                ran = await job.workspace.execute(program, stdin=stdin, on_line=on_line)
        # The protocol gives the result. The exit code after we close stdin does not matter.
        return Completed(0, b"") if transcript.stop else ran


@dataclass
class _Transport:
    """Connects the `acp` package, on the bridge's loop, to the process on the host loop."""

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
    """The client for one prompt. `acp` calls `session_update` and `request_permission`."""

    job: Job
    transcript: Transcript
    bridge: Bridge
    _listening: bool = False
    """False while a session loads, because the agent then replays its old messages."""
    _refused: bool = False
    """Whether a refusal is the last thing that happened."""
    _text: str = ""
    _cost: float | None = None
    _calls: dict[str, dict[str, Any]] = field(default_factory=dict)
    _in_order: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def converse(self, transport: _Transport) -> None:
        try:
            reason = await self.bridge.run_on_asyncio(self._prompt(transport))
            self.transcript.end(*STOPS.get(reason, ("failed", f"It stopped early ({reason}).")))
        except ConnectionError:
            pass  # the agent exited; its exit code and stderr give the cause
        except acp.RequestError as error:
            if error.code == LOGIN_NEEDED:
                self.transcript.end("blocked", str(error))
            else:
                self.transcript.fail(f"{error} {error.data or ''}")
        except TimeoutError:
            self.transcript.halt("failed", "It does not answer as an ACP agent does.")
        except ValueError as error:
            self.transcript.halt("failed", f"It violated the protocol: {describe(error)}")
        finally:
            self._flush()

    async def _prompt(self, transport: _Transport) -> str:
        agent = acp.connect_to_agent(cast(acp.Client, self), transport)
        folder, session = str(self.job.workspace.root), self.job.session
        try:
            async with asyncio.timeout(GREETING_SECONDS):
                await agent.initialize(acp.PROTOCOL_VERSION)
                if session:
                    await agent.load_session(cwd=folder, session_id=session, mcp_servers=[])
                else:
                    session = (await agent.new_session(cwd=folder, mcp_servers=[])).session_id
            await self._call_on_host(partial(self.transcript.start_session, session))
            self._listening = True
            words = self.job.prompt
            for _ in range(self.job.options.max_turns):
                self._refused, text = False, schema.TextContentBlock(type="text", text=words)
                response = await agent.prompt(session_id=session, prompt=[text])
                await self._call_on_host(partial(self._charge, response.usage))
                if not (self._refused and response.stop_reason == "end_turn"):
                    return response.stop_reason
                words = CONTINUE  # some agents end their turn when a request is refused
            return "max_turn_requests"
        finally:
            await agent.close()

    def _charge(self, used: schema.Usage | None) -> None:
        if used:
            read, written = used.cached_read_tokens or 0, used.cached_write_tokens or 0
            output = used.output_tokens + (used.thought_tokens or 0)
            tokens = max(used.total_tokens - output, used.input_tokens), output
            charged = self.transcript.session_usage.cost_usd or 0
            cost = max(self._cost - charged, 0) if self._cost else None
            # Agents differ on whether this counts the last call, the prompt or the session.
            self.transcript.charge(Usage(*tokens, cost, read, written, turns=1, estimated=True))

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if self._listening:
            await self._call_on_host(partial(self._read, update))

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        async with self._in_order:
            call = self._merged(tool_call)
        self._refused = not await self.bridge.run_on_host(partial(self._is_permitted, call))
        # Never "always": the agent would stop asking, and the rules would see no more.
        wanted = "reject_once" if self._refused else "allow_once"
        for option in options:
            if option.kind == wanted:
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def _call_on_host(self, function: Callable[[], None]) -> None:
        async def call() -> None:
            function()

        async with self._in_order:
            await self.bridge.run_on_host(call)

    def _read(self, update: object) -> None:
        transcript = self.transcript
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._text, self._refused = self._text + text, False
                transcript.stream_text(text)
            case schema.UsageUpdate(cost=schema.Cost(amount=amount, currency="USD")):
                self._cost = amount
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._flush()
                id, call = update.tool_call_id, self._merged(update)
                if call.get("status", "pending") != "pending":  # pending input may be partial
                    transcript.tool_started(id, call.get("kind", "other"), arguments_of(call))
                if call.get("status") in ("completed", "failed"):
                    parts = self._calls.pop(id).get("content", ())
                    output = "\n".join(part.get("content", {}).get("text", "") for part in parts)
                    transcript.charge(Usage(turns=1))
                    transcript.tool_ended(id, output, failed=call["status"] == "failed")
                    transcript.enforce_limits(transcript.calls, self.job.options.max_turns)

    def _merged(
        self, update: schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate
    ) -> dict[str, Any]:
        """Merge an update, which has only the changed fields, into its call and return the call."""
        call = self._calls.setdefault(update.tool_call_id, {})
        call |= update.model_dump(exclude_none=True)
        return call

    def _flush(self) -> None:
        words, self._text = self._text, ""
        self.transcript.add_text(words, streamed=True)

    async def _is_permitted(self, call: dict[str, Any]) -> bool:
        try:
            return await permitted(call, self.job, self.transcript.ctx)
        except ToolError:  # a denial with a reason, for which the protocol has no place
            return False
        except UserError as error:  # the run has no approver
            self.transcript.halt("blocked", str(error))
            return False


READING = ("read", "search", "think")
EDITING = ("edit", "delete", "move")


async def permitted(call: dict[str, Any], job: Job, ctx: Context) -> bool:
    """Decide a request: commands by the rules, worktree files always, the rest by approval."""
    kind, arguments = call.get("kind", "other"), arguments_of(call)
    places = call.get("locations", ())
    inside = all(_within(job.workspace.root, place["path"]) for place in places)
    command = arguments.get("command") or ""
    command = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
    rulings = {rules.rule_on(command) for rules in job.options.rules}
    if command and "deny" in rulings:  # whatever kind of request the agent says it is
        return False
    if job.options.read_only:
        return kind in READING and inside
    if inside and (kind in READING or (kind in EDITING and places)):
        return True
    if command:
        if kind == "execute" and "ask" not in rulings:  # other kinds ask for more than running it
            return True
        kind, arguments = "bash", {"command": command}
    question = ToolCall(type="tool_call", id=call["tool_call_id"], name=kind, arguments=arguments)
    return await ctx.approve(question)


def arguments_of(call: dict[str, Any]) -> dict[str, Any]:
    given = call.get("raw_input")
    return given if given and isinstance(given, dict) else {"title": call.get("title", "")}


def _within(root: Path, path: str) -> bool:
    return (root / path).resolve().is_relative_to(root.resolve())
