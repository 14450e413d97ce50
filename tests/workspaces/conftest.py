import pytest

from braidwork.workspaces.repository import Repository
from braidwork.workspaces.run_workspace import RunWorkspace


@pytest.fixture
def anyio_backend():
    return "trio"  # these are slow, and the worktree pattern's tests cover asyncio


@pytest.fixture
def open_workspace(repo):
    async def open_workspace(check=None, setup=None, run="r1", **options):
        found = await Repository.discover(repo.path)
        base = await found.resolve("HEAD")
        return await RunWorkspace.open(found, run, base, check=check, setup=setup, **options)

    return open_workspace
