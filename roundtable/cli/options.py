"""The inputs that commands share: options, the types of their values, and the environment."""

import os
import re
from pathlib import Path
from typing import Any

import click

from roundtable.config.root import OWN_FOLDER, Root
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import without_git_location
from roundtable.core.text import well_formed
from roundtable.store.rows import NAME_RULE, is_valid_name

optional_project_file = click.argument("file", type=click.Path(path_type=Path), required=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

_SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_MAX_DURATION_S = 10 * 366 * 86400
_AMOUNT = rf"(\d{{1,12}}(?:\.\d*)?|\.\d+)({'|'.join(_SECONDS_IN)})"


def _find_root(_context: click.Context, _option: click.Parameter, path: Path) -> Root:
    return Root.at(path, environment())


_ROOT: dict[str, Any] = {
    "type": click.Path(path_type=Path),
    "default": ".",
    "metavar": "DIR",
    "help": "The project's folder. Default: .",
}
root_option = click.option("--root", callback=_find_root, **_ROOT)
root_path_option = click.option("--root", "path", **_ROOT)
table_option = click.option("--root", callback=lambda *given: require_a_table(_find_root(*given)), **_ROOT)


def require_a_table(root: Root) -> Root:
    """Return the root if it has been set up, or raise `ConfigError`.

    A command in the wrong folder would otherwise begin a second table, where everything is free to claim.
    """
    if root.config_file.exists():
        return root
    above = next((each for each in root.path.parents if (each / OWN_FOLDER / "config.yaml").exists()), None)
    if root.own_folder.is_dir() and not above:  # a debate, or `start`, has made it
        return root
    fix = f"add --root {above}" if above else "run `roundtable init` there, or give --root"
    raise ConfigError(f"{root.path} has no {OWN_FOLDER}/config.yaml; {fix}")


class _Text(click.ParamType[str]):
    """Any text. Bytes that are not UTF-8 are replaced."""

    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return well_formed(value)


class _Name(click.ParamType[str | None]):
    """An id that the user chooses: one short line."""

    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str | None:
        if not value and not (param and (param.required or isinstance(param.default, str))):
            return None  # so that a script can pass a variable that is empty
        if not is_valid_name(value):
            self.fail(NAME_RULE)
        return str(value)


class _Duration(click.ParamType[float]):
    """A number of seconds, written as text such as 250ms or 1m30s."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if not re.fullmatch(rf"[+-]?(0|(?:{_AMOUNT})+)", str(value)):
            self.fail(f"`{value}` is not a duration; write it with a unit, such as 250ms, 2s or 1m30s")
        seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_AMOUNT, value))
        if seconds > _MAX_DURATION_S:  # clocks and timers overflow
            self.fail(f"it can be at most {_MAX_DURATION_S // 3600}h")
        return -seconds if value.startswith("-") else seconds


DURATION, NAME, TEXT = _Duration(), _Name(), _Text()


def environment() -> dict[str, str]:
    """Return this process's environment, without variables like GIT_DIR and any that are not valid UTF-8."""
    return without_git_location(
        {key: value for key, value in os.environ.items() if well_formed(key + value) == key + value}
    )
