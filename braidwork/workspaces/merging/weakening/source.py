"""Finds tests in source files, in any language, by their titles and their indentation."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

from braidwork.workspaces.repository import Repository

TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__)/|(^|/)(test_[^/]*|tests?\.\w+)$|([._-](test|spec)|Tests?)\.\w+$"
)
_SUPPORT_FILE = re.compile(r"(^|/)(conftest\.py$|(__snapshots__|__mocks__|testdata)/)")
_BUILD_FILE = re.compile(r"(^|/)(Cargo\.toml|CMakeLists\.txt)$")
_TOKEN = re.compile(r"\w+|\S")
MOST_COMPARISONS = 200


@dataclass(frozen=True)
class Definition:
    lines: range
    """Numbered from 1."""
    body: tuple[str, ...]
    """Its tokens, without its title."""


def belongs_to_tests(path: str) -> bool:
    if path.endswith(".go"):  # any other file is compiled into the package, whatever its name
        return path.endswith("_test.go")
    return bool(TEST_FILE.search(path) or _SUPPORT_FILE.search(path))


def supports_tests(path: str) -> bool:
    """Check whether a runner uses the file for other files' tests, without being told to."""
    return bool(_SUPPORT_FILE.search(path))


async def may_have_tests(repo: Repository, commit: str) -> bool:
    return any(TEST_FILE.search(p) or _BUILD_FILE.search(p) for p in await repo.files(commit))


def definitions(text: str, title: str) -> list[Definition]:
    """Find each place that seems to define a test: a line with its title, and the block below."""
    if not title or title not in text:
        return []
    name = re.escape(title)
    opening = re.compile(rf"""(["'`]){name}\1|\b(def|fn|func|fun|void|NAME) +{name}\b|\({name}\s""")
    lines, found = text.split("\n"), []
    for start, line in enumerate(lines):
        if opening.search(line):
            end = _end_of_block(lines, start)
            body = "\n".join([line.replace(title, "", 1), *lines[start + 1 : end]])
            found.append(Definition(range(start + 1, end + 1), tuple(_TOKEN.findall(body))))
    return found


def resembles_any(body: tuple[str, ...], others: set[tuple[str, ...]]) -> bool:
    if body in others or len(others) > MOST_COMPARISONS:
        return body in others
    return bool(get_close_matches(body, others, n=1, cutoff=0.9))


def _end_of_block(lines: list[str], start: int) -> int:
    def indent(line: str) -> int:
        return len(line) - len(line.lstrip())

    level, end = indent(lines[start]), start + 1
    for number in range(start + 1, len(lines)):
        if not (code := lines[number].strip()):
            continue
        depth = indent(lines[number])
        if depth < level or (depth == level and code[0] not in "{)]}"):
            break
        end = number + 1
    return end
