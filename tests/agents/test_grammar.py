"""What the grammar for local models lets each role say."""

import re

import pytest

from roundtable.agents.grammar import MAX_PROSE_CHARS, MAX_PROSE_ITEMS, RELATIVE_PATH, tightened
from roundtable.agents.replies import Implementation
from roundtable.agents.structured import strict_schema
from roundtable.workflows.pipeline.replies import Plan, Validation


def fields(shape, requirements=1):
    return tightened(strict_schema(shape), requirements, [])["properties"]


def changes(writable):
    """The list that each form of the engineer's reply starts with, by name."""
    forms = tightened(strict_schema(Implementation), 1, writable)["anyOf"]
    return dict(next(iter(form["properties"].items())) for form in forms)


def test_the_engineer_makes_one_kind_of_change_and_then_sums_it_up():
    forms = tightened(strict_schema(Implementation), 1, [])["anyOf"]
    expected = [["files", "summary"], ["edits", "summary"], ["delete", "summary"]]
    assert [list(form["properties"]) for form in forms] == expected
    assert [form["required"] for form in forms] == expected
    assert all(form["additionalProperties"] is False for form in forms)


@pytest.mark.parametrize("writable", [[], ["a.py"]])
def test_a_change_cannot_be_empty(writable):
    assert all(change["minItems"] == 1 for change in changes(writable).values())


def test_named_files_are_the_only_paths_and_cannot_be_deleted():
    named = ["a.py", "src/b.py"]
    offered = changes(named)
    assert list(offered) == ["files", "edits"]
    assert all(change["items"]["properties"]["path"]["enum"] == named for change in offered.values())
    assert offered["files"]["maxItems"] == 2


def test_named_files_are_read_as_globs():
    path = changes(["./a.py", "/b.py", "src/{c,d}.py"])["files"]["items"]["properties"]["path"]
    assert sorted(path["enum"]) == ["a.py", "b.py", "src/c.py", "src/d.py"]
    path = changes(["app/[id]/page.tsx"])["files"]["items"]["properties"]["path"]
    assert re.fullmatch(path["pattern"], "app/[id]/page.tsx")


@pytest.mark.parametrize("writable", [[], ["src"], ["*.py"], ["a.py", "docs/"], ["conf.d/"], ["a/.github"]])
def test_folders_and_globs_allow_any_relative_path(writable):
    offered = changes(writable)
    assert offered["files"]["items"]["properties"]["path"]["pattern"] == RELATIVE_PATH
    assert offered["delete"]["items"]["pattern"] == RELATIVE_PATH


def test_prose_is_bounded_and_code_is_not():
    steps, offered = fields(Plan)["steps"], changes([])
    assert (steps["maxItems"], steps["items"]["maxLength"]) == (MAX_PROSE_ITEMS, MAX_PROSE_CHARS)
    for kind, code in [("files", "content"), ("edits", "old"), ("edits", "new")]:
        assert offered[kind]["items"]["properties"][code] == {"type": "string"}


@pytest.mark.parametrize(("shape", "name"), [(Plan, "acceptance_criteria"), (Validation, "checks")])
@pytest.mark.parametrize(("requirements", "numbers"), [(0, [1]), (7, [1, 2, 3, 4, 5, 6, 7])])
def test_every_requirement_is_answered_in_order(shape, name, requirements, numbers):
    entries = fields(shape, requirements)[name]["prefixItems"]
    assert [entry["properties"]["requirement"]["const"] for entry in entries] == numbers


def test_a_file_seen_only_in_part_can_only_be_edited():
    schema = tightened(strict_schema(Implementation), 1, ["big.py"], excerpted=["big.py"])
    assert [choice["required"] for choice in schema["anyOf"]] == [["edits", "summary"]]
