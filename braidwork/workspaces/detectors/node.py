"""Proposes commands for a JavaScript package or workspace. The check never waits in watch mode."""

import re
import shlex

from braidwork.workspaces.detectors.project import Project, Proposal

PACKAGE = "package.json"
BY_LOCK_FILE = {
    "pnpm-lock.yaml": ("pnpm", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("yarn", "yarn install --frozen-lockfile"),
    "bun.lock": ("bun run", "bun install --frozen-lockfile"),
    "bun.lockb": ("bun run", "bun install --frozen-lockfile"),
    "package-lock.json": ("npm", "npm ci"),
    "pnpm-workspace.yaml": ("pnpm", "pnpm install --no-lockfile"),
}
RUNS_ONCE = re.compile(r"(node --test|jest|mocha|ava|vitest run)( [^&|;]*)?")
WITHOUT_WATCHING = (
    (r" --watch(All)?(=true)?(?= |$)", ""),
    (r"\b((?:mocha|vitest|ava)\b[^&|;]*?) -w(?= |$)", r"\1"),
    (r"\bvitest (watch|dev)\b", "vitest run"),
    (r"\bng test\b(?!.*-watch)", "ng test --watch=false"),
    (r"\b(karma start\b(?!.*single-run)[^&|;]*?)(?= *([&|;]|$))", r"\1 --single-run"),
)
"""Rewrites a script that watches even if CI is set."""


def detect(project: Project) -> Proposal | None:
    package = project.table(PACKAGE)
    unlocked = "npm", "npm install --no-package-lock"
    runner, setup = next((v for name, v in BY_LOCK_FILE.items() if project.has(name)), unlocked)
    is_workspace = "workspaces" in package or project.has("pnpm-workspace.yaml")
    check = _check(project, runner)
    if is_workspace and not check:
        members = project.parts([PACKAGE])
        checks = [Proposal(_check(project.part(one), runner)).inside(one) for one in members]
        check = Proposal.of_all(checks).check
    installs = is_workspace or package.keys() & {"dependencies", "devDependencies"}
    return Proposal(check, setup if installs else None) if check else None


def _check(project: Project, runner: str) -> str | None:
    script = project.table(PACKAGE, "scripts").get("test")
    if not isinstance(script, str) or not script or "no test specified" in script:
        return None
    once = script
    for pattern, replacement in WITHOUT_WATCHING:
        once = re.sub(pattern, replacement, once)
    if once != script:
        return f"CI=true npm exec -c {shlex.quote(once)}"
    # Runners that watch by default, such as vitest and react-scripts, run once if CI is set.
    return f"{runner} test" if RUNS_ONCE.fullmatch(script) else f"CI=true {runner} test"
