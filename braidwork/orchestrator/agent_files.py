"""Named workers from `.claude/agents/*.md`: front matter, and under it the instructions."""

import re
from pathlib import Path
from typing import Any

from braidwork.orchestrator.documents import parse_yaml, read_text

FOLDER = ".claude/agents"
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(?P<keys>.*?)^---[ \t]*$(?P<body>.*)", re.S | re.M)
TOOL = re.compile(r"(?P<name>[\w*-]+)(?:\((?P<rule>[^)]*)\))?")
TOOLS = {
    "read": ("read", "ls"),
    "write": ("write",),
    "edit": ("edit", "multiedit", "notebookedit"),
    "search": ("search", "grep", "glob"),
    "bash": ("bash",),
    "delegate": ("agent", "task"),
}
"""Ours, and the names that these files have for them."""
MODELS = {"haiku": "claude-haiku-5-5", "sonnet": "claude-sonnet-5-5", "opus": "claude-opus-5-5"}
"""Of each family, the newest whose price is listed."""


def read_agent_files(root: Path, *, claude: bool) -> dict[Path, tuple[str, dict[str, Any]]]:
    """Each file's worker: its name, and its keys as braidwork.toml would have them.

    The files' models are Claude's, so unless the run uses `claude`, they take the run's model.
    """
    found = {}
    for path in sorted((root / FOLDER).glob("**/*.[mM][dD]")):
        # A link out of the repository would send some other file of the user's to the model.
        inside = path.is_file() and path.resolve().is_relative_to(root)
        if inside and (parts := FRONT_MATTER.match(read_text(path))):
            keys = _keys(parts["keys"])
            found[path] = (
                str(keys.get("name") or path.stem).strip(),
                _worker(keys, parts["body"], claude),
            )
    return found


def _keys(text: str) -> dict[str, Any]:
    """Key by key, because a description with a colon in it is common, and is not valid YAML."""
    keys = {}
    for entry in re.split(r"\n(?=[\w-]+[ \t]*:)", text):
        key, _, raw = entry.partition(":")
        try:
            (value,) = parse_yaml(f"value: {raw}").values()
        except ValueError:
            value = raw.strip()
        keys[re.sub(r"[-_\s]", "", key.split("\n")[-1]).lower()] = value
    return keys


def _worker(keys: dict[str, Any], body: str, claude: bool) -> dict[str, Any]:
    allowed, forbidden = _tools(keys.get("tools")), _tools(keys.get("disallowedtools"))
    every = keys.get("tools") is None or ("*", None) in allowed
    tools = [
        ours
        for ours, theirs in TOOLS.items()
        if (every or any(name in theirs for name, _ in allowed))
        and not any(name in theirs and not rule for name, rule in forbidden)
    ]
    model = str(keys.get("model") or "").strip()
    model = MODELS.get(model.lower(), model)
    if ":" not in model:
        model = f"anthropic:{model}" if claude and model.startswith("claude-") else ""
    return {
        "description": str(keys.get("description") or "").strip(),
        "instructions": body.strip(),
        "model": model or None,
        "max_turns": keys.get("maxturns"),
        "tools": None if len(tools) == len(TOOLS) else tools,
        "allow": [] if ("bash", None) in allowed else _rules(allowed),
        "deny": _rules(forbidden),
    }


def _tools(value: object) -> list[tuple[str, str | None]]:
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value or "")
    return [(tool["name"].lower(), tool["rule"]) for tool in TOOL.finditer(text)]


def _rules(tools: list[tuple[str, str | None]]) -> list[str]:
    """`Bash(git diff:*)` is the rule `git diff *`."""
    return [re.sub(r":\*$", " *", rule) for name, rule in tools if name == "bash" and rule]
