"""An append-only log stored as a chain of one-file commits, so that git can push and fetch it."""

from collections.abc import Iterable, Sequence

from braidwork.workspaces.objects import look_up
from braidwork.workspaces.repository import Repository

FILE = "record.json"


async def extend(repo: Repository, tip: str | None, text: str, carrying: Iterable[str] = ()) -> str:
    """Append a record and return its commit. Fetching it also fetches the `carrying` commits."""
    git, carried = repo.git, list(dict.fromkeys(carrying))
    if carried and not tip:  # keep the first-parent chain from running into the code's history
        tip = await repo.commit(await git("mktree", stdin=b""), [], "Records")
    blob = await git("hash-object", "-w", "--stdin", stdin=text.encode())
    tree = await git("mktree", stdin=f"100644 blob {blob}\t{FILE}\n".encode())
    return await repo.commit(tree, [tip, *carried] if tip else [], "Record")


async def links(repo: Repository, tips: Iterable[str], after: str | None = None) -> list[str]:
    """List the commits of the chains that end at `tips`, oldest first."""
    revisions = "".join(f"{one}\n" for one in [*tips, *([f"^{after}"] if after else [])])
    options = ("--first-parent", "--topo-order", "--reverse", "--stdin")
    return (await repo.git("rev-list", *options, stdin=revisions.encode())).split()


async def read(repo: Repository, commits: Sequence[str]) -> dict[str, bytes]:
    """Read the records of these commits, keyed by commit and in the order given."""
    found = await look_up(repo, (f"{commit}:{FILE}" for commit in commits), content=True)
    return {name.partition(":")[0]: blob.content for name, blob in found.items()}


async def tips(repo: Repository, patterns: Sequence[str]) -> list[str]:
    return (await repo.git("for-each-ref", "--format=%(objectname)", *patterns)).split()
