"""Checks out a slot's submodules from the repositories that the user already has.

Nothing is fetched, and the user's config is not changed. In each submodule, the worker's git gets a
small repository that borrows the user's objects. Our git uses the user's, not a worker's config.
"""

import hashlib
import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from braidwork.workspaces.git import WHOLE_TREE, Git, readable
from braidwork.workspaces.merging.trees import Version, with_files
from braidwork.workspaces.repository import Repository, with_identity
from braidwork.workspaces.slots.state import SlotFiles, SlotState, Submodule, remove
from braidwork.workspaces.snapshot import snapshot
from braidwork.workspaces.staged import GITLINK

MODULES_FILE = ".gitmodules"


@dataclass(frozen=True)
class Superproject:
    """The slot that contains the submodules."""

    repo: Repository
    env: Mapping[str, str]
    files: SlotFiles
    state: SlotState


async def submodules_of(repo: Repository, tree: str) -> list[Submodule]:
    """List the submodules of a commit or tree, with parents before nested ones."""

    async def find_in(git: Git, tree: str, prefix: str, dirs: Sequence[Path]) -> list[Submodule]:
        names, found = await _names_by_path(git, tree), []
        for path, commit in (await _gitlinks(git, tree)).items() if names else ():
            places = [one / "modules" / names.get(path, path) for one in dirs]
            for place in (*places, repo.root / prefix / path / ".git"):
                inner = replace(git, git_dir=place)
                if place.is_dir() and (await inner.run("cat-file", "-e", commit)).ok:
                    found.append(Submodule(path=prefix + path, commit=commit, source=place))
                    found += await find_in(inner, commit, f"{prefix}{path}/", [place])
                    break
            else:
                found.append(Submodule(path=prefix + path, commit=commit))
        return found

    return await find_in(repo.git, tree, "", [repo.git.git_dir, repo.common_dir])


async def fill(parent: Superproject, tree: str, *, discard_edits: bool = False) -> None:
    """Check out each of a slot's submodules at the commit that `tree` records for it."""
    if not (parent.state.submodules or (parent.files.root / MODULES_FILE).exists()):
        return
    previous = {(one.path, one.commit, one.source): one for one in parent.state.submodules}
    parent.state.submodules = []
    for wanted in await submodules_of(parent.repo, tree):
        old = previous.get((wanted.path, wanted.commit, wanted.source))
        folder = parent.files.root / wanted.path
        parent.state.submodules.append(old or wanted)
        if wanted.source and (discard_edits or not old):
            await _check_out(parent, wanted, wanted.source)
        elif not old and folder.resolve() == folder and any(folder.glob("*")):
            remove(folder)  # what setup fetched for another commit
            folder.mkdir()
            parent.state.prepared = None


def git_in(parent: Superproject, module: Submodule) -> Git:
    source = module.source or parent.repo.common_dir
    git = Git(source, parent.files.root / module.path, parent.env, WHOLE_TREE)
    return git.with_env(GIT_INDEX_FILE=str(_index(parent, module)))


async def record_fetched(parent: Superproject) -> None:
    for module in parent.state.submodules:
        if not module.source:
            module.fetched = await _snapshot(parent, module)


async def archive_changes(parent: Superproject, tree: str, archive: str) -> tuple[str, list[str]]:
    """Archive a worker's changes inside submodules, which the task's commit cannot contain.

    Returns the tree without gitlinks to slot-only commits, and a note on where each change is.
    """
    if not parent.state.submodules:
        return tree, []
    repo, pointers, notes = parent.repo, {}, []
    links = await _gitlinks(repo.git, tree)
    known = [one for one in await submodules_of(repo, tree) if one.source]
    for path, module in {one.path: one for one in parent.state.submodules + known}.items():
        folder = parent.files.root / path
        linked = any(Path(path).is_relative_to(link) for link in links)
        if not (linked and folder.is_dir() and folder.resolve() == folder):
            continue
        note = await _keep_changes(parent, module, archive)
        notes += [note] if note else []
        if path in links and (note or module.source):
            pointers[path] = Version(GITLINK, module.commit)
    return await with_files(repo, tree, pointers), notes


def paths_under(folder: str, paths: Collection[str]) -> list[str]:
    """Return the paths under `folder`, which must end in a slash, relative to that folder."""
    return [path.removeprefix(folder) for path in paths if path.startswith(folder)]


async def _keep_changes(parent: Superproject, module: Submodule, archive: str) -> str | None:
    git = git_in(parent, module)
    repo = Repository(git.work_tree, git.git_dir, git)
    files = await _snapshot(parent, module)
    before = module.commit if module.source else module.fetched or await _empty_tree(git)
    if files == await repo.tree_of(before):
        return None
    repo = replace(repo, git=await with_identity(git))
    work = await repo.commit(files, [before] if module.source else [], f"Work kept for {archive}")
    ref = await repo.archive(archive, work)
    return (
        f"It changed files inside the submodule {readable(module.path)}, which cannot be merged "
        f"from here. They are kept at {ref} in {readable(str(git.git_dir))}."
    )


async def _snapshot(parent: Superproject, module: Submodule) -> str:
    git = git_in(parent, module)
    if not module.source:
        return await snapshot(git, await _empty_tree(git), None)
    private = paths_under(f"{module.path}/", parent.state.private)
    return await snapshot(git, module.commit, _index(parent, module), private)


async def _check_out(parent: Superproject, module: Submodule, source: Path) -> None:
    ours, folder = git_in(parent, module), parent.files.root / module.path
    if folder.resolve() != folder:  # the previous worker left a symlink here
        remove(folder)
    folder.mkdir(exist_ok=True)
    remove(admin := folder / ".git")
    await ours("read-tree", "--reset", "-u", module.commit)

    # Its refs are written as `packed-refs`, which a reftable repository would ignore.
    theirs = Git(admin, folder, parent.env).with_env(GIT_DEFAULT_REF_FORMAT="files")
    hashes = "sha1" if len(module.commit) == 40 else "sha256"
    await theirs("init", "--quiet", "--template=", f"--object-format={hashes}")
    (admin / "objects/info/alternates").write_bytes(os.fsencode(source / "objects"))
    refs = await ours.read("for-each-ref", "--format=%(objectname) %(refname)")
    (admin / "packed-refs").write_bytes(refs)
    if (source / "shallow").exists():
        shutil.copy(source / "shallow", admin)
    shutil.copy2(_index(parent, module), admin / "index")
    await theirs("update-ref", "--no-deref", "HEAD", module.commit)


def _index(parent: Superproject, module: Submodule) -> Path:
    name = hashlib.sha256(os.fsencode(module.path)).hexdigest()[:10]
    return parent.files.state_dir / f"{name}.index"


async def _empty_tree(git: Git) -> str:
    return await git("hash-object", "-t", "tree", "--stdin", stdin=b"")


async def _gitlinks(git: Git, tree: str) -> dict[str, str]:
    entries = (entry.partition("\t") for entry in await git.records("ls-tree", "-rz", tree))
    return {path: about.split()[2] for about, _, path in entries if about.startswith(GITLINK)}


async def _names_by_path(git: Git, tree: str) -> dict[str, str]:
    """Map submodule paths to names. Like git, skip names that would escape `.git/modules`."""
    query = ("--blob", f"{tree}:{MODULES_FILE}", "-z", "--get-regexp", r"^submodule\..*\.path$")
    entries = (e.partition("\n") for e in (await git.maybe("config", *query) or "").split("\0"))
    names = {path: key[len("submodule.") : -len(".path")] for key, _, path in entries if path}
    return {path: name.lstrip("/") for path, name in names.items() if ".." not in name.split("/")}
