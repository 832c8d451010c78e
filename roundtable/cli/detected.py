"""Shows the set-up and test commands that `new` and `init` found."""

from roundtable.cli.output import show
from roundtable.config.schema import Tooling
from roundtable.doctor.detection import NO_TESTS


def show_commands(tooling: Tooling) -> None:
    if tooling.setup_command:
        show(f"  setup  {tooling.setup_command}")
    show(f"  tests  {tooling.test_command or NO_TESTS}")
    if tooling.python:
        show(f"  python {tooling.python}")


def commands_as_json(tooling: Tooling) -> dict[str, str | None]:
    return {"setup_command": tooling.setup_command, "test_command": tooling.test_command or None}
