"""The one workspace where the table's tests run. It is set up once, and again when a lock file changes."""

import contextlib
import fnmatch
import re
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from roundtable.checks.gate import TestVerdict, judge
from roundtable.checks.imports import escapes_the_guard
from roundtable.checks.setting_up import set_up
from roundtable.checks.shell import Shell
from roundtable.checks.suite import SuiteRun, gives_a_report, run_suite
from roundtable.errors import ConfigError
from roundtable.files import write_whole
from roundtable.journal.journal import fingerprint
from roundtable.landing.site import Site
from roundtable.text import one_line
from roundtable.workspace.branch import differences
from roundtable.workspace.excludes import is_among
from roundtable.workspace.git import SUBMODULE

LOCK_FILES = (
    *("*.lock", "*.lockb", "*.lockfile", "*-lock.json", "*-lock.yaml", "npm-shrinkwrap.json", "package.json"),
    *("*requirements*.txt", "*constraints*.txt", "pyproject.toml", "pylock*.toml", "setup.py", "setup.cfg"),
    *("environment.y*ml", "go.mod", "go.sum", "Cargo.toml", "pom.xml", "*.gradle", "*.gradle.kts"),
)
_NAMES_A_LOCK_FILE = re.compile("|".join(map(fnmatch.translate, LOCK_FILES))).match
_NO_BASELINE = SuiteRun(exit_status=0, output="")
_BEARS_ON_TESTS = {"test_command", "test_report", "test_timeout_s", "python", "env", "setup_command"}


class _SetUp(BaseModel):
    key: str  # of all that it was made from
    base: str
    prepared: str  # the base, with whatever set-up changed


class Bench:
    def __init__(self, site: Site, check: Callable[[], None], known: dict[str, SuiteRun]) -> None:
        """`known` holds the latest runs, by tree: one landing's result is the next one's baseline."""
        self._site, self._workspace, self._git, self._known = (
            site,
            site.workspace,
            site.workspace.objects,
            known,
        )
        self._shell = Shell(site.workspace, site.command_env, site.config.python, site.redact, check)
        self._note = site.workspace.run_folder / "set-up.json"
        if site.config.sandbox.kind not in (None, "host"):
            raise ConfigError(
                site.document.complaint(
                    ("sandbox", "kind"), "tests can only run on the host; set `kind: host`"
                )
            )
        if escapes_the_guard(site.config.test_command):
            problem = "with -I, -E or `env -i` the tests could import the checkout's code; leave that out"
            raise ConfigError(site.document.complaint(("test_command",), problem))

    def test(self, commit: str, before: str, command: str | None = None) -> tuple[TestVerdict, SuiteRun]:
        runs = []
        for _ in range(self._site.config.test_retries + 1):
            runs.append(self._run(commit, before, command))
            if (
                verdict := judge("pass", _NO_BASELINE, runs) if command else self._judge(runs, before)
            ).passed:
                break
        return verdict, runs[-1]

    def _judge(self, runs: list[SuiteRun], before: str) -> TestVerdict:
        """The baseline is run only if it could change the verdict."""
        config, run = self._site.config, runs[-1]
        if run.could_not_start:
            fix = "Check test_command in config.yaml, set `python`, or install it in setup_command"
            raise ConfigError(f"the tests cannot start ({run.headline}): {one_line(run.output, 600)}. {fix}")
        is_clean = run.exit_status == 0 and run.named("passed") and not run.named("failed")
        baseline = self._known.get(self._key(before))
        if not baseline and not is_clean and gives_a_report(config):
            baseline = self._run(before, before, None)
        verdict = judge(config.test_gate, baseline or _NO_BASELINE, runs)
        has_no_tests = (
            baseline and run.outcomes == baseline.outcomes == {} and run.exit_status == baseline.exit_status
        )
        if has_no_tests and config.test_gate == "no_new_failures":
            verdict.problem = ""
        return verdict

    def _run(self, commit: str, before: str, command: str | None) -> SuiteRun:
        tooling = self._site.config.model_copy(update={"test_command": command} if command else {})
        with self._workspace.at(self._prepared(commit)) as tree:
            run = run_suite(tooling, self._shell, tree, before)
        if not command and not run.stopped:
            self._known[self._key(commit)] = run
            for oldest in list(self._known)[:-8]:
                del self._known[oldest]
        return run

    def _key(self, commit: str) -> str:
        return fingerprint(self._git.tree_id(commit), self._site.config.model_dump(include=_BEARS_ON_TESTS))

    def _prepared(self, commit: str) -> str:
        """The commit with what set-up made or changed, in a workspace that is ready for it."""
        key, made = self._set_up_key(commit), None
        with contextlib.suppress(OSError, ValidationError):
            made = _SetUp.model_validate_json(self._note.read_bytes())
        if not (made and made.key == key and self._workspace.is_ready and self._git.commit_id(made.prepared)):
            self._note.unlink(missing_ok=True)
            self._workspace.let_go()
            prepared, _ = set_up(self._site.config, self._shell, self._site.copies, commit)
            made = _SetUp(key=key, base=commit, prepared=prepared)
            write_whole({self._note: made.model_dump_json()})
        ours = differences(self._git, made.base, made.prepared)
        for path in differences(self._git, made.base, commit) if ours else ():
            ours.pop(path, None)  # what is being tested outranks set-up's version of it
        return self._git.commit(self._git.tree_with(commit, ours), commit, "Set-up") if ours else commit

    def _set_up_key(self, commit: str) -> str:
        config, checkout = self._site.config, self._workspace.source.checkout
        assert checkout
        locks = {
            path: entry.object_id
            for path, entry in self._git.entries(commit).items()
            if entry.mode == SUBMODULE
            or (config.setup_command and _is_a_lock_file(path))
            or is_among(path, self._site.copies)  # a patch's version, which the next reset would delete
        }
        copies = {name: _last_change(checkout / name) for name in self._site.copies}
        return fingerprint(locks, copies, config.setup_command, config.python, config.env)


def _is_a_lock_file(path: str) -> bool:
    *folders, name = path.split("/")
    is_in_requirements = folders[-1:] == ["requirements"] and name.endswith((".txt", ".in"))
    return is_in_requirements or bool(_NAMES_A_LOCK_FILE(name))


def _last_change(copied: Path) -> int:
    """A folder's own time says nothing of edits to the files in it."""
    return max([copied.stat().st_mtime_ns, *(each.lstat().st_mtime_ns for each in copied.rglob("*"))])
