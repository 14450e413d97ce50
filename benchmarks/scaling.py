"""Measure runs on many machines, against a real Temporal server on this one.

    python benchmarks/scaling.py speedup              4 workers against 1, on tasks that wait
    python benchmarks/scaling.py large [--tasks N]    a long plan, and what each task costs
    python benchmarks/scaling.py takeover             workers killed mid-task and mid-landing
    python benchmarks/scaling.py replay CLONE BASE N  real commits, locally and on Temporal

It needs the `temporal` program, and Linux. It exits 1 if a run is not done or gives a wrong result.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.replay import History, plan_text
from benchmarks.speed.figures import clean_environment
from tests.support.fleet import Fleet, Server, bare_repository, held_at, holder, merges
from tests.support.repos import Repo


class Bench:
    def __init__(self, folder, server, name, repo=None):
        self.folder, self.server, self.name = folder / name, server, name
        self.repo = repo or Repo.make(self.folder / "project")
        self.remote = Repo(bare_repository(self.folder / "remote.git"))
        self.env = clean_environment(self.folder) | {"TEMPORAL_TASK_QUEUE": name}
        self.afar = ["--temporal", server.address, "--remote", self.remote.path]

    def fleet(self, workers, jobs):
        fleet = Fleet(self.server, self.folder, self.name, self.env)
        for _ in range(workers):
            fleet.add(jobs)
        fleet.await_workers()
        return fleet

    def plan(self, commands, **settings):
        tasks = [{"id": id, "command": command} for id, command in commands.items()]
        (path := self.folder / "plan.json").write_text(json.dumps({**settings, "tasks": tasks}))
        return path

    def braidwork(self, *args):
        argv = [sys.executable, "-m", "braidwork", *args, "--json"]
        ran = subprocess.run(argv, cwd=self.repo.path, env=self.env, capture_output=True, text=True)
        if ran.returncode:
            sys.exit(f"{self.name} is not done:\n{ran.stderr[-2000:]}{ran.stdout[:2000]}")
        return json.loads(ran.stdout)


def timed(function, *args):
    started = time.monotonic()
    return function(*args), time.monotonic() - started


def cpu_seconds(process):
    """Its own, and that of the children that it has waited for."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    own, children = (sum(map(int, fields[at : at + 2])) for at in (11, 13))
    return own / os.sysconf("SC_CLK_TCK"), children / os.sysconf("SC_CLK_TCK")


def speedup(folder, server, args):
    commands = {f"t{n}": f"sleep {args.wait}; touch t{n}" for n in range(args.tasks)}
    seconds = {}
    for workers in (1, 4):
        bench = Bench(folder, server, f"speedup-{workers}")
        with bench.fleet(workers, jobs=1):
            plan = bench.plan(commands, check="true")
            _, seconds[workers] = timed(bench.braidwork, "run", "--plan", plan, *bench.afar)
        print(f"{args.tasks} tasks of {args.wait} s, workers={workers}: {seconds[workers]:.1f} s")
    print(f"{seconds[1] / seconds[4]:.2f} times as fast")
    return True


