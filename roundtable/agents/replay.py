"""Deciding whether a finished call's answer still stands when its run is resumed.

A prompt can differ from the stored one for two reasons. If the user has changed a setting that went into
it, the answer is to another question, and the resume is refused. If not, a new release of Roundtable has
only reworded the prompt, and the answer is used.
"""

import difflib
import sqlite3
from collections.abc import Mapping, Sequence

from roundtable.agents.question import Question, Request, Settings
from roundtable.core.errors import InputChanged
from roundtable.core.text import listing, one_line
from roundtable.journal.journal import fingerprint
from roundtable.journal.records import Attempt

MAX_DIFF_LINES = 10


def hashes_of(settings: Settings | None) -> dict[str, str]:
    """Return a short hash of each setting, by key. An attempt stores these in place of the values."""
    return {key: fingerprint(value)[:16] for key, value in (settings or {}).items()}


def request_answered_by(
    db: sqlite3.Connection,
    attempt: Attempt,
    question: Question,
    requests: Sequence[Request],
    used_results: Mapping[str, float],
) -> Request:
    """Return the one of `requests` that a finished attempt answers, or raise `InputChanged` if none does.

    `used_results` says when each earlier step was done. A step that is newer than the attempt has been done
    again, which happens only when the user changes that step's settings.
    """
    if identical := next((each for each in requests if each.input_hash == attempt.input_hash), None):
        return identical
    if requests[0].settings is None:
        return requests[0]

    same_provider = [each for each in requests if each.turn.provider_name == attempt.provider]
    if not same_provider:
        now = requests[0].turn.provider_name
        raise _changed(attempt, f"Its provider was `{attempt.provider}` and is now `{now}`.")
    request = next((each for each in same_provider if each.turn.model == attempt.model), None)
    if not request:
        was, now = (model or "the default" for model in (attempt.model, same_provider[0].turn.model))
        raise _changed(attempt, f"Its model was `{was}` and is now `{now}`.")

    old_prompt = attempt.prompt_text(db)
    before = attempt.settings or hashes_of(question.settings_in_old_prompt(old_prompt))
    # A setting that was not stored with the attempt cannot be compared, and counts as unchanged.
    keys = [key for key, now in hashes_of(request.settings).items() if before.get(key, now) != now]
    redone = [step for step, began_at in used_results.items() if began_at > attempt.began_at]
    if not keys and not redone:
        return request
    cause = listing(keys) if keys else f"a setting of step {listing(redone)}"
    lines = _changed_lines(old_prompt, request.turn.text)
    raise _changed(attempt, "\n".join([f"You changed {cause}. Its prompt differs:", *lines]))


def _changed(attempt: Attempt, difference: str) -> InputChanged:
    return InputChanged(
        f"cannot resume: step {attempt.name} has finished, and its input has changed since. {difference}\n"
        "Undo the change and resume, or start a new run"
    )


def _changed_lines(old: str, new: str) -> list[str]:
    diff = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm=""))[2:]
    lines = [f"  {line[0]} {one_line(line[1:], 200)}" for line in diff if not line.startswith("@@")]
    return lines[:MAX_DIFF_LINES]
