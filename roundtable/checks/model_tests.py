"""Running a test file that a model has written against a commit, and saying what happened.

Callers use `TestRunner.check_test`, so the test runs in the run's sandbox and within its time limit.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator

from roundtable.checks.failure_causes import Cause, cause_of
from roundtable.checks.shell import Shell
from roundtable.checks.suite import SuiteRun
from roundtable.checks.test_code.definitions import Definitions
from roundtable.checks.test_code.roles import Roles
from roundtable.checks.test_code.snapshot import Snapshot
from roundtable.core.errors import InvalidReply
from roundtable.core.text import clip, listing, one_line
from roundtable.journal.journal import StepResult
from roundtable.workspace.edits import Draft
from roundtable.workspace.workspace import Workspace

MAX_TEST_CHARS = 100_000
MAX_OUTPUT_CHARS = 6000

CheckOutcome = Literal[
    "failed",  # an assertion failed, on every run
    "raised",  # the code under test raised, on every run
    "passed",  # every test in the file was reported as passed, on every run
    "unloaded",  # the file could not be imported or compiled
    "faulty",  # the test itself raised, as for a misspelt name or a function that does not exist
    "not_run",  # it was skipped or not collected, or the runner does not report single tests
    "refused",  # its path overwrites a file, leaves the workspace, or is not that of a test
    "hung",
    "flaky",
    "wrote_files",  # it changed tracked files, or those of set-up, while it ran
]
# How many runs must agree before an outcome counts.
_RUNS: dict[CheckOutcome, int] = {"failed": 3, "raised": 3, "passed": 2}
_REASONS: dict[Cause, str] = {  # what decides for a file with several failures comes first
    "hung": "it ran into the runner's time limit",
    "failed": "an assertion failed",
    "raised": "the code under test raised an error",
    "faulty": "the test itself raised an error",
}

Text = Annotated[str, BeforeValidator(lambda said: "" if said is None else said)]


class ModelTest(BaseModel):
    """A new test file from a model. Its path is from the project's folder."""

    path: Text = ""
    content: Text = ""


class TestCheck(StepResult):
    """What happened when a model's test was run."""

    outcome: CheckOutcome
    reason: str  # a phrase for people and models, such as "an assertion failed"
    output: str = ""  # the failure's trace, or else what the test command printed
    tests: list[str] = []  # the ids of the file's tests, as far as the runner has reported them
    left_out: list[str] = []  # of a file that passed: the tests that it defines and that were not reported

    @property
    def headline(self) -> str:
        return self.reason

    @property
    def shows_a_bug(self) -> bool:
        """Whether the test ran and failed because of the code under test."""
        return self.outcome in ("failed", "raised")

    @property
    def is_broken(self) -> bool:
        """Whether the test is mistaken, or else uses a name that the code does not have yet."""
        return self.outcome in ("unloaded", "faulty")

    @property
    def can_be_mended(self) -> bool:
        """Whether the test's author may get a result by correcting the file or its path."""
        return self.is_broken or self.outcome in ("refused", "not_run")


def add_test(test: ModelTest, commit: str, shell: Shell, test_command: str) -> str:
    """Return a commit that adds a test to `commit`. Raise `InvalidReply` unless it is a new test file."""
    workspace, shown = shell.workspace, one_line(test.path, 200)
    before, path = Snapshot(workspace.objects, commit), path_from_top(test, shell)
    if len(test.content) > MAX_TEST_CHARS:
        raise InvalidReply(f"`{shown}` has more than {MAX_TEST_CHARS:,} characters")
    if path in before:
        raise InvalidReply(f"`{shown}` exists already, and a test may only add a file")
    draft = Draft(workspace, commit, shell.redact)
    draft.write(test.path, test.content)
    if draft.leave_out_ignored():
        raise InvalidReply(f"git ignores `{shown}`")
    after = Snapshot(workspace.objects, draft.commit())
    role = Roles(before, after, workspace.source.subfolder, test_command, known=()).of(path)
    if role == "settings":
        raise InvalidReply(f"`{shown}` would change how the tests run")
    if role != "test" or path not in after:
        raise InvalidReply(f"`{shown}` is not a test file: it must define a test, and be named as tests are")
    return after.commit


def without_tests(workspace: Workspace, commit: str, tests: Sequence[ModelTest]) -> str:
    """Return a commit that lacks whatever files `commit` has at the paths of these tests."""
    git = workspace.objects
    paths = [workspace.source.subfolder + posixpath.normpath(test.path) for test in tests]
    return git.commit(git.tree_with(commit, dict.fromkeys(paths)), commit, "Without the tests' paths")


