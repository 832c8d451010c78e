"""The existing tests that a proposal changes, as far as that is known without running any."""

from collections.abc import Iterator, Sequence

from roundtable.checks.changed_tests import ChangedTest
from roundtable.checks.test_code import TestChanges
from roundtable.checks.test_code.definitions import Definitions
from roundtable.checks.test_code.snapshot import Snapshot
from roundtable.landing.records import Proposal
from roundtable.landing.replies import ChangedTestRecord
from roundtable.landing.repository import LandingRepo, commits_of
from roundtable.workspace.git import display_path


def changed_tests_of(
    repo: LandingRepo, target: str, proposal: Proposal, found_by_a_run: Sequence[ChangedTest]
) -> list[ChangedTestRecord]:
    """Return the changed tests that a test run has found, and then the others that the patch's text shows.

    `target` is a commit of the checkout or branch that the proposal would land on.
    """
    found: list[ChangedTestRecord] = [
        {"test": test.test, "file": test.file, "how": test.how, "text": test.description}
        for test in found_by_a_run
    ]
    git, folder = repo.workspace.objects, repo.workspace.source.subfolder
    before, after = commits_of(git, target, folder, repo.load(proposal.changes))
    command = repo.environment.test_setup.at(repo.workspace, before).tooling.test_command
    code = TestChanges(git, before, after, folder, command, ())
    known = {(test.file, test.name) for test in found_by_a_run}
    in_the_text = _in_the_text(code, Snapshot(git, before), Snapshot(git, after))
    return found + [each for each in in_the_text if (each["file"], each["test"]) not in known]


def _in_the_text(code: TestChanges, before: Snapshot, after: Snapshot) -> Iterator[ChangedTestRecord]:
    def tests_in(files: Snapshot, path: str) -> dict[str, str]:
        """Return the body of each test in a file, by name."""
        found = Definitions(path, files.text(path))
        return {name: test.body for name in found.tests if (test := found.get(name))}

    now = {path: tests_in(after, path) for path in (*code.edited, *code.added)}
    bodies = {body for tests in now.values() for body in tests.values()}
    for path in code.edited:
        file, old = display_path(path), tests_in(before, path)
        if not old:  # such as a snapshot, a fixture or a helper
            yield {"test": file, "file": file, "how": "edited", "text": f"{file} is changed or deleted"}
        for name in (name for name, body in old.items() if body not in bodies):
            if name in now[path]:
                yield {"test": name, "file": file, "how": "edited", "text": f"{name} in {file} is edited"}
            else:
                yield {"test": name, "file": file, "how": "removed", "text": f"{name} in {file} is removed"}
    for file in map(display_path, code.settings):
        yield {"test": file, "file": file, "how": "settings", "text": f"{file} changes how the tests are run"}
