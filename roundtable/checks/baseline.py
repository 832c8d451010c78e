"""The baseline: the test run on the start. A run is refused if no change could be judged against it."""

from roundtable.checks.suite import SuiteRun
from roundtable.config.schema import Tooling
from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line

# The baseline of a start that has no test runner.
NO_TESTS = SuiteRun(exit_status=0, output="", outcomes={})


def baseline_problem(tooling: Tooling, baseline: SuiteRun) -> str:
    """Return why changes cannot be judged against this baseline and what to do about it, or ""."""
    if baseline.could_not_start:
        return (
            f"test_command cannot start ({baseline.headline}): {one_line(baseline.output, 600)}\n"
            "Check the command, set `python` to the project's interpreter, or install it in setup_command"
        )
    if baseline.stopped:
        return (
            f"on the starting commit, the test command {baseline.stopped}\n"
            "Raise test_timeout_s, or give a test_command that ends sooner"
        )
    has_failed = baseline.named("failed") or (baseline.outcomes is None and baseline.exit_status != 0)
    if tooling.test_gate == "no_new_failures" and has_failed and not baseline.named("passed"):
        return (
            f"no test passes on the starting commit ({baseline.headline}), so `no_new_failures` has nothing "
            f"to compare. The first error: {one_line(baseline.first_error or baseline.output, 600)}\n"
            "Check setup_command, copy_files and env, or set `test_gate: pass` if the task is to fix them"
        )
    return ""


def require_usable_baseline(tooling: Tooling, baseline: SuiteRun) -> None:
    """Raise `ConfigError` for a broken baseline, unless `allow_broken_baseline` is set."""
    if not tooling.allow_broken_baseline and (problem := baseline_problem(tooling, baseline)):
        raise ConfigError(f"{problem}. To go on anyway, set `allow_broken_baseline: true`")