def path_from_top(test: ModelTest, shell: Shell) -> str:
    """Return a test's path from the top of the repository."""
    return shell.workspace.source.subfolder + posixpath.normpath(test.path)


def check_test(
    test: ModelTest,
    commit: str,
    shell: Shell,
    test_command: str,
    run: Callable[[str, Sequence[str]], SuiteRun],
) -> TestCheck:
    """Add a test to a commit and run it, several times if it gives a result.

    `run` runs the test command at a commit, for the files that it is given.
    """
    try:
        with_test = add_test(test, commit, shell, test_command)
    except InvalidReply as refusal:
        return TestCheck(outcome="refused", reason=str(refusal))
    path, files = path_from_top(test, shell), Snapshot(shell.workspace.objects, with_test)
    is_code = code_under_test(files, shell.workspace.source.subfolder, test_command, path)
    written_anyway: set[str] | None = None

    def run_once() -> TestCheck:
        nonlocal written_anyway
        result = run(with_test, [path])
        if result.written_files and not result.stopped:
            if written_anyway is None:  # the command itself may write some, such as a lock file
                written_anyway = set(run(commit, [path]).written_files)
            if written := sorted(set(result.written_files) - written_anyway):
                return TestCheck(outcome="wrote_files", reason=f"it changed {listing(written, 5)} as it ran")
        check = read_result(result, path, is_code)
        if check.outcome == "passed":
            check.left_out = _left_out(test, [result.locations[each].name for each in check.tests])
        return check

    first = run_once()
    for _ in range(_RUNS.get(first.outcome, 1) - 1):
        again = run_once()
        if again.outcome != first.outcome and not (again.shows_a_bug and first.shows_a_bug):
            reason = f"it is flaky: {first.reason}, and on another run {again.reason}"
            return TestCheck(outcome="flaky", reason=reason, output=first.output or again.output)
    return first


def _left_out(test: ModelTest, reported: list[str]) -> list[str]:
    """Return the tests of a file that are not among the `reported` names, as when a marker deselects one."""
    defined = Definitions(test.path, test.content)
    ran = {defined.get(name) for name in reported}

    def is_a_helper(name: str) -> bool:  # such as the fixture `test_data`
        return len(re.findall(rf"\b{re.escape(name)}\b", test.content)) > 1

    return [name for name in defined.tests if defined.get(name) not in ran and not is_a_helper(name)]


def code_under_test(files: Snapshot, folder: str, test_command: str, test_file: str) -> Callable[[str], bool]:
    """Return a function that says whether a stack frame's file is code under test, for `cause_of`."""
    roles = Roles(files, files, folder, test_command, known=())

    def is_code(frame: str) -> bool:
        # A runner gives paths from the folder in which it was started.
        ending = "/" + posixpath.normpath(frame).replace("../", "")
        found = [file for file in files.entries if f"/{file}".endswith(ending)]
        return test_file not in found and any(
            roles.of(file) not in ("test", "support", "settings") for file in found
        )

    return is_code


def read_result(run: SuiteRun, path: str, is_code: Callable[[str], bool]) -> TestCheck:
    """Return what one run of the test command says about the tests in the file `path`."""
    outcomes = run.outcomes or {}
    own = [test for test, at in run.locations.items() if at.file == path and at.name]
    if own and {at.file for at in run.locations.values()} == {path, ""}:
        # vitest's unhandled errors have no file.
        own = [test for test, at in run.locations.items() if at.name]

    def check(outcome: CheckOutcome, reason: str, output: str = run.output) -> TestCheck:
        return TestCheck(outcome=outcome, reason=reason, output=clip(output, MAX_OUTPUT_CHARS), tests=own)

    if run.stopped:
        return check("hung", f"the test command {run.stopped}")
    traces = {
        cause_of(run.traces[test], path, is_code): run.traces[test]
        for test in own[::-1]
        if test in run.traces
    }
    for cause, reason in _REASONS.items():
        if cause in traces:
            return check(cause, reason, traces[cause])
    if any(run.locations[test].file == path for test in run.unloaded) or (run.unloaded and not own):
        return check("unloaded", "it could not be loaded or compiled")
    if run.outcomes is None:
        return check("not_run", f"the test command gave no result for it ({run.headline})")
    if not own:
        return check("not_run", "the test command did not run it")
    if any(outcomes[test] != "passed" for test in own):
        return check("not_run", "it was skipped")
    if run.stopped_early and not run.named("failed"):
        return check("not_run", "the test runner ended early")
    return check("passed", "it passed", "")
