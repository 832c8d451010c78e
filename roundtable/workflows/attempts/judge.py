"""Asking a judge to choose among attempts that the tests cannot tell apart. It is not told whose they are."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from pydantic import BaseModel

from roundtable.agents.client import AgentClient
from roundtable.agents.question import Answer, Prompt, Question
from roundtable.agents.structured import parse_reply, strict_schema
from roundtable.core.errors import InvalidReply
from roundtable.core.templates import Templates
from roundtable.core.text import one_line
from roundtable.journal.journal import Journal, fingerprint
from roundtable.patches.review import diff_for_review
from roundtable.providers.turn import Turn
from roundtable.providers.vendors import vendor_of
from roundtable.workflows.attempts.lineup import without_waiting
from roundtable.workflows.attempts.records import Candidate
from roundtable.workspace.git import Git

STEP = "attempts/judge"
MIN_DIFF_CHARS = 2000
MIN_NAME_CHARS = 3  # a shorter name would match ordinary code
_PROMPTS = Templates(Path(__file__).with_name("prompts"))


class Ruling(BaseModel):
    """The judge's reply."""

    best: str
    why: str = ""
    its_failed_tests_are_wrong: bool = False


class Pick(NamedTuple):
    """The attempt that the judge prefers."""

    best: Candidate
    why: str
    finds_tests_wrong: bool  # those of other attempts that it fails


@dataclass(frozen=True)
class Judge:
    """The seat that breaks a tie, and the task that the attempts were given."""

    seat: str
    templates: Sequence[Turn]
    task: str

    def choose(
        self, journal: Journal, git: Git, base: str, tied: Sequence[Candidate], authors: Iterable[Turn]
    ) -> Pick:
        """Return the best of the changes made on `base`. Raises `SeatFailed`."""
        # This order depends on the changes and the run, and not on the order of the configuration.
        shuffled = sorted(tied, key=lambda each: fingerprint(journal.run_id, git.tree_id(str(each.commit))))
        labelled, hide = dict(zip(ascii_uppercase, shuffled, strict=False)), _name_hider(authors)

        def build_prompt(turn: Turn) -> Prompt:
            room = max(turn.context_chars // len(tied), MIN_DIFF_CHARS)
            changes = {label: _shown(git, base, each, room, hide) for label, each in labelled.items()}
            schema = strict_schema(Ruling)
            schema["properties"]["best"]["enum"] = list(labelled)
            parts = _PROMPTS.parts("judge.md", task=self.task, changes=changes, room=turn.context_chars)
            return Prompt(parts, schema)

        def accept(answer: Answer) -> Pick:
            ruling = parse_reply(answer.text, Ruling)
            if not (best := labelled.get(ruling.best.upper().removeprefix("CHANGE").strip())):
                raise InvalidReply(f'"best" must be one of {", ".join(labelled)}')
            key = ", ".join(f"{label} is attempt {each.number}" for label, each in labelled.items())
            why = f"{one_line(ruling.why, 600)} ({key})".strip()
            return Pick(best, why, ruling.its_failed_tests_are_wrong)

        # With tools, it could look up the authors in the configuration or in the run's store.
        templates = [without_waiting(turn).without_tools() for turn in self.templates]
        question = Question(STEP, self.seat, templates, build_prompt, is_worth_a_pause=False)
        return AgentClient(journal).ask(question, accept)


def _shown(
    git: Git, base: str, candidate: Candidate, room: int, hide: Callable[[str], str]
) -> dict[str, Any]:
    """Return what the judge sees of a change. The author's summary is left out: its style gives it away."""
    diff, tests = diff_for_review(git, base, str(candidate.commit), room), candidate.tests
    return {
        "files": hide(diff.files),
        "diff": hide(diff.parts[0]),
        "is_cut": len(diff.parts) > 1,
        "evidence": tests and tests.evidence,
        "changed_tests": [hide(each.description) for each in tests.changed] if tests else [],
        "failed_tests": sorted(hide(test) for each in candidate.failed_tests.values() for test in each),
    }


def _name_hider(authors: Iterable[Turn]) -> Callable[[str], str]:
    """Return a function that masks the authors' names in a text, since an agent may sign its code."""
    names = {
        name
        for turn in authors
        for name in (
            turn.provider_name,
            turn.model,
            turn.presumed_model,
            turn.provider.cli or turn.provider.agent,
            vendor_of(turn),
        )
        if name and len(name) >= MIN_NAME_CHARS
    }
    any_name = "|".join(map(re.escape, sorted(names, key=lambda name: (-len(name), name))))
    pattern = re.compile(rf"(?<![^\W_])(?:{any_name})(?![^\W_])", re.IGNORECASE)
    return lambda text: pattern.sub("[name]", text) if names else text
