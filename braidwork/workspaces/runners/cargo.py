"""`cargo test`, from its output. Stable Rust has no structured format."""

import re
from collections.abc import Iterator, Sequence

from braidwork.workspaces.runners.results import LONGEST_PATTERN, Adapter, Case, Outcome, Report

_TARGET = re.compile(r"^ {3,5}((?:Running|Doc-tests) .{1,1000})$", re.MULTILINE)
_BINARY = re.compile(r"\(.*/([^/]+)-[0-9a-f]+\)$")
_STARTED = re.compile(r"^running \d+ tests?$", re.MULTILINE)
_ENDED = re.compile(r"^test result: ", re.MULTILINE)
_TEST = re.compile(r"^test (.+?)(?: - (?:should panic|compile(?: fail)?))? \.\.\. (ignored)?", re.M)
_FAILURES = re.compile(r"^failures:\n((?: {4}.+\n)+)\ntest result: ", re.MULTILINE)
_OUTPUT = re.compile(r"^---- (.+) stdout ----$|^failures:$", re.MULTILINE)
_LINE_NUMBER = re.compile(r" ?\(line \d+\)$")


def parse(text: str) -> Report:
    _, *parts = _TARGET.split(text)
    targets = zip(parts[::2], parts[1::2], strict=True)
    cases = [case for heading, output in targets for case in _cases(heading, output)]
    return Report(cases, len(_ENDED.findall(text)) >= len(_STARTED.findall(text)))


def _cases(heading: str, output: str) -> Iterator[Case]:
    target = found[1] if (found := _BINARY.search(heading)) else heading.split()[-1]
    # What a test prints can come between its name and its result, but not into the final list.
    failed = {name.strip() for names in _FAILURES.findall(output) for name in names.split("\n")}
    _, *parts = _OUTPUT.split(output)
    messages = dict(zip(parts[::2], parts[1::2], strict=True))
    for test, ignored in _TEST.findall(output):
        outcome: Outcome = "failed" if test in failed else "skipped" if ignored else "passed"
        name = _LINE_NUMBER.sub("", test).removesuffix(" -")  # any edit above a doctest moves it
        path = name.rpartition(" ")[2]
        title = path.rpartition("::")[2]
        yield Case(f"{target}::{name}", outcome, title, "", path, messages.get(test, ""))


def select(cases: Sequence[Case]) -> str:
    """List filters, which match any part of a name. With none, all tests run."""
    filters = " ".join(sorted({case.selector.lstrip("-") for case in cases}))
    return filters if len(filters) <= LONGEST_PATTERN else " "


ADAPTER = Adapter(parse, select)
