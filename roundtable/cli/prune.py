"""`roundtable prune`, which removes the details of old finished runs."""

import time

import click

from roundtable.cli.options import DURATION, environment, json_option, root_option
from roundtable.cli.output import short_path, show, show_json, warn
from roundtable.client.pruning.choice import Prunable, choose
from roundtable.client.pruning.removal import Pruned, Pruner
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.text import plural
from roundtable.store.rows import timestamp


@click.command()
@click.option(
    "--older-than",
    type=DURATION,
    required=True,
    help="Only the runs that ended at least this long ago, such as 12h or 30d.",
)
@click.option("--dry-run", is_flag=True, help="List what would be removed, and change nothing.")
@root_option
@json_option
def prune(older_than: float, dry_run: bool, root: Root, as_json: bool) -> None:
    """Remove old finished runs' prompts, events, refs and workspaces.

    Their summaries, reports, statistics and branches are kept. A pruned run cannot be continued.
    """
    if older_than < 0:
        raise click.BadParameter(
            "it cannot be negative; write an age, such as 30d", param_hint="--older-than"
        )
    env = environment()
    choice = choose(root, env, older_than)

    def show_run(run: Prunable) -> None:
        if not as_json:
            show(_run_in_words(run, "would prune" if dry_run else "pruned"))

    if dry_run:
        pruned = Pruned([run for runs in choice.stores.values() for run in runs], choice.kept)
        pruned.problems = choice.problems
        for run in pruned.runs:
            show_run(run)
    else:
        pruned = Pruner(choice, env, show_run, warn).run()
    if as_json:
        show_json({"dry_run": dry_run, "ended_by": timestamp(choice.ended_by)} | _as_json(pruned))
    else:
        lines = [f"kept {each.run.id}: {reason}" for each, reason in pruned.kept]
        lines += [f"edits that may be yours are kept in {place}" for place in pruned.saved]
        show("\n".join([*lines, _total(pruned, choice.ended_by, dry_run)]))
    if pruned.problems:
        raise RoundtableError("\n".join([*pruned.problems, "Put that right, and prune again"]))


def _run_in_words(prunable: Prunable, verb: str) -> str:
    run, details, left = prunable.stored.run, prunable.details, prunable.leftovers
    counts = {"prompt": details.prompts, "event": details.events, "ref": len(left.refs)}
    lost = ", ".join(plural(count, noun) for noun, count in counts.items())
    heading = f"{verb} {run.id} ({run.kind}, {run.status} {_local_time(run.updated_at)}): {lost}"
    return "\n".join([heading, *(f"  {short_path(path)}" for path in left.workspaces)])


def _total(pruned: Pruned, ended_by: float, dry_run: bool) -> str:
    when = f"ended by {_local_time(ended_by)}"
    freed = (
        f" That freed {pruned.freed_bytes / 1e6:,.1f} MB in the store." if pruned.freed_bytes >= 1e5 else ""
    )
    if not pruned.runs:
        return f"No run was pruned.{freed}" if pruned.problems else f"Nothing to prune that {when}.{freed}"
    count = plural(len(pruned.runs), "run")
    if dry_run:
        return f"Would prune {count} that {when}. Nothing was changed."
    return f"Pruned {count} that {when}.{freed}"


def _local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def _as_json(pruned: Pruned) -> dict[str, object]:
    return {
        "pruned": [
            {
                "run_id": each.stored.run.id,
                "kind": each.stored.run.kind,
                "status": each.stored.run.status,
                "ended_at": timestamp(each.stored.run.updated_at),
                **each.details._asdict(),
                "refs": each.leftovers.refs,
                "workspaces": each.leftovers.workspaces,
            }
            for each in pruned.runs
        ],
        "kept": [{"run_id": each.run.id, "reason": reason} for each, reason in pruned.kept],
        "saved": pruned.saved,
        "freed_bytes": pruned.freed_bytes,
        "problems": pruned.problems,
    }
