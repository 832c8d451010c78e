"""`--verbose`, which every command accepts, and which prints a log on stderr."""

import os
import sys
from datetime import datetime

import click

from roundtable.cli.output import Terminal
from roundtable.client.verbose import VerboseLog
from roundtable.core.secrets import Redactor, find_secrets
from roundtable.core.text import one_line, printable
from roundtable.doctor.versions import versions
from roundtable_supervisor.log import Line, log

MAX_LINE_CHARS = 1000


def start_log(context: click.Context) -> None:
    """Print the log until the command ends. The option may be given twice, before and after the command."""
    if VerboseLog.current:
        return
    redact = Redactor(find_secrets(os.environ.items(), ()))

    def print_line(line: Line) -> None:
        at = datetime.fromtimestamp(line.at).astimezone().isoformat(timespec="milliseconds")
        text = one_line(redact(f"[{line.source}] {line.text}"), MAX_LINE_CHARS)
        if not (Terminal.is_taken and sys.stderr.isatty()):
            sys.stderr.write(f"{at} {printable(text)}\n")  # one write, so that threads' lines stay whole

    context.find_root().with_resource(VerboseLog(print_line))
    log(", ".join(f"{name} {version}" for name, version in versions().items()))
