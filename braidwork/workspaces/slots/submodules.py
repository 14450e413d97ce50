"""Submodules in a slot, filled from the repositories that the user already has.

Nothing is fetched, and the user's config is not written. The worker's git gets a small repository
in each that borrows the user's objects. Our own git uses the user's, and no worker's config.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from braidwork.workspaces.git import WHOLE_TREE, Git, readable
from braidwork.workspaces.merging.trees import Version, with_files
from braidwork.workspaces.repository import Repository, with_identity
from braidwork.workspaces.slots.state import Submodule, remove
from braidwork.workspaces.snapshot import snapshot
from braidwork.workspaces.staged import GITLINK

if TYPE_CHECKING:
    from braidwork.workspaces.slots.slot import Slot

MODULES_FILE = ".gitmodules"


async def submodules_of(repo: Repository, tree: str) -> list[Submodule]:
    """Those of a commit or tree, each before those inside it."""

    async def below(git: Git, tree: str, prefix: str, homes: Sequence[Path]) -> list[Submodule]:
        names, found = await _names(git, tree), []
        for path, commit in (await _gitlinks(git, tree)).items() if names else ():
            places = [home / "modules" / names.get(path, path) for home in homes]
            for place in (*places, repo.root / prefix / path / ".git"):
                inner = replace(git, git_dir=place)
                if place.is_dir() and (await inner.run("cat-file", "-e", commit)).ok:
                    found.append(Submodule(path=prefix + path, commit=commit, source=place))
                    found += await below(inner, commit, f"{prefix}{path}/", [place])
                    break
            else:
                found.append(Submodule(path=prefix + path, commit=commit))
        return found

    return await below(repo.git, tree, "", [repo.git.git_dir, repo.common_dir])


async def fill(slot: Slot, tree: str, *, afresh: bool = False) -> None:
    """Put a slot's submodules on the commits that a tree names. `afresh` undoes edits as well."""
    if not (slot.record.submodules or (slot.root / MODULES_FILE).exists()):
        return
    had = {(one.path, one.commit, one.source): one for one in slot.record.submodules}
    slot.record.submodules = []
    for wanted in await submodules_of(slot.pool.repo, tree):
        old, folder = had.get((wanted.path, wanted.commit, wanted.source)), slot.root / wanted.path
        slot.record.submodules.append(old or wanted)
        if wanted.source and (afresh or not old):
            await _check_out(slot, wanted, wanted.source)
        elif not old and folder.resolve() == folder and any(folder.glob("*")):
            remove(folder)  # what setup fetched for another commit
            folder.mkdir()
            slot.record.prepared = None


def git_in(slot: Slot, module: Submodule) -> Git:
    source = module.source or slot.pool.repo.common_dir
    git = Git(source, slot.root / module.path, slot.pool.env, WHOLE_TREE)
    return git.with_env(GIT_INDEX_FILE=str(_index(slot, module)))


async def note_what_setup_fetched(slot: Slot) -> None:
    for module in slot.record.submodules:
        if not module.source:
            module.fetched = await _files(slot, module)


async def set_aside(slot: Slot, tree: str, archive: str) -> tuple[str, list[str]]:
    """Keep what a worker changed inside submodules, which no commit of ours can carry.

    Gives the tree with no pointer to a commit that only the slot has, and where each change is.
    """
    if not slot.record.submodules:
        return tree, []
    repo, pointers, notes = slot.pool.repo, {}, []
    links = await _gitlinks(repo.git, tree)
    known = [one for one in await submodules_of(repo, tree) if one.source]
    for path, module in {one.path: one for one in slot.record.submodules + known}.items():
        folder = slot.root / path
        linked = any(Path(path).is_relative_to(link) for link in links)
        if not (linked and folder.is_dir() and folder.resolve() == folder):
            continue
        note = await _keep_changes(slot, module, archive)
        notes += [note] if note else []
        if path in links and (note or module.source):
            pointers[path] = Version(GITLINK, module.commit)
    return await with_files(repo, tree, pointers), notes


def inside(folder: str, paths: Collection[str]) -> list[str]:
    """The paths below a folder, which ends in a slash, as seen from there."""
    return [path.removeprefix(folder) for path in paths if path.startswith(folder)]


async def _keep_changes(slot: Slot, module: Submodule, archive: str) -> str | None:
    git = git_in(slot, module)
    home = Repository(git.work_tree, git.git_dir, git)
    files = await _files(slot, module)
    before = module.commit if module.source else module.fetched or await _nothing(git)
    if files == await home.tree_of(before):
        return None
    home = replace(home, git=await with_identity(git))
    work = await home.commit(files, [before] if module.source else [], f"Work kept for {archive}")
    ref = await home.archive(archive, work)
    return (
        f"It changed files inside the submodule {readable(module.path)}, which cannot be merged "
        f"from here. They are kept at {ref} in {readable(str(git.git_dir))}."
    )


async def _files(slot: Slot, module: Submodule) -> str:
    git = git_in(slot, module)
    if not module.source:
        return await snapshot(git, await _nothing(git), None)
    private = inside(f"{module.path}/", slot.record.private)
    return await snapshot(git, module.commit, _index(slot, module), private)


async def _check_out(slot: Slot, module: Submodule, source: Path) -> None:
    ours, folder = git_in(slot, module), slot.root / module.path
    if folder.resolve() != folder:  # its last worker left a link
        remove(folder)
    folder.mkdir(exist_ok=True)
    remove(admin := folder / ".git")
    await ours("read-tree", "--reset", "-u", module.commit)

    theirs = Git(admin, folder, slot.pool.env)
    hashes = "sha1" if len(module.commit) == 40 else "sha256"
    await theirs("init", "--quiet", "--template=", f"--object-format={hashes}")
    (admin / "objects/info/alternates").write_bytes(os.fsencode(source / "objects"))
    refs = await ours.read("for-each-ref", "--format=%(objectname) %(refname)")
    (admin / "packed-refs").write_bytes(refs)
    if (source / "shallow").exists():
        shutil.copy(source / "shallow", admin)
    shutil.copy2(_index(slot, module), admin / "index")
    await theirs("update-ref", "--no-deref", "HEAD", module.commit)


def _index(slot: Slot, module: Submodule) -> Path:
    name = hashlib.sha256(os.fsencode(module.path)).hexdigest()[:10]
    return slot.files.state_dir / f"{name}.index"


async def _nothing(git: Git) -> str:
    return await git("hash-object", "-t", "tree", "--stdin", stdin=b"")


async def _gitlinks(git: Git, tree: str) -> dict[str, str]:
    entries = (entry.partition("\t") for entry in await git.records("ls-tree", "-rz", tree))
    return {path: about.split()[2] for about, _, path in entries if about.startswith(GITLINK)}


async def _names(git: Git, tree: str) -> dict[str, str]:
    """By path. Like git, take no name that would lead out of the folder for modules."""
    query = ("--blob", f"{tree}:{MODULES_FILE}", "-z", "--get-regexp", r"^submodule\..*\.path$")
    entries = (e.partition("\n") for e in (await git.maybe("config", *query) or "").split("\0"))
    names = {path: key[len("submodule.") : -len(".path")] for key, _, path in entries if path}
    return {path: name.lstrip("/") for path, name in names.items() if ".." not in name.split("/")}
