"""The user's repository: finding it, reading it, and adding commits and refs to it."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from braidwork.core.errors import UserError
from braidwork.core.processes.run import run_process
from braidwork.core.text import one_line, utf8
from braidwork.workspaces.environment import child_environment
from braidwork.workspaces.git import VARIABLES, Git, GitError, is_object_id, readable

OLDEST_GIT = (2, 39)
ANONYMOUS = {"NAME": "braidwork", "EMAIL": "braidwork@localhost"}


@dataclass(frozen=True)
class Repository:
    root: Path
    """The checkout that the user is in, which may be a linked worktree."""
    common_dir: Path
    git: Git
    folder: Path = field(default=Path(), compare=False)
    """The folder that the user is in, from the root."""
    _trees: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    """Caches tree ids by commit, to save a git process. Most lookups are for our own commits."""

    @classmethod
    async def discover(cls, start: Path) -> "Repository":
        """Find the repository that contains a folder. Raises UserError if it is unusable."""
        env = child_environment()
        await _ensure_usable(start, env)
        import git  # GitPython: slow to import, and raises if git is missing

        with git.Repo(start.resolve(), search_parent_directories=True, expand_vars=False) as found:
            root = Path(found.working_dir).resolve()
            git_dir, common_dir = Path(found.git_dir).resolve(), Path(found.common_dir).resolve()
        runner = Git(git_dir, root, env)
        here = start.resolve()
        folder = here.relative_to(root) if here.is_relative_to(root) else Path()
        return cls(root, common_dir, await with_identity(runner), folder)

    @classmethod
    async def create(cls, root: Path, message: str) -> "Repository":
        """Create a repository in a folder, and commit the files that are there."""
        env = child_environment()
        await _ensure_git(root, env)
        git = await with_identity(Git(root / ".git", root, env))
        await git("init", "--quiet", "--initial-branch=main")
        await git("add", "--all")
        await git("commit", "--quiet", "--no-gpg-sign", "--message", message)
        return await cls.discover(root)

    @property
    def anonymous(self) -> bool:
        """Whether the user has no git identity configured."""
        return self.git.env.get("GIT_COMMITTER_EMAIL") == ANONYMOUS["EMAIL"]

    async def resolve(self, revision: str) -> str | None:
        """Resolve a revision to a commit id, or return None."""
        return await self.git.maybe(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
        )

    async def require_commit(self, revision: str) -> str:
        if commit := await self.resolve(revision):
            return commit
        if revision == "HEAD":
            raise UserError(f"{self.root} has no commit yet.", hint="Commit something first.")
        hint = "Name a branch, a tag or a commit."
        raise UserError(f"There is no commit {revision!r} in {self.root}.", hint=hint)

    async def branch_named(self, revision: str) -> str | None:
        """Return the local branch that a revision names, if any. HEAD names the current one."""
        query: tuple[str, ...] = (
            "rev-parse",
            "--verify",
            "--symbolic-full-name",
            "--end-of-options",
        )
        if revision == "HEAD":  # its branch may have no commit yet
            query = ("symbolic-ref", "--quiet", "--")
        ref = await self.git.maybe(*query, revision)
        return ref.removeprefix("refs/heads/") if ref and ref.startswith("refs/heads/") else None

    async def tree_of(self, commit: str) -> str:
        tree = self._trees.get(commit) or await self.git("rev-parse", f"{commit}^{{tree}}")
        if is_object_id(commit):
            self._trees[commit] = tree
        return tree

    async def has(self, object_id: str) -> bool:
        return (await self.git.run("cat-file", "-e", object_id)).ok

    async def author(self) -> dict[str, str]:
        """Return the environment variables that make git on any machine commit as the user."""
        name, _, rest = (await self.git("var", "GIT_AUTHOR_IDENT")).partition(" <")
        return {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": rest.partition(">")[0]}

    async def contains(self, commit: str, ancestor: str) -> bool:
        return (await self.git.run("merge-base", "--is-ancestor", ancestor, commit)).ok

    async def files(self, commit: str, glob: str = "**") -> list[str]:
        empty_tree = await self.git("hash-object", "-t", "tree", "--stdin", stdin=b"")
        listing = ("diff-tree", "-r", "-z", "--name-only", empty_tree, commit)
        listed = await self.git.run(*listing, "--", f":(glob){glob}")
        return os.fsdecode(listed.stdout).split("\0")[:-1]

    async def subjects(self, commit: str, count: int) -> list[str]:
        """List the subjects of the latest commits that are neither merges nor a run's."""
        others = ("--no-merges", "--invert-grep", "--grep=^Braidwork-Run: ")
        listing = (f"--max-count={count}", "--no-commit-header", "--format=%s")
        log = await self.git.read("rev-list", *others, *listing, commit)
        return log.decode(errors="replace").splitlines()

    async def read_file(self, commit: str, path: str) -> bytes | None:
        shown = await self.git.run("cat-file", "blob", f"{commit}:{path}")
        return shown.stdout if shown.ok else None

    async def changed(self, old: str, new: str) -> tuple[str, ...]:
        """List the paths that differ between two commits or trees, escaped for display."""
        paths = await self.git.records("diff-tree", "-r", "-z", "--name-only", old, new)
        return tuple(map(readable, paths))

    async def diff(self, old: str, new: str, paths: Sequence[str] = (), context: int = 3) -> str:
        """Return a patch for display, without running the user's diff or textconv programs."""
        options = ("-r", "-p", "-M", f"-U{context}", "--no-ext-diff", "--no-textconv")
        specs = [f":(literal){path}" for path in paths]
        patch = await self.git.read("diff-tree", *options, old, new, "--", *specs)
        return patch.decode(errors="replace")

    async def uncommitted(self) -> list[str]:
        """List the changed and untracked paths in the checkout."""
        status = await self.git.records("status", "--porcelain", "-z", "--no-renames", "-uall")
        return [line[3:] for line in status]

    async def commit(
        self, tree: str, parents: Sequence[str], message: str, *, sign: bool = False
    ) -> str:
        """Create a commit as the user. Runs never sign, as signing may ask for a passphrase."""
        flags = [word for parent in parents for word in ("-p", parent)]
        flags.append("--gpg-sign" if sign else "--no-gpg-sign")
        new = await self.git("commit-tree", *flags, tree, stdin=utf8(message).replace(b"\0", b""))
        if is_object_id(tree):
            self._trees[new] = tree
        return new

    async def move(self, ref: str, *, old: str | None, new: str) -> None:
        """Move a ref from `old` to `new`, or fail if it has moved. With no `old`, create it."""
        await self.git("update-ref", "-m", "braidwork", ref, new, old or "")

    async def put(self, ref: str, commit: str) -> None:
        """Overwrite a ref unconditionally. Use this only for a ref that mirrors a remote one."""
        await self.git("update-ref", ref, commit)

    def unlock(self, prefixes: Sequence[str]) -> None:
        """Remove ref locks left by a crash. Use this only for refs that nobody else is moving."""
        for place in (self.common_dir / prefix for prefix in prefixes):
            if not place.parent.is_dir():  # with reftable, `refs/heads` is a file
                continue
            for lock in (place.with_name(f"{place.name}.lock"), *place.glob("**/*.lock")):
                lock.unlink(missing_ok=True)

    async def create_refs(self, commits: Mapping[str, str]) -> None:
        if commands := "".join(f"create {ref} {commit}\n" for ref, commit in commits.items()):
            await self.git("update-ref", "--stdin", stdin=os.fsencode(commands))

    async def delete(self, refs: Sequence[str]) -> None:
        commands = "".join(f"delete {ref}\n" for ref in refs)
        await self.git("update-ref", "--stdin", stdin=os.fsencode(commands))

    async def is_on_a_branch(self, commit: str) -> bool:
        """Check whether a commit is on one of the user's branches, not counting braidwork's."""
        listed = await self.git.maybe(
            "for-each-ref", "--format=%(refname)", "--contains", commit, "refs/heads"
        )
        return any(not ref.startswith("refs/heads/braidwork/") for ref in (listed or "").split())

    async def refs(self, prefix: str) -> dict[str, str]:
        """Map each ref under a prefix to its commit."""
        listed = await self.git("for-each-ref", "--format=%(refname) %(objectname)", prefix)
        return dict(line.rsplit(" ", 1) for line in listed.split("\n") if line)

    async def keep(self, ref: str, commit: str, *, archive: str) -> None:
        """Point a ref at a commit, first archiving any other commit that it pointed to."""
        try:
            await self.move(ref, old=None, new=commit)
        except GitError:
            if not (old := await self.resolve(ref)):
                raise
            if old != commit:
                await self.archive(archive, old)
                await self.move(ref, old=old, new=commit)

    async def archive(self, prefix: str, commit: str) -> str:
        """Save a commit as `<prefix>/<next free number>`, and return that ref."""
        number = len(await self.refs(prefix))
        while True:
            number += 1
            ref = f"{prefix}/{number}"
            try:
                await self.move(ref, old=None, new=commit)
                return ref
            except GitError:
                if not await self.resolve(ref):  # otherwise another task just took the number
                    raise


