"""pytest, unittest and `node --test`, whose hooks write a `Report` as JSON."""

import json
from collections.abc import Sequence

import pydantic

from braidwork.workspaces.runners.results import Adapter, Case, Report

_REPORT = pydantic.TypeAdapter(Report)


def parse(text: str) -> Report:
    return _REPORT.validate_python(json.loads(text))


def select(cases: Sequence[Case]) -> str:
    """List each file with its selectors."""
    files: dict[str, list[str]] = {}
    for case in cases:
        files.setdefault(case.file, []).append(case.selector)
    return json.dumps(files)


ADAPTER = Adapter(parse, select)
