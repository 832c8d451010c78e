"""`roundtable debate`, which starts, extends or resumes a debate."""

from pathlib import Path
from typing import Any

import click

from roundtable.cli.options import environment, json_option, root_option
from roundtable.client import prefork
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.workflows.debate import nesting


@click.command()
@click.argument("prompt", required=False)
@click.option("--agents", metavar="A,B", help="In speaking order. `roundtable agents` lists them.")
@click.option("--rounds", type=int, metavar="N", help="Default: 1.")
@click.option("--observer", metavar="AGENT", help="Who writes the summary. Default: the built-in observer.")
@click.option("--observer-prompt", metavar="TEXT", help="What the observer is asked.")
@click.option("--title", metavar="TEXT", help="Default: the start of the prompt.")
@click.option("--extend", metavar="ID", help="Go on with a debate that has ended, with the same agents.")
@click.option("--blind", is_flag=True, help="Answer the first round independently, and hide who is who.")
@click.option("--vote", is_flag=True, help="Each agent ranks the others' final answers.")
@click.option("--save", type=click.Path(path_type=Path), metavar="FILE", help="Write the summary there too.")
@click.option(
    "--resume", metavar="ID", help="Finish a debate that was stopped. No finished turn is repeated."
)
@root_option
@json_option
def debate(prompt: str | None, resume: str | None, root: Root, as_json: bool, **options: Any) -> int:
    """Let agents debate PROMPT in turn, and print an observer's summary. PROMPT may be - for stdin."""
    env = environment()
    if nesting.is_inside_a_debate(env):
        raise RoundtableError(nesting.REFUSAL)
    if resume and (
        prompt is not None or any(each is not None and each is not False for each in options.values())
    ):
        raise click.UsageError("--resume finishes a debate as it was asked for; to add to one, use --extend")
    if not root.folder.owner():
        prefork.launch(prefork.tree.modules_for("debate"), env)
    from roundtable.cli.debate_run import run_debate

    return run_debate(root, env, prompt, resume, as_json, options)
