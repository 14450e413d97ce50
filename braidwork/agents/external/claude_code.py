"""Claude Code, through `claude --print`."""

import json
import os
import shlex
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from braidwork.agents.external import mailbox
from braidwork.agents.external.adapter import (
    EDITING,
    AgentOptions,
    Job,
    JsonLines,
    folder,
    json_file,
    variables,
)
from braidwork.agents.external.transcript import BLOCKING_STATUSES, Transcript
from braidwork.core.errors import Stop
from braidwork.core.model import claude_effort
from braidwork.core.processes.run import Completed
from braidwork.core.providers import PROVIDERS
from braidwork.core.text import few
from braidwork.core.usage import Usage
from braidwork.core.workspace import Program

HEADLESS = "--print --output-format stream-json --verbose --include-partial-messages"
# With --print it would run a repository's hooks and MCP servers without asking.
USERS_SETTINGS_ONLY = "--setting-sources user --strict-mcp-config"
SUBSCRIPTION_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
OWN_VARIABLES = (
    *("ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_CLIENT_KEY", "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"),
    *(key for cloud in ("bedrock", "foundry") for key in PROVIDERS[cloud].keys),
)
"""None of these overrides a login. A cloud's key counts only if its settings choose that cloud."""
PROMPT_HOOK = Path(__file__).with_name("claude_prompts.py")
CONFIGURATION = ("settings.json", "CLAUDE.md", "agents", "commands", "hooks", "plugins", "skills")
TOOLS = {"read": "Read", "search": "Glob,Grep", "edit": "Edit", "write": "Write", "bash": "Bash"}
LIMITS: dict[str, tuple[Stop, str]] = {
    "error_max_turns": ("max_turns", "It used all its turns."),
    "error_max_budget_usd": ("budget", "It reached the dollar limit."),
}


class ClaudeCode(JsonLines):
    program = "claude"
    remedy = "Run `claude auth login`, or check the account."
    keys = MappingProxyType({"anthropic": PROVIDERS["anthropic"].keys})
    providers = ("anthropic",)
    reports_cost = takes_dollar_limit = supports_rules = portable_sessions = True

    def can_restrict_tools(self, options: AgentOptions) -> bool:
        return True

    def logins(self) -> Collection[str]:
        # On macOS the token is in the keychain, and only the account's name is in a file.
        tokens = json_file(folder("CLAUDE_CONFIG_DIR", ".claude") / ".credentials.json")
        account = json_file(folder("CLAUDE_CONFIG_DIR", "") / ".claude.json").get("oauthAccount")
        found = os.environ.get(SUBSCRIPTION_TOKEN) or tokens.get("claudeAiOauth") or account
        return self.providers if found else ()

    async def drive(self, job: Job, transcript: Transcript) -> Completed:
        async with mailbox.delivering(job.inbox) as place:
            return await super().drive(replace(job, mailbox=place), transcript)

    def command(self, job: Job) -> Program:
        options, home = job.options, folder("CLAUDE_CONFIG_DIR", ".claude")
        rules = {"allow": options.allowed, "deny": options.forbidden}
        settings: dict[str, object] = {
            "permissions": {key: [f"Bash({glob})" for glob in rules[key]] for key in rules}
        }
        hooks, state = dict[str, str](), [home]
        if job.mailbox:
            hooks["PostToolUse"] = mailbox.hook_command(job.mailbox)
            state.append(job.mailbox)
        if not options.read_only:
            checks = [check for check in options.checks if check in options.allowed]
            hook = [sys.executable, "-I", str(PROMPT_HOOK), str(job.workspace.root), *checks]
            hooks["PermissionRequest"] = shlex.join(hook)
        settings["hooks"] = {
            event: [{"hooks": [{"type": "command", "command": command}]}]
            for event, command in hooks.items()
        }
        if job.workspace.sandboxed:
            settings["sandbox"] = {"enabled": False}
        flags = {
            "--permission-mode": "acceptEdits" if options.enabled_tools & EDITING else "dontAsk",
            "--settings": json.dumps(settings),
            "--max-turns": options.max_turns,
            "--max-budget-usd": job.usd and f"{job.usd:.6f}",
            "--model": options.model and options.model.partition(":")[2],
            "--effort": options.effort and claude_effort(options.effort),
            "--resume": job.session,
        }
        argv = [self.program, *HEADLESS.split(), *USERS_SETTINGS_ONLY.split()]
        argv += ["--tools", ",".join(TOOLS[one] for one in TOOLS if one in options.enabled_tools)]
        argv += [word for flag, value in flags.items() if value for word in (flag, str(value))]
        frozen = [home / name for name in CONFIGURATION]
        return Program(argv, self._environment(options), state, frozen)

    def _environment(self, options: AgentOptions) -> dict[str, str]:
        names = list(OWN_VARIABLES)
        if self.logins_in_use(options):
            names.append(SUBSCRIPTION_TOKEN)
        for name, provider in PROVIDERS.items():
            if os.environ.get(f"CLAUDE_CODE_USE_{name.upper()}"):
                names += provider.cloud_keys
        limits = {
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": options.max_output_tokens,
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW": options.context_window,
        }
        return variables(*names) | {name: str(limit) for name, limit in limits.items() if limit}

    def read(self, event: dict[str, Any], job: Job, transcript: Transcript) -> None:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                transcript.start_session(session)
            # It would retry ten times. Allow one retry, in case a token only needs renewing.
            case {"subtype": "api_retry", "error_status": 401 | 403, "attempt": int(n)} if n > 1:
                transcript.halt("blocked", "Its login or key was refused.")
            case {"rate_limit_info": {"status": "rejected", "resetsAt": int(when) | float(when)}}:
                transcript.resets_at = when
            case {"type": "stream_event", "event": inner}:
                _read_stream(inner, transcript)
            case {"type": "assistant", "message": {"model": "<synthetic>"}}:
                pass  # an error formatted as an answer, which the result event repeats
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    _read_block(event["type"], block, transcript)
            case {"type": "result"}:
                _read_result(event, transcript)


