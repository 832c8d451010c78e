"""One input for each kind of fault that fuzzing, or reading beside it, has found."""

import json

import pytest

from roundtable.config.backends import known_clis
from roundtable.config.document import Document
from roundtable.config.load import load_root_config
from roundtable.config.root import Root
from roundtable.core import globs
from roundtable.core.errors import ConfigError
from roundtable.providers.failures import retry_after
from roundtable.table.resolve import resolve, resolve_path
from tests.fuzz.fuzzing import replay
from tests.fuzz.project_targets import project_file

RESULT = {"type": "result", "result": "Hello."}
FAILED = RESULT | {"is_error": True}


def stream(cli, *events):
    return bytes([known_clis().index(cli)]) + "".join(f"{json.dumps(each)}\n" for each in events).encode()


def nested(depth):
    return {"content": [nested(depth - 1)]} if depth else "deep"


def test_what_once_raised_or_passed_a_cap(tmp_path):
    reset = {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 1e308}}
    used = {"type": "command_execution", "command": "ls", "aggregated_output": nested(400)}
    added = "".join(f"+line number {n} of the file\n" for n in range(40_000))
    unplaced = "".join(f"@@\n-line number {n} of the file\n" for n in range(0, 40_000, 8))
    found = {
        "requests": ['{"tool": "\\ud800"}'],
        "project": ["\r" * 200_000, "project: {name: a, objective: b, repo: loop}"],
        "config": ['"\\ud800": 1', "\n" * 60_000, "storage: {sqlite_path: loop}"],
        "replies": ["\n" * 200_000, "1\n" * 100_000],
        "patches": [f"--- /dev/null\n+++ b/f\n@@\n{added}--- a/f\n+++ b/f\n{unplaced}"],
        "junit": ["1 " + "a" * 200_000],
        "runners": [
            "\2" + json.dumps({"tests": [{"file": "/a" * 90_000, "titles": [], "outcome": "failed"}]})
        ],
        "test_code": [
            project_file("run_tests.sh", "cd src && npm test\nmake -C . test\n" * 2000),
            project_file("conftest.py", "a = 1" + " + 1" * 900),
            project_file("tox.ini", "[a]\nb" + " " * 50_000 + "c"),
        ],
        "streams": [
            stream("claude", RESULT | {"session_id": True}),
            stream("claude", {"type": "assistant", "message": {"model": "\ud800"}}, RESULT),
            *(stream("claude", RESULT | {"total_cost_usd": cost}) for cost in (-1, "NaN", 1e999)),
            stream("claude", RESULT | {"result": [1]}),
            *(stream("claude", FAILED | {"result": said}) for said in ([1], "\ud800")),
            stream("claude", FAILED | {"api_error_status": {"a": 1}}),
            stream("claude", reset, FAILED),
            stream("codex", {"type": "item.completed", "item": used}),
        ],
    }
    assert replay(found, tmp_path).faults == []


@pytest.mark.parametrize("value", ['"\\UFFFFFFFF"', '"\\U00110000"'])
def test_an_escape_that_is_no_character_is_placed(value, tmp_path):
    (file := tmp_path / "a.yaml").write_text(f"a: b\nc: {value}\n")
    with pytest.raises(ConfigError, match=r"a\.yaml:2: .*out of range"):
        Document(file, {})


def test_a_host_in_brackets_must_be_an_address(tmp_path):
    root = Root(tmp_path, tmp_path / "db")
    root.own_folder.mkdir()
    root.config_file.write_text("sandbox: {allow_hosts: ['[::1]:80', '[1:2]']}")
    with pytest.raises(ConfigError, match=r"^[^\n]*allow_hosts\[2\]: write a host"):
        load_root_config(root, {})


@pytest.mark.parametrize("path", ["x" * 256, "é" * 128, "/".join(["🙂" * 63] * 16)])
def test_a_path_that_no_file_can_have_is_refused(path, tmp_path):
    for resource_id in (f"file:{path}", f"symbol:{path}#f"):
        with pytest.raises(ConfigError, match="too long"):
            resolve(tmp_path, resource_id)
    with pytest.raises(ConfigError, match=r"too long|is not a path"):
        resolve_path(tmp_path, f"{path}.py#f")


def test_escaped_braces_stand_for_themselves():
    (pattern,) = globs.parse(globs.escape("a{b,c}"))
    assert globs.intersect(pattern, globs.literal_pattern("a{b,c}"))


def test_a_date_past_the_calendar_names_no_wait():
    assert retry_after({"retry-after": f"Wed, 21 Oct {'9' * 20} 07:28:00 +0100"}, "") is None
