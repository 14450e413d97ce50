"""Parses files that have one entry on each line: requirements, authors, and paths to ignore."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath

from braidwork.workspaces.syntax.tree import Body, Child, Node, Role
from braidwork.workspaces.syntax.values import package_of

_SETS = re.compile(r"(AUTHORS|CONTRIBUTORS)(\.txt)?|\.(git|docker|npm|prettier|eslint)ignore")
_REQUIREMENTS = re.compile(r"(.*[/_-])?(requirements|constraints)([/_-][^/]*)?\.(txt|in)")
_LINE = re.compile(rb"(?P<gap>(?:\xef\xbb\xbf)?\s*)(?P<text>\S(?:\\\r?\n|[^\r\n])*)")


def line_parser(path: PurePosixPath) -> Callable[[bytes], Node] | None:
    if _REQUIREMENTS.fullmatch(str(path)):
        return partial(_parse, _requirement)
    return partial(_parse, _member) if _SETS.fullmatch(path.name) else None


def _requirement(line: bytes) -> tuple[Role, bytes | None]:
    package = None if line.startswith(b"-") else package_of(line.partition(b" #")[0].rstrip())
    return Role.KEY if package else Role.POSITIONAL, package


def _member(line: bytes) -> tuple[Role, bytes | None]:
    return Role.MEMBER, None


def _parse(classify: Callable[[bytes], tuple[Role, bytes | None]], text: bytes) -> Node:
    children, end = [], 0
    while match := _LINE.match(text, end):
        line, end = match["text"], match.end()
        role, name = (Role.COMMENT, None) if line.startswith(b"#") else classify(line)
        children.append(Child(match["gap"], Node("line", line, role, name, start=end - len(line))))
    body = Body(b"", children, text[end:])
    return Node("lines", text, read_body=lambda: body)