def _read_stream(event: dict[str, Any], transcript: Transcript) -> None:
    match event:
        case {"type": "message_start", "message": {"model": model, "usage": usage}}:
            transcript.model = f"anthropic:{model}"
            transcript.charge_estimate(_usage(usage | {"output_tokens": 0}, turns=1))
        case {"type": "message_delta", "usage": {"output_tokens": int(tokens)}}:
            transcript.charge_estimate(Usage(output_tokens=tokens))
        case {"delta": {"type": "text_delta", "text": str(text)}}:
            transcript.stream_text(text)


def _read_block(role: str, block: dict[str, Any], transcript: Transcript) -> None:
    match block:
        case {"type": "text", "text": str(text)} if role == "assistant":
            transcript.add_text(text, streamed=True)
        case {"type": "tool_use", "id": id, "name": name, "input": dict(arguments)}:
            transcript.tool_started(id, name, arguments)
        case {"type": "tool_result", "tool_use_id": id}:
            content = block.get("content") or ""
            if not isinstance(content, str):
                content = "\n".join(part.get("text", "") for part in content)
            transcript.tool_ended(id, content, failed=bool(block.get("is_error")))
            transcript.enforce_limits()


def _read_result(event: dict[str, Any], transcript: Transcript) -> None:
    cost = event.get("total_cost_usd")
    # In versions that have the field below, `total_cost_usd` includes the session's earlier runs.
    if (models := event.get("model_usage_since_last_result")) is not None:
        cost = sum(model["costUSD"] for model in models.values())
    transcript.reconcile(_usage(event.get("usage") or {}, cost_usd=cost))
    if denied := [_subject(denial) for denial in event.get("permission_denials") or ()]:
        remedy = "A worker's `allow` rules add plain commands, but no paths and no subshells."
        transcript.notice(f"Not allowed: {few(denied)}. {remedy}")

    said = event.get("result") or " ".join(event.get("errors") or ()) or event["subtype"]
    if event["subtype"] in LIMITS:
        transcript.share_spent = event["subtype"] == "error_max_budget_usd"
        transcript.end(*LIMITS[event["subtype"]])
    elif event.get("stop_reason") == "refusal":
        transcript.end("refused", "The model refused the task.")
    elif event.get("api_error_status") in BLOCKING_STATUSES:
        transcript.end("blocked", said)
    elif event.get("is_error") or event["subtype"] != "success":
        transcript.fail(said)
    else:
        if not transcript.answer:
            transcript.add_text(event.get("result") or "")
        transcript.end()


def _subject(denial: dict[str, Any]) -> str:
    arguments, tool = denial.get("tool_input", {}), denial.get("tool_name")
    return str(arguments.get("command") or f"{tool} {arguments.get('file_path', '')}").strip()[:80]


def _usage(counts: dict[str, Any], *, cost_usd: float | None = None, turns: int = 0) -> Usage:
    fresh, read, written, output = (
        int(counts.get(f"{kind}_tokens") or 0)
        for kind in ("input", "cache_read_input", "cache_creation_input", "output")
    )
    return Usage(fresh + read + written, output, cost_usd, read, written, turns)
