"""Opening a plan in the user's editor."""

from collections.abc import Mapping
from pathlib import Path

import click

from roundtable.cli.output import say, short_path
from roundtable.client.actions import plans
from roundtable.core.errors import ConfigError, RoundtableError
from roundtable.core.text import read_text
from roundtable.views.locate import FoundRun
from roundtable.views.plans import PlanView

MAX_DRAFT_BYTES = 2**20


def edit_in_editor(found: FoundRun, env: Mapping[str, str]) -> PlanView:
    """Let the user edit a run's plan, store it, and return it.

    A draft that cannot be stored stays in the run's folder, and is what the next edit opens.
    """
    plan = plans.plan_to_edit(found)
    draft = found.store.folder.path / plan.run_id / f"plan-{plan.version + 1}.md"
    if not draft.exists():
        draft.parent.mkdir(exist_ok=True)
        draft.write_text(plan.text, encoding="utf-8")
    _run_editor(draft)
    try:
        text = read_text(draft, MAX_DRAFT_BYTES)
        is_changed = text.strip() != plan.text.strip()
        plan = plans.edit_plan(found, env, text, plan.version) if is_changed else plan
    except RoundtableError as error:
        raise ConfigError(
            f"{error}\nThe plan is as it was. Your edit is kept in {short_path(draft)}"
        ) from None
    draft.unlink()
    say("Your edit is stored." if is_changed else "The plan is unchanged.")
    return plan


def _run_editor(file: Path) -> None:
    try:
        click.edit(filename=str(file))
    except (click.ClickException, ValueError) as error:  # ValueError: the variable has an unclosed quote
        raise ConfigError(f"the editor failed ({error})", fix="check $VISUAL and $EDITOR") from None
