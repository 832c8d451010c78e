"""Run `roundtable` commands and their actors as threads of the test's own process.

Starting Python and importing the SDKs is most of what a short run costs, and a test process has paid for that
already. Only the processes are replaced. The command line, the supervisor, the sockets, the writer, git and
the SDKs are the real ones, so a command in this process and a command in a real one can share a store.

- `process` gives a group of threads its own environment, standard streams and signals, through `patches`.
- `commands` runs `roundtable.cli.execute` in such a group.
- `actors` stands in for the fork server, and runs each actor in such a group.
"""

import gc

from tests.support.in_process import actors, patches
from tests.support.in_process.commands import InProcessCommand
from tests.support.in_process.patches import route_streams
from tests.support.in_process.process import assert_nothing_crashed, close_leftover_descriptors

__all__ = [
    "InProcessCommand",
    "assert_nothing_crashed",
    "close_leftover_descriptors",
    "install",
    "route_streams",
]


def install(patch):
    """Put the stand-ins in place, through a `pytest.MonkeyPatch`."""
    gc.set_threshold(50_000)  # as `roundtable.cli.main` does
    patches.install(patch)
    actors.install(patch)
