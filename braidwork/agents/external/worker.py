"""Runs an external agent: builds its prompt, resumes its session, and waits for quota resets."""

import os
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import anyio

from braidwork.agents.coder import CHECK, DUTIES, READ_ONLY
from braidwork.agents.external.adapter import Adapter, AgentOptions, Job, PlainFolder
from braidwork.agents.external.allowance import Allowance
from braidwork.agents.external.transcript import Session, Transcript, session_in
from braidwork.agents.guides import name_nested_guides, read_guide
from braidwork.agents.prices import Price, cost_of
from braidwork.core.context import Context
from braidwork.core.errors import OutOfTurns, UserError, innermost
from braidwork.core.messages import Message, answered, text_of, user
from braidwork.core.processes.run import Completed
from braidwork.core.text import tail
from braidwork.core.usage import Usage
from braidwork.core.worker import Result, Task
from braidwork.core.workspace import require_workspace

GAVE_UP = "GAVE UP:"
PROMPT = DUTIES.format(giving_up=f"start your answer with {GAVE_UP}")
CONTINUE = "You were stopped by a usage limit, which has now reset. Go on with your task."
GO_ON = "You were paused, and may now go on with your task."
MAX_WAITS = 5
RECAP_CHARACTERS = 8_000


def briefing(options: AgentOptions, instructions: str) -> str:
    """Build the instructions that go before a task in a worktree."""
    runnable = [check for check in options.checks if check in options.allowed]
    check = CHECK.format(check="\n".join(runnable)) if runnable else ""
    return "\n\n".join(
        filter(None, [PROMPT, instructions, READ_ONLY if options.read_only else check])
    )


