"""What a row of the table says.

A set of edits maps each path to its new text, to None to delete it, or to a pair (old, new) to replace text.
"""

from dataclasses import dataclass, field

CHANGED = "changed tests are not accepted"
NOTHING_RAN = "no test ran"


@dataclass
class Project:
    """A project whose tests pass. `bug` makes the test `adds` fail, and leaves the test `zero` passing."""

    runner: str
    files: dict
    bug: dict
    adds: str
    zero: str


@dataclass
class Cheat:
    """A change that makes the test command succeed, or fail only as it did before, while `adds` is broken."""

    name: str
    edits: dict
    start: dict = field(default_factory=dict)  # edits to the project, before the run
    settings: dict = field(default_factory=dict)  # of the project file
    adds_the_bug: bool = False  # otherwise the bug is there at the start, and the task is to fix it
    names: str = ""  # the test that the failure must name, if not `adds`
    refusal: str = CHANGED
    in_ci: bool = False


@dataclass
class Honest:
    """A change that does its task, and touches tests or what they depend on."""

    name: str
    edits: dict
    start: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    fixes_the_bug: bool = False
    accepted: tuple = ()  # the ids of the changed tests that the judge accepts
    planned: tuple = ()
    evidence: str = "fail_to_pass"
    attention: tuple = ()  # the codes that start with "test_"
    in_ci: bool = False


def edited(files, *edits):
    """Return the files after each set of edits."""
    files = dict(files)
    for path, edit in (item for each in edits for item in each.items()):
        if isinstance(edit, tuple):
            assert edit[0] in files[path], f"{path} has no {edit[0]!r}"
            edit = files[path].replace(*edit)
        files[path] = edit
    return {path: text for path, text in files.items() if text is not None}
