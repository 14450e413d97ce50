"""Answers an ACP agent that asks for permission, by the rules that hold for our own coder."""

import shlex
from pathlib import Path
from typing import Any

from braidwork.agents.external.adapter import Job
from braidwork.core.context import Context
from braidwork.core.messages import ToolCall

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
