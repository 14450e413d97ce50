"""Records the tests that unittest's runner runs."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import Any
from unittest.suite import TestSuite

from braidwork_record import VARIABLE, Record


def hook(runner_class: Any) -> None:
    plain_run = runner_class.run

    def run(runner: Any, test: Any) -> Any:
        # A pytest that has not loaded the plugin leaves the variable in place for its tests.
        if VARIABLE not in os.environ or "PYTEST_CURRENT_TEST" in os.environ:
            return plain_run(runner, test)
        record, make_result, ended = Record("unittest"), runner._makeResult, []
        suite = test if record.only is None else _selected(test, record.only)
        if record.keep_going:
            runner.failfast = False

        def make_recording_result() -> Any:
            result = make_result()
            plain_stop = result.stopTest

            def stop(test: Any) -> None:
                ended.append(test)
                plain_stop(test)

            result.stopTest = stop
            return result

        runner._makeResult = make_recording_result
        record.start()
        result = plain_run(runner, suite)
        del runner._makeResult
        _add_all(record, result, ended)
        record.close(finished=not result.shouldStop)
        if record.keep_going:
            result.wasSuccessful = lambda: True
        return result

    runner_class.run = run


def _selected(suite: Any, only: dict[str, list[str]]) -> Any:
    def tests_of(item: Any) -> Iterator[Any]:
        if not isinstance(item, TestSuite):
            yield item
            return
        for part in item:
            yield from tests_of(part)

    wanted = {selector for selectors in only.values() for selector in selectors}

    def is_wanted(test: Any) -> bool:
        parts = _selector(test).split(".")
        return any(".".join(parts[: end + 1]) in wanted for end in range(len(parts)))

    return TestSuite(filter(is_wanted, tests_of(suite)))


def _selector(test: Any) -> str:
    """Return a test's id, or the class or module whose setup or import it stands for."""
    id: str = test.id()
    if not hasattr(test, "_testMethodName"):  # such as "setUpClass (module.Class)"
        return id.rpartition("(")[2].rstrip(")")
    return test._testMethodName if id.startswith("unittest.loader.") else id


def _add_all(record: Record, result: Any, ended: list[Any]) -> None:
    outcomes = {test.id(): (test, "passed", "") for test in ended}
    for test, _ in (*result.skipped, *result.expectedFailures):
        if not hasattr(test, "test_case"):  # a subtest
            outcomes[test.id()] = test, "skipped", ""
    surprises = [(test, "Unexpected success.") for test in result.unexpectedSuccesses]
    for test, message in (*result.failures, *result.errors, *surprises):
        whole = getattr(test, "test_case", test)  # unittest names a subtest only when it fails
        outcomes[whole.id()] = whole, "failed", message
    for name, (test, outcome, message) in outcomes.items():
        source = getattr(sys.modules.get(type(test).__module__), "__file__", None)
        file = record.relative(source) if source else ""
        selector = _selector(test)
        record.add(
            name=name,
            outcome=outcome,
            title=selector.rpartition(".")[2],
            file="" if file.startswith("..") else file,
            selector=selector,
            prefix="" if selector == name else f"{selector}.",
            message=message,
        )
