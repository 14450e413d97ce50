"""Decides whether a slot can be reused, and resets it to match a new worktree."""

import os
from pathlib import Path

import anyio.to_thread

from braidwork.core.processes.run import run_process
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots import inventory
from braidwork.workspaces.slots.state import link_admin, make_accessible, sanitize_admin
from braidwork.workspaces.slots.worktree import Worktree
from braidwork.workspaces.snapshot import within

CONVERSION_SETTINGS = r"^(core\.(autocrlf|eol|symlinks|attributesfile)$|filter\.)"


async def conversion_settings(repo: Repository) -> str:
    """Return the settings, besides `.gitattributes`, that affect the bytes git checks out."""
    attributes = repo.common_dir / "info/attributes"
    config = await repo.git.maybe("config", "--get-regexp", CONVERSION_SETTINGS)
    return ascii((config, attributes.is_file() and attributes.read_bytes()))


async def reset(slot: Worktree) -> bool:
    """Reset a used slot to its new base. Returns False if it would differ from a new worktree."""
    state, before = slot.state, slot.state.conversions
    link_admin(slot.root, slot.git.git_dir)
    sanitize_admin(slot.git.git_dir, slot.root)
    if state.prepared and not await anyio.to_thread.run_sync(
        inventory.remove_added, slot.files.inventory, slot.setup_output
    ):
        state.prepared = None
    slot.restore_index()
    await slot.check_out(slot.base)
    # Only changed files get new times, so make could skip targets that a fresh clone would build.
    if state.role == "check" and slot.listing and slot.listing.has_makefiles:
        return False
    # Git does not rewrite a file when only its line-ending or filter settings have changed.
    return state.conversions == before


async def repair_damage(slot: Worktree) -> bool:
    """Return whether the slot has damage that git would neither notice nor undo.

    Unreadable files and folders get their permissions back, so that they can be saved.
    """
    tests = "( -type d ! -perm -700 ) -o ( -type f ! -perm -600 ) -o -name .git"
    attributes = ["-name", ".gitattributes", "-cnewer", str(slot.files.clean_index)]
    argv = ["find", str(slot.root), "(", *tests.split(), "-o", *attributes, ")", "-print0"]
    found = await run_process(argv, cwd=Path("/"), env=slot.pool.env, trusted=True)
    links = {".git", *(f"{module.path}/.git" for module in slot.state.submodules)}
    damaged = False
    for path in map(Path, os.fsdecode(found.stdout).split("\0")[:-1]):
        name = str(path.relative_to(slot.root))
        private = any(within(form, slot.state.private) for form in (name, f"{name}/"))
        if name not in links and not private:
            make_accessible(path)
            damaged = True
    return damaged or not found.ok
