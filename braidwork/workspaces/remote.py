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
"""Git treats a name as a URL if it has a colon before any slash."""

FETCH_RETRY_DELAYS = (0.1, 0.5)
"""A fetch reads every worktree's HEAD, so it fails if a worktree is being added just then."""


class RemoteError(UserError):
    pass


class Rejected(RemoteError):
    """The remote was reachable, but rejected a push."""


@dataclass(frozen=True)
class Remote:
    repo: Repository
    url: str

    @classmethod
    async def named(cls, repo: Repository, name: str) -> "Remote":
        """Open a remote by URL, path or name. Raises UserError if it cannot be read."""
        configured = await repo.git.maybe("config", "--get", f"remote.{name}.url")
        url = configured or name
        if not _NOT_A_PATH.match(url):
            url = str((repo.root if configured else Path()).joinpath(url).resolve())
        elif url.startswith("http") and "@" in urlsplit(url).netloc:
            raise UserError(
                "The remote's URL holds a login, which would be stored where others can read it.",
                hint="Leave that out, and give each machine a git credential helper or SSH key.",
            )
        remote = cls(repo, url)
        remote._check("read", await repo.git.run("ls-remote", "--", url, "HEAD"))
        return remote

    @classmethod
    async def cloned(cls, url: str, root: Path) -> "Remote":
        """Open a remote with its own local repository at `root`, created without files if new."""
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        git = Git(root / ".git", root, child_environment())
        await git("init", "--quiet", "--initial-branch=main")
        return cls(Repository(root, git.git_dir, await with_identity(git)), url)

    async def fetch(self, patterns: Iterable[str], *, prune: bool = False) -> None:
        """Fetch refs under the same names. A pattern with a `*` does not have to match any."""
        options = ["--prune"] if prune else []
        await self._fetch([f"+{pattern}:{pattern}" for pattern in patterns], *options)

    async def fetch_history(self) -> None:
        """Fetch all branches and tags, for commands that name a commit or look for the last tag."""
        await self._fetch(["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"])

    async def push(
        self, moves: Mapping[str, str | None], *, expecting: Mapping[str, str | None] | None = None
    ) -> None:
        """Atomically move or delete refs. Fails unless those in `expecting` have these values."""
        expecting = expecting or {}
        leases = [f"--force-with-lease={ref}:{old or ''}" for ref, old in expecting.items()]
        specs = [f"{'' if ref in expecting else '+'}{to or ''}:{ref}" for ref, to in moves.items()]
        options = ("--quiet", "--atomic", "--no-follow-tags", "--no-signed", *leases)
        self._check("push to", await self.repo.git.run("push", *options, "--", self.url, *specs))

    async def tip(self, ref: str) -> str | None:
        ran = await self.repo.git.run("ls-remote", "--", self.url, ref)
        self._check("read", ran)
        return ran.stdout.decode().partition("\t")[0] or None

    async def _fetch(self, specs: Iterable[str], *options: str) -> None:
        quiet = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-maintenance")
        lines = os.fsencode("".join(f"{spec}\n" for spec in specs))
        command = ("fetch", *quiet, *options, "--stdin", "--", self.url)
        for delay in (0, *FETCH_RETRY_DELAYS):
            await anyio.sleep(delay)
            if (ran := await self.repo.git.run(*command, stdin=lines)).ok:
                return
        self._check("fetch from", ran)

    def _check(self, verb: str, ran: Completed) -> None:
        if ran.ok:
            return
        lines = ran.stderr.decode(errors="replace").splitlines()
        useful = (line for line in lines if not line.startswith(("To ", "hint:", "error: failed")))
        detail = one_line(" ".join(" ".join(useful).split()), 600) or ran.ending
        hint = (
            "Every machine must be able to fetch and push there without being asked for "
            "a password, to braidwork/* branches and to refs/braidwork*."
        )
        if b"shallow update not allowed" in ran.stderr:
            hint = "This clone is shallow. Run `git fetch --unshallow`."
        kind = Rejected if b"rejected]" in ran.stderr else RemoteError
        raise kind(f"Could not {verb} {self.url}: {detail.rstrip('.')}.", hint=hint)
