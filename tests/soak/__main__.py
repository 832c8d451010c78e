"""`scripts/soak`"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import click

from tests.soak.disk import Disk
from tests.soak.soaking import soak
from tests.support.sandboxes import Podman


@click.command()
@click.option("--minutes", type=click.FloatRange(0.1), default=15, show_default=True)
@click.option("--seed", type=int, default=1, show_default=True)
@click.option(
    "--sandbox",
    type=click.Choice(["host", "bubblewrap", "container"]),
    default="host",
    show_default=True,
    help="For `container`, first run scripts/install-containers, as root.",
)
def main(minutes, seed, sandbox):
    place = Path(tempfile.mkdtemp(prefix="soak-"))
    disk = Disk()  # first, so that Podman sees it too
    with contextlib.closing(Podman()) if sandbox == "container" else contextlib.nullcontext() as podman:
        outcome = soak(place, disk, minutes * 60, seed, sandbox, podman)
    click.echo("\n".join([*outcome.figures, *(f"FAULT: {fault}" for fault in outcome.faults)]))
    if outcome.faults:
        sys.exit(f"The store and the logs are kept in {place}")
    shutil.rmtree(place)
    click.echo("The history is sound.")


main(prog_name="scripts/soak")
