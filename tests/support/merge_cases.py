"""Each case is one text, in which `«base¦ours¦theirs¦merged»` marks what differs."""

import re

import pytest

from braidwork.workspaces.syntax import CannotMerge, merge_file


def versions(case):
    return [
        re.sub("«(.*?)»", lambda m, i=i: [*m[1].split("¦"), ""][i], case, flags=re.S).encode()
        for i in range(4)
    ]


def cases(table):
    return pytest.mark.parametrize(("path", "case"), table.values(), ids=list(table))


def merged_or_none(path, base, ours, theirs):
    try:
        return merge_file(path, base, ours, theirs).text
    except CannotMerge:
        return None
