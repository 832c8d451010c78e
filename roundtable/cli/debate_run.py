"""A debate under the command that asked for it."""

import contextlib
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click

from roundtable.cli.common import say
from roundtable.cli.transcript import TranscriptPrinter
from roundtable.cli.verdict import show_verdict
from roundtable.client.follower import RunFollower, modules_for
from roundtable.client.supervisor import SupervisorClient, tree
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.text import well_formed
from roundtable.journal.commands import StopRun
from roundtable.store.rpc import write
from roundtable.store.writer import Command
from roundtable.workflows.debate.commands import ResumeDebate
from roundtable.workflows.debate.lookup import named_debate
from roundtable.workflows.debate.preflight import DebatePreflight
from roundtable.workflows.debate.requests import MAX_PROMPT_CHARS, DebateRequest
from roundtable.workflows.debate.spec import DebateSpec


def hold_a_debate(
    root: Root,
    env: Mapping[str, str],
    prompt: str | None,
    resume: str | None,
    as_json: bool,
    options: Mapping[str, Any],
) -> int:
    root.reader.verify()
    convener = DebatePreflight(root, env, say)
    opening: Command
    if resume:
        earlier = named_debate(root.folder, resume)
        if earlier.run.status == "running":
            raise RoundtableError(f"{earlier.id} is still running")
        if earlier.run.status == "succeeded":
            say(f"{earlier.id} has already concluded.")
            return show_verdict(root.folder, earlier.run, project=root.path, as_json=as_json)
        spec = convener.spec(earlier.id, earlier.agenda)
        opening = ResumeDebate(run_id=spec.run_id, budget=spec.budget)
    else:
        spec, opening = convener.plan(_request(prompt, **options))
    root.create()
    return attend(
        spec,
        opening,
        env,
        as_json,
        lambda: show_verdict(
            root.folder, named_debate(root.folder, spec.run_id).run, project=root.path, as_json=as_json
        ),
    )


def attend(
    spec: DebateSpec, opening: Command | None, env: Mapping[str, str], quiet: bool, then: Callable[[], int]
) -> int:
    """See a debate through under this command. `then` reports, before an owner waits for others' runs."""
    host = SupervisorClient(
        spec.folder, env, spec.redact, [*tree.FOR_A_DEBATE, *modules_for(spec.seats.values())]
    )
    transcript = TranscriptPrinter(host, spec, on_stderr=quiet)
    attendant = RunFollower(host, transcript, partial(tree.for_debate, spec, tethered=True))
    try:
        with attendant.attending():
            if opening:
                write(host.call, spec.redact, opening)
            if not attendant.see_through():
                _cancel(host, spec.run_id)
        return then()
    finally:
        attendant.leave()


def _cancel(host: SupervisorClient, run_id: str) -> None:
    """Or `start` would pick up what the user has just stopped."""
    stop = StopRun(run_id=run_id, status="cancelled", problem="it was stopped from its terminal")
    with contextlib.suppress(RoundtableError):  # it ended first
        write(host.call, host.redact, stop)


def _request(
    prompt: str | None, agents: str | None, rounds: int | None, save: Path | None, **options: Any
) -> DebateRequest:
    if prompt is None:
        raise click.UsageError('give a PROMPT: roundtable debate "Which queue?" --agents claude,codex')
    if prompt == "-":
        prompt = sys.stdin.buffer.read(4 * MAX_PROMPT_CHARS + 1).decode("utf-8-sig", "replace")
    options |= {key: well_formed(value) for key, value in options.items() if isinstance(value, str)}
    return DebateRequest(
        prompt=well_formed(prompt),
        agents=[name.strip() for name in agents.split(",") if name.strip()] if agents else None,
        rounds=1 if rounds is None else rounds,
        summary_path=save and save.expanduser().absolute(),
        may_replace_file=save is not None,
        **options,
    )
