"""Running the test command, and getting the outcome of each test."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import quote

from roundtable.checks.runners import RUNNERS
from roundtable.checks.runners.base import Context, Runner, UnreadableReport
from roundtable.checks.runners.installation import install_hooks, skipped_a_runner
from roundtable.checks.runners.report_files import ReportFiles
from roundtable.checks.runners.results import Case, Location, Outcome, Results, worst_of_each
from roundtable.checks.runners.sources import Sources
from roundtable.checks.shell import CommandResult, Shell, without_colour
from roundtable.config.schema import Tooling
from roundtable.core.folders import remove_tree
from roundtable.core.text import clip, one_line
from roundtable.workspace.git import display_path
from roundtable.workspace.ignored import set_up_stamps
from roundtable.workspace.tree import WorkingTree

__all__ = ["Location", "Outcome", "SuiteRun", "run_suite", "runner_variables"]

_PYTEST_SUMMARY = re.compile(r"^[= ]*(\d+ \w.*) in [\d.]+s", re.MULTILINE)
_CANNOT_START = re.compile(
    r"^\S.*: No module named [\w.]+$|: error: unrecognized arguments|can't open file", re.M
)
# make and pnpm end with an exit status of their own when a program that they run is missing.
_PROGRAM_MISSING = re.compile(r"^make.*: \*\*\* .* Error 12[67]$|^sh: .*not found\n\W*ELIFECYCLE", re.M)
_MAX_TRACES, _MAX_TRACE_CHARS = 20, 12_000
_OUR_REPORT_LINE = r"(?m)^-+ generated xml file: {}.*\n"


class SuiteRun(CommandResult):
    """The result of one run of the test command."""

    outcomes: dict[str, Outcome] | None = None  # by test id, where there is a report
    locations: dict[str, Location] = {}  # by test id, where it is known
    # The failed ids in `outcomes` that stand for a whole file or package, which could not be loaded or built.
    unloaded: list[str] = []
    stopped_early: bool = False  # a runner ended before it had run all of its tests
    first_error: str = ""  # one line about the first failure
    # These two are filled only for a run of chosen test files.
    traces: dict[str, str] = {}  # the error and its stack, by the id of a failed test in those files
    written_files: list[str] = []  # the files of the commit or of set-up that the run wrote or deleted

    @property
    def counts(self) -> str:
        """A summary such as "1 failed, 9 passed", from the report or else from pytest's output."""
        if self.outcomes is None:
            return "".join(_PYTEST_SUMMARY.findall(self.output)[-1:])
        tally = Counter(self.outcomes.values())
        parts = [
            f"{tally[outcome]} {outcome}" for outcome in ("failed", "passed", "skipped") if tally[outcome]
        ]
        return ", ".join(parts) or "no tests ran"

    @property
    def headline(self) -> str:
        return self.stopped or self.counts or super().headline

    @property
    def failure_output(self) -> str:
        """The output if the command or a test failed, and otherwise an empty string."""
        return "" if self.exit_status == 0 and not self.named("failed") else self.output

    @property
    def could_not_start(self) -> bool:
        """Whether the command failed before any test ran, for example because the runner is missing."""
        if self.exit_status in (0, None) or self.outcomes:
            return False
        is_missing = _CANNOT_START.search(self.output[:2000]) or _PROGRAM_MISSING.search(self.output[-2000:])
        return self.exit_status in (126, 127) or bool(is_missing)

    def named(self, outcome: Outcome) -> set[str]:
        """Return the ids of the tests that had this outcome."""
        return {test for test, its in (self.outcomes or {}).items() if its == outcome}


