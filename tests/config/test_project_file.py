from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from roundtable.config.document import Document
from roundtable.config.load import load_prices, load_project
from roundtable.core.errors import ConfigError

GOOD = """\
project:
  name: démo
  objective: >
    Fix it.
providers:
  p: {type: api, sdk: openai_compat, base_url: "http://localhost:1/v1"}
agents:
  proposer: &seat {provider: p}
  critic: {<<: *seat, model: m}
"""
LAUGHS = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join(['*' + previous] * 9)}]\n"
    for previous, name in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.fixture
def load(tmp_path):
    def load(text, **env):
        path = tmp_path / "p.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_project(Document(path, env), env)

    return load


def test_defaults(load, tmp_path):
    config = load(GOOD)
    assert (config.autonomy, config.runs_dir) == (2, tmp_path / "runs")
    assert (config.budget.max_rounds, config.budget.max_fix_rounds, config.budget.max_calls) == (3, 1, None)
    critic = config.agents["critic"]
    assert (critic.provider, critic.model, critic.temperature, critic.retries) == ("p", "m", None, 2)
    assert config.seat_for("reviser") == "proposer"
    assert config.seat_for("validator") is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(load, encoding, line_end):
    assert load(GOOD.replace("\n", line_end).encode(encoding)) == load(GOOD)


@pytest.mark.parametrize("typed", ["2024", "007", "1.10", "no", "2024-01-02", "1e3"])
def test_a_name_arrives_as_it_was_typed(load, typed):
    assert load(GOOD.replace("démo", typed)).project.name == typed


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("${SET}", "a: b"),
        ("${UNSET:-else}", "else"),
        ("${EMPTY:-else}", "else"),
        ("x${EMPTY}", "x"),
        ("$SET costs $5, $$ and ${1} # ${UNSET}", "$SET costs $5, $$ and ${1}"),
        ("${LOOP}", "${SET}"),
    ],
)
def test_variables(load, typed, meant):
    text = GOOD.replace(">\n    Fix it.", typed)
    assert load(text, SET="a: b", EMPTY="", LOOP="${SET}").project.objective == meant


def test_a_variable_can_give_a_number_or_leave_the_default(load):
    budget = load(GOOD + "budget:\n  max_calls: ${N}\n  max_rounds: ${UNSET:-}\n", N="7").budget
    assert (budget.max_calls, budget.max_rounds) == (7, 3)


def test_paths_are_relative_to_the_file_or_the_home(load, tmp_path):
    config = load(GOOD + "runs_dir: ~/my runs\npricing: ../prices.yaml\n", HOME="/nobody")
    assert (config.runs_dir, config.pricing) == (Path("/nobody/my runs"), tmp_path.parent / "prices.yaml")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (GOOD + "budgit: {}\n", "p.yaml:10: budgit: unknown key; did you mean `budget`?"),
        (GOOD + "  enginer: {provider: p}\n", ":10: agents.enginer: unknown key; did you mean `engineer`?"),
        (GOOD + "  critic: {provider: p}\n", ":10: agents.critic: duplicate key, also on line 9"),
        (
            GOOD + "  engineer: {provider: q}\n",
            "agents.engineer.provider: no provider is named `q`; use one of: p",
        ),
        (GOOD + "  engineer: {}\n", ":10: agents.engineer.provider: missing"),
        (
            GOOD + "  engineer: {provider: p, mode: read}\n",
            "agents.engineer.mode: `agent` is for the engineer",
        ),
        (GOOD + "budget:\n\tmax_calls: 1\n", ":11: YAML does not allow a tab"),
        (GOOD + "budget: {max_cost_usd: $5}\n", "budget.max_cost_usd: expected a number"),
        (GOOD + "budget: {max_cost_usd: nan}\n", "finite number"),
        (GOOD + "budget: {max_calls: -1}\n", "greater than or equal to 0"),
        (GOOD + f"budget: {{max_calls: {10**30}}}\n", "less than"),
        (GOOD + "budget: {max_calls: ${N}}\n", "put a variable in quotes"),
        (GOOD + "pricing: ${NOPE}\n", ":10: pricing: the variable NOPE is not set"),
        (
            GOOD.replace("openai_compat", "openai"),
            "providers.p.sdk: unknown value; did you mean `openai_compat`?",
        ),
        (GOOD.replace("http://", ""), "providers.p.base_url: write a full address"),
        (GOOD.replace("sdk:", "binary: x, sdk:"), "providers.p.binary: this key is for `type: cli`"),
        (GOOD.replace("démo", "../up"), "project.name: it names a folder"),
        (
            GOOD.replace("  name", "  requirements:\n  - Returns: 0\n  name"),
            ":3: project.requirements[1]: expected text",
        ),
        (GOOD.replace(">\n    Fix it.", "Fix: it"), ":3: check the indentation, and put quotes"),
        (GOOD.encode("latin-1"), ":2: this is not UTF-8"),
        (GOOD.replace("name: ", "name:\xa0"), "no-break space"),
        (f"```yaml\n{GOOD}```\n", ":1: remove the Markdown fence"),
        ("", "the file is empty"),
        ("- a list\n", "not a set of `key: value` lines"),
        ("#" * 2**21, "over the limit of 1 MiB"),
        ("a: " + "[" * 100_000, "32 levels"),
        ("a: &a [*a]\n", "aliases nest deeper"),
        (LAUGHS, "counted as its aliases expand"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_a_mistake_names_the_place_and_the_fix(load, text, says):
    with pytest.raises(ConfigError) as refusal:
        load(text)
    assert says in str(refusal.value)


def test_a_key_pasted_where_its_variable_belongs_is_not_echoed(load):
    with pytest.raises(ConfigError, match="the variable's name") as refusal:
        load(GOOD.replace("sdk:", 'api_key_env: "${KEY}", sdk:'), KEY="sk-live-1234567890")
    assert "sk-live" not in str(refusal.value)


def test_a_mistake_in_the_pricing_file(tmp_path):
    (tmp_path / "prices.yaml").write_text("4.10: {input: 1, output: 2}\nm:\n  input: 1\n  ouput: 2\n")
    with pytest.raises(ConfigError, match=r"prices.yaml:4: m.ouput: unknown key; did you mean `output`"):
        load_prices(tmp_path / "prices.yaml", {})


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(
    st.integers(0, len(GOOD)), st.integers(0, 8), st.text(":{}[]&*!|>'\"%@`#-?~\\ \n\t\0<$Uux19", max_size=6)
)
def test_any_slip_of_the_hand_loads_or_is_explained(load, at, length, typed):
    try:
        outcome = load(GOOD[:at] + typed + GOOD[at + length :]).project.name
    except ConfigError as refusal:
        outcome = str(refusal).partition("p.yaml:")[2]
    assert outcome
