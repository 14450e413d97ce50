import os

import pytest

from tests.support.anthropic_server import KEY, AnthropicServer
from tests.support.fleet import Fleet, Server, bare_repository
from tests.support.programs import require
from tests.support.repos import Repo


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(require("temporal"), tmp_path_factory.mktemp("temporal")).start()
    yield server
    server.kill()


@pytest.fixture(scope="session")
def model_server():
    with AnthropicServer() as server:
        yield server


@pytest.fixture
def model(model_server):
    model_server.requests.clear()
    yield model_server
    assert model_server.invalid == []


@pytest.fixture(scope="session")
def worker_env(model_server, path_without_agents):
    """Only workers have the key."""
    return {
        "PATH": path_without_agents,
        "LANG": os.environ.get("LANG", "C.UTF-8"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "ANTHROPIC_BASE_URL": model_server.url,
        "ANTHROPIC_API_KEY": KEY,
    }


@pytest.fixture(scope="session")
def shared_fleet(server, worker_env, tmp_path_factory):
    with Fleet(server, tmp_path_factory.mktemp("fleet"), "shared", worker_env) as fleet:
        fleet.add(), fleet.add()
        fleet.await_workers()
        yield fleet


@pytest.fixture
def own_fleet(server, worker_env, tmp_path, monkeypatch):
    """With no workers yet, for a test that is going to harm them."""
    with Fleet(server, tmp_path, tmp_path.name, worker_env) as fleet:
        monkeypatch.setenv("TEMPORAL_TASK_QUEUE", fleet.queue)
        yield fleet


@pytest.fixture
def remote(tmp_path):
    return Repo(bare_repository(tmp_path / "remote.git"))


@pytest.fixture
def afar(server, remote):
    return "--temporal", server.address, "--remote", remote.path


@pytest.fixture
def temporal(afar, shared_fleet, monkeypatch):
    """The flags that send a run to the shared workers."""
    monkeypatch.setenv("TEMPORAL_TASK_QUEUE", shared_fleet.queue)
    return afar


@pytest.fixture(params=["local", "temporal"])
def host(request, model, monkeypatch):
    if request.param == "temporal":
        return request.getfixturevalue("temporal")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    return ()
