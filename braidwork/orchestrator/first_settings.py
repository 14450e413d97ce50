"""`init`: tries a project's commands as a run would, and writes them to a new braidwork.toml."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import tomli_w

from braidwork.core.errors import UserError
from braidwork.core.text import tail
from braidwork.orchestrator.config.runnable import ensure_runnable
from braidwork.orchestrator.config.settings import (
    FILE_NAME,
    Settings,
    from_file,
    from_root,
    resolve_settings,
)
from braidwork.orchestrator.preflight import Consent, Launch
from braidwork.orchestrator.storage.header import Header
from braidwork.workspaces import outside_paths
from braidwork.workspaces.detect_checks import propose
from braidwork.workspaces.detectors.commit_hooks import propose_fix
from braidwork.workspaces.merging.checks import Checker, rewrite_warning
from braidwork.workspaces.merging.fixer import Fixer
from braidwork.workspaces.merging.judging import Objection
from braidwork.workspaces.repository import Repository
from braidwork.workspaces.sandbox.policy import Sandbox
from braidwork.workspaces.slots.pool import Pool
from braidwork.workspaces.slots.provision import Provision

COMMANDS = ("setup", "check", "fix")


@dataclass(frozen=True)
class Trial:
    """How one command did."""

    name: Literal["setup", "check", "fix"]
    command: str
    passed: bool
    output: str = ""
    """What went wrong, or a warning about a command that passed."""


@dataclass(frozen=True)
class Initialized:
    path: str
    written: bool
    """False if a command failed, or the file was there already."""
    passed: bool
    text: str
    """What was written; or else, the settings that the file lacks."""
    trials: tuple[Trial, ...]


async def initialize(repo: Repository, flags: Settings, consent: Consent) -> Initialized:
    if not (base := await repo.resolve("HEAD")):
        hint = "Commit the project first. To start a new one, `braidwork run` needs no settings."
        raise UserError(f"{repo.root} has no commit yet, so no check can be tried.", hint=hint)
    folder = repo.folder if flags.check is not None else await _project_folder(repo, base)
    repo, path = replace(repo, folder=folder), repo.root / folder / FILE_NAME
    proposed = await _proposed(repo, base, flags)
    own = Settings.model_validate(proposed).under(flags)
    settings = resolve_settings(repo.root, from_root(own, folder), folder=folder)
    if settings.check is None:
        cause = f"No check could be proposed from the files committed in {path.parent}."
        raise UserError(cause, hint='Name the command that runs the tests: --check "make test".')
    ensure_runnable(settings, "The settings")

    sandbox = await Sandbox.choose(repo, settings.policy)
    header = Header(
        kind="plan", base=base, target=await repo.branch_named("HEAD"), settings=settings
    )
    launch = Launch(repo, header, proposed=tuple(proposed), sandbox=sandbox)
    if await repo.uncommitted():
        launch = launch.with_warning("The commands are tried without your uncommitted changes.")
    await consent.ensure_trusted(repo, settings)
    await consent.confirm_start(launch)
    pool = Pool(repo, await Provision.read(repo, settings.setup), "init", sandbox)
    trials = await _try(pool, settings, base)

    failed = {trial.name for trial in trials if not trial.passed}
    if failed == {"fix"} and "fix" in proposed:  # or each run would propose it again
        own, failed = own.under(Settings(fix="")), set()
    text = tomli_w.dumps({name: getattr(own, name) for name in COMMANDS if name in own.given()})
    written = not failed and _create(path, text)
    return Initialized(str(path), written, not failed, text, trials)


async def _project_folder(repo: Repository, base: str) -> Path:
    """The nearest folder above the user that has its own settings, or is a project of its own."""
    for folder in (repo.folder, *repo.folder.parents)[:-1]:
        if (repo.root / folder / FILE_NAME).exists():
            return folder
        if (await propose(repo, base, part=str(folder))).check:
            return folder
    return Path()


async def _proposed(repo: Repository, base: str, flags: Settings) -> dict[str, str]:
    """Commands for what is not set yet. A new subfolder's file does not take the check above."""
    known, folder = flags, repo.folder
    if (repo.root / folder / FILE_NAME).exists():
        known = from_file(repo.root, folder).under(flags)
    found: dict[str, str | None] = {}
    if known.check is None:
        proposal = await propose(repo, base, part=str(folder) if folder.parts else "")
        found = {"check": proposal.check, "setup": proposal.setup}
    if known.sandbox_network and not folder.parts:
        found["fix"] = await propose_fix(repo, base)
    return {name: one for name, one in found.items() if one and getattr(known, name) is None}


async def _try(pool: Pool, settings: Settings, base: str) -> tuple[Trial, ...]:
    """Try each command, and stop at the first that fails."""
    checker = Checker(
        pool, settings.check_timeout, lambda verdict: None, test_report=settings.test_report
    )
    check = settings.check or "true"  # with no check, the setup is still tried
    await checker.fit_to(await checker.run(check, base))
    verdict, trials = await checker.run(check, base), []
    if verdict.setup_failed:
        return (Trial("setup", settings.setup or "", False, verdict.output.strip()),)
    if settings.setup:
        trials.append(Trial("setup", settings.setup, True))
    if not verdict.passed:
        outside = await outside_paths.explain(pool.repo, base)
        output = f"It {verdict.ending}:\n{Objection.to(verdict).details}\n{outside}"
        return (*trials, Trial("check", check, False, output.strip()))
    if settings.check:
        warning = rewrite_warning(check, verdict.changed) if verdict.changed else ""
        trials.append(Trial("check", check, True, warning))
    if settings.fix:
        fixer = Fixer(pool, settings.fix, settings.check_timeout)
        _, ran = await fixer.run(base, await pool.repo.tree_of(base))
        output = "" if ran.ok else f"It {ran.ending}:\n{tail(ran.output, 2000)}"
        trials.append(Trial("fix", settings.fix, ran.ok, output.strip()))
    return tuple(trials)


def _create(path: Path, text: str) -> bool:
    """Write a new file. Returns False if there is one, which is then left as it is."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True
