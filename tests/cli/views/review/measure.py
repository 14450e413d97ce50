"""Time the review of a large run: `python -m tests.cli.views.review.measure`.

The run merges 200 branches. Each adds 250 lines of the standard library's Python, and every tenth
also adds an import at the same place in one file.
"""

import argparse
import inspect
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.browser import OFFLINE
from tests.support.repos import Repo

TASKS, LINES = 200, 250
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


@contextmanager
def timed(what):
    started = time.perf_counter()
    yield
    print(f"{time.perf_counter() - started:6.2f} s  {what}", flush=True)


def braidwork(repo, *args):
    argv = [sys.executable, "-m", "braidwork", *map(str, args)]
    ran = subprocess.run(argv, cwd=repo.path, capture_output=True, text=True)
    if ran.returncode:
        sys.exit(ran.stderr)


def make_run(path):
    repo = Repo.make(path, {"shared.py": "import os\n"})
    code = inspect.getsource(argparse).splitlines(keepends=True)
    for number in range(TASKS):
        files = {f"m{number}.py": "".join(code[number * 10 :][:LINES])}
        if number % 10 == 0:
            files["shared.py"] = f"import os\nimport m{number}\n"
        repo.branch(f"task-{number}", files)
    braidwork(repo, "merge", *(f"task-{number}" for number in range(TASKS)), "--check", "true")
    return repo


def measure(repo, file):
    with timed("review"):
        braidwork(repo, "review")
    with timed("review --html"):
        braidwork(repo, "review", "--html", file)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page()
        with timed(f"load the page, of {file.stat().st_size / 1e6:.1f} MB"):
            page.goto(file.as_uri())
            page.evaluate(PAINTED)
        with timed("go to the last task and unfold it"):
            page.evaluate(f"location.hash = 'task-{TASKS}-file-1'")
            page.evaluate(PAINTED)
        with timed("unfold every diff"):
            page.evaluate("for (const file of document.querySelectorAll('.file')) file.open = true")
            page.evaluate(PAINTED)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        measure(make_run(Path(scratch, "project")), Path(scratch, "review.html"))
