import pytest

from tests.support import github as stand_in
from tests.support.fleet import bare_repository
from tests.support.programs import require
from tests.support.repos import Repo


@pytest.fixture
def github(repo, tmp_path, monkeypatch):
    require("gh")
    remote = Repo(bare_repository(tmp_path / "origin.git"))
    with stand_in.serving(repo, remote, monkeypatch) as server:
        yield server
