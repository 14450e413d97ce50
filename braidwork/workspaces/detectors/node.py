"""Proposes commands for a JavaScript package or workspace. The check never waits in watch mode."""

import re
import shlex
import shutil
from dataclasses import dataclass

from braidwork.workspaces.detectors.npm_scripts import Scripts
from braidwork.workspaces.detectors.project import Project, Proposal

PACKAGE = "package.json"
LOCK_FILES = {
    "pnpm": ("pnpm-lock.yaml",),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
PINNED = re.compile(r"(npm|pnpm|yarn|bun)@(\d[\w.-]*)")
TEST_SCRIPTS = ("test", "test:ci", "test:run", "test:unit")
RUNS_ONCE = re.compile(r"(node --test|jest|mocha|ava|vitest run)( [^&|;]*)?")
RUNS_MEMBERS = re.compile(r"\b(turbo|lerna|nx|workspaces?)\b| --?(ws|r|recursive|filter|F)\b")


@dataclass(frozen=True)
class _Manager:
    program: str
    install: str
    shell: str = "npm exec -c"
    """Runs a command line with the package's programs on PATH."""

    def run(self, script: str) -> str:
        is_short = script == "test" and self.program != "bun"  # `bun test` is bun's own runner
        return f"{self.program} test" if is_short else f"{self.program} run {script}"


def detect(project: Project) -> Proposal | None:
    package, manager = project.table(PACKAGE), _manager(project)
    is_workspace = "workspaces" in package or project.has("pnpm-workspace.yaml")
    members = {one: project.part(one) for one in project.parts([PACKAGE]) if is_workspace}
    scripts = _scripts(project)
    check = _check(scripts, manager)
    # A member's script cannot be rewritten if the root's script starts it.
    would_watch = RUNS_MEMBERS.search(scripts.reached_from("test")) and any(
        _scripts(member).watches("test") for member in members.values()
    )
    if would_watch or not check:
        checks = [Proposal(_check(_scripts(m), manager)).inside(at) for at, m in members.items()]
        check = Proposal.of_all(checks).check
    installs = is_workspace or package.keys() & {"dependencies", "devDependencies"}
    setup = f"{manager.program} {manager.install}" if installs else None
    return Proposal(check, setup) if check else None


def _manager(project: Project) -> _Manager:
    locked = [tool for tool, files in LOCK_FILES.items() if project.has(*files)]
    unlocked = "pnpm" if project.has("pnpm-workspace.yaml") else "npm"
    pinned = PINNED.match(str(project.table(PACKAGE).get("packageManager")))
    tool, version = pinned.groups() if pinned else (next(iter(locked), unlocked), "")
    if tool == "npm":
        return _Manager(tool, "ci" if tool in locked else "install --no-package-lock")
    if tool == "yarn" and ("__metadata:" in project.text("yarn.lock") or version[:1] > "1"):
        # The yarn that npm installs is version 1, which refuses a project that pins a later one.
        program = "corepack yarn" if version and shutil.which("corepack") else tool
        install = "install --immutable" if tool in locked else "install --no-immutable"
        return _Manager(program, install, f"{program} exec")
    if tool == "bun":
        return _Manager(
            tool, "install --frozen-lockfile" if tool in locked else "install --no-save"
        )
    package = f"{tool}@{version}" if version else tool
    program = tool if shutil.which(tool) else f"npx --yes {package}"
    return _Manager(program, f"install --{'frozen' if tool in locked else 'no'}-lockfile")


def _scripts(project: Project) -> Scripts:
    scripts = project.table(PACKAGE, "scripts")
    return Scripts({name: text for name, text in scripts.items() if isinstance(text, str)})


def _check(scripts: Scripts, manager: _Manager) -> str | None:
    for name in TEST_SCRIPTS:
        script = scripts.texts.get(name)
        if not script or "no test specified" in script:
            continue
        if not scripts.watches(name):
            # Runners that watch by default, such as vitest and react-scripts, stop if CI is set.
            run = manager.run(name)
            return run if RUNS_ONCE.fullmatch(script) else f"CI=true {run}"
        if once := scripts.without_watching(name):
            return f"CI=true {manager.shell} {shlex.quote(once)}"
    return None
