"""JUnit XML: from ctest, and from any runner through the `test_report` setting."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from braidwork.workspaces.runners.results import Adapter, Case, Outcome, Report, pattern_for

_ENTITIES = re.compile(r"\s*(?:(?><\?.*?\?>|<!--.*?-->)\s*)*+<!DOCTYPE[^>]*\[", re.DOTALL)


def parse(text: str) -> Report:
    if _ENTITIES.match(text):
        raise ValueError("it may define entities, which can expand without limit")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise ValueError(str(error)) from None
    return Report(list(_cases(root, ())))


def _cases(parent: ElementTree.Element, suites: tuple[str, ...]) -> Iterator[Case]:
    if (name := parent.get("name")) and not parent.tag.endswith("testsuites"):
        suites = (*suites, name)
    for child in parent:
        if child.tag.rpartition("}")[2] == "testcase":
            yield _case(child, suites)
        else:
            yield from _cases(child, suites)


def _case(test: ElementTree.Element, suites: tuple[str, ...]) -> Case:
    name = test.get("name", "")
    group = test.get("classname", "")
    if group != name and group in ("", "test"):  # Node gives every test the class "test"
        group = ".".join(suites) or name
    problems = test.findall("{*}failure") + test.findall("{*}error")
    is_skipped = test.find("{*}skipped") is not None or test.get("status") in ("disabled", "notrun")
    outcome: Outcome = "failed" if problems else "skipped" if is_skipped else "passed"
    said = [text for one in problems for text in (one.get("message"), one.text)]
    message = "\n".join(filter(None, [*said, test.findtext("{*}system-out")]))
    title = re.split(r"[\[(]", name)[0].strip()
    file = test.get("file", "").removeprefix("./")
    return Case(name if group == name else f"{group}.{name}", outcome, title, file, name, message)


ADAPTER = Adapter(parse, pattern_for)
