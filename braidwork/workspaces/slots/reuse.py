"""Whether a slot can be used again, and making it the same as a new one if so."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import anyio.to_thread

from braidwork.core.processes.run import run_process
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.slots import admin, inventory
from braidwork.workspaces.slots.state import make_accessible
from braidwork.workspaces.snapshot import within

if TYPE_CHECKING:
    from braidwork.workspaces.slots.slot import Slot

CONVERSION_SETTINGS = r"^(core\.(autocrlf|eol|symlinks|attributesfile)$|filter\.)"


async def conversion_settings(repo: Repository) -> str:
    """What decides, apart from a commit's own attributes, which bytes git writes to a file."""
    attributes = repo.common_dir / "info/attributes"
    config = await repo.git.maybe("config", "--get-regexp", CONVERSION_SETTINGS)
    return ascii((config, attributes.is_file() and attributes.read_bytes()))


async def reset(slot: Slot) -> bool:
    """Put a used slot on its new base. False if that cannot make it the same as a new one."""
    record, before = slot.record, slot.record.conversions
    admin.link(slot.root, slot.git.git_dir)
    admin.restore(slot.git.git_dir, slot.root)
    if record.prepared and not await anyio.to_thread.run_sync(
        inventory.restore, slot.files.inventory, slot.setup_output
    ):
        record.prepared = None
    slot.restore_index()
    await slot.check_out(slot.base)
    # Only the changed files have new times, so make could skip what it builds in a fresh clone.
    if record.role == "check" and slot.listing and slot.listing.has_makefiles:
        return False
    # Git does not write a file again when only its line endings or its filter have changed.
    return record.conversions == before


async def repair_damage(slot: Slot) -> bool:
    """Look for what git would neither see nor undo, and say whether there was any.

    What was made unreadable is opened up, so that it can be saved.
    """
    tests = "( -type d ! -perm -700 ) -o ( -type f ! -perm -600 ) -o -name .git"
    attributes = ["-name", ".gitattributes", "-cnewer", str(slot.files.clean_index)]
    argv = ["find", str(slot.root), "(", *tests.split(), "-o", *attributes, ")", "-print0"]
    found = await run_process(argv, cwd=Path("/"), env=slot.pool.env, trusted=True)
    links = {".git", *(f"{module.path}/.git" for module in slot.record.submodules)}
    damaged = False
    for path in map(Path, os.fsdecode(found.stdout).split("\0")[:-1]):
        name = str(path.relative_to(slot.root))
        private = any(within(form, slot.record.private) for form in (name, f"{name}/"))
        if name not in links and not private:
            make_accessible(path)
            damaged = True
    return damaged or not found.ok
