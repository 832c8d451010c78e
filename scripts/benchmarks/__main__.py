"""The command that runs the benchmarks and prints their table. Each benchmark gives one or more rows."""

import re
import tempfile
from pathlib import Path

import click

from scripts.benchmarks import claims, debates, diffs, landings, large, prompts, remote, runtime, set_ups, web
from scripts.benchmarks.measuring import Trial

ROWS = (
    debates.ROWS
    | prompts.ROWS
    | claims.ROWS
    | runtime.ROWS
    | diffs.ROWS
    | landings.ROWS
    | large.ROWS
    | set_ups.ROWS
    | web.ROWS
    | remote.ROWS
)
HEADING = "| Work | Roundtable | Beside | Ratio | Target |\n|---|--:|---|--:|---|"
PAGE = Path(__file__).parents[2] / "docs/performance.md"


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--quick", is_flag=True, help="Small sizes and few samples, to see that the rows work.")
@click.option("--write", is_flag=True, help="Put the table into docs/performance.md.")
def bench(rows: tuple[str, ...], quick: bool, write: bool) -> None:
    """Measure these ROWS, or all of them."""
    if write and (rows or quick):
        raise click.UsageError("--write takes a whole, full run")
    lines = [HEADING]
    click.echo(HEADING)
    for name in rows or ROWS:
        with tempfile.TemporaryDirectory(prefix="roundtable-bench-") as scratch:
            for result in ROWS[name](Trial(Path(scratch), quick)):
                lines.append(str(result))
                click.echo(result)
    if write:
        old = re.compile(rf"{re.escape(HEADING)}(\n\|.*)*")
        PAGE.write_text(old.sub(lambda _: "\n".join(lines), PAGE.read_text()))


bench(prog_name="scripts/bench")
