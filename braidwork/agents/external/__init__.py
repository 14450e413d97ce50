"""External agents as workers: Claude Code, Codex, OpenCode, ACP agents and any program."""

from braidwork.agents.external.adapter import Adapter
from braidwork.agents.external.claude_code import ClaudeCode
from braidwork.agents.external.codex import Codex
from braidwork.agents.external.opencode import OpenCode
from braidwork.agents.external.template import Template

VENDORS: dict[str, Adapter] = {
    "claude-code": ClaudeCode(),
    "codex": Codex(),
    "opencode": OpenCode(),
}


def adapter_for(agent: str | None, acp: str | None, command: str | None = None) -> Adapter:
    if agent:
        return VENDORS[agent]
    if acp:
        from braidwork.agents.external.acp import Acp  # needs the optional `acp` extra

        return Acp(acp)
    return Template(command or "")
