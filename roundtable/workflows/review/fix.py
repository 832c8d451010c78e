"""Turning a review's findings into the task of a pipeline, and into the commit that it starts from."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from roundtable.checks.findings import CheckedFinding
from roundtable.config.task import GivenTests
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import Redactor
from roundtable.workflows.review.facts import Facts
from roundtable.workflows.review.prompts import PROMPTS
from roundtable.workspace.edits import Draft
from roundtable.workspace.workspace import Workspace


@dataclass(frozen=True)
class Fix:
    """What a pipeline needs in order to fix a review's findings."""

    task: str
    tests: GivenTests  # those of the confirmed findings


def fix_run_id(review_id: str) -> str:
    """Return the id of the pipeline that fixes a review. It is fixed, so that a second try resumes it."""
    return f"{review_id}-fix"


def prepare_fix(facts: Facts, workspace: Workspace, text: str, redact: Redactor) -> Fix:
    """Commit the confirmed findings' tests, and write the task. `text` is what the user adds to it."""
    git, head = workspace.objects, facts.choices.change.head
    if not git.commit_id(head):
        raise ConfigError(f"the reviewed commit, {head[:10]}, is gone", fix="run `roundtable review` again")
    folder, taken, draft = workspace.source.subfolder, set(git.entries(head)), Draft(workspace, head, redact)
    paths: dict[str, str] = {}  # by the test's content
    go_tests: set[str] = set()
    confirmed: list[tuple[CheckedFinding, str]] = []
    for finding in facts.with_status("confirmed"):
        assert finding.test
        assert finding.check
        content, path = finding.test.content, posixpath.normpath(finding.test.path)
        # Go does not compile a package in which two files define the same test.
        ids = set(finding.check.tests if path.endswith(".go") else ())
        if content not in paths and not ids & go_tests:
            paths[content] = path = next(each for each in _names(path) if folder + each not in taken)
            draft.write(path, content)
            taken.add(folder + path)
            go_tests |= ids
        confirmed.append((finding, paths.get(content, "")))
    files = [folder + path for path in paths.values()]
    task = PROMPTS.text("fix.md", confirmed=confirmed, unverified=facts.with_status("unverified"), text=text)
    return Fix(task.strip(), GivenTests(parent=head, commit=workspace.keep(draft.commit()), files=files))


def _names(path: str) -> Iterator[str]:
    """Yield a test's path, and then others that a runner also collects, such as `a_2_test.go`."""
    yield path
    for number in count(2):
        yield re.sub(r"(_test)?\.[^/]*$", rf"_{number}\g<0>", path, count=1)
