import pytest

from tests.cli.views.live.tmux import Tmux


@pytest.fixture
def terminal(repo, tmp_path, monkeypatch):
    """A shell in the repository, 80 by 24. Name it after fixtures that set variables."""
    monkeypatch.setenv("LANG", "C.UTF-8")
    with Tmux(tmp_path / "tmux", repo.path) as made:
        yield made


class Gate:
    """Holds commands until the test opens it."""

    def __init__(self, path):
        self.wait = f"until test -e {path}; do sleep 0.05; done"
        self.open = path.touch


@pytest.fixture
def gate(tmp_path):
    made = Gate(tmp_path / "gate")
    yield made
    made.open()


@pytest.fixture(autouse=True)
def no_run_is_left(cli):
    """A detached run is no child of ours, so it is stopped as a user would stop it."""
    yield
    cli("stop")
