"""Other people's agents as workers: Claude Code, Codex, OpenCode, ACP agents and any program."""

from braidwork.agents.external.adapter import Adapter
from braidwork.agents.external.claude_code import ClaudeCode
from braidwork.agents.external.codex import Codex
from braidwork.agents.external.opencode import OpenCode

VENDORS: dict[str, Adapter] = {
    "claude-code": ClaudeCode(),
    "codex": Codex(),
    "opencode": OpenCode(),
}
