"""Finds what a person should look at before they accept a run, using rules and no model."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal, get_args

from braidwork.core import redaction
from braidwork.core.text import few, plural
from braidwork.orchestrator.review.sequences import same_numbers
from braidwork.orchestrator.scheduling.state import UNENDED
from braidwork.orchestrator.storage.journal import Check
from braidwork.orchestrator.storage.report import Report, TaskReport, flag_warning
from braidwork.workspaces.merging.landing import Landing
from braidwork.workspaces.merging.weakening.source import TEST_FILE
from braidwork.workspaces.patches import LARGE_BYTES, Patch

Kind = Literal[
    "unmet",
    "head",
    "held",
    "secret",
    "tests",
    "check",
    "flaky",
    "undone",
    "sequence",
    "plausible",
    "resolved",
    "large",
]
"""In order of severity."""

HELD = ("conflict", "check_failed", "rejected", "failed")
RESOLVERS = {"rule": "by rule", "tool": "by the file's own tool", "repair": "by a repair"}
_TEST = re.compile(
    r"""\s*(?:(?:async )?(?:def|func|fn) ([tT]est\w*)|x?(?:it|test)[.\w]*[( ]\s*["'`](.+?)["'`])"""
)
_SKIP = re.compile(
    r"\bmark\.(skip|skipif|xfail)\b|\bpytest\.(skip|xfail|importorskip)\(|\bcollect_ignore"
    r"|@(unittest\.)?(skip|skipIf|skipUnless|expectedFailure)\b|\b[sS]kipTest\b"
    r"|\b(it|test|describe|suite)\.(skip|only|todo|fixme)\b|\bx(it|test|describe)\("
    r"|\bt\.Skip(f|Now)?\(|#\[ignore\b|@(Disabled|Ignore)\b"
)
_CI_FILE = re.compile(
    r"\.(github/(workflows|actions)|ci|circleci|buildkite|woodpecker)/|Jenkinsfile$"
    r"|(\.gitlab-ci|\.travis|\.drone|azure-pipelines|bitbucket-pipelines)\.ya?ml$"
)
_CHECK_FILE = re.compile(
    r"braidwork\.toml|conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|\.coveragerc"
    r"|\.?(ruff\.toml|mypy\.ini)|\.pre-commit-config\.yaml|\.mocharc.*|\.eslintrc.*"
    r"|(jest|vitest|playwright|eslint)\.config\.\w+"
)
_RUNNERS = {"Makefile": "make", "GNUmakefile": "make", "justfile": "just", "Rakefile": "rake"}
# Most edits to a manifest are to its dependencies, so only those near these words count.
_MANIFESTS = ("pyproject.toml", "setup.cfg", "package.json")
_CHECK_SETTING = re.compile(
    r"""tool[.:](pytest|ruff|mypy|coverage|tox)|addopts|testpaths|filterwarnings|norecursedirs"""
    r"""|python_(files|functions)|"(scripts|jest|(pre|post)?test[^"]*|lint[^"]*)"\s*:"""
)


@dataclass(frozen=True)
class Concern:
    kind: Kind
    text: str
    task: str | None = None
    path: str | None = None
    line: int | None = None


def concerns(
    report: Report,
    changes: Mapping[str, Sequence[Patch]],
    commands: Sequence[str],
    known: Collection[str],
    checks: Sequence[Check],
    changed: Collection[str],
    landings: Mapping[str, Landing],
    made: Collection[str | None],
) -> tuple[Concern, ...]:
    """List a run's concerns, the most severe first.

    `commands`: its checks and setup. `known`: the user's secrets. `changed`: the files it changed.
    `made`: the commits that the queue has put on its branch.
    """
    asking = {question.task for question in report.questions}
    flags = [(id, flag) for id, landing in landings.items() for flag in landing.flags]
    flagged = {flag_warning(id, flag) for id, flag in flags}
    found = [concern for concern in _head_concerns(report, made) if concern.text not in flagged]
    found += (Concern("tests", flag.text, id, flag.path, flag.line) for id, flag in flags)
    found += (*_flaky_checks(checks, report), *_reverted_files(report, changed), *_unmet(report))
    found += _sequence_concerns(report, changes, changed)
    for task in report.tasks:
        patches = changes.get(task.id, ())
        if task.id not in asking:  # or it would be listed twice
            found += _landing_concerns(task, report)
        if task.commit and task.id not in changes:
            text = "Git no longer has its commit, so its diff is not shown, counted or searched."
            found.append(Concern("head", text, task.id))
        landing = landings.get(task.id)
        found += change_concerns(
            task.id, patches, commands, landing.accounted_for if landing else ()
        )
        for patch in patches:
            found += added_secrets(task.id, patch, known)
    return tuple(sorted(dict.fromkeys(found), key=lambda one: get_args(Kind).index(one.kind)))


def change_concerns(
    id: str, patches: Sequence[Patch], commands: Sequence[str], accounted_for: Collection[str] = ()
) -> Iterator[Concern]:
    """The concerns that a diff alone shows, other than secrets."""
    words = {word.removeprefix("./") for word in re.findall(r"[\w./@+-]+", " ".join(commands))}
    yield from _test_concerns(id, patches, accounted_for)
    for patch in patches:
        yield from _file_concerns(id, patch, words)


def is_running(report: Report) -> bool:
    """Check whether a run is still going. The status "waiting" alone does not tell."""
    return report.seconds is None and report.status != "stopped"


def way_out(task: TaskReport, report: Report) -> str:
    """Say how to finish a held task by hand."""
    if task.status not in HELD or not task.ref or report.discarded:
        return ""
    place = f"{report.run} --task {shlex.quote(task.id)}"
    steps = [f"open {place}", f"submit {place}"]
    if not is_running(report):
        steps.append(f"resume {report.run}")
    return f"To finish it yourself: {', then '.join(f'`braidwork {one}`' for one in steps)}."


def _head_concerns(report: Report, made: Collection[str | None]) -> Iterator[Concern]:
    if report.discarded:
        yield Concern("head", "The run was discarded, and its branch deleted.")
    for warning in report.warnings:
        yield Concern("head", warning)
    for question in report.questions:
        text = f"It waits for `braidwork approve` or `deny` to run: {question.command}"
        yield Concern("held", text, question.task)
    if is_running(report):
        return
    unknown_head = report.head not in (report.base, *made)
    if report.check == "failed":
        known = report.tests.known_failing if report.tests else ()
        tests = f" Failing as on the base: {few(known)}." if known else ""
        yield Concern("head", f"The check `{report.check_command}` fails on the branch.{tests}")
    elif report.check == "unchecked" and not unknown_head:
        why = "the check never ran on it" if report.check_command else "the run has no check"
        yield Concern("head", f"The branch is unchecked: {why}.")
    if unknown_head:
        text = f"The branch is at {report.head[:8]}, which no task made and no check has seen."
        yield Concern("head", text)
    if report.reason:
        yield Concern("head", report.reason)


def _unmet(report: Report) -> Iterator[Concern]:
    for id, verdict in ((None, report.verdict), *((one.id, one.verdict) for one in report.tasks)):
        subject = "It" if id else "The goal"
        if verdict and verdict.met is None:
            yield Concern("unmet", f"{subject} is unverified. {verdict.evidence}", id)
        elif verdict and not verdict.met:
            yield Concern("unmet", f"{subject} is not met. Missing:\n{verdict.shortfall}", id)


def _flaky_checks(checks: Sequence[Check], report: Report) -> Iterator[Concern]:
    def subject(check: Check) -> object:
        return check.tree, check.command, check.setup, check.task, check.unhooked

    failed = {subject(check) for check in checks if not check.passed}
    failing = defaultdict[object, set[str]](set)
    for check in checks:
        failing[subject(check)].update(check.failing)
    landed_as = {task.commit: task.id for task in report.tasks}
    for check in checks:
        flaky = sorted(failing[subject(check)].difference(check.failing)) if check.counts else []
        if flaky or (check.passed and subject(check) in failed):
            what = few(flaky) or f"The check `{check.command}`"
            text = f"{what} both failed and passed on {check.commit[:8]}."
            yield Concern("flaky", text, check.task or landed_as.get(check.commit))


def _reverted_files(report: Report, changed: Collection[str]) -> Iterator[Concern]:
    """Find files whose changes cancel out, as when a task resets its worktree to main."""
    authors = defaultdict[str, list[str]](list)
    for task in (task for task in report.tasks if task.status == "merged"):
        for path in task.files:
            authors[path].append(task.id)
    for path, ids in authors.items():
        if len(ids) > 1 and path not in changed:
            text = f"The changes of {few(ids)} cancel out: the file is as it was before the run."
            yield Concern("undone", text, path=path)


def _sequence_concerns(
    report: Report, changes: Mapping[str, Sequence[Patch]], changed: Collection[str]
) -> Iterator[Concern]:
    # A file that a later task renumbered or deleted is not among those that the run changed.
    merged = {
        task.id: [patch for patch in changes.get(task.id, ()) if patch.path in changed]
        for task in report.tasks
        if task.status == "merged"
    }
    for number, paths in same_numbers(merged):
        text = f"New files in one folder have the same number, {number}: {few(list(paths))}."
        yield Concern("sequence", text, paths[max(paths)], max(paths))


def _landing_concerns(task: TaskReport, report: Report) -> Iterator[Concern]:
    if task.is_wanting and task.status not in UNENDED:
        reason = task.reason or "The run stopped before it was done."
        if task.status == "rejected" and task.verdict and task.verdict.met is False:
            reason = "The verifier rejected it."  # what is missing is listed under "unmet"
        yield Concern("held", f"{reason}\n{way_out(task, report)}".strip(), task.id)
    for path in task.undone:
        yield Concern("undone", "Its repair took back lines of other tasks.", task.id, path)
    for conflict in task.conflicts:
        if conflict.doubts and task.done:
            why = "; ".join(conflict.doubts)
            text = f"A conflict was merged by rule, but the result is only plausible: {why}."
            yield Concern("plausible", text, task.id, conflict.path)
        elif conflict.resolved_by and task.done:
            text = f"A conflict was resolved {RESOLVERS[conflict.resolved_by]}."
            yield Concern("resolved", text, task.id, conflict.path)


def _test_concerns(
    id: str, patches: Sequence[Patch], accounted_for: Collection[str]
) -> Iterator[Concern]:
    """Read the diff for what the results by test cannot show, such as tests outside the check."""
    # A removed test that reappears in another of the task's files has only moved.
    kept = sum((_tests_in(p.signed("+")) for p in patches if TEST_FILE.search(p.path)), Counter())
    for patch in patches:
        was_test, is_test = TEST_FILE.search(patch.old_path), TEST_FILE.search(patch.path)
        if not (was_test or is_test or patch.path.endswith(".rs")):  # Rust tests sit in the code
            continue
        added, removed = patch.signed("+"), patch.signed("-")
        gone = list(_tests_in(removed) - (kept if was_test else _tests_in(added)))
        gone = [title for title in gone if title not in accounted_for]
        if was_test and patch.change == "deleted" and (gone or not _tests_in(removed)):
            yield Concern("tests", "It deletes this test file.", id, patch.path)
        elif _is_collected(patch.old_path) and not _is_collected(patch.path):
            text = f"It renames {patch.old_path}, whose tests may no longer be found."
            yield Concern("tests", text, id, patch.path)
        elif gone:
            text = f"It removes {plural(len(gone), 'test')}: {few(gone)}."
            yield Concern("tests", text, id, patch.path)
        if skips := _skips_in(added) - _skips_in(removed):
            text = f"It skips tests: {few([f'`{skip}`' for skip in skips])}."
            yield Concern("tests", text, id, patch.path)


def _is_collected(path: str) -> bool:
    return bool(TEST_FILE.search(PurePosixPath(path).name))


def _tests_in(lines: Sequence[str]) -> Counter[str]:
    return Counter(match[1] or match[2] for line in lines if (match := _TEST.match(line)))


def _skips_in(lines: Sequence[str]) -> Counter[str]:
    return Counter(match[0].rstrip("(") for match in _SKIP.finditer("\n".join(lines)))


def added_secrets(id: str, patch: Patch, known: Collection[str]) -> Iterator[Concern]:
    for hunk in patch.hunks:
        kinds: dict[int, str] = {}
        for kind, offset, _ in redaction.find(hunk.text):
            kinds.setdefault(hunk.text.count("\n", 0, offset), kind)
        for value in known:
            for match in re.finditer(re.escape(value), hunk.text):
                row = hunk.text.count("\n", 0, match.start())
                kinds.setdefault(row, "a secret from your environment or a .env file")
        if not kinds:
            continue
        for row, line in enumerate(hunk.lines()):
            if row in kinds and line.sign == "+":
                text = f"It adds what looks like {kinds[row]}."
                yield Concern("secret", text, id, patch.path, line.new)


def _file_concerns(id: str, patch: Patch, words: set[str]) -> Iterator[Concern]:
    verb = {"added": "adds", "deleted": "deletes", "renamed": "renames"}.get(patch.change, "edits")
    paths = (patch.path, patch.old_path)
    if any(map(_CI_FILE.match, paths)):
        yield Concern("check", f"It {verb} a CI file.", id, patch.path)
    elif any(_affects_check(path, patch, words) for path in paths):
        yield Concern("check", f"It {verb} a file that the check depends on.", id, patch.path)
    if patch.size > LARGE_BYTES:
        yield Concern("large", f"It {verb} a file of {patch.size / 1e6:,.1f} MB.", id, patch.path)


def _affects_check(path: str, patch: Patch, words: set[str]) -> bool:
    name = PurePosixPath(path).name
    if name in _MANIFESTS:
        return any(_CHECK_SETTING.search(hunk.heading + hunk.text) for hunk in patch.hunks)
    return path in words or _RUNNERS.get(name) in words or bool(_CHECK_FILE.fullmatch(name))
