"""Stand-ins for the vendors' programs, which replay what the real ones printed."""

import json
import os
import sys
from pathlib import Path

import pytest

from braidwork.agents.external import VENDORS
from tests.agents.external.recordings import stream

PLAYER = Path(__file__).with_name("player.py")


class Programs:
    def __init__(self, folder):
        self.folder = folder

    def install(self, agent, *steps):
        """Each start takes the next step: a recording's name, or a dict for `player.py`."""
        notes = self.folder / agent
        notes.mkdir()
        steps = [{"plays": step} if isinstance(step, str) else step for step in steps]
        for step in steps:
            if "plays" in step:
                step["prints"] = step.get("prints", "") + stream(agent, step["plays"])
        (notes / "steps.json").write_text(json.dumps(steps))
        program = self.folder / "bin" / (VENDORS[agent].program if agent in VENDORS else agent)
        program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{PLAYER}" "{notes}" "$@"\n')
        program.chmod(0o755)

    def starts(self, agent):
        """The argv, env, cwd and stdin of each."""
        files = sorted((self.folder / agent).glob("*/start.json"))
        return [json.loads(file.read_text()) for file in files]


@pytest.fixture
def programs(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("programs")
    (folder / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
    return Programs(folder)


@pytest.fixture(params=VENDORS)
def vendor(request):
    return request.param


@pytest.fixture
def no_gateway(monkeypatch):
    """For tests whose programs are recordings, and so call no server."""
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    monkeypatch.delenv("OPENAI_BASE_URL")
