"""OpenCode, through `opencode run`."""

import json
import time
from collections.abc import Collection
from types import MappingProxyType
from typing import Any

from braidwork.agents.external.adapter import (
    EDITING,
    AgentOptions,
    Job,
    JsonLines,
    folder,
    json_file,
)
from braidwork.agents.external.transcript import BLOCKING_STATUSES, Transcript
from braidwork.core.providers import PROVIDERS
from braidwork.core.usage import Usage
from braidwork.core.workspace import Program

FOLDERS = {
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
}
CONFIGURATION = ("opencode.json", "opencode.jsonc", "AGENTS.md", "agents", "plugins", "tools")
PROVIDER_NAMES = {"amazon-bedrock": "bedrock"}
"""Our names for the providers that OpenCode names otherwise."""
ALWAYS_DENIED = ("external_directory", "question", "task", "webfetch", "websearch")
READING = {"read": ("read", "list"), "search": ("glob", "grep")}


class OpenCode(JsonLines):
    """Sessions are not portable: resumed elsewhere, it works in the old folder and never exits."""

    program = "opencode"
    remedy = "Run `opencode auth login`, or check the account."
    keys = MappingProxyType(
        {name: PROVIDERS[name].keys[:1] for name in ("anthropic", "openai", "azure", "bedrock")}
    )
    providers = ("anthropic", "openai")
    reports_cost = supports_rules = True

    def can_restrict_tools(self, options: AgentOptions) -> bool:
        return len(options.enabled_tools & EDITING) != 1  # one permission covers both

    def logins(self) -> Collection[str]:
        logins = json_file(folder("XDG_DATA_HOME", ".local/share") / "opencode/auth.json")
        return [PROVIDER_NAMES.get(name, name) for name in logins]

    def command(self, job: Job) -> Program:
        options = job.options
        # The last rule that matches wins.
        bash = {"*": "deny"} | dict.fromkeys(options.allowed, "allow")
        bash = {glob: ruling for glob, ruling in bash.items() if glob not in options.forbidden}
        withheld = [name for kind in READING if kind not in options.tools for name in READING[kind]]
        permissions = dict.fromkeys([*ALWAYS_DENIED, *withheld], "deny") | {
            "edit": "allow" if options.enabled_tools & EDITING else "deny",
            "bash": bash | dict.fromkeys(options.forbidden, "deny"),
        }
        env = {
            "OPENCODE_PERMISSION": json.dumps(permissions),
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",  # or it would run a repository's plugins
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
        }
        if options.max_output_tokens:
            env["OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX"] = str(options.max_output_tokens)
        argv = [self.program, "run", "--format", "json"]
        argv += ["--variant", options.effort] if options.effort else []
        argv += ["--model", options.model.replace(":", "/", 1)] if options.model else []
        # Without --title, OpenCode generates one in a model call that it does not report.
        argv += ["--session", job.session] if job.session else ["--title", "braidwork"]
        state = [folder(*place) / "opencode" for place in FOLDERS.items()]
        return Program(argv, env, state, [state[-1] / name for name in CONFIGURATION])

    def read(self, event: dict[str, Any], job: Job, transcript: Transcript) -> None:
        if isinstance(session := event.get("sessionID"), str):
            transcript.start_session(session)
        match event:
            case {"type": "text", "part": {"text": str(text)}}:
                transcript.add_text(text)
            case {"type": "tool_use", "part": {"callID": id, "tool": name, "state": state}}:
                transcript.tool_started(id, name, dict(state.get("input") or {}))
                output = state.get("output") or state.get("error") or ""
                transcript.tool_ended(id, output, failed=state["status"] == "error")
            case {"type": "step_start"}:
                transcript.reopen()
            case {"type": "step_finish", "part": part}:
                _read_step(part, job, transcript)
            case {"type": "error", "error": error}:
                _read_error(error, transcript)


def _read_step(step: dict[str, Any], job: Job, transcript: Transcript) -> None:
    tokens = step["tokens"]
    read, written = int(tokens["cache"]["read"]), int(tokens["cache"]["write"])
    output = int(tokens["output"] + tokens.get("reasoning", 0))
    cost = float(step.get("cost") or 0) or None  # 0 means that the price is unknown
    transcript.charge(Usage(int(tokens["input"]) + read + written, output, cost, read, written, 1))
    if step["reason"] == "stop":
        transcript.end()
    elif step["reason"] != "tool-calls":
        transcript.end("failed", f"The model's answer was cut short ({step['reason']}).")
    elif job.usd and transcript.charged.tokens and transcript.charged.cost_usd is None:
        transcript.halt("budget", "There is a dollar limit, but its model has no known price.")
    else:
        transcript.enforce_limits(transcript.charged.turns, max_turns=job.options.max_turns)


def _read_error(error: dict[str, Any], transcript: Transcript) -> None:
    data = error.get("data") or {}
    message = str(data.get("message") or error.get("name"))
    if (wait := str((data.get("responseHeaders") or {}).get("retry-after"))).isdigit():
        transcript.resets_at = time.time() + int(wait)
    if data.get("statusCode") in BLOCKING_STATUSES or error.get("name") == "ProviderAuthError":
        transcript.end("blocked", message)
    else:
        transcript.fail(message)
