"""`doctor --bundle` writes what a bug report needs, and none of the user's words."""

import json

import pytest

from roundtable.config.root_schema import RootConfig
from roundtable.config.schema import ProjectFile
from roundtable.doctor.bundle.crashes import MAX_CRASHES, recent_crashes
from roundtable.doctor.bundle.settings import settings_in
from tests.support.model import Error
from tests.support.project import KEY, QUICK_TEST


def bundle_of(project, *words):
    project.cli("doctor", *words, "--bundle", "bug.json")
    text = (project.cwd / "bug.json").read_text()
    for private in ("PRIVATE", KEY, str(project.root), "calc", "127.0.0.1"):
        assert private not in text
    return json.loads(text)


def test_a_bundle_of_a_project_has_its_settings_and_its_run(project, model):
    project.set(objective="PRIVATE", env={"PRIVATE": "PRIVATE"}, test_command=f"{QUICK_TEST} # PRIVATE")
    project.config["budget"] = {"max_calls": 30}
    model.script("proposer", Error(503), None)
    project.run()
    bundle = bundle_of(project, project.file)

    assert {"roundtable", "python", "sqlite"} <= bundle["versions"].keys()
    assert bundle["libraries"]["pydantic"]
    assert bundle["checks"][0]["version"]
    settings = bundle["configuration"]["project file"]["settings"]
    assert settings["budget"] == {"max_calls": 30}
    assert settings["agents"]["critic"] == {"provider": "fake", "model": "m", "retry_backoff_s": 0}
    assert [run["status"] for run in bundle["store"]["runs"]] == ["succeeded"]
    events = bundle["store"]["events"]
    assert [event["name"] for event in events if "failure" in event] == ["propose"]
    assert events[-1]["type"] == "run.ended"


def test_a_root_with_a_broken_configuration_still_gives_its_events(table):
    table.script(ann="PRIVATE")
    table.debate(prompt="PRIVATE")
    table.write({".roundtable/config.yaml": "agents: [PRIVATE"})
    bundle = bundle_of(table)

    assert bundle["configuration"]["config.yaml"] == {"state": "unreadable"}
    assert bundle["checks"][0]["status"] == "problem"
    assert "debate.opened" in [event["type"] for event in bundle["store"]["events"]]


def test_a_missing_or_damaged_store_is_named_and_none_is_made(table):
    assert bundle_of(table)["store"] == {"state": "missing"}
    assert not table.database.exists()
    table.database.write_text("PRIVATE" * 100)
    assert bundle_of(table)["store"] == {"state": "unreadable"}
    assert bundle_of(table, "absent.yaml")["configuration"] == {"project file": {"state": "missing"}}


@pytest.mark.parametrize("schema", [ProjectFile, RootConfig])
@pytest.mark.parametrize("value", ["PRIVATE", "[PRIVATE]", "{PRIVATE words: PRIVATE}", "${X:-PRIVATE}"])
def test_no_key_lets_text_through(tmp_path, schema, value):
    (tmp_path / "file").write_text("".join(f"{key}: {value}\n" for key in [*schema.model_fields, "PRIVATE"]))
    shown = settings_in(tmp_path / "file", schema)
    assert shown["settings"]["<unknown keys>"] == 1
    assert "PRIVATE" not in json.dumps(shown)


@pytest.mark.parametrize("value", [KEY, "me:password@host", "https://host/token", "a1" * 16, "two words"])
def test_a_key_that_was_pasted_in_place_of_a_name_is_left_out(tmp_path, value):
    (tmp_path / "file").write_text(f"providers: {{p: {{model: '{value}', api_key_env: '{value}'}}}}")
    assert value not in json.dumps(settings_in(tmp_path / "file", ProjectFile))


def test_only_the_newest_crashes_go_in_without_the_users_frames(tmp_path):
    quoting = '2026-01-02 03:04:05 run:r (pid 7) raised ValueError: x\n  File "/a/b.py", line 1, in mine\n'
    killed = "2026-01-02 03:04:06 storage (pid 8) was killed by SIGKILL; restart 1\n"
    (tmp_path / "log").write_text(quoting * 50 + killed)
    crashes = recent_crashes(tmp_path / "log")
    assert len(crashes) == MAX_CRASHES
    assert [(each["cause"], each["traceback"]) for each in crashes[-2:]] == [
        ("raised ValueError", ["<left out>"]),
        ("was killed by SIGKILL", []),
    ]


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("calc.py", "is not a bundle"),
        (".", "is a folder"),
        ("calc.py/bug.json", "is not a folder"),
        ("loop", ""),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_and_nothing_is_lost(table, name, why):
    (table.repo / "loop").symlink_to("loop")
    before = table.git("status", "--porcelain")
    error = table.cli("doctor", "--bundle", name, expect=2).stderr
    assert error.startswith(f"error: cannot write the bundle to {name}: ")
    assert why in error
    assert table.git("status", "--porcelain") == before
