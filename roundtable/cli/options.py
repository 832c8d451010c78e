"""The inputs that commands share: options, the types of their values, and the environment."""

import math
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from roundtable.config.root import OWN_FOLDER, Root
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import without_git_location
from roundtable.core.text import well_formed
from roundtable.store.rows import NAME_RULE, is_valid_name

F = TypeVar("F", bound=Callable[..., Any])

EVERY_TEST = "**"

optional_project_file = click.argument("file", type=click.Path(path_type=Path), required=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

_SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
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


def _find_repository(_context: click.Context, _option: click.Parameter, path: Path) -> Root:
    from roundtable.workspace.source import top_of

    env = environment()
    return Root.at(top_of(path.expanduser(), env), env)


_REPOSITORY: dict[str, Any] = _ROOT | {"help": "The repository, or a folder in it. Default: ."}
repository_option = click.option("--root", callback=_find_repository, **_REPOSITORY)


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
            self.fail(
                f"`{value}` is not a duration; write it with a unit (ms, s, m, h or d) and no space, "
                "such as 250ms, 1m30s or 30d"
            )
        seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(_AMOUNT, value))
        if seconds > _MAX_DURATION_S:  # clocks and timers overflow
            self.fail(f"it can be at most {_MAX_DURATION_S // 86400}d")
        return -seconds if value.startswith("-") else seconds


DURATION, NAME, TEXT = _Duration(), _Name(), _Text()


def _allowed_tests(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    if not all(each.strip() for each in values):
        raise click.UsageError("--allow-test-changes was given an empty value; name a glob or a test")
    return [well_formed(each) for each in values]


def _finite(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter("give a number of dollars, such as 2.50")
    return value


allow_test_changes_option = click.option(
    "--allow-test-changes",
    multiple=True,
    is_flag=False,
    flag_value=EVERY_TEST,
    callback=_allowed_tests,
    metavar="[GLOB|TEST]",
    help="Let the run change these existing tests, or any if none is named. Can be repeated.",
)
trust_option = click.option(
    "--trust", is_flag=True, help="Obey a .roundtable/config.yaml that came with the repository."
)


def sandbox_option(default_in_words: str) -> Callable[[F], F]:
    """Return the option --sandbox, with the command's own default in its help."""
    kinds = click.Choice(["container", "bubblewrap", "host"], case_sensitive=False)
    return click.option("--sandbox", type=kinds, help=f"Default: {default_in_words}.")


def run_change_options(command: F) -> F:
    """Add the options whose names are the fields of `client.launch.RunChanges`."""
    return cap_options(allow_test_changes_option(trust_option(command)))


def cap_options(command: F) -> F:
    """Add --max-cost and --max-calls."""
    max_cost = click.option(
        "--max-cost",
        "max_cost_usd",
        type=click.FloatRange(0),
        callback=_finite,
        metavar="USD",
        help="Halt when the whole run has cost this much.",
    )
    max_calls = click.option(
        "--max-calls",
        type=click.IntRange(0, 10**9),
        metavar="N",
        help="Halt when the whole run has made this many model calls.",
    )
    return max_cost(max_calls(command))


def environment() -> dict[str, str]:
    """Return this process's environment, without variables like GIT_DIR and any that are not valid UTF-8."""
    return without_git_location(
        {key: value for key, value in os.environ.items() if well_formed(key + value) == key + value}
    )


def text_on_stdin() -> str:
    """Return the text that an argument of `-` stands for."""
    from roundtable.core.text import decode_text

    limit = 2**20
    return decode_text(sys.stdin.buffer.read(limit + 1), "stdin", limit)
