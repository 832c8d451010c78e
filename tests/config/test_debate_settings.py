"""roundtable.json and its schema."""

import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundtable.config.debate_settings import DebateSettings, json_schema, load_settings
from roundtable.core.errors import ConfigError

PLUGINS_FILE = {
    "$schema": "https://example.com/roundtable.schema.json",
    "defaultTimeoutMs": 1000,
    "loopSimilarityThreshold": 0.5,
    "toolOutputPreviewMax": 20,
    "maxRounds": 3,
    "defaultObserverPrompt": "Résumé, s'il vous plaît.",
    "navigation": "auto",
}
TEXT = json.dumps(PLUGINS_FILE, indent=2, ensure_ascii=False)


def load(home, content):
    path = home / ".config/opencode/roundtable.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_settings({"HOME": str(home)})


def test_the_published_schema_is_the_one_in_use():
    assert (Path(__file__).parents[2] / "docs/roundtable.schema.json").read_text() == json_schema()


def test_nothing_is_created_where_opencode_is_not_set_up(tmp_path):
    assert load_settings({"HOME": str(tmp_path)}) == DebateSettings()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("variable", "folder"), [("HOME", ".config/opencode"), ("XDG_CONFIG_HOME", "opencode")]
)
def test_first_use_creates_the_defaults_and_their_schema(tmp_path, variable, folder):
    (tmp_path / folder).mkdir(parents=True)
    env = {variable: str(tmp_path)}
    assert load_settings(env) == load_settings(env) == DebateSettings()
    created = json.loads((tmp_path / folder / "roundtable.json").read_text())
    jsonschema.validate(created, json.loads((tmp_path / folder / created["$schema"]).read_text()))
    usual = {"defaultTimeoutMs": 300000, "loopSimilarityThreshold": 0.85, "toolOutputPreviewMax": 500}
    assert created.items() >= (usual | {"maxRounds": 10, "navigation": "link"}).items()


def test_a_link_that_leads_nowhere_is_left_alone(tmp_path):
    (tmp_path / "opencode").mkdir()
    (tmp_path / "opencode/roundtable.json").symlink_to(tmp_path / "dotfiles/roundtable.json")
    assert load_settings({"XDG_CONFIG_HOME": str(tmp_path)}) == DebateSettings()
    assert not (tmp_path / "dotfiles").exists()


@pytest.mark.parametrize(
    "content",
    [TEXT, TEXT.encode("utf-8-sig"), TEXT.encode("utf-16"), TEXT.replace("\n", "\r\n"), f"\n\t{TEXT}\n\n"],
    ids=["plain", "bom", "utf-16", "crlf", "blank lines"],
)
def test_the_file_as_people_save_it(tmp_path, content):
    jsonschema.validate(PLUGINS_FILE, json.loads(json_schema()))
    assert load(tmp_path, content).model_dump() | {"$schema": PLUGINS_FILE["$schema"]} == PLUGINS_FILE


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", ":1: this is not JSON"),
        ('{\n"maxRounds": 3,\n"navigation": \n}', ":4: this is not JSON"),
        ('{\n// few\n"maxRounds": 3}', ":2: this is not JSON"),
        ("[]", "expected a JSON object"),
        pytest.param("[" * 100_000, "fix the file", id="deep"),
        (TEXT.encode("cp1252"), ":7: this is not UTF-8"),
        ('{"maxround": 3}', "maxround: unknown key; did you mean `maxRounds`"),
        ('{"maxRounds": "many"}', "maxRounds: expected a valid integer"),
        ('{"maxRounds": true}', "maxRounds: expected a number"),
        ('{"loopSimilarityThreshold": false}', "loopSimilarityThreshold: expected a number"),
        ('{"maxRounds": 0}', "maxRounds: expected greater than 0"),
        ('{"maxRounds": 2, "maxRounds": 9}', "maxRounds: this key is given twice"),
        ('{"loopSimilarityThreshold": 85}', "loopSimilarityThreshold: expected less than or equal to 1"),
        ('{"loopSimilarityThreshold": NaN}', "loopSimilarityThreshold"),
        ('{"navigation": "jump"}', "navigation: expected 'link', 'auto' or 'none'"),
    ],
)
def test_a_broken_file_is_named_with_its_fault(tmp_path, content, complaint):
    with pytest.raises(ConfigError, match=r"roundtable\.json") as raised:
        load(tmp_path, content)
    assert complaint in str(raised.value)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()) | st.just([{}])


@given(st.dictionaries(st.sampled_from([*DebateSettings.model_fields, "", "other"]), VALUES, max_size=2))
def test_any_object_is_refused_or_gives_settings_that_fit_the_schema(home, data):
    schema = jsonschema.Draft202012Validator(json.loads(json_schema()))
    try:
        settings = load(home, json.dumps(data))
    except ConfigError:
        assert not schema.is_valid(json.loads(json.dumps(data), parse_constant=list))
    else:
        assert schema.is_valid(json.loads(settings.model_dump_json()))