def large(folder, server, args):
    bench, count = Bench(folder, server, "large"), args.tasks
    commands = {f"t{n}": f"mkdir -p d{n % 50}; echo {n} > d{n % 50}/t{n}" for n in range(count)}
    with bench.fleet(args.workers, jobs=4) as fleet:
        plan = bench.plan(commands, check="true")
        report, seconds = timed(bench.braidwork, "run", "--plan", plan, *bench.afar)
        own, children = map(sum, zip(*map(cpu_seconds, fleet.workers), strict=True))
    histories = server.histories(report["run"])
    events = [len(history.events) for history in histories]
    sizes = [event.ByteSize() for history in histories for event in history.events]
    print(f"{count} tasks, {args.workers} workers: {seconds:.0f} s, {count / seconds:.1f} a second")
    print(f"{len(events)} histories, the longest {max(events)} events; {sum(events)} in all")
    print(f"history: {sum(sizes) / count:.0f} bytes a task; largest event {max(sizes)} bytes")
    print(f"CPU a task: workers {own / count:.3f} s, their git and shells {children / count:.3f} s")
    print(f"CPU a task: Temporal {cpu_seconds(server.process)[0] / count:.3f} s")
    for kind, spans in activity_seconds(histories).items():
        tenth = max(len(spans) // 10, 1)
        early, late = median(spans[:tenth]), median(spans[-tenth:])
        figures = f"median {median(spans):.2f} s, first tenth {early:.2f} s, last {late:.2f} s"
        print(f"{kind}: {len(spans)} times, {sum(spans):.0f} s in all; {figures}")
    refs = Counter(ref.split("/")[1] for ref in bench.remote.refs("refs"))
    print(f"refs on the remote: {dict(refs)}")
    _, seconds = timed(bench.repo.git, "push", bench.remote.path, "HEAD:refs/heads/probe")
    print(f"a push with nothing to send, now: {seconds:.3f} s")
    return merges(bench.repo, report) == sorted(commands)


def activity_seconds(histories):
    spans = defaultdict(list)
    for history in histories:
        by_id = {event.event_id: event for event in history.events}
        for event in history.events:
            if event.HasField("activity_task_completed_event_attributes"):
                ids = event.activity_task_completed_event_attributes
                order = by_id[ids.scheduled_event_id].activity_task_scheduled_event_attributes
                kind = json.loads(order.input.payloads[0].data).get("duty", "page")
                start = by_id[ids.started_event_id].event_time.ToMilliseconds()
                spans[kind].append((event.event_time.ToMilliseconds() - start) / 1000)
    return spans


def takeover(folder, server, args):
    bench, waits = Bench(folder, server, "takeover"), {}
    working, landing = bench.folder / "working", bench.folder / "landing"
    commands = {"a": f"{held_at(working)}; touch {working}.again a"}
    check = f"if test -e a; then {held_at(landing)}; touch {landing}.again; fi"
    with bench.fleet(3, jobs=1) as fleet:
        plan = bench.plan(commands, check=check, sandbox="off")
        bench.braidwork("run", "--plan", plan, "--detach", *bench.afar)
        for mark in (working, landing):
            holder(fleet, mark).kill()
            killed = time.monotonic()
            while not mark.with_suffix(".again").exists() and time.monotonic() < killed + 120:
                time.sleep(0.05)
            waits[mark.name] = time.monotonic() - killed
            print(f"killed while {mark.name}: another had it after {waits[mark.name]:.1f} s")
        merged = merges(bench.repo, bench.braidwork("status", "--watch"))
    print(f"merged: {merged}")
    return merged == ["a"] and max(waits.values()) < 60


def replay(folder, server, args):
    subprocess.run(["git", "clone", "--quiet", args.clone, folder / "clone"], check=True)
    bench = Bench(folder, server, "replay", Repo(folder / "clone"))
    history = History(bench.repo.path, args.base, args.n, folder)
    (plan := bench.folder / "plan.toml").write_text(plan_text(history, None))
    # The tasks take their patches from git, so the workers' clones must have those commits.
    bench.repo.git("push", bench.remote.path, f"{history.commits[-1]}:refs/heads/upstream")
    trees = {"the real one": bench.repo.git("rev-parse", f"{history.commits[-1]}^{{tree}}")}
    run = ["run", "--plan", plan, "--base", history.base, "--check", args.check]
    with bench.fleet(2, jobs=2):
        for host, flags in (("local", []), ("temporal", bench.afar)):
            report, seconds = timed(bench.braidwork, *run, *flags)
            trees[host] = bench.repo.git("rev-parse", f"{report['head']}^{{tree}}")
            merged = len(merges(bench.repo, report))
            print(f"{host}: {merged} merged in {seconds:.0f} s, check {report['check']}")
    print(trees)
    return len(set(trees.values())) == 1


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    parsers = {one: commands.add_parser(one.__name__) for one in (speedup, large, takeover, replay)}
    for measure, its in parsers.items():
        its.set_defaults(measure=measure)
    parsers[speedup].add_argument("--tasks", type=int, default=16)
    parsers[speedup].add_argument("--wait", type=float, default=10)
    parsers[large].add_argument("--tasks", type=int, default=2000)
    parsers[large].add_argument("--workers", type=int, default=2)
    parsers[replay].add_argument("clone", type=Path)
    parsers[replay].add_argument("base")
    parsers[replay].add_argument("n", type=int)
    parsers[replay].add_argument("--check", default="", help="the project's tests")
    args = parser.parse_args()
    if not (program := shutil.which("temporal")):
        sys.exit("This needs the `temporal` program on PATH.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        server = Server(program, folder).start()
        try:
            return not args.measure(folder, server, args)
        finally:
            server.kill()


if __name__ == "__main__":
    sys.exit(main())
