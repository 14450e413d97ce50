"""A pytest plugin that records each test, and can run only some."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import pytest
from braidwork_record import VARIABLE, Record


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    if hasattr(config, "workerinput"):  # a worker of pytest-xdist, whose controller records
        _configure(config, *config.workerinput.get("braidwork", (None, False)))
    elif VARIABLE in os.environ:
        config.pluginmanager.register(_Recorder(config))


def _configure(config: Any, only: dict[str, list[str]] | None, keep_going: bool) -> None:
    if keep_going:
        config.option.maxfail, config.option.continue_on_collection_errors = 0, True
    if only is not None:
        config.pluginmanager.register(_TestSelector(only))
        if hasattr(pytest, "version_tuple"):  # before pytest 7, that hook had other parameters
            config.pluginmanager.register(_FileSelector(only))


def _selector(nodeid: str) -> str:
    """Name a test within its file. Parameters are left out, as their ids can vary between runs."""
    return nodeid.partition("::")[2].partition("[")[0]


def _file(item: Any) -> str:
    # pytest 7 has the new names, and the old ones only with its plugin `legacypath`.
    path: str = os.path.realpath(getattr(item, "path", None) or item.fspath)
    return path


class _TestSelector:
    def __init__(self, only: dict[str, list[str]]) -> None:
        self._only = {file: set(selectors) for file, selectors in only.items()}

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [
            item
            for item in items
            if self._only.get(_file(item), set()) & {"", _selector(item.nodeid)}
        ]


class _FileSelector:
    def __init__(self, only: dict[str, list[str]]) -> None:
        self._only = only

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_module = collection_path.is_file() and collection_path.name != "__init__.py"
        return (is_module and os.path.realpath(collection_path) not in self._only) or None


class _Recorder:
    def __init__(self, config: Any) -> None:
        self._only: dict[str, list[str]] | None = None
        self._ended = 0
        self._failures = 0
        self._record = record = Record("pytest")
        self._rootdir = Path(getattr(config, "rootpath", None) or config.rootdir)
        self._files: dict[str, str] = {}
        if record.only is not None:
            self._only = {record.absolute(file): its for file, its in record.only.items()}
        _configure(config, self._only, record.keep_going)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        self._record.start()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["braidwork"] = self._only, self._record.keep_going

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._add(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._ended += report.when == "teardown"
        # pytest-rerunfailures has the outcome "rerun", for a failure that it will retry.
        if report.failed or report.skipped or (report.passed and report.when == "call"):
            self._add(report)

    def _add(self, report: Any) -> None:
        self._failures += report.failed
        path, _, rest = report.nodeid.partition("::")
        if path not in self._files:
            self._files[path] = self._record.relative(self._rootdir / path)
        file, selector = self._files[path], _selector(report.nodeid)
        crash = getattr(report.longrepr, "reprcrash", None)
        message = f"{crash.path}:{crash.lineno}: {crash.message}" if crash else report.longrepr
        self._record.add(
            name=f"{file}::{rest}" if rest else file,
            outcome=report.outcome,
            title=selector.rpartition("::")[2],
            file=file,
            selector=selector,
            prefix="" if rest else f"{file}::",
            message=str(message) if report.failed else "",
        )

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        finished = self._ended >= session.testscollected or session.config.option.collectonly
        self._record.close(finished=finished)
        # A plugin such as pytest-cov fails the session by counting a failure that is no test's.
        only_tests_failed = session.exitstatus == 1 and session.testsfailed <= self._failures
        none_selected = session.exitstatus == 5 and self._only is not None
        if self._record.keep_going and (only_tests_failed or none_selected):
            session.exitstatus = 0
