import pytest

from braidwork.workspaces.braid import Braid
from braidwork.workspaces.repository import Repository


@pytest.fixture
def anyio_backend():
    return "trio"  # these are slow, and the worktree pattern's tests cover asyncio


@pytest.fixture
def open_braid(repo):
    async def open_braid(check=None, setup=None, run="r1", **options):
        found = await Repository.discover(repo.path)
        base = await found.resolve("HEAD")
        return await Braid.open(found, run, base, check=check, setup=setup, **options)

    return open_braid
