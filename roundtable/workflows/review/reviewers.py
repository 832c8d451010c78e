"""The review's steps that call a model: asking for findings, and for a broken test to be mended."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from roundtable.agents.client import AgentClient
from roundtable.agents.grammar import tightened
from roundtable.agents.question import Prompt, Question
from roundtable.agents.structured import parse_reply, strict_schema
from roundtable.checks.findings import MAX_TESTS, CheckedFinding, Finding, FindingsReply, mended_tests
from roundtable.checks.model_tests import ModelTest
from roundtable.journal.journal import Journal, keyed_step
from roundtable.patches.review import ReviewDiff, diff_for_review
from roundtable.providers.turn import Place, Turn
from roundtable.workflows.review.prompts import PROMPTS
from roundtable.workflows.review.spec import ReviewSpec
from roundtable.workflows.review.workspaces import scratch
from roundtable.workspace.view import ShownFile, Snapshot

MAX_COMMITS_SHOWN = 30
MIN_PART_CHARS = 2000


class Reviewers:
    """Puts questions about the change to the reviewers. Different reviewers may be asked at once."""

    def __init__(self, spec: ReviewSpec, journal: Journal, test_command: str) -> None:
        self._spec, self._client, self._test_command = spec, AgentClient(journal), test_command
        self._change, git = spec.choices.change, spec.workspace.objects
        base, head = self._change.base, self._change.head
        rooms = {name: min(turn.context_chars for turn in turns) for name, turns in spec.seats.items()}
        diffs = {
            room: diff_for_review(git, base, self._change.compared, max(room, MIN_PART_CHARS))
            for room in {*rooms.values()}
        }
        self.diffs: dict[str, ReviewDiff] = {name: diffs[room] for name, room in rooms.items()}
        log = git.run(
            "log", f"-{MAX_COMMITS_SHOWN}", "--no-show-signature", "--format=- %s", head, f"^{base}", "--"
        )
        self._commits = log.decode(errors="replace")

    def review(self, name: str, part: int) -> list[CheckedFinding]:
        """Return a reviewer's findings in one part of the diff. The first part is number 1."""
        parts = self.diffs[name].parts
        step = keyed_step(f"review-{part}" if len(parts) > 1 else "review", name, parts[part - 1])
        findings = self._ask(name, part, step, "review.md")
        return [CheckedFinding.of(finding, name) for finding in findings if finding.text.strip()]

    def mend(self, name: str, part: int, broken: Sequence[CheckedFinding]) -> list[ModelTest | None]:
        """Show a reviewer why its tests gave no result. Return each finding's new test, or None."""
        step = keyed_step("mend", name, self.diffs[name].parts[part - 1])
        return mended_tests(broken, self._ask(name, part, step, "mend.md", broken=broken))

    def _ask(self, name: str, part: int, step: str, template: str, **values: Any) -> list[Finding]:
        seats = self._spec.seats
        prompt = partial(self._prompt, name, template, values | {"diff": self.diffs[name], "part": part})
        question = Question(step, name, seats[name], prompt, parallel_calls=len(seats))
        return self._client.ask(question, lambda answer: parse_reply(answer.text, FindingsReply).findings)

    def _prompt(self, name: str, template: str, values: dict[str, Any], turn: Turn) -> Prompt:
        diff = values["diff"].parts[values["part"] - 1]
        parts = PROMPTS.parts(
            template,
            commits=self._commits,
            instructions=self._instructions,
            pull=self._change.pull,
            view=lambda: self._snapshot.view(f"test\n{diff}", turn.context_chars),
            test_command=self._test_command,
            folder=self._spec.workspace.source.subfolder,
            max_tests=MAX_TESTS,
            mode=turn.mode,
            room=turn.context_chars,
            **values,
        )
        schema = strict_schema(FindingsReply)
        schema = tightened(schema, 0, []) if turn.provider.is_embedded else schema
        return Prompt(parts, schema, self._place(name) if turn.mode == "read" else None)

    def _place(self, name: str) -> Place:
        """Return a worktree for this reviewer alone, since a seat locks the one that it works in."""
        workspace = scratch(self._spec.workspace, f"reviewer-{list(self._spec.seats).index(name) + 1}")
        if not workspace.is_ready:
            workspace.create(self._change.read)
            workspace.mark_ready(True)
        return Place(workspace=workspace, commit=self._change.read)

    @cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self._spec.workspace, self._change.read)

    @cached_property
    def _instructions(self) -> ShownFile | None:
        """The repository's instructions for agents. A pull request does not get to write its own."""
        if self._change.pull:
            return Snapshot(self._spec.workspace, self._change.base).instructions
        return self._snapshot.instructions
