"""A repository that several machines can reach: fetching from it, and pushing to it."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import anyio

from braidwork.core.errors import UserError
from braidwork.core.processes.run import Completed
from braidwork.core.text import one_line
from braidwork.workspaces.environment import child_environment
from braidwork.workspaces.git import Git
from braidwork.workspaces.repository import Repository, with_identity

_NOT_A_PATH = re.compile(r"[^/]+:")
"""Git's own rule: a colon before any slash."""

FETCH_PAUSES = (0.1, 0.5)
"""A fetch looks at every worktree's HEAD, and fails if one is being added just then."""


class RemoteError(UserError):
    pass


class Rejected(RemoteError):
    """The remote was reached, and would not have a push."""


@dataclass(frozen=True)
class Remote:
    repo: Repository
    url: str

    @classmethod
    async def named(cls, repo: Repository, name: str) -> "Remote":
        """From a URL, a path or the name of a remote. Raises UserError unless it can be read."""
        configured = await repo.git.maybe("config", "--get", f"remote.{name}.url")
        url = configured or name
        if not _NOT_A_PATH.match(url):
            url = str((repo.root if configured else Path()).joinpath(url).resolve())
        elif url.startswith("http") and "@" in urlsplit(url).netloc:
            raise UserError(
                "The remote's URL holds a login, and would be stored where others can read it.",
                hint="Leave that out, and give each machine a git credential helper or SSH key.",
            )
        remote = cls(repo, url)
        remote._ensure("read", await repo.git.run("ls-remote", "--", url, "HEAD"))
        return remote

    @classmethod
    async def cloned(cls, url: str, root: Path) -> "Remote":
        """With a repository of its own at `root`, which has no files and is made if need be."""
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        git = Git(root / ".git", root, child_environment())
        await git("init", "--quiet", "--initial-branch=main")
        return cls(Repository(root, git.git_dir, await with_identity(git)), url)

    async def fetch(self, patterns: Iterable[str], *, prune: bool = False) -> None:
        """Have its refs under the same names. A pattern with a `*` need not match any."""
        await self._fetch([f"+{pattern}:{pattern}" for pattern in patterns], *["--prune"] * prune)

    async def fetch_history(self) -> None:
        """What any clone has, for commands that name a commit or ask for the last tag."""
        await self._fetch(["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"])

    async def push(
        self, moves: Mapping[str, str | None], *, expecting: Mapping[str, str | None] | None = None
    ) -> None:
        """Move or delete refs, all or none: none, unless those in `expecting` are as it says."""
        expecting = expecting or {}
        leases = [f"--force-with-lease={ref}:{old or ''}" for ref, old in expecting.items()]
        specs = [f"{'+' * (ref not in expecting)}{new or ''}:{ref}" for ref, new in moves.items()]
        options = ("--quiet", "--atomic", "--no-follow-tags", "--no-signed", *leases)
        self._ensure("push to", await self.repo.git.run("push", *options, "--", self.url, *specs))

    async def tip(self, ref: str) -> str | None:
        ran = await self.repo.git.run("ls-remote", "--", self.url, ref)
        self._ensure("read", ran)
        return ran.stdout.decode().partition("\t")[0] or None

    async def _fetch(self, specs: Iterable[str], *options: str) -> None:
        quiet = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-maintenance")
        lines = os.fsencode("".join(f"{spec}\n" for spec in specs))
        command = ("fetch", *quiet, *options, "--stdin", "--", self.url)
        for pause in (0, *FETCH_PAUSES):
            await anyio.sleep(pause)
            if (ran := await self.repo.git.run(*command, stdin=lines)).ok:
                return
        self._ensure("fetch from", ran)

    def _ensure(self, verb: str, ran: Completed) -> None:
        if ran.ok:
            return
        lines = ran.stderr.decode(errors="replace").splitlines()
        telling = (line for line in lines if not line.startswith(("To ", "hint:", "error: failed")))
        said = one_line(" ".join(" ".join(telling).split()), 600) or ran.ending
        hint = (
            "Every machine must be able to fetch and push there without being asked for "
            "a password, to braidwork/* branches and to refs/braidwork*."
        )
        if b"shallow update not allowed" in ran.stderr:
            hint = "This clone is shallow. Run `git fetch --unshallow`."
        kind = Rejected if b"rejected]" in ran.stderr else RemoteError
        raise kind(f"Could not {verb} {self.url}: {said.rstrip('.')}.", hint=hint)
