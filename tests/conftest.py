"""Every test runs with an empty home, no keys and none of the machine's git configuration."""

import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from braidwork.agents import retry
from braidwork.agents.external import VENDORS
from tests.support.anthropic_server import KEY, AnthropicServer
from tests.support.browser import browser, page, serve  # noqa: F401
from tests.support.cli import cli  # noqa: F401
from tests.support.openai_server import OpenAIServer
from tests.support.repos import Repo

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

KEPT = ("PATH", "LANG", "TMPDIR", "CI", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_WORKER")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=8, help="how often the crash test kills a run")
    parser.addoption("--examples", type=int, default=3, help="projects of each kind to check")
    parser.addoption("--ref-format", default="files", help="of the repositories that tests make")
    parser.addoption("--record-surface", action="store_true", help="promise what is newly public")


@pytest.fixture(scope="session")
def path_without_agents(tmp_path_factory):
    """PATH, where a folder that holds a vendor's agent gives way to links to all else in it."""
    agents = {vendor.program for vendor in VENDORS.values()}
    folders = [Path(folder).absolute() for folder in os.get_exec_path()]
    for index, folder in enumerate(folders):
        if any(os.path.lexists(folder / agent) for agent in agents):
            folders[index] = tmp_path_factory.mktemp("path")
            for program in folder.iterdir():
                if program.name not in agents:
                    (folders[index] / program.name).symlink_to(program)
    return os.pathsep.join(map(str, folders))


def pytest_collection_finish():
    gc.freeze()  # the modules and tests stay to the end, so walking them again only costs time


def pytest_configure():
    gc.set_threshold(50_000)  # as the command line does
    # Under nohup or in the background these are ignored, and children would inherit that.
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch, path_without_agents, pytestconfig):
    for name in os.environ.keys() - set(KEPT):
        monkeypatch.delenv(name)
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(path))
    monkeypatch.setenv("PATH", path_without_agents)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", pytestconfig.getoption("ref_format"))
    monkeypatch.setenv("BRAIDWORK_SANDBOX", "off")  # many commands leave a mark outside their slot
    # A test that forgets to start a server must still reach nothing but this machine.
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9")
    return path


@pytest.fixture(params=["trio", "asyncio"])
def anyio_backend(request):
    return request.param


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_DELAY", 0.001)


@pytest.fixture
def anthropic(monkeypatch):
    """A loopback Messages API that the SDK's usual variables point at. Set its `script`."""
    with AnthropicServer() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield server


@pytest.fixture
def repo(tmp_path):
    return Repo.make(tmp_path / "project")


@pytest.fixture
def openai(monkeypatch):
    """The same for Chat Completions and the Responses API."""
    with OpenAIServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", server.key)
        yield server
