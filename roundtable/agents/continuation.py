"""Going on from an attempt that was cut off: the edits that the next one starts from, and what it is told."""

from collections.abc import Sequence
from pathlib import Path

from roundtable.core.secrets import Redactor
from roundtable.core.templates import Templates
from roundtable.core.text import clip
from roundtable.journal.records import Attempt
from roundtable.providers.stream import Outcome
from roundtable.providers.turn import Place, Turn
from roundtable.workspace import branch, unfinished

_PROMPTS = Templates(Path(__file__).with_name("prompts"))


def continued(turn: Turn, place: Place | None, attempts: Sequence[Attempt], redact: Redactor) -> Turn:
    """Return the turn for a step's next attempt, with a note on the edits that earlier ones left at `place`.

    A seat in agent mode finds them in its files. Any other is shown them, and they are not applied.
    """
    if not (place and place.work):
        return turn
    workspace = place.workspace
    unfinished.save_after_crash(workspace, place.work, place.commit)
    # A finished turn is followed by another only if its edits were refused, and then those are dropped.
    if was_refused := bool(attempts and attempts[-1].result.get("commit")):
        workspace.edits.add_saved(place.work, place.commit, place.commit)
    edits = unfinished.latest(workspace, place.work, place.commit)
    edits_files, files, diff = turn.mode == "agent", [], ""
    if edits and edits_files:
        files = [redact(file.path) for file in branch.changed_files(workspace.objects, place.commit, edits)]
    elif edits:
        diff = clip(redact(branch.diff(workspace.objects, place.commit, edits)), turn.context_chars // 4)
    note = _PROMPTS.parts(
        "continue.md",
        files=files,
        diff=diff,
        was_refused=edits_files and was_refused,
        was_lost=edits_files and bool(attempts) and attempts[-1].status == "lost",
    )
    own_place = turn.place and turn.place.model_copy(update={"keeps_edits": not was_refused})
    return turn.model_copy(update={"prompt": [*turn.prompt, *note], "place": own_place})


def outcome_of(attempts: Sequence[Attempt]) -> Outcome:
    """Return the last attempt's outcome, with the ignored files of the attempts that it went on from."""
    outcome = Outcome.model_validate(attempts[-1].result)
    for earlier in reversed(attempts[:-1] if outcome.commit else ()):
        if earlier.result.get("commit"):
            break
        outcome.left_out = earlier.result.get("left_out", {}) | outcome.left_out
    return outcome


def has_unfinished_edits(attempts: Sequence[Attempt]) -> bool:
    """Return whether a step has no answer yet, and one of its attempts was cut off with edits."""
    is_unanswered = bool(attempts) and attempts[-1].status != "done" and "commit" not in attempts[-1].result
    return is_unanswered and any(each.result.get("has_unfinished_edits") for each in attempts)


def limit_reached(attempts: Sequence[Attempt]) -> str:
    """Return the key of the agent's limit that last cut a step off since the run was resumed, or ""."""
    for attempt in reversed(attempts):
        if (failure := attempt.failure) and not attempt.ignored_for_retry:
            if failure.code == "out_of_turns":
                return "max_turns"
            if failure.kind == "timeout":
                return "timeout_s"
    return ""
