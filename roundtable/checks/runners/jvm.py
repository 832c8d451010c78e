"""Maven and Gradle. A test's id is its class and its name, such as `com.example.CalcTest::adds`.

Both write JUnit reports into each module's build folder without being asked.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from roundtable.checks.runners.base import Runner, UnreadableReport
from roundtable.checks.runners.report_files import ReportFiles
from roundtable.checks.runners.results import Case, Location, Results
from roundtable.checks.shell import CommandResult

_BUILD_FILES = {"pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"}
_REPORT_FOLDERS = ("target/surefire-reports", "target/failsafe-reports", "build/test-results")
# Gradle's build cache would answer a rerun with the earlier reports.
_GRADLE_OPTIONS = "-Dorg.gradle.continue=true -Dorg.gradle.caching=false"
_NOT_COMPILED = re.compile(
    r"Failed to execute goal \S+:(?:testCompile|test-compile|compile) \S+ on project ([\w.-]+)"
    r"|Execution failed for task '([\w:.-]*:compile\w*)'"
)
_COMPILER_ERROR = re.compile(r"^(?:\[ERROR\] |e: (?:file://)?)?(\S+\.(?:java|kt)):\[?\d.*", re.MULTILINE)
_CRASHED = re.compile(
    r"The forked VM terminated|There was (?:a timeout|an error) in the fork"
    r"|'Gradle Test Executor \d+' finished"
)
_TESTS_FAILED = "There are test failures"
_FAILS_FAST = re.compile(r"--fail-fast|skipAfterFailureCount")
_NO_TESTS = re.compile(r"No tests to run|:test NO-SOURCE")
_RUNS_TESTS = re.compile(r"\b(mvn|gradle)w? [^;&|\n]{0,500}\b(test|verify|check|build)\b")
_MOVES_REPORTS = re.compile(
    r"reportsDirectory|disableXmlReport|<build>\s*<directory>|junitXml|buildDir\w*\s*="
)


class MavenAndGradle(Runner):
    def prepare(self) -> dict[str, str]:
        context, files = self.context, self.context.sources.files
        self._build_files = [file for file in files if file.rpartition("/")[2] in _BUILD_FILES]
        if not self._build_files:
            return {}
        # A Gradle module needs no build file of its own.
        modules = {file[: file.rfind("/") + 1] for file in self._build_files}
        modules |= {file[: file.index("/src/") + 1] for file in files if "/src/" in file}
        places = [module + folder for module in modules for folder in _REPORT_FOLDERS]
        self._reports = ReportFiles(context, context.sources.top, places)
        self._reports.remove_untracked()  # or Gradle would find the tests up to date
        variables = context.extended("GRADLE_OPTS", _GRADLE_OPTIONS)
        if self._ignores_failures:
            variables |= context.extended("MAVEN_OPTS", "-Dmaven.test.failure.ignore=true")
        return variables

    def collect(self, result: CommandResult) -> Iterator[Results]:
        if not self._build_files:
            return
        reports, output = self._take_reports(), result.output
        cases = [*(reports.cases if reports else ()), *self._build_failures(output)]
        has_failed = any(case.outcome == "failed" for case in cases)
        if crash := _CRASHED.search(output):
            cases.append(_failure(crash[0]))
        elif self._ignores_failures and not has_failed and _TESTS_FAILED in output:
            cases.append(_failure(_TESTS_FAILED))
        left_modules = self._has_maven_modules and "Failed to execute goal" in output
        fails_fast = has_failed and _FAILS_FAST.search(self.context.command)
        if reports or cases or self._found_no_tests(result):
            yield Results(cases, bool(crash or left_modules or fails_fast or _NOT_COMPILED.search(output)))

    def _take_reports(self) -> Results | None:
        try:
            return self._reports.take()
        except UnreadableReport as error:
            if self._ignores_failures:  # the exit status cannot decide in their place
                return Results([_failure(str(error))])
            raise

    def _found_no_tests(self, result: CommandResult) -> bool:
        """Return whether a run with no reports had no tests. With `-q`, neither tool says so."""
        is_named = _RUNS_TESTS.search(self.context.command) or _RUNS_TESTS.search(result.output)
        has_run = bool(is_named or _NO_TESTS.search(result.output))
        return has_run and result.exit_status == 0 and not self._moves_reports

    @cached_property
    def _moves_reports(self) -> bool:
        return any(_MOVES_REPORTS.search(self.context.sources.text(file)) for file in self._build_files)

    @cached_property
    def _has_maven_modules(self) -> bool:
        poms = (file for file in self._build_files if file.endswith("pom.xml"))
        return any("<module>" in self.context.sources.text(pom) for pom in poms)

    @cached_property
    def _ignores_failures(self) -> bool:
        """Whether Maven is to go on to the other modules after a test fails.

        It then exits with 0, so it must publish nothing, and its reports must be where we read them.
        """
        command = self.context.command
        only_tests = re.search(r"\bmvnw?\b", command) and not re.search(r"\b(install|deploy)\b", command)
        has_usual_reports = not (self.context.has_own_report or self._moves_reports)
        return bool(only_tests) and self._has_maven_modules and has_usual_reports

    def _build_failures(self, output: str) -> Iterator[Case]:
        sources, error = self.context.sources, _COMPILER_ERROR.search(output)
        file = sources.find(error[1], sources.folder(self.context.folder)) if error else ""
        for module in sorted({maven or gradle for maven, gradle in _NOT_COMPILED.findall(output)}):
            yield Case(module, "failed", Location(file, ""), error[0] if error else "it does not compile")


def _failure(error: str) -> Case:
    """Return a failure that belongs to no single test."""
    return Case("the test run", "failed", Location("", ""), error)
