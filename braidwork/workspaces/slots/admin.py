"""A slot's folder in the git directory, which its worker's git must be able to write to."""

import os
from pathlib import Path

from braidwork.workspaces.slots.state import remove


def restore(admin: Path, root: Path) -> None:
    """Take out all that would lead our own git, which has no sandbox, to other files or config."""
    admin.chmod(0o755)
    remove(admin / "config.worktree")
    for parent, folders, files in os.walk(admin):
        for entry in (Path(parent, name) for name in folders + files):
            if entry.is_symlink() or not (entry.is_file() or entry.is_dir()):
                entry.unlink(missing_ok=True)
    for name, target in {"commondir": Path("../.."), "gitdir": root / ".git"}.items():
        file, right = admin / name, os.fsencode(target) + b"\n"
        if not (file.is_file() and file.read_bytes() == right):
            remove(file)
            file.write_bytes(right)


def link(root: Path, admin: Path) -> None:
    """Point a worktree's `.git` file at an admin folder, whatever a worker left in its place."""
    remove(root / ".git")
    (root / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(admin))
