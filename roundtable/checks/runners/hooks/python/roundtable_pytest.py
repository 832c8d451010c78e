"""A pytest plugin that keeps each session's JUnit report, and collects only the files that were asked for.

`sitecustomize.py` adds it to PYTEST_PLUGINS.
"""

from __future__ import annotations

import json
import os
import shutil
import time
from pathlib import Path
from typing import Any

import pytest

HOOKS = Path(__file__).parents[1]
RAN_TO_THE_END = (0, 1, 5)  # pytest's exit statuses: all passed, some failed, and no tests
NO_TESTS = 5

# A test may start pytest with another PYTHONPATH, where this plugin could not be imported.
_others = [name for name in os.environ.pop("PYTEST_PLUGINS", "").split(",") if name not in ("", __name__)]
if _others:
    os.environ["PYTEST_PLUGINS"] = ",".join(_others)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    # A session that a test starts is no part of the suite. Those of xdist's workers report to the first.
    if os.environ.get("ROUNDTABLE_IN_RUNNER") != str(HOOKS):
        config.pluginmanager.register(Recorder(config))
    elif str(getattr(config.option, "xmlpath", "")).startswith(str(HOOKS)):
        config.option.xmlpath = None


class Recorder:
    def __init__(self, config: Any) -> None:
        self._config, self._stopped_early, self._was_interrupted = config, True, False
        self._notes = HOOKS / "results" / f"{time.time_ns()}-{os.getpid()}.pytest.json"
        self._report = self._notes.with_suffix(".xml")
        settings = json.loads((HOOKS / "settings.json").read_text())
        self._only, self._has_own_report = set(map(Path, settings["only"])), settings["has_own_report"]
        if self._only and config.getoption("tbstyle", None) in ("no", "line"):
            config.option.tbstyle = "short"  # the report must say where an error was raised
        # A part of the suite would miss a threshold of coverage.
        measures_coverage = config.getoption("cov_source", None)
        if measures_coverage or "COVERAGE_RUN" in os.environ:
            self._only = set()
        os.environ["ROUNDTABLE_IN_RUNNER"] = str(HOOKS)
        if str(getattr(config.option, "xmlpath", "")).startswith(str(HOOKS)):
            config.option.xmlpath = str(self._report)
        self._has_started = False

    def pytest_sessionstart(self) -> None:
        self._has_started = not self._config.option.collectonly
        self._write_notes()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        report = (yield).get_result()
        report.result = [node for node in report.result if self._is_wanted(node)]

    def pytest_keyboard_interrupt(self) -> None:
        self._was_interrupted = True

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        was_stopped = session.shouldfail or session.shouldstop or self._was_interrupted
        self._stopped_early = bool(was_stopped) or exitstatus not in RAN_TO_THE_END
        if self._only and exitstatus == NO_TESTS:  # the files may be those of the command's next runner
            session.exitstatus = 0

    def pytest_unconfigure(self) -> None:
        os.environ.pop("ROUNDTABLE_IN_RUNNER", None)
        users_own = Path(
            self._config.invocation_params.dir, getattr(self._config.option, "xmlpath", "") or ""
        )
        if users_own != self._report and users_own.is_file() and not self._has_own_report:
            shutil.copyfile(users_own, self._report)
        self._write_notes()

    def _is_wanted(self, node: Any) -> bool:
        is_module = isinstance(node, pytest.Module) and not isinstance(node, pytest.Package)
        return (
            not (self._only and is_module) or Path(getattr(node, "path", None) or node.fspath) in self._only
        )

    def _write_notes(self) -> None:
        if self._has_started:
            root = getattr(self._config, "rootpath", None) or self._config.rootdir
            self._notes.write_text(json.dumps({"root": str(root), "stopped_early": self._stopped_early}))
