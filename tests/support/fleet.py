"""A real Temporal server, and worker processes that share nothing but it and a bare repository."""

import asyncio
import itertools
import os
import signal
import socket
import subprocess
import sys

from tests.support.processes import eventually


class Server:
    def __init__(self, program, folder):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.address, self._program, self._folder = f"127.0.0.1:{self.port}", program, folder

    def start(self):
        argv = [self._program, "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
        argv += ["--port", str(self.port), "--db-filename", self._folder / "temporal.db"]
        with (self._folder / "temporal.log").open("ab") as log:
            self.process = subprocess.Popen(
                argv, env={"HOME": str(self._folder)}, stdout=log, stderr=log
            )
        eventually(self._is_up, seconds=60)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def histories(self, run):
        """Of each workflow that had the run, oldest first, and of each that it went on as."""

        async def read():
            client, found = await self._connect(), []
            listed = [one async for one in client.list_workflows() if run in one.id]
            for one in sorted(listed, key=lambda one: one.start_time):
                handle = client.get_workflow_handle(one.id, run_id=one.run_id)
                found.append(await handle.fetch_history())
            return found

        return asyncio.run(read())

    async def _connect(self):
        from temporalio.client import Client

        return await Client.connect(self.address)

    def _is_up(self):
        async def ask():
            await (await self._connect()).count_workflows()

        assert self.process.poll() is None, (self._folder / "temporal.log").read_text()
        try:
            asyncio.run(ask())
        except Exception:
            return False
        return True


class Fleet:
    """Workers on one task queue, each with a home of its own."""

    def __init__(self, server, folder, queue, env):
        self.server, self.queue, self.workers = server, queue, []
        self._folder, self._env, self._numbers = folder, env, itertools.count()

    def add(self, jobs=2, home=None):
        home = home or self._folder / f"{self.queue}-{next(self._numbers)}"
        home.mkdir(exist_ok=True)
        argv = [sys.executable, "-m", "braidwork", "worker", "--temporal", self.server.address]
        env = self._env | {"HOME": str(home), "TEMPORAL_TASK_QUEUE": self.queue}
        with (home / "log").open("wb") as log:
            worker = subprocess.Popen(
                [*argv, "--jobs", str(jobs)], cwd=home, env=env, stdout=log, stderr=log
            )
        worker.home = home
        self.workers.append(worker)
        return worker

    def await_workers(self):
        for worker in self.workers:
            eventually(lambda log=worker.home / "log": "Taking up to" in log.read_text(), 60)

    def at(self, home):
        """The living worker whose commands have this for their HOME."""
        return next(w for w in self.workers if str(w.home) == home.strip() and w.poll() is None)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for worker in self.workers:
            worker.send_signal(signal.SIGKILL)
            worker.wait()


def bare_repository(path):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "--quiet", "--bare", path], env=env, check=True)
    return path


def held_at(mark):
    """A command that says where it runs and then waits, but only the first time."""
    wait = f"until test -e {mark}.go; do sleep 0.05; done"
    return f'if mkdir {mark}.once; then echo "$HOME" > {mark}.new; mv {mark}.new {mark}; {wait}; fi'


def holder(fleet, mark):
    eventually(mark.exists, 90)
    return fleet.at(mark.read_text())


def merges(repo, report):
    trailers = "--format=%(trailers:key=Braidwork-Task,valueonly)"
    return sorted(repo.git("log", trailers, report["head"]).split())
