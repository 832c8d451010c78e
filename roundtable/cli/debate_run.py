"""Running a debate in the foreground, for `roundtable debate` and `roundtable mcp call`."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click

from roundtable.cli.output import say
from roundtable.cli.transcript import TranscriptPrinter
from roundtable.cli.verdict import show_verdict
from roundtable.client.follower import RunFollower, client_for
from roundtable.client.launch import Launch, debate
from roundtable.config.root import Root
from roundtable.core.text import well_formed
from roundtable.journal.records import Run
from roundtable.workflows.debate.preflight import DebatePreflight
from roundtable.workflows.debate.requests import MAX_PROMPT_CHARS, DebateRequest
from roundtable.workflows.debate.spec import DebateSpec


def run_debate(
    root: Root,
    env: Mapping[str, str],
    prompt: str | None,
    resume: str | None,
    as_json: bool,
    options: Mapping[str, Any],
) -> int:
    """Start, extend or resume a debate, print it as it goes, and return the exit status."""
    root.reader.verify()
    preflight = DebatePreflight(root, env, say)
    show_result = partial(show_verdict, root.folder, project=root.path, as_json=as_json)
    if resume:
        launch = debate.prepare_resume(root, preflight, resume)
    else:
        launch = debate.prepare(root, preflight, _request(prompt, **options))
    if isinstance(launch, Run):
        say(f"{launch.id} has already concluded.")
        return show_result(launch)
    return follow_debate(launch, env, on_stderr=as_json, show_result=show_result)


def follow_debate(
    launch: Launch, env: Mapping[str, str], *, on_stderr: bool, show_result: Callable[[Run], int]
) -> int:
    """Print a debate until it ends, and return the exit status that `show_result` gives."""
    assert isinstance(launch.spec, DebateSpec)
    client = client_for(launch.spec, env)
    with RunFollower(
        launch, env, client, TranscriptPrinter(client, launch.spec, on_stderr=on_stderr)
    ) as follower:
        with follower.following():
            if not follower.wait():
                follower.cancel("it was stopped from its terminal")  # else `start` would resume it
        run = follower.run()
        assert run, "a debate is stored before it is followed"
        return show_result(run)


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
