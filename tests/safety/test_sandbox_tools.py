"""Ordinary work does not notice the sandbox. Packages come from files that the test makes."""

import json
import subprocess
import sys
import tarfile
import zipfile

import pytest

WHEEL = {
    "tiny.py": "ANSWER = 42\n",
    "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
    "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tiny-1.dist-info/RECORD": "",
}
SYSTEM = """
import multiprocessing, os, pty, socket, tempfile
from multiprocessing import shared_memory

if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
        print(pool.map(abs, [-1, -2]), manager.list([3]))
    shared_memory.SharedMemory(create=True, size=8).unlink()
    outer, inner = pty.openpty()
    os.write(os.open(os.ttyname(inner), os.O_WRONLY), b"pty")
    print(os.read(outer, 3))
    socket.socket(socket.AF_UNIX).bind(tempfile.mkdtemp() + "/socket")
"""


def done(cli, command, **settings):
    """The task's report, after seeing that nothing was denied."""
    task = cli.run({"a": command}, **settings).tasks["a"]
    assert task["done"] and "[sandbox]" not in task["summary"], task["summary"]
    return task


@pytest.fixture
def wheel(tmp_path):
    with zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl", "w") as archive:
        for name, text in WHEEL.items():
            archive.writestr(name, text)
    return archive.filename


def test_git(cli, backend):
    script = """set -e
        echo more >> README.md; git status --short; git diff --stat; git restore README.md
        git mv README.md docs.md; echo new > new; git add new; git commit -qm one
        git commit -q --amend -m two; git reset -q --soft HEAD~; git commit -qm three
        git log -1 --format=%s > /dev/stdout
    """
    task = done(cli, script)
    assert task["files"] == ["README.md", "docs.md", "new"] and task["summary"].endswith("three")


def test_multiprocessing_ptys_and_sockets(cli, backend, tmp_path):
    (tmp_path / "system.py").write_text(SYSTEM)
    assert done(cli, f"{sys.executable} {tmp_path}/system.py")["summary"] == "[1, 2] [3]\nb'pty'"


def test_pip_installs_in_the_slots_environment_and_not_the_users(cli, repo, backend, wheel):
    repo.commit({".gitignore": ".venv\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo.path / ".venv"], check=True)
    pip = f"{sys.executable} -m pip --disable-pip-version-check"
    script = f"""set -e; {pip} --python .venv/bin/python install --no-index {wheel}
        touch "$({pip} cache dir)/entry"; python -c 'import tiny; print(tiny.ANSWER)'"""
    assert done(cli, script)["summary"].endswith("42")
    assert not list(repo.path.rglob("tiny.py"))


def test_uv_uses_its_cache_and_an_edit_does_not_reach_it(cli, backend, need, wheel, home):
    need("uv")
    script = f"""set -e; export UV_OFFLINE=1 UV_NO_CONFIG=1; uv venv -q --python {sys.executable}
        uv pip install --no-index {wheel}; echo 'ANSWER += 1' | tee -a .venv/lib/*/*/tiny.py
        .venv/bin/python -c 'import tiny; print(tiny.ANSWER)'"""
    task = done(cli, script)
    assert task["summary"].endswith("43") and "warning" not in task["summary"]
    assert {file.read_text() for file in home.glob(".cache/uv/**/tiny.py")} == {"ANSWER = 42\n"}


def test_pdm_may_write_its_log(cli, backend, home, tmp_path, monkeypatch):
    """PDM fails if it cannot. This stand-in makes the folder that PDM 2 makes."""
    (tmp_path / "pdm").write_text("#!/bin/sh\nmkdir -p ~/.local/state/pdm/log\n")
    (tmp_path / "pdm").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    done(cli, "pdm install")
    assert (home / ".local/state/pdm/log").is_dir()


@pytest.mark.parametrize(
    ("tool", "lock", "cache"),
    [
        ("npm", "package-lock.json", ".npm/_cacache"),
        ("pnpm", "pnpm-lock.yaml", ".local/share/pnpm/store"),
    ],
)
def test_node(cli, repo, backend, need, tmp_path, home, tool, lock, cache):
    need(tool)
    (tmp_path / "package").mkdir()
    (tmp_path / "package/package.json").write_text('{"name": "tiny", "version": "1.0.0"}')
    (tmp_path / "package/index.js").write_text("console.log(42)")
    with tarfile.open(tmp_path / "tiny.tgz", "w:gz") as archive:
        archive.add(tmp_path / "package", "package")
    package = {"dependencies": {"tiny": f"file:{tmp_path}/tiny.tgz"}}
    quiet = "update-notifier=false\naudit=false\noffline=true\n"
    repo.commit(
        {"package.json": json.dumps(package), ".gitignore": "node_modules", ".npmrc": quiet}
    )

    task = done(cli, f"{tool} install --offline && node -e 'require(\"tiny\")'")
    assert task["files"] == [lock] and task["summary"].endswith("42")
    assert "warn" not in task["summary"].lower()
    assert any(file.is_file() for file in (home / cache).rglob("*"))
