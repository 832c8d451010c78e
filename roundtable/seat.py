"""Taking a turn: begin the step, ask the provider in the right folder, and commit the result."""

import os
import re
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from roundtable.calling import Call, write
from roundtable.errors import RoundtableError
from roundtable.journal.commands import BeginStep, FinishStep, Grant, ModelCall, StepKey
from roundtable.keys import Redactor
from roundtable.providers import provider_for
from roundtable.providers.failures import CutShort, ProviderError
from roundtable.providers.stream import Stream, ToolPreview, reservation
from roundtable.providers.turn import Turn
from roundtable.text import last_words, listing, well_formed
from roundtable.workspace import unfinished
from roundtable.workspace.tree import WorkingTree
from roundtable.workspace.workspace import Workspace

LIVE_CHARS = 4000


class Job(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    key: StepKey
    sitting: str
    seat: str
    input_hash: str
    is_repair: bool = False
    may_pass_caps: bool = False
    keeps_cut_reply: bool = False
    notes: list[str] = []  # on the prompt. They are stored with the reply, for a replay to find
    secrets: dict[str, str] = {}
    turn: Turn


class Outcome(BaseModel):
    """What a turn gave, beside its text."""

    commit: str | None = None  # agent mode: the workspace as the agent left it
    warnings: list[str] = []
    tools: list[ToolPreview] = []
    session_id: str | None = None
    answering_model: str | None = None


def take_turn(job: Job, call: Call, cancelled: threading.Event, on_begin: Callable[[Stream], None]) -> Grant:
    """The result is committed here, not by the conductor, so a paid reply survives the conductor's death."""
    turn, redact = job.turn, Redactor(job.secrets)
    model_call = ModelCall(
        seat=job.seat,
        provider=turn.provider_name,
        model=turn.model,
        prompt=turn.prompt,
        is_repair=job.is_repair,
        reservation=reservation(turn),
        may_pass_caps=job.may_pass_caps,
        slots=turn.provider.slots,
    )
    begin = BeginStep(key=job.key, sitting=job.sitting, input_hash=job.input_hash, call=model_call)
    grant = Grant.model_validate(write(call, redact, begin))
    if grant.allowance is None:
        return grant

    stream, outcome, error = Stream(turn, grant.allowance, cancelled), Outcome(warnings=job.notes), None
    on_begin(stream)
    try:
        _answer_in_place(turn, stream, outcome)
        if not stream.text.strip() and turn.mode != "agent":
            raise ProviderError("invalid_output", "the reply is empty")
    except ProviderError as failure:
        if isinstance(failure, CutShort) and job.keeps_cut_reply and stream.text.strip():
            outcome.warnings.append("the reply was cut off before its end")
        else:
            error = failure
    except (RoundtableError, OSError) as failure:
        error = ProviderError("rejected", str(failure), advice="")
    outcome.tools = stream.tools
    outcome.session_id, outcome.answering_model = _label(stream.session_id), _label(stream.model)
    finish = FinishStep(
        key=job.key,
        reply=stream.text,
        result=outcome.model_dump(mode="json", exclude_defaults=True),
        failure=error and error.failure,
        usage=stream.usage(error),
    )
    write(call, redact, finish)
    return grant


def words_so_far(stream: Stream, redact: Redactor) -> str:
    """For a live display. The last word waits until it is whole, because half a key cannot be redacted."""
    said = re.sub(r"(?<!\S)\S*\Z", "", last_words(redact(stream.text), LIVE_CHARS))
    return "".join(f"  {redact(f'{tool.name} {tool.input}')}\n" for tool in stream.tools[-5:]) + said.rstrip()


def _answer_in_place(turn: Turn, stream: Stream, outcome: Outcome) -> None:
    provider, place = provider_for(turn.provider), turn.place
    if turn.provider.type == "api" and place is None:
        provider.answer(turn, Path(os.devnull), stream)  # it runs no program, so it needs no folder
    elif place is None:
        # Empty, because some CLIs inline any file that a prompt names, even with their tools off.
        with tempfile.TemporaryDirectory(prefix="roundtable-", ignore_cleanup_errors=True) as nowhere:
            provider.answer(turn, Path(nowhere), stream)
    elif place.live_checkout:
        provider.answer(turn, place.live_checkout, stream)  # nothing is ever undone there
    else:
        workspace, editing = place.workspace, turn.mode == "agent"
        with workspace.at(place.commit, editing=editing) as tree:
            if editing and place.keeps_edits:
                unfinished.take_up(workspace, tree)
            workspace.begin_watch(tree)
            try:
                provider.answer(turn, tree.folder, stream)
                if editing:
                    outcome.commit = workspace.take_edits(tree)
            finally:
                outcome.warnings += _tidy_up(workspace, tree, editing)


def _tidy_up(workspace: Workspace, tree: WorkingTree, editing: bool) -> list[str]:
    """Leave nothing that the tests would see and the branch would lack. Returns warnings."""
    undone = [] if editing else tree.undo_changes()
    added, altered = workspace.end_watch(tree)
    if editing:
        found = {
            "edits inside a submodule cannot be kept": tree.changed_submodules(),
            f"git ignores these new files, so they were moved to {workspace.set_aside_folder}": added,
            "the engineer altered ignored files, which the tests see and the branch lacks": altered,
        }
    else:
        found = {"a read-mode seat changed files, which was undone": undone + added + altered}
        if altered:
            workspace.mark_ready(False)  # only a new set-up brings them back
    return [f"{what}: {listing(paths)}" for what, paths in found.items() if paths]


def _label(value: object) -> str | None:
    """A provider can put anything where a name belongs."""
    return well_formed(value[:200]) if isinstance(value, str) else None
