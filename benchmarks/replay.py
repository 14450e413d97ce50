"""Turn a clone's history into a plan, to try braidwork on real work with no model.

Each first-parent commit after BASE becomes a task that applies its patch. A task needs the earlier
ones without which its patch does not apply or, with --check, its tests fail. The plan goes to
stdout. With --run it is run instead, and the branch is compared with the real last commit.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import tomli_w


def patch_command(commit):
    return f"git diff-tree -p --binary --full-index {commit}^1 {commit}"


class History:
    def __init__(self, clone, base, count, scratch):
        self.clone, self.scratch = clone, scratch
        self.git_dir = self.git("rev-parse", "--absolute-git-dir")
        self.base = self.git("rev-parse", "--verify", f"{base}^{{commit}}")
        self.commits = self.after_base()[:count]
        if len(self.commits) < count:
            sys.exit(f"Only {len(self.commits)} commits follow {base}. Ask for fewer.")

    def git(self, *args):
        ran = subprocess.run(["git", *args], cwd=self.clone, capture_output=True)
        if ran.returncode:
            sys.exit(f"git {' '.join(args)}: {ran.stderr.decode(errors='replace').strip()}")
        return ran.stdout.decode(errors="replace").strip()

    def after_base(self):
        """From HEAD; or if that has been put on the base, from the branch that goes furthest."""
        lines = []
        for tip in ["HEAD", *self.git("rev-parse", "--branches", "--remotes").split()]:
            line = self.git("rev-list", "--first-parent", "--reverse", tip, f"^{self.base}").split()
            if line and self.git("rev-parse", f"{line[0]}^1") == self.base:
                if tip == "HEAD":
                    return line
                if "Braidwork-Run:" not in self.git("show", "-s", "--format=%B", line[0]):
                    lines.append(line)
        return max(lines, key=len, default=[])

    def works(self, commits, check):
        """Whether these patches apply to the base, in order, and the result passes the check."""
        steps = [f"git read-tree {self.base}"]
        for commit in sorted(commits, key=self.commits.index):
            steps.append(f"{patch_command(commit)} | git apply --cached --allow-empty")
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            tree = Path(folder, "tree")
            tree.mkdir()
            place = {"GIT_DIR": self.git_dir, "GIT_INDEX_FILE": f"{folder}/index"}
            env = os.environ | place | {"GIT_WORK_TREE": str(tree)}
            if check:
                steps.append("git checkout-index --all")
            return _passes(" && ".join(steps), tree, env) and (not check or _passes(check, tree))

    def needs(self, check):
        """For each commit, the fewest earlier ones found with which it works."""
        closure = {}
        for number, commit in enumerate(self.commits):
            earlier = self.commits[:number]
            needed = self._fewest(commit, earlier, closure, None)
            if check and not self.works([*needed, commit], check):
                needed = self._fewest(commit, earlier, closure, check)
            closure[commit] = needed
        return {
            commit: [one for one in needed if not any(one in closure[other] for other in needed)]
            for commit, needed in closure.items()
        }

    def _fewest(self, commit, earlier, closure, check):
        if not check and self.works([commit], None):
            return []
        kept = list(earlier)
        for candidate in reversed(earlier):
            rest = [one for one in kept if one != candidate]
            if not any(candidate in closure[one] for one in rest) and self.works(
                [*rest, commit], check
            ):
                kept = rest
        return kept


def _passes(command, folder, env=None):
    ran = subprocess.run(["sh", "-c", command], cwd=folder, env=env, capture_output=True)
    return ran.returncode == 0


def plan_text(history, check, chain):
    ids = {commit: f"{number:02}-{commit[:7]}" for number, commit in enumerate(history.commits, 1)}
    in_order = {commit: history.commits[:at][-1:] for at, commit in enumerate(history.commits)}
    top = {"goal": f"Replay {len(ids)} commits after {history.base[:8]}"}
    tasks = [
        {
            "id": ids[commit],
            "title": history.git("show", "-s", "--format=%s", commit),
            "needs": [ids[need] for need in needs],
            "command": f"{patch_command(commit)} | git apply --3way --allow-empty",
        }
        for commit, needs in (in_order if chain else history.needs(check)).items()
    ]
    tables = [top | ({"check": check} if check else {}), *tasks]
    usage = f"# braidwork run --base {history.base} --plan THIS_FILE\n"
    return usage + "\n[[tasks]]\n".join(map(tomli_w.dumps, tables))


def run(history, plan, jobs):
    options = ["--plan", plan, "--base", history.base, "--jobs", str(jobs), "--json"]
    command = [sys.executable, "-m", "braidwork", "run", "-C", history.clone, *options]
    ran = subprocess.run(command, stdout=subprocess.PIPE)
    if not ran.stdout:
        return ran.returncode
    report = json.loads(ran.stdout)
    merged = sum(task["status"] == "merged" for task in report["tasks"])
    ours, real = history.git(
        "rev-parse", f"{report['head']}^{{tree}}", f"{history.commits[-1]}^{{tree}}"
    ).split()
    verdict = "equals" if ours == real else "DIFFERS from"
    print(f"{merged} of {len(report['tasks'])} merged; the tree {verdict} the real one, {real[:8]}")
    for warning in report["warnings"]:
        print(warning)
    return ran.returncode or int(ours != real)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("base")
    parser.add_argument("n", type=int)
    parser.add_argument("--check", help="the project's tests")
    parser.add_argument("--run", action="store_true", help="run the plan, and compare the trees")
    parser.add_argument("--chain", action="store_true", help="each task needs the one before")
    parser.add_argument("--jobs", type=int, default=4)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        history = History(args.clone, args.base, args.n, scratch)
        text = plan_text(history, args.check, args.chain)
        if not args.run:
            return print(text, end="")
        plan = Path(scratch, "plan.toml")
        plan.write_text(text, encoding="utf-8")
        return run(history, plan, args.jobs)


if __name__ == "__main__":
    sys.exit(main())
