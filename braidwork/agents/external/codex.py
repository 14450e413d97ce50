"""Codex, through `codex exec`."""

import json
import re
import subprocess
import tomllib
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

from braidwork.agents.external.adapter import (
    Job,
    JsonLines,
    PlainFolder,
    folder,
    gateway,
    json_object,
    variables,
)
from braidwork.agents.external.transcript import Transcript
from braidwork.core.providers import PROVIDERS, environment_without_keys
from braidwork.core.usage import Usage
from braidwork.core.worker import as_text
from braidwork.core.workspace import Program

SETTINGS = (
    "approval_policy=never",
    "shell_environment_policy.ignore_default_excludes=false",  # hides its key from commands
)
OWN_KEY, LOGIN_TOKEN = "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"
CONFIGURATION = ("config.toml", "AGENTS.md", "hooks.json", "rules")
TOOLS = {
    "command_execution": "command",
    "file_change": "changes",
    "mcp_tool_call": "tool",
    "web_search": "query",
}
"""For each kind of item that is a tool call, the field that holds its main argument."""
TOTAL_USAGE = re.compile(rb'"(?:total|thread)_token_usage":(\{[^{}]*\})')
LOG_TAIL_BYTES = 2**18
RESET = re.compile(r"(?i)try again at (?:(\w+ \d+)\w*, (\d{4}) )?(\d+:\d\d [AP]M)")


class Codex(JsonLines):
    program = "codex"
    remedy = "Run `codex login`, or check the account."
    keys = MappingProxyType(
        {"openai": (OWN_KEY, *PROVIDERS["openai"].keys), "azure": PROVIDERS["azure"].keys}
    )
    providers = ("openai",)
    loads_guides = "AGENTS.md"
    portable_sessions = True

    def logins(self) -> Collection[str]:
        home = folder("CODEX_HOME", ".codex")
        found = variables(LOGIN_TOKEN) or (home / "auth.json").exists() or _in_keyring(home)
        return self.providers if found else ()

    def command(self, job: Job) -> Program:
        options, home = job.options, folder("CODEX_HOME", ".codex")
        own = "read-only" if options.read_only else "workspace-write"
        # Codex's sandbox cannot start inside ours. Without --cd, a session keeps its old folder.
        argv = [self.program, "exec", "--json", "--cd", str(job.workspace.root), "--sandbox"]
        argv.append("danger-full-access" if job.workspace.sandboxed else own)
        if not (job.workspace.sandboxed or options.read_only):  # allow what our sandbox would
            argv += [word for path in job.workspace.writable for word in ("--add-dir", str(path))]
            argv += ["--config", "sandbox_workspace_write.network_access=true"]
        keys = self.credentials(options)
        key = keys.get(OWN_KEY) or keys.get("OPENAI_API_KEY")
        chosen = {
            "model_reasoning_effort": options.effort,
            "model_context_window": options.context_window,
            "openai_base_url": key and gateway("openai"),  # a gateway's key goes only there
        }
        settings = [f"{name}={json.dumps(value)}" for name, value in chosen.items() if value]
        argv += [word for setting in (*SETTINGS, *settings) for word in ("--config", setting)]
        argv += ["--model", options.model.partition(":")[2]] if options.model else []
        argv += ["--skip-git-repo-check"] if isinstance(job.workspace, PlainFolder) else []
        argv += ["resume", job.session] if job.session else []
        env = {OWN_KEY: key} if key else variables(LOGIN_TOKEN)  # it ignores OPENAI_API_KEY
        return Program([*argv, "-"], env, [home], [home / name for name in CONFIGURATION])

    def read(self, event: dict[str, Any], job: Job, transcript: Transcript) -> None:
        match event:
            case {"type": "thread.started", "thread_id": str(session)}:
                transcript.start_session(session)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                transcript.add_text(text)
            case {"item": {"id": id, "type": kind} as item} if kind in TOOLS:
                transcript.tool_started(id, kind, {TOOLS[kind]: item.get(TOOLS[kind])})
                if event["type"] == "item.completed":
                    # Codex does not report turns, so each tool call counts as one.
                    transcript.reconcile(_usage_so_far(transcript), whole_session=True)
                    output = as_text(item.get("aggregated_output") or item.get("result") or "")
                    transcript.tool_ended(id, output, failed=item.get("status") == "failed")
                    transcript.enforce_limits(transcript.calls, max_turns=job.options.max_turns)
            case {"type": "turn.completed", "usage": dict(counts)}:
                transcript.reconcile(_usage(counts, turns=1), whole_session=True)
                transcript.end()
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                transcript.resets_at = reset_time(message, datetime.now())
                transcript.fail(message)


def _usage(counts: dict[str, Any], *, turns: int) -> Usage:
    return Usage(
        int(counts.get("input_tokens", 0)),
        int(counts.get("output_tokens", 0)),
        cache_read_tokens=int(counts.get("cached_input_tokens", 0)),
        cache_write_tokens=int(counts.get("cache_write_input_tokens", 0)),
        turns=turns,
    )


def _usage_so_far(transcript: Transcript) -> Usage:
    """Codex prints its usage only at its end, too late for a limit. Its session's log has it."""
    totals = [b"{}"]
    if transcript.session:
        with suppress(OSError, StopIteration):
            log = _session_log(folder("CODEX_HOME", ".codex"), transcript.session.id)
            with log.open("rb") as file:
                file.seek(max(log.stat().st_size - LOG_TAIL_BYTES, 0))
                totals += TOTAL_USAGE.findall(file.read())
    return _usage(json_object(totals[-1]), turns=1)


@cache
def _session_log(home: Path, session: str) -> Path:
    return next(home.glob(f"sessions/*/*/*/*{session}.jsonl"))


@cache
def _in_keyring(home: Path) -> bool:
    """Ask Codex whether it is logged in, if its settings keep the login out of a file."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        settings = tomllib.loads((home / "config.toml").read_text())
        if settings.get("cli_auth_credentials_store") in ("keyring", "auto"):
            argv, env = [Codex.program, "login", "status"], environment_without_keys()
            asked = subprocess.run(argv, env=env, input=b"", capture_output=True, timeout=10)
            return asked.returncode == 0
    return False


def reset_time(message: str, now: datetime) -> float | None:
    """Parse the quota's reset time: local, rounded down to the minute, with no date if today."""
    if found := RESET.search(message):
        day = f"{found[1]} {found[2]}" if found[1] else f"{now:%b %d %Y}"
        with suppress(ValueError):
            minute = datetime.strptime(f"{day} {found[3]}", "%b %d %Y %I:%M %p")
            return (minute + timedelta(minutes=1)).timestamp()
    return None