@dataclass(frozen=True)
class ExternalAgent:
    name: str
    adapter: Adapter
    options: AgentOptions
    instructions: str = ""
    prices: dict[str, Price] = field(default_factory=dict)
    folder: PlainFolder | None = None
    """Where the program runs, in place of the context's workspace."""

    @property
    def account(self) -> str:
        return self.adapter.account(self.options)

    @property
    def missing(self) -> bool:
        return not (self.runs_from_worktree or shutil.which(self.adapter.program))

    @property
    def runs_from_worktree(self) -> bool:
        return os.sep in self.adapter.program and not self.adapter.program.startswith(os.sep)

    @property
    def unenforceable(self) -> str | None:
        """Describe the restriction that the program cannot enforce, if there is one."""
        if not self.adapter.can_restrict_tools(self.options):
            return "its list of tools"
        if self.adapter.supports_rules:
            return None
        if self.options.forbidden:
            return "`ask` and `deny` rules"
        return "a list of allowed commands" if self.options.caller_allow_lists else None

    def ensure_usable(self, *, dollar_limit: bool) -> None:
        if self.missing:
            program = self.adapter.program
            fault = "an executable file" if os.sep in program else "on PATH"
            cause = f"The worker {self.name} runs `{program}`, which is not {fault}."
            raise UserError(cause, hint="Install it, or choose another worker.")
        self.ensure_consistent(dollar_limit=dollar_limit)

    def ensure_consistent(self, *, dollar_limit: bool) -> None:
        """Raise UserError for settings that the program does not support on any machine."""
        adapter, model = self.adapter, self.options.model
        if model and model.partition(":")[0] not in adapter.providers:
            cause = f"The worker {self.name} cannot be told to use {model}."
            raise UserError(cause, hint="Remove that `model`, or choose another worker.")
        if limits := self.unenforceable:
            cause = f"The worker {self.name} cannot be held to {limits}."
            hint = f"`{adapter.program}` cannot enforce that limit. Remove it or change the agent."
            raise UserError(cause, hint=hint)
        if dollar_limit and not adapter.reports_cost:
            cause = f"There is a dollar limit, but {self.name} does not report its cost."
            hint = "limit its time instead, with --timeout or Budget(seconds=)."
            if not model:
                other = "Give it a `model`, or " if adapter.providers else "Remove the limit, and "
                raise UserError(cause, hint=other + hint)
            if cost_of(Usage(), model, self.prices.get(model)) is None:
                other = f'For a run, set [prices."{model}"] in braidwork.toml; or '
                raise UserError(f"{cause} The price of {model} is not known.", hint=other + hint)

    async def run(self, task: Task, ctx: Context) -> Result:
        self.ensure_usable(dollar_limit=ctx.account.counts_dollars)
        ctx.history, text = answered(task.history), task.text
        for waits_left in range(MAX_WAITS, -1, -1):
            transcript = await self._ask_within_budget(text, ctx)
            if not (waits_left and await self._wait_for_quota(transcript, ctx)):
                break
            text = CONTINUE
        return self._result(transcript, ctx)

    async def _ask_within_budget(self, text: str, ctx: Context) -> Transcript:
        """Give each start a share of the dollars, and start again for as long as more are left."""
        if not (self.adapter.takes_dollar_limit and ctx.account.counts_dollars):
            return await self._ask(text, ctx, ctx.account.usd_left)
        allowance, turns = Allowance(ctx.account), self.options.max_turns
        while turns > 0:
            agent = replace(self, options=replace(self.options, max_turns=turns))
            async with allowance.next_share() as usd:
                transcript = await agent._ask(text, ctx, usd)
            if not (transcript.share_spent and transcript.charged.cost_usd):
                return transcript
            text, turns = GO_ON, turns - max(transcript.charged.turns, 1)
        raise OutOfTurns(self.options.max_turns)

    async def _ask(self, text: str, ctx: Context, usd: float | None) -> Transcript:
        workspace = self.folder or require_workspace(ctx)
        root = workspace.root
        session, earlier = session_in(ctx, self.adapter.program), list(ctx.history)
        ctx.remember(user(text))
        if session and (session.folder == str(root) or self.adapter.portable_sessions):
            moved = f"Your worktree is now {root}. Use no path from before.\n\n"
            prompt = text if session.folder == str(root) else moved + text
            transcript = await self._start(prompt, ctx, session, usd)
            if transcript.stop != "failed" or transcript.did_work:
                return transcript
            transcript.notice("The agent's session could not be resumed, so it starts a new one.")
        guide = read_guide(workspace, self.adapter.loads_guides)
        parts = [
            self.instructions,
            guide,
            await name_nested_guides(workspace),
            _recap(earlier),
            text,
        ]
        return await self._start("\n\n".join(filter(None, parts)), ctx, None, usd)

    async def _start(
        self, prompt: str, ctx: Context, session: Session | None, usd: float | None
    ) -> Transcript:
        if spent := ctx.account.exhausted():
            raise spent
        workspace = self.folder or require_workspace(ctx)
        resumed = session.id if session else None
        job = Job(prompt, self.options, workspace, resumed, usd, ctx.inbox)
        transcript = Transcript(
            ctx, self.adapter.program, str(workspace.root), self.prices, self.options.model, session
        )
        try:
            with transcript.scope:
                _check_exit(await self.adapter.drive(job, transcript), transcript)
        except Exception as raised:
            if not isinstance(error := innermost(raised), OSError):
                raise
            cause = f"Cannot start `{self.adapter.program}`: {error.strerror or error}."
            raise UserError(cause, hint=f"Fix the command of the worker {self.name}.") from None
        finally:
            transcript.close(prompt)
        return transcript

    async def _wait_for_quota(self, transcript: Transcript, ctx: Context) -> bool:
        if transcript.stop != "blocked" or transcript.resets_at is None:
            return False
        seconds = max(transcript.resets_at - time.time(), 0) + 1
        if not ctx.tree.may_wait(seconds, ctx):
            return False
        until = time.strftime("%H:%M", time.localtime(transcript.resets_at))
        transcript.notice(f"{self.name} has reached its usage limit. Waiting until {until}.")
        await anyio.sleep(seconds)
        return True

    def _result(self, transcript: Transcript, ctx: Context) -> Result:
        answer, stop, error = transcript.answer.strip(), transcript.stop or "failed", None
        if stop == "done":
            ctx.trace_turn("end_turn", output=answer)
            if answer.startswith(GAVE_UP):
                stop, error = "failed", f"Gave up: {answer.removeprefix(GAVE_UP).strip()}"
        else:
            error = f"{self.name}: {transcript.error.rstrip('.')}."
            if stop == "blocked":
                reset = transcript.resets_at is not None
                error += f" {'Resume after that.' if reset else self.adapter.remedy}"
        return Result(answer, stop, error, history=ctx.history)


def _check_exit(ran: Completed, transcript: Transcript) -> None:
    """Fail the task unless the program both reported a result and exited with code 0."""
    if transcript.stop is None or (transcript.stop == "done" and not ran.ok):
        printed = (ran.stderr or ran.stdout).decode(errors="replace")
        printed = " ".join(tail(re.sub(r"\x1b\[[0-9;]*m", "", printed), 300).split())
        silent = " without a result" if transcript.stop is None else ""
        error = f"It {ran.ending}{silent}" + (f": {printed}" if printed else "")
        if transcript.did_work:  # then an account error in its output may come from a test
            transcript.end("failed", error)
        else:
            transcript.fail(error)


def _recap(history: Sequence[Message]) -> str:
    """Retell the conversation for a new session, when the old one cannot be resumed."""
    said = [(message["role"], text) for message in history if (text := text_of(message))]
    if not said:
        return ""
    titles = {"user": "You were told", "assistant": "You said"}
    first, *rest = (f"{titles[role]}:\n{text}" for role, text in said)
    return "\n\n".join([first, tail("\n\n".join(rest), RECAP_CHARACTERS), "And now:"])
