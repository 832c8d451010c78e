"""Posting the findings of a pull request's review, as one review with line comments."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from roundtable.checks.findings import CheckedFinding
from roundtable.config.root import Root
from roundtable.core.templates import Templates
from roundtable.forges.errors import Rejected
from roundtable.forges.posts import LinePost, Post
from roundtable.forges.protocol import Forge
from roundtable.forges.records import Review
from roundtable.views.reviews import ReviewView
from roundtable.workspace.file_changes import file_changes
from roundtable.workspace.git import Git
from roundtable.workspace.source import top_of
from roundtable_supervisor.locks import locked

MAX_LINE_COMMENTS = 30  # the forges are slow to take more, and may limit the rate
_TEMPLATES = Templates(Path(__file__).parent / "templates")
_HUNK = re.compile(r"@@ \S+ \+(\d+)(?:,(\d+))?")


@dataclass(frozen=True)
class Posted:
    review: Review
    is_new: bool  # or an earlier command had posted it


def post_review(root: Root, env: Mapping[str, str], view: ReviewView, forge: Forge) -> Posted:
    """Post a finished review, unless the pull request has it already. Refuted findings are only counted."""
    facts, key = view.facts, f"review/{view.run.id}"
    change = facts.choices.change
    assert change.pull
    number, folder = change.pull.number, facts.workspace.source.subfolder
    in_the_diff = _lines_in_the_diff(Git(top_of(root.path, env), env), change.base, change.compared)
    findings = [each for each in facts.findings if each.status != "refuted"]
    on_lines = [
        each
        for each in findings
        if any(each.line in hunk for hunk in in_the_diff.get(folder + each.path, ()))
    ][:MAX_LINE_COMMENTS]

    def post(on_lines: list[CheckedFinding]) -> Posted:
        others = [each for each in findings if each not in on_lines]
        body = _TEMPLATES.text("review.md", view=view, facts=facts, others=others, folder=folder)
        lines = [
            LinePost(folder + each.path, each.line, Post(_TEMPLATES.text("finding.md", finding=each)))
            for each in on_lines
        ]
        return Posted(forge.post_review(number, change.head, Post(body, key), lines), is_new=True)

    (run_folder := root.folder.path / view.run.id).mkdir(parents=True, exist_ok=True)
    with locked(run_folder):  # two commands may post one review at once
        if earlier := next((each for each in forge.reviews(number) if each.key == key), None):
            return Posted(earlier, is_new=False)
        if on_lines:
            with contextlib.suppress(Rejected):  # the forge's diff may differ from ours
                return post(on_lines)
        return post([])


def _lines_in_the_diff(git: Git, base: str, head: str) -> dict[str, list[range]]:
    """Return the lines of each file's new version that the diff shows. Only those can take a comment."""
    found: dict[str, list[range]] = {}
    for file in file_changes(git, base, head):
        for header in filter(None, map(_HUNK.match, file.hunks)):
            start, count = map(int, header.groups("1"))
            found.setdefault(file.path, []).append(range(start, start + count))
    return found
