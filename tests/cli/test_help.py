import contextlib
import re
import shlex
import subprocess
import sys

import click
from click.testing import CliRunner

from roundtable.cli import roundtable
from roundtable.cli.examples import EXAMPLES


def commands_under(command, path=()):
    yield " ".join(path)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands_under(command.get_command(context, name), (*path, name))


def help_of(command):
    result = CliRunner().invoke(roundtable, [*command.split(), "--help"], prog_name="roundtable")
    assert result.exit_code == 0, result.output
    return result.output


def parse(words):
    """As far as a command's own code, which is not run."""
    command, context, name = roundtable, None, "roundtable"
    while True:
        context = command.make_context(name, list(words), parent=context)
        if not (isinstance(command, click.Group) and words):
            return
        name, command, words = command.resolve_command(context, words)


def test_the_examples_are_of_exactly_the_commands_that_exist():
    assert sorted(EXAMPLES) == sorted(commands_under(roundtable))


def test_each_help_ends_in_examples_of_its_command_and_they_parse(tmp_path, monkeypatch):
    for name in ("task.json", ".roundtable/config.yaml", "code/shop/.roundtable/config.yaml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("{}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for command in commands_under(roundtable):
        examples = re.split(r"\nExamples?:\n", help_of(command))[1].splitlines()
        assert examples, command
        for example in examples:
            typed = re.search(rf"roundtable ({command}[^|<>)#]*)", example)
            assert typed, f"{example} is no example of {command}"
            with contextlib.suppress(click.exceptions.Exit):  # as --help does
                parse(shlex.split(typed[1]))


def test_the_first_help_lists_every_command_once_under_a_purpose():
    listed = re.findall(r"^  ([a-z]+)  ", help_of(""), re.MULTILINE)
    assert listed == roundtable.list_commands(click.Context(roundtable))
    assert "\nDebate:\n  debate " in help_of("")


def test_a_command_imports_neither_examples_nor_completion_nor_the_page(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "roundtable", "runs"]
    imported = subprocess.run(
        command, cwd=tmp_path, env={}, capture_output=True, text=True, check=True
    ).stderr
    assert "roundtable.journal.history" in imported
    assert not re.search(r"cli\.examples|completion|html_report", imported)
