"""Notices limits in Claude Code's project settings, which do not bind a run's workers."""

from pathlib import Path

import pydantic

from braidwork.core.text import few

FILES = (".claude/settings.json", ".claude/settings.local.json")


class _Permissions(pydantic.BaseModel):
    deny: list[str] = []


class _ProjectSettings(pydantic.BaseModel):
    permissions: _Permissions = _Permissions()


def unbound_rules(root: Path) -> list[str]:
    """A warning for each file that has deny rules, or may have."""
    warnings = []
    for name in (name for name in FILES if (root / name).is_file()):
        try:
            text = (root / name).read_text("utf-8-sig")
            rules = few(_ProjectSettings.model_validate_json(text).permissions.deny)
        except (OSError, ValueError):
            rules = "it cannot be read"
        if rules:
            warnings.append(
                f"The deny rules in {name} do not bind workers ({rules}). "
                "To forbid commands, set `deny` for each worker in braidwork.toml."
            )
    return warnings
