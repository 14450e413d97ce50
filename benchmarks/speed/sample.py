"""A made-up repository with a home of its own, so that every run in it starts cold."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.figures import clean_environment

BRAIDWORK = Path(sys.executable).with_name("braidwork")
CHECK_SECONDS = 1
CHECK = f"sleep {CHECK_SECONDS}"


@dataclass(frozen=True)
class Sample:
    home: Path

    @property
    def root(self) -> Path:
        return self.home / "project"

    def call(self, *argv: object, cwd: Path | None = None, stdin: str = "", ok=(0,)) -> str:
        ran = subprocess.run(
            [str(word) for word in argv],
            cwd=cwd or self.root,
            env=clean_environment(self.home),
            input=stdin,
            capture_output=True,
            text=True,
        )
        if ran.returncode not in ok:
            raise RuntimeError(f"{argv} exited {ran.returncode}:\n{ran.stdout}{ran.stderr}")
        return ran.stdout

    def passes(self, command: str) -> bool:
        return self.call("sh", "-c", f"({command}) && echo yes", ok=(0, 1)) == "yes\n"

    def braidwork(self, *words: object, held: int = 0) -> dict:
        """With the sandbox on. Gives the report, having seen that all but `held` tasks merged."""
        report = json.loads(self.call(BRAIDWORK, *words, "--sandbox=on", "--json", ok=(0, 1)))
        left = [task["id"] for task in report["tasks"] if task["status"] != "merged"]
        assert report["tasks"] and len(left) == held, report
        return report

    def run_plan(self, tasks: Sequence[dict], *, jobs: int, check: str | None = CHECK) -> dict:
        return self.braidwork("run", "--plan", self.plan(tasks, check), "--jobs", jobs)

    def plan(self, tasks: Sequence[dict], check: str | None) -> Path:
        path = self.home / "plan.json"
        path.write_text(json.dumps({"check": check, "tasks": tasks}))
        return path


def task(number: int, seconds: float = 0, needs: Sequence[int] = ()) -> dict:
    """Waits, as for a model, and then changes a file that no other task does."""
    wait = f"sleep {seconds:g}; " if seconds else ""
    command = f"{wait}echo '# changed' >> {file_name(number)}"
    return {"id": f"t{number}", "command": command, "needs": [f"t{need}" for need in needs]}


def file_name(number: int) -> str:
    return f"src/part{number // 1000}/package{number // 20}/module{number}.py"


@contextmanager
def sample(files: int) -> Iterator[Sample]:
    with tempfile.TemporaryDirectory(prefix="bench-") as home:
        made = Sample(Path(home))
        made.root.mkdir()
        made.call("git", "init", "--initial-branch=main")
        stream = ["commit refs/heads/main\ncommitter bench <bench@localhost> 0 +0000\ndata 0\n"]
        for number in range(files):
            text = "".join(f"def f{number}_{n}(x):\n    return x + {n}\n\n" for n in range(30))
            stream.append(f"M 100644 inline {file_name(number)}\ndata {len(text)}\n{text}")
        made.call("git", "fast-import", stdin="".join(stream))
        made.call("git", "reset", "--hard")
        time.sleep(1)  # git reads again every file that is as new as its index
        made.call("git", "status")
        os.sync()  # or the disk would still be busy with this while the clock runs
        yield made


def timed(files: int, work: Callable[[Sample], object], *, best_of: int = 1) -> float:
    """The seconds that some work takes in a new sample."""

    def once() -> float:
        with sample(files) as made:
            return seconds(lambda: work(made))

    return min(once() for _ in range(best_of))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
