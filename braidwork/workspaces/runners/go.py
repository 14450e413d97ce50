"""`go test`, from its verbose output."""

import re
from collections import defaultdict

from braidwork.workspaces.runners.results import Adapter, Case, Outcome, Report, pattern_for

OUTCOMES: dict[str, Outcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_TURN = re.compile(r"=== (RUN|CONT|NAME|PAUSE) +(\S*)$")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_PACKAGE = re.compile(r"(?:ok  |FAIL)\t(\S+)")


def parse(text: str) -> Report:
    cases, finished, current, summary = [], True, "", ""
    outcomes: dict[str, Outcome | None] = {}
    printed = defaultdict[str, list[str]](list)
    for line in text.split("\n"):
        if turn := _TURN.search(line):
            current = turn[2]
            if turn[1] == "RUN":
                outcomes.setdefault(current, None)
        elif (result := _RESULT.search(line)) and result[2] in outcomes:
            if outcomes[result[2]] != "failed":  # with -count, a test runs several times
                outcomes[result[2]] = OUTCOMES[result[1]]
        elif package := _PACKAGE.match(line):  # it follows all of the package's output
            for test, outcome in outcomes.items():
                if summary == "PASS" and outcome in ("failed", None):
                    continue  # a test printed it, as those of a testing library do
                finished &= outcome is not None
                if outcome or line.startswith("FAIL"):
                    name, title = f"{package[1]}.{test}", test.partition("/")[0]
                    message = "\n".join(printed[test])
                    cases.append(Case(name, outcome or "failed", title, "", title, message))
            outcomes.clear()
            printed.clear()
            summary = ""
        elif line in ("PASS", "FAIL"):
            summary = line
        else:
            printed[current].append(line)
    return Report(cases, finished and not outcomes)


ADAPTER = Adapter(parse, pattern_for)
