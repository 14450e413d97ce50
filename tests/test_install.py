"""Installed away from the checkout. Dependencies are borrowed, so no network is needed."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OFFLINE = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]


def output(*argv, cwd):
    ran = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_works_and_agents_is_still_openai_agents(tmp_path, source):
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("needs a git clone")
    python = tmp_path / "venv/bin/python"
    output(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        output(python, "-m", "pip", "wheel", *OFFLINE, ROOT, cwd=tmp_path)
        (package,) = tmp_path.glob("braidwork-*.whl")
    output(python, "-m", "pip", "install", "--ignore-installed", *OFFLINE, package, cwd=tmp_path)

    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"borrowed.pth", "braidwork"}
    demo = output(tmp_path / "venv/bin/braidwork", "demo", "-C", tmp_path, cwd=tmp_path)
    assert "done, 4 of 4 tasks done" in demo
    probe = "import agents, braidwork; print(agents.Runner.__module__, braidwork.__file__)"
    found = output(python, "-c", probe, cwd=tmp_path).split()
    assert found == ["agents.run", str(site / "braidwork/__init__.py")]


def test_starting_imports_no_sdk(tmp_path):
    sdks = ["anthropic", "openai", "agents", "mcp", "acp", "opentelemetry", "temporalio"]
    heavy = {*sdks, "genai_prices", "git", "tree_sitter"}
    load = "from braidwork import *; import braidwork.cli.commands.run"
    probe = f"import sys; {load}; print(sorted({heavy} & set(sys.modules)))"
    assert output(sys.executable, "-c", probe, cwd=tmp_path) == "[]\n"


def test_help_imports_no_command(tmp_path):
    load = "from braidwork.cli.app import main; main(['--help'])"
    probe = f"import sys; {load}; print(sorted(m for m in sys.modules if 'braidwork' in m))"
    shown = output(sys.executable, "-c", probe, cwd=tmp_path)
    assert "Only write a plan" in shown
    assert shown.endswith("['braidwork', 'braidwork.cli', 'braidwork.cli.app']\n")


def test_an_sdk_is_not_imported_on_the_hosts_event_loop(tmp_path, anthropic):
    program = """
import sys, threading
from braidwork import Agent, run_sync

def note(event, about):
    if event == "import" and about[0] in ("anthropic", "genai_prices"):
        print(about[0], threading.current_thread() is threading.main_thread())

sys.addaudithook(note)
run_sync(Agent("a", model="anthropic:claude-sonnet-5-5"), "Hello.")
"""
    said = output(sys.executable, "-c", program, cwd=tmp_path)
    assert said == "genai_prices False\nanthropic False\n"