def run_suite(
    project: Tooling, shell: Shell, tree: WorkingTree, since: str, only: Sequence[str] = ()
) -> SuiteRun:
    """Run the test command in the worktree, and return its result with each test's outcome.

    `only` names the test files to run, from the top of the repository. A runner may run others too.
    """
    shell = shell.with_declared_env(project)
    context = Context(
        command=project.test_command,
        env=shell.variables,
        sources=Sources(tree.git.cwd, tree.git.records("ls-files")),
        folder=tree.folder,
        hooks=shell.workspace.run_folder.resolve() / "test-report",
        is_sandboxed=not shell.sandbox.is_host,
        has_own_report=bool(project.test_report),
    )
    runners = [runner(context) for runner in RUNNERS]

    def stamps() -> Mapping[str, object]:
        return {**context.sources.stamps(), **set_up_stamps(tree.git, shell.workspace.set_up_files)}

    remove_tree(context.hooks)
    try:
        prelude, command, env = install_hooks(context, runners, only)
        env |= runner_variables(project)
        own_report = _own_report(context, project.test_report) if project.test_report else None
        timeout_s = project.test_timeout_s
        before = stamps() if only else {}
        result = shell.run_guarded(command, tree, since, timeout_s, env, (context.hooks,), prelude)
        result.output = re.sub(_OUR_REPORT_LINE.format(re.escape(str(context.hooks))), "", result.output)
        try:
            results = _collect(runners, own_report, result)
        except UnreadableReport as error:
            problem = one_line(shell.redact(str(error)))
            result.output += f"\n[{problem}]"
            return SuiteRun(**dict(result), first_error=problem)
        if own_report and not results:
            result.output += f"\n[the command wrote no JUnit report at test_report, {project.test_report}]"
        run = _suite_run(result, results, context, shell, only)
        if only:
            run.written_files = sorted(display_path(at) for at, now in stamps().items() if now != before[at])
        return run
    finally:
        remove_tree(context.hooks)  # the reports hold the tests' output, unredacted


def runner_variables(project: Tooling) -> dict[str, str]:
    """Return the variables that keep a runner from waiting for changes, or writing missing snapshots."""
    return {} if "CI" in project.env else {"CI": "true"}


def _own_report(context: Context, place: str) -> ReportFiles:
    """Prepare to read `test_report`. One old file is deleted, since some reporters add to what is there."""
    if context.is_safe(file := context.folder / place):
        file.unlink()
    return ReportFiles(context, context.folder, [place])


def _collect(
    runners: Sequence[Runner], own_report: ReportFiles | None, result: CommandResult
) -> list[Results]:
    """Return the results of each runner that ran. The user's own report replaces their lists of tests."""
    reported = own_report.take() if own_report else None
    results = [each for runner in runners for each in runner.collect(result)]
    if reported is None:
        return results
    return [reported._replace(stopped_early=any(each.stopped_early for each in results))]


def _suite_run(
    result: CommandResult, results: list[Results], context: Context, shell: Shell, only: Sequence[str]
) -> SuiteRun:
    top = f"{context.sources.top}/"
    # A test that the command runs twice is one test.
    cases = worst_of_each(case for each in results for case in _with_unique_ids(each.cases, top))
    failures = [case for case in cases if case.outcome == "failed"]
    stopped_early = any(each.stopped_early for each in results)
    if not cases and (stopped_early or not results):
        return SuiteRun(**dict(result), stopped_early=stopped_early)
    stopped_early |= result.exit_status != 0 and skipped_a_runner(context)
    first = next((case for case in failures if case.error), failures[0] if failures else None)
    error = f"{first.id}: {_cause(first.error)}".removesuffix(": ") if first else ""
    chosen = [case for case in failures if only and case.location.file in (*only, "")]
    return SuiteRun(
        **dict(result),
        outcomes={case.id: case.outcome for case in cases},
        locations={case.id: case.location for case in cases},
        unloaded=[case.id for case in failures if not case.location.name],
        stopped_early=stopped_early,
        first_error=one_line(shell.redact(error).replace(top, "")),
        traces={case.id: _trace(case, top, shell) for case in chosen[:_MAX_TRACES]},
    )


def _trace(case: Case, top: str, shell: Shell) -> str:
    text = shell.redact(without_colour(case.trace or case.error))
    return clip(text.replace(f"file://{quote(top)}", "").replace(top, ""), _MAX_TRACE_CHARS)


def _cause(error: str) -> str:
    """Return an error without colours, jest's advice before a syntax error, and a stack trace."""
    return without_colour(error).split("\nDetails:\n")[-1].partition("\n    at ")[0]


def _with_unique_ids(cases: list[Case], top: str) -> Iterator[Case]:
    """Number the tests that share an id, and take out the worktree's path, which differs between runs."""
    seen, taken = Counter[str](), {case.id for case in cases}
    for case in cases:
        test = plain = case.id.replace(top, "")
        seen[plain] += 1
        if seen[plain] > 1 and case.location.name:
            while (test := f"{plain} #{seen[plain]}") in taken:
                seen[plain] += 1
        yield case._replace(id=test)
