"""jest and vitest, which have the same JSON report."""

import json
from collections.abc import Iterator
from typing import Annotated

from pydantic import BaseModel, Field

from braidwork.workspaces.runners.native import select
from braidwork.workspaces.runners.results import Adapter, Case, Outcome, Report

OUTCOMES: dict[str, Outcome] = {"passed": "passed", "failed": "failed"}


class _Test(BaseModel):
    title: str
    status: str
    suites: Annotated[list[str], Field(alias="ancestorTitles")]
    messages: Annotated[list[str] | None, Field(alias="failureMessages")] = None


class _File(BaseModel):
    name: str
    status: str
    message: str = ""
    tests: Annotated[list[_Test], Field(alias="assertionResults")]


class _Run(BaseModel):
    files: Annotated[list[_File], Field(alias="testResults")]


def parse(text: str) -> Report:
    files = _Run.model_validate(json.loads(text)).files
    return Report([case for file in files for case in _cases(file)])


def _cases(file: _File) -> Iterator[Case]:
    for test in file.tests:
        path = [*test.suites, test.title]
        yield Case(
            " > ".join([file.name, *path]),
            OUTCOMES.get(test.status, "skipped"),
            test.title,
            file.name,
            selector=test.title,
            message="\n".join(test.messages or ()),
        )
    if file.status == "failed" and all(test.status != "failed" for test in file.tests):
        prefix = f"{file.name} > "  # it did not load
        yield Case(file.name, "failed", file=file.name, message=file.message, prefix=prefix)


ADAPTER = Adapter(parse, select)
