"""Pushes a branch, and opens or updates its pull request with the user's `gh` or `glab`."""

import json
import re
import shutil
from dataclasses import dataclass
from typing import Any

from braidwork.core.errors import FatalError, UserError
from braidwork.core.processes.run import run_process
from braidwork.core.text import few, tail, utf8
from braidwork.workspaces.environment import child_environment
from braidwork.workspaces.repository import Repository

SECONDS = 600
_HOSTED = re.compile(r"(?:\w+://)?(?:[^@/]+@)?([\w.-]+)(?::\d+)?[:/](.+/.+?)(?:\.git)?/?")


@dataclass(frozen=True)
class Forge:
    repo: Repository
    remote: str
    url: str

    @classmethod
    async def of(cls, repo: Repository, name: str | None, branch: str) -> "Forge":
        """By default, the remote that `branch` tracks, or origin, or the only one."""
        names = (await repo.git("remote")).split()
        tracked = await repo.git.maybe("config", "--get", f"branch.{branch}.remote")
        usual = [one for one in (tracked, "origin") if one in names] or names * (len(names) == 1)
        if (name := name or next(iter(usual), None)) not in names:
            cause = f"There is no remote {name!r}." if name else "It is not clear where to push."
            hint = f"Give --remote one of {few(names)}." if names else "Run `git remote add` first."
            raise UserError(cause, hint=hint)
        return cls(repo, str(name), await repo.git("config", "--get", f"remote.{name}.url"))

    @property
    def program(self) -> str | None:
        order = ("glab", "gh") if "gitlab" in self.url else ("gh", "glab")
        return next(filter(shutil.which, order), None)

    async def tip(self, branch: str) -> str | None:
        url = await self.repo.git("remote", "get-url", "--push", self.remote)
        listed = await self._run("git", "ls-remote", "--", url, f"refs/heads/{branch}")
        return listed.partition("\t")[0] or None

    async def push(self, branch: str, commit: str, *, replacing: str | None) -> None:
        """Fails unless the remote's branch is at `replacing`. The user's hooks run, as for LFS."""
        ref = f"refs/heads/{branch}"
        options = ("--quiet", "--no-follow-tags", f"--force-with-lease={ref}:{replacing or ''}")
        await self._run("git", "push", *options, "--", self.remote, f"{commit}:{ref}")

    async def propose(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> str:
        """Open a pull request, or update the open one. Returns its URL."""
        where = (
            ["--repo", f"{found[1]}/{found[2]}"] if (found := _HOSTED.fullmatch(self.url)) else []
        )
        new = ["--title", title, *(["--draft"] if draft else []), *where]
        if self.program == "gh":
            text = ("--base", base, "--body-file", "-")
            query = ("--head", branch, "--state", "open", "--json", "number,url")
            if existing := await self._first("gh", "pr", "list", *query, *where):
                await self._run(
                    "gh", "pr", "edit", str(existing["number"]), *text, *where, stdin=body
                )
                return str(existing["url"])
            said = await self._run("gh", "pr", "create", "--head", branch, *text, *new, stdin=body)
        else:
            text = ("--target-branch", base, "--description", body)
            source = ("--source-branch", branch)
            if existing := await self._first(
                "glab", "mr", "list", *source, "--output", "json", *where
            ):
                await self._run("glab", "mr", "update", str(existing["iid"]), *text, *where)
                return str(existing["web_url"])
            said = await self._run("glab", "mr", "create", "--yes", *source, *text, *new)
        return "".join(re.findall(r"https?://\S+", said)[-1:])

    async def _first(self, *argv: str) -> dict[str, Any] | None:
        return next(iter(json.loads(await self._run(*argv) or "[]")), None)

    async def _run(self, *argv: str, stdin: str | None = None) -> str:
        data, env = None if stdin is None else utf8(stdin), child_environment()
        ran = await run_process(argv, cwd=self.repo.root, env=env, stdin=data, timeout=SECONDS)
        if not ran.ok:
            cause = f"`{' '.join(argv[: 2 if argv[0] == 'git' else 3])}` {ran.ending}: "
            raise FatalError(cause + tail(ran.output, 600), hint="Fix that, and run `pr` again.")
        return ran.stdout.decode(errors="replace").strip()