async def with_identity(git: Git) -> Git:
    for role in ("AUTHOR", "COMMITTER"):
        if not await git.maybe("var", f"GIT_{role}_IDENT"):
            git = git.with_env(**{f"GIT_{role}_{key}": text for key, text in ANONYMOUS.items()})
    return git


async def _ensure_git(start: Path, env: dict[str, str]) -> tuple[int, ...]:
    """Return git's major and minor version. Raises UserError if it is missing or too old."""
    oldest = ".".join(map(str, OLDEST_GIT))
    if not shutil.which("git"):
        raise UserError("git is not installed.", hint=f"Install git {oldest} or newer.")
    version = (
        await run_process(["git", "version"], cwd=start, env=env, trusted=True)
    ).output.strip()
    if (number := tuple(map(int, re.findall(r"\d+", version)[:2]))) < OLDEST_GIT:
        raise UserError(f"{version} is too old.", hint=f"Install git {oldest} or newer.")
    return number


async def _ensure_no_config_hooks(start: Path, env: dict[str, str]) -> None:
    query = ["git", "config", "--name-only", "--get-regexp", r"^hook\..*\.command$"]
    if names := (await run_process(query, cwd=start, env=env, trusted=True)).output.split():
        raise UserError(
            f"git 2.54 cannot turn off {names[0]}, which would run outside the sandbox.",
            hint="Install git 2.55 or newer.",
        )


async def _ensure_usable(start: Path, env: dict[str, str]) -> None:
    if not start.is_dir():
        raise UserError(f"There is no folder {start}.", hint="Give -C a git repository.")
    version = await _ensure_git(start, env)
    # Let git find the repository itself: only then does it check that the config is safe to trust.
    found = await run_process(
        ["git", "rev-parse", "--show-toplevel"], cwd=start, env=env | VARIABLES, trusted=True
    )
    if "not a git repository" in found.output:
        hint = "Go to one, name one with -C, or run `git init`."
        raise UserError(f"{start.resolve()} is not in a git repository.", hint=hint)
    if not found.ok:
        detail = one_line(found.output.removeprefix("fatal:"), 300)
        hint = "Run `git status` there to see more."
        raise UserError(f"git cannot work in {start.resolve()}: {detail}.", hint=hint)
    if version == (2, 54):  # the first with hooks in config, and the last without their switch
        await _ensure_no_config_hooks(start, env)
