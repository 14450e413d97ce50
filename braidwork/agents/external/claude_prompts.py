"""Answers Claude Code's permission prompts, as its PermissionRequest hook.

    claude_prompts.py FOLDER [CHECK ...]

Claude Code asks about some things whatever its rules allow: a command in parentheses, and an edit
to a file such as `.npmrc`. This approves the checks, and edits in the worktree. With no answer,
a prompt is denied. It runs as a script, so it imports nothing of braidwork.
"""

import json
import sys
from pathlib import Path
from typing import Any

OFF_LIMITS = {".git", ".claude"}
ALLOW = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}


def approves(prompt: dict[str, Any], folder: Path, checks: list[str]) -> bool:
    tool, arguments = prompt["tool_name"], prompt["tool_input"]
    if tool == "Bash":
        return arguments["command"].strip() in map(str.strip, checks)
    if tool not in ("Edit", "Write"):
        return False
    file = Path(prompt["cwd"], arguments["file_path"]).resolve()
    if not file.is_relative_to(folder):
        return False
    return OFF_LIMITS.isdisjoint(map(str.lower, file.relative_to(folder).parts))


if __name__ == "__main__" and approves(
    json.load(sys.stdin), Path(sys.argv[1]).resolve(), sys.argv[2:]
):
    print(json.dumps({"hookSpecificOutput": ALLOW}))
