import pytest

from tests.support.model import Reply

ALL_ROLES = ["proposer", "critic", "engineer", "validator", "synthesizer"]
# Each fake call is 100 tokens in, 40 cached and 20 out.
PRICES = "m: {input: 1000, output: 5000, cached_input: 500}\n"  # so $0.22 a call


@pytest.fixture
def priced(project):
    (project.root / "prices.yaml").write_text(PRICES)
    project.config["pricing"] = "prices.yaml"
    return project


@pytest.mark.parametrize(
    ("budget", "cap"),
    [
        ({"max_calls": 2}, "max_calls"),
        ({"max_tokens": 240}, "max_tokens"),
        ({"max_cost_usd": 0.44}, "max_cost_usd"),
        ({"per_provider": {"fake": {"max_calls": 2}}}, "per_provider.fake.max_calls"),
        ({"per_provider": {"fake": {"max_tokens": 240}}}, "per_provider.fake.max_tokens"),
    ],
)
def test_a_cap_halts_the_run_and_raising_it_goes_on_from_there(priced, model, budget, cap):
    priced.config["budget"] = budget
    halted = priced.run(expect=3)
    assert (halted["status"], halted["halted_by"], halted["branch"]) == ("halted", cap, None)
    assert f"Halted by: `{cap}`" in halted.report
    assert model.roles == ["proposer", "critic", "synthesizer"]

    del priced.config["budget"]
    assert priced.run("--resume")["run_id"] == halted["run_id"]
    assert model.roles[3:] == ["engineer", "validator", "synthesizer"]


def test_the_closing_call_passes_the_cap_only_once(project, model):
    project.config["budget"] = {"max_calls": 1}
    model.script("synthesizer", "not json")
    project.run(expect=3)
    project.run("--resume", expect=3)
    assert model.roles == ["proposer", "synthesizer"]


def test_repairs_count_against_the_cap_and_are_taken_up_by_a_resume(project, model):
    project.config["budget"] = {"max_calls": 1}
    model.script("proposer", "first try", None)
    project.run(expect=3)
    del project.config["budget"]
    project.run("--resume")
    _, repair = model.prompts("proposer")
    assert "first try" in repair


def test_a_run_that_ends_exactly_at_its_cap_succeeds(project, model):
    project.config["budget"] = {"max_calls": 4}
    assert project.run()["status"] == "succeeded"
    assert model.roles == ALL_ROLES


def test_max_seconds_stops_a_call_in_flight(project, model):
    project.config["budget"] = {"max_seconds": 3}
    model.script("proposer", model.hold())
    assert project.run(expect=3)["halted_by"] == "max_seconds"


def test_max_tokens_stops_a_reply_that_streams_without_end(project, model):
    project.config["budget"] = {"max_tokens": 1000}
    model.script("critic", Reply(endless=True))
    result = project.run(expect=3)
    assert result["halted_by"] == "max_tokens"
    assert "stopped in mid-call at max_tokens" in result.report


def test_a_halt_after_the_change_still_leaves_the_branch(project):
    project.config["budget"] = {"max_calls": 3}
    assert project.changed_on(project.run(expect=3)["branch"]) == ["calc.py"]


def test_the_bill_follows_the_price_table_and_leaves_cache_reads_out_of_the_tokens(priced):
    result = priced.run()
    assert (result["tokens"], result["cost_usd"], result["cost_partly_unknown"]) == (600, 1.1, False)
    assert "no price" not in result.stderr


def test_the_known_cost_is_held_to_the_cap_when_the_total_is_partly_unknown(priced, model):
    priced.config["agents"]["proposer"]["model"] = "unpriced"
    priced.config["budget"] = {"max_cost_usd": 0.2}
    result = priced.run(expect=3)
    assert "no price for proposer (unpriced):" in result.stderr
    assert model.roles == ["proposer", "critic", "synthesizer"]
    assert "$0.44, partly unknown" in result.report


@pytest.mark.parametrize("budget", [{"max_tokens": 5000}, {"max_cost_usd": 5}])
def test_a_prompt_that_alone_would_pass_a_cap_is_not_sent(priced, model, budget):
    priced.commit({"big.py": "x = 1\n" * 8000})
    priced.config["budget"] = budget
    assert "has no room for the next prompt" in priced.run(expect=3).stderr
    assert model.requests == []
