"""Every released command, flag, tool, argument, setting and route is still there, and is no stricter."""

import pytest

from tests.compatibility.interface import breaking_changes, describe, recorded
from tests.compatibility.outputs import changed_values, missing_keys
from tests.compatibility.releases import RELEASES, running_code_from

CORRECTED = (
    # Detection gives a Python project the same command, and the old default was wrong for any other.
    "test_command: default was 'python -m pytest -q' and is now ''",
    # With none set, 0.2 is still sent, except to a reasoning model, whose vendor advises against it.
    "temperature: default was 0.2 and is now None",
)


def test_nothing_that_was_released_is_removed_or_tightened(table):
    today = describe(table)
    changes = [line for commit in RELEASES.values() for line in breaking_changes(recorded(commit), today)]
    unintended = [line for line in changes if not line.endswith(CORRECTED)]
    assert not unintended, "\n".join(unintended)


@pytest.mark.slow
@pytest.mark.real_processes
def test_the_recorded_interface_is_that_of_the_release(table, commit, release):
    with running_code_from(release, table):
        assert describe(table) == recorded(commit)


def test_the_comparison_of_interfaces_names_what_breaks_and_allows_additions():
    old = {
        "t": {"roles": ["chair"]},
        "t > n": {"type": ["integer"], "default": 1, "minimum": 1, "maximum": 9},
        "t > kind": {"enum": ["a", "b"]},
    }
    wider = {
        "t": {"roles": ["chair", "tester"]},
        "t > n": {"type": ["integer", "string"], "default": 1, "maximum": 10},
        "t > kind": {"enum": ["a", "b", "c"]},
        "t > optional": {},
        "new tool > argument": {"required": True},
    }
    narrower = {
        "t": {"roles": []},
        "t > n": {"type": ["string"], "default": 2, "minimum": 2, "maximum": 8, "required": True},
        "t > extra": {"required": True},
    }
    assert breaking_changes(old, wider) == []
    assert breaking_changes(old, narrower) == [
        "t > kind is gone",
        "t: roles was ['chair'] and is now []",
        "t > n: default was 1 and is now 2",
        "t > n: maximum was 9 and is now 8",
        "t > n: minimum was 1 and is now 2",
        "t > n: required was None and is now True",
        "t > n: type was ['integer'] and is now ['string']",
        "t > extra is new and required",
    ]


def test_the_comparisons_of_json_name_what_breaks_and_allow_additions():
    old = {"runs": [{"id": "a", "calls": 1}], "markdown": "Old words"}
    wider = {"runs": [{"id": "a", "calls": 1, "kind": "team"}], "markdown": "New words"}
    broken = {"runs": [{"id": 7}], "markdown": "Old words"}
    assert changed_values(old, wider) == missing_keys(old, wider) == []
    assert changed_values(old, broken) == [".runs[0].calls is gone", ".runs[0].id was 'a' and is now 7"]
    assert missing_keys(old, broken) == [".runs[].calls", ".runs[].calls as number", ".runs[].id as string"]
