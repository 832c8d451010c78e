"""The `symbols` command."""

from pathlib import Path

import click

from roundtable.cli.options import json_option
from roundtable.cli.output import show, show_json
from roundtable.core.text import well_formed
from roundtable.symbols import is_supported, read_source, symbols_in


@click.command()
@click.option("--path", metavar="FILE", required=True, help="Any source file, in a project or not.")
@click.option(
    "--root",
    "folder",
    type=click.Path(path_type=Path),
    default=".",
    metavar="DIR",
    help="The folder that FILE is taken from. Default: .",
)
@json_option
def symbols(path: str, folder: Path, as_json: bool) -> None:
    """List a file's symbols: kind, name, path, first line and last line."""
    file = folder.expanduser() / path
    is_unsupported = file.is_file() and not is_supported(path)  # it is not read, so its size does not matter
    records = [
        {
            "kind": symbol.kind,
            "name": symbol.name,
            "path": well_formed(path),
            "start_line": symbol.start_line,
            "end_line": symbol.end_line,
        }
        for symbol in ([] if is_unsupported else symbols_in(path, read_source(file)))
    ]
    if as_json:
        show_json(records)
    elif records:
        show("\n".join("\t".join(map(str, record.values())) for record in records))
