"""The linked worktree of a slot: its paths, its git, and checking out or cleaning it."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from braidwork.workspaces.git import WHOLE_TREE, Git
from braidwork.workspaces.machine_faults import ensure_writable, unwritable
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.sandbox.policy import Sandbox
from braidwork.workspaces.slots import submodules
from braidwork.workspaces.slots.private_git import PrivateGit
from braidwork.workspaces.slots.state import SlotFiles, SlotState, remove

# One regular expression for these would block the event loop for 50 ms on 20,000 files.
MAKEFILE_NAMES = (b"Makefile", b"makefile")
MAKEFILE_ENDINGS = (b".mk\0", b".ninja\0", b"CMakeLists.txt\0", b"meson.build\0", b"Rakefile\0")
GITLINK = re.compile(rb"\x00160000 [^\t]*\t([^\0]*)")


@dataclass(frozen=True)
class Listing:
    """What a slot needs to know about a commit's files, from one read of the index."""

    attributes: tuple[bytes, ...]
    """The index entries of its .gitattributes files."""
    gitlinks: tuple[str, ...]
    has_makefiles: bool
    """Whether it has files of a build tool that compares modification times, as make does."""

    @classmethod
    async def read(cls, git: Git) -> "Listing":
        entries = b"\0" + await git.read("ls-files", "-z", "--stage")
        return cls(
            tuple(entry for entry in entries.split(b"\0") if entry.endswith(b".gitattributes")),
            tuple(map(os.fsdecode, GITLINK.findall(entries))),
            any(part in entries for part in MAKEFILE_NAMES + MAKEFILE_ENDINGS),
        )


@dataclass(frozen=True)
class PoolContext:
    """What all slots of a pool share."""

    repo: Repository
    sandbox: Sandbox
    env: Mapping[str, str]
    folder: Path
    conversions: str
    untracked: frozenset[Path]
    listings: dict[str, Listing] = field(default_factory=dict)
    """Cached by commit, since many slots check out the same one."""

    def ensure_writable(self, output: str = "") -> None:
        """After a failure, raise MachineFault if a full or unwritable folder explains it."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise unwritable(self.folder, error) from error
        ensure_writable([self.folder, self.repo.common_dir, Path(tempfile.gettempdir())], output)


@dataclass(eq=False)
class Worktree:
    pool: PoolContext
    files: SlotFiles
    state: SlotState
    base: str
    """The commit that HEAD was set to."""
    task: str | None = None
    used_stash: bool = False
    """Whether a command ran `git stash`, which only the sandbox prevents."""
    listing: Listing | None = None
    """Describes the checked-out commit. None for a slot left by a crashed run."""

    @property
    def root(self) -> Path:
        return self.files.root

    @property
    def number(self) -> int:
        return self.files.number

    @property
    def admin(self) -> Path | None:
        """Return the worktree's admin folder in `.git/worktrees`, or None if that is gone."""
        return self.state.admin if self.files.owns(self.state.admin) else None

    @property
    def git(self) -> Git:
        assert self.state.admin
        return Git(self.state.admin, self.root, self.pool.env, WHOLE_TREE)

    @property
    def private_git(self) -> PrivateGit:
        return PrivateGit(self.git.git_dir)

    @property
    def sandboxed(self) -> bool:
        return bool(self.pool.sandbox.backend)

    @property
    def superproject(self) -> submodules.Superproject:
        return submodules.Superproject(self.pool.repo, self.pool.env, self.files, self.state)

    @property
    def git_by_prefix(self) -> dict[str, Git]:
        """Return a git for the worktree and for each submodule, keyed by path prefix."""
        filled = (module for module in self.state.submodules if module.source)
        return {"": self.git} | {
            f"{one.path}/": submodules.git_in(self.superproject, one) for one in filled
        }

    @property
    def thin_venv(self) -> Path:
        return self.files.state_dir / "python"

    @property
    def setup_output(self) -> list[Path]:
        return [self.thin_venv, *(self.root / path for path in self.state.kept)]

    async def check_out(self, commit: str) -> None:
        await self.git("checkout", "--quiet", "--force", "--detach", commit)
        await submodules.fill(self.superproject, commit, discard_edits=True)
        self.publish_index()
        if self.sandboxed:
            await self.private_git.hide_stash(self.pool.repo.git)
        if commit not in self.pool.listings:
            self.pool.listings[commit] = await Listing.read(self.git)
        self.listing = self.pool.listings[commit]
        inputs = ascii((self.listing.attributes, self.pool.conversions))
        self.state.conversions = hashlib.sha256(inputs.encode()).hexdigest()

    def restore_index(self) -> None:
        """Restore the index from before any command ran, so git sees every file changed since."""
        remove(self.git.git_dir / "index")
        shutil.copy2(self.files.clean_index, self.git.git_dir / "index")

    def publish_index(self) -> None:
        """Save a clean copy of the index, and reset the git directory that commands use."""
        shutil.copy2(self.git.git_dir / "index", self.files.clean_index)
        if self.sandboxed:
            self.private_git.reset(self.root)
        else:
            remove(self.private_git.common_dir)

    async def clean(self, keep: Collection[str]) -> None:
        """Remove all untracked and ignored files, except the paths in `keep`."""
        for folder, git in self.git_by_prefix.items():
            escaped = (
                re.sub(r"([\\*?\[ ])", r"\\\1", p) for p in submodules.paths_under(folder, keep)
            )
            await git("clean", "-ffdxq", *(f"--exclude=/{path}" for path in escaped))
