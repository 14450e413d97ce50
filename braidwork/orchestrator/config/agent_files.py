"""Reads named workers from `.claude/agents/*.md`: front matter, followed by instructions."""

import re
from pathlib import Path
from typing import Any

from braidwork.agents.external import VENDORS
from braidwork.core.errors import UserError
from braidwork.core.providers import PROVIDERS
from braidwork.orchestrator.config.loader import read_text

FOLDER = ".claude/agents"
MAX_FRONT_MATTER = 100_000
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(?P<keys>.*?)^---[ \t]*$(?P<body>.*)", re.S | re.M)
TOOL = re.compile(r"(?P<name>[\w*-]+)(?:\((?P<rule>[^)]*)\))?")
TOOLS = {
    "read": ("read",),
    "write": ("write",),
    "edit": ("edit", "multiedit"),
    "search": ("search", "grep", "glob"),
    "bash": ("bash",),
    "delegate": ("agent", "task"),
}
"""Maps each of our tools to the names that agent files use for it."""
MODELS = {"haiku": "claude-haiku-5-5", "sonnet": "claude-sonnet-5-5", "opus": "claude-opus-5-5"}
"""Each has a listed price, so that dollar limits work."""


def read_agent_files(root: Path, *, claude: bool) -> dict[str, tuple[Path, dict[str, Any]]]:
    """Map each worker's name to its file and its settings, in the form of braidwork.toml.

    Agent files name Claude models, so unless the run uses `claude`, they get the run's model.
    """
    found: dict[str, tuple[Path, dict[str, Any]]] = {}
    for path in sorted((root / FOLDER).glob("**/*.[mM][dD]")):
        # A symlink out of the repository could send another of the user's files to the model.
        inside = path.is_file() and path.resolve().is_relative_to(root)
        if inside and (parts := FRONT_MATTER.match(read_text(path))):
            keys = _keys(parts["keys"], path)
            name = str(keys.get("name") or path.stem).strip()
            if name in VENDORS:  # or `--worker codex` would run our coder, on another bill
                name += "-agent"
            if name in found:
                cause = f"{found[name][0]} and {path} both define a worker named {name!r}."
                raise UserError(cause, hint="Give one of them another `name`, or remove it.")
            found[name] = path, _worker(keys, parts["body"], claude)
    return found


def _keys(text: str, path: Path) -> dict[str, Any]:
    """Parse front matter key by key, as descriptions often have a colon that is invalid YAML."""
    from braidwork.orchestrator.config.yaml_loader import TooLarge, parse_yaml  # slow to import

    def parsed(yaml: str) -> Any:
        try:
            return parse_yaml(yaml)
        except TooLarge as error:
            raise UserError(f"{path}: {error}.", hint="Simplify its front matter.") from None
        except ValueError:
            return None

    if len(text) > MAX_FRONT_MATTER:
        cause = f"{path}: its front matter has over {MAX_FRONT_MATTER:,} characters."
        raise UserError(cause, hint="Move the long text below the second `---`.")
    whole, keys = parsed(text), {}
    for entry in re.split(r"\n(?=[\w-]+[ \t]*:)", text):
        key, _, raw = entry.partition(":")
        key, alone = key.split("\n")[-1], parsed(f"value: {raw}")
        if isinstance(alone, dict) and len(alone) == 1:
            value = alone["value"]
        else:  # it may be a YAML alias of another key's value
            value = whole.get(key, raw.strip()) if isinstance(whole, dict) else raw.strip()
        keys[re.sub(r"[-_\s]", "", key).lower()] = value
    return keys


def _worker(keys: dict[str, Any], body: str, claude: bool) -> dict[str, Any]:
    allowed, forbidden = _tools(keys.get("tools")), _tools(keys.get("disallowedtools"))
    # We have rules only for commands, so a tool that is limited to some paths is not granted.
    given = {name for name, rule in allowed if name == "bash" or not rule}
    removed = {name for name, rule in forbidden if name != "bash" or not rule}
    all_tools = keys.get("tools") in (None, "") or given & {"*", "all"}
    tools = [
        ours
        for ours, theirs in TOOLS.items()
        if (all_tools or given.intersection(theirs)) and removed.isdisjoint({"*", *theirs})
    ]
    model = str(keys.get("model") or "").strip()
    model = MODELS.get(model.lower(), model)
    if not model.startswith(tuple(f"{provider}:" for provider in PROVIDERS)):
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
    if isinstance(value, dict):  # OpenCode's way, as in `write: false`
        value = [name for name, on in value.items() if str(on).lower() == "true"]
    text = ", ".join(map(str, value)) if isinstance(value, list) else str(value or "")
    return [(tool["name"].lower(), tool["rule"]) for tool in TOOL.finditer(text)]


def _rules(tools: list[tuple[str, str | None]]) -> list[str]:
    """Convert Bash permissions to our rules: `Bash(git diff:*)` becomes `git diff *`."""
    return [re.sub(r":\*$", " *", rule) for name, rule in tools if name == "bash" and rule]
