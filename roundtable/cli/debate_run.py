"""A debate under the command that asked for it."""

import contextlib
import os
import shlex
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click

from roundtable.cli.common import nearby, say, show, show_json
from roundtable.cli.transcript import TranscriptPrinter
from roundtable.client.follower import RunFollower, modules_for
from roundtable.client.supervisor import SupervisorClient, tree
from roundtable.config.root import Root
from roundtable.core.errors import Interrupted, RoundtableError
from roundtable.core.text import well_formed
from roundtable.journal.commands import StopRun
from roundtable.store.rpc import write
from roundtable.store.writer import Command
from roundtable.workflows.debate.commands import ResumeDebate
from roundtable.workflows.debate.lookup import bill_of, named_debate, result_of
from roundtable.workflows.debate.preflight import DebatePreflight
from roundtable.workflows.debate.records import Debate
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
            return _show_verdict(root, earlier, as_json)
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
        lambda: _show_verdict(root, named_debate(root.folder, spec.run_id), as_json),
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


def _show_verdict(root: Root, ended: Debate, as_json: bool) -> int:
    conclusion, status = ended.conclusion, ended.run.status
    for problem in conclusion.problems:
        say(f"{'error' if status == 'failed' else status}: {problem}")
    try:
        if as_json:
            show_json(result_of(root.folder, ended, with_turns=True))
        elif conclusion.summary:
            click.secho("── Summary", bold=True)
            show(f"{conclusion.summary}\n")
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python would flush again at exit, and fail
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    say(f"{ended.line} · {bill_of(root.folder, ended)}")
    if conclusion.saved_to:
        say(f"  saved   {nearby(conclusion.saved_to)}")
    elsewhere = "" if root.path == Path.cwd() else f" --root {shlex.quote(str(nearby(root.path)))}"
    if status == "succeeded":
        say(f"  next    roundtable debate PROMPT --extend {ended.id}{elsewhere}")
    else:
        first = (
            f"raise budget.{cap}, then: " if (cap := ended.run.halted_by) not in (None, "usage_limit") else ""
        )
        say(f"  next    {first}roundtable debate --resume {ended.id}{elsewhere}")
    return Interrupted.exit_status if ended.run.exit_status is None else ended.run.exit_status
