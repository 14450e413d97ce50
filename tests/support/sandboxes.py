"""Programs and back ends that a test needs: missing ones skip it, but fail it in CI."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import trio

from braidwork.workspaces.sandbox import landlock
from braidwork.workspaces.sandbox.policy import detect_backend


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def need(monkeypatch):
    """Also finds what is installed beside pytest, as uv is."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    return lambda program: shutil.which(program) or lacking(f"{program} is not installed")


def break_bubblewrap(folder, monkeypatch):
    """As in a container that allows no namespaces."""
    (folder / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1\n")
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def use_backend(name, folder, monkeypatch):
    """The default settings, on a machine whose best back end is this one."""
    monkeypatch.delenv("BRAIDWORK_SANDBOX")
    if name == "Landlock":
        break_bubblewrap(folder, monkeypatch)
    if fault := trio.run(detect_backend).faults.get(name):
        lacking(f"{name}: {fault}")


@pytest.fixture(params=["bubblewrap", "Landlock"])
def backend(request, tmp_path_factory, monkeypatch):
    use_backend(request.param, tmp_path_factory.mktemp("bin"), monkeypatch)
    return request.param


@pytest.fixture
def no_backend(tmp_path_factory, monkeypatch):
    monkeypatch.delenv("BRAIDWORK_SANDBOX")
    break_bubblewrap(tmp_path_factory.mktemp("bin"), monkeypatch)
    monkeypatch.setattr(landlock, "version", lambda: 1)
