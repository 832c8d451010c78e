"""Asking the user at a terminal what to do with the plan of a run that waits."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import click

from roundtable.cli.output import can_ask, say
from roundtable.cli.plan_editor import edit_in_editor
from roundtable.cli.trust import asking_for_trust
from roundtable.client.actions.plans import read_plan
from roundtable.client.interrupts import Interrupts
from roundtable.client.launch import Launch, RunChanges
from roundtable.client.launch.follow_up import continue_run
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.core.escape import escape_controls
from roundtable.journal.records import Run
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.locate import FoundRun
from roundtable.views.runs import run_verdict
from roundtable.views.store import Store

_ANSWERS = ("accept", "edit", "comment", "stop")


def is_to_be_asked(run: Run) -> bool:
    """Return whether the run waits for a decision that the user is there to make."""
    has_a_terminal = can_ask()
    return run.status == "waiting" and has_a_terminal and not Interrupts.count


def ask_about_plan(folder: ProjectFolder, run: Run, project: Path, env: Mapping[str, str]) -> Launch | None:
    """Show the plan and ask. Return the launch that builds or revises it, or None to leave the run waiting.

    `project` is the run's project file, or else its root's folder.
    """
    file = project if project.is_file() else None
    found = FoundRun(Store(folder), run, Root.at(project.parent if file else project, env), file)
    try:
        with Interrupts().raising():
            comment, version = _decide(found, env)
    except (click.Abort, KeyboardInterrupt):  # the user chose to stop, or pressed Ctrl-C or Ctrl-D
        return None
    go_on = partial(continue_run, found, env, comment, RunChanges(), say, plan_version=version)
    launch = asking_for_trust(go_on)
    return launch if isinstance(launch, Launch) else None


def _decide(found: FoundRun, env: Mapping[str, str]) -> tuple[str | None, int]:
    """Return the user's comment, or None if they accept, and the version of the plan that they saw."""
    verdict = run_verdict(found.store, found.run)
    while True:
        plan = read_plan(found)
        say(f"\n{plan.text}")
        for item in verdict.attention if verdict else ():
            say(escape_controls(f"! {item.heading}: {item.text}"))
        match click.prompt("[a]ccept, [e]dit, [c]omment or [s]top", value_proc=_answer, err=True):
            case "accept":
                return None, plan.version
            case "comment":
                if comment := click.prompt("What should change", "", show_default=False, err=True).strip():
                    return comment, plan.version
            case "edit":
                try:
                    edit_in_editor(found, env)
                except ConfigError as error:
                    say(f"error: {error}")
            case _:
                raise click.Abort


def _answer(typed: str) -> str:
    word = {"y": "accept", "yes": "accept", "n": "stop", "no": "stop"}.get(
        typed := typed.strip().lower(), typed
    )
    if answer := word and next((each for each in _ANSWERS if each.startswith(word)), None):
        return answer
    raise click.BadParameter("type a, e, c or s")
